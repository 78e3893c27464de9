import { withLeaving } from "../../../dialects/flux/owner.js";
import type { RunResult, StepResult } from "../../../model/events.js";
import { formatRef, groupKindOf, keyOf, type ObjectRef, splitApiVersion } from "../../../model/object.js";
import type { RenderedApp } from "../../../render/result.js";
import type { HealthCheck } from "../../../run/core/context.js";
import { withCall } from "../../../session/call.js";
import { deploy } from "../../../session/deploy.js";
import { renderedInput } from "../../../session/input.js";
import { rollBackFailure } from "../../../session/rollback.js";
import { openSession } from "../../../session/session.js";
import type { Kustomization } from "../../../spec/flux/kustomization.js";
import type { DeployCall } from "../../reconcile/delegate.js";
import type { HandOverResult } from "./hand-over.js";
import { checkHealth } from "./health.js";
import { idOf, unversionedId } from "./inventory.js";
import { KUSTOMIZATIONS } from "./resource.js";
import { compileField } from "./spec.js";
import type { RunFailureReason } from "./status.js";

/** The entries of the inventory that the build no longer has, and what became of those that another Kustomization lists. */
interface LeavingObjects extends HandOverResult {
  readonly ids: string[];
}

/** Applies, prunes and checks health. The `leaving` objects are pruned too, although davit never applied them. */
export async function applyAndPrune(
  kustomization: Kustomization,
  [main]: RenderedApp,
  leaving: LeavingObjects,
  call: DeployCall,
): Promise<RunResult> {
  const { spec } = kustomization;
  const { config, options } = call;
  for (const [index, check] of (spec.healthCheckExprs ?? []).entries()) {
    for (const field of ["inProgress", "failed", "current"] as const) {
      if (check[field]) await compileField(`spec.healthCheckExprs[${index}].${field}`, check[field]);
    }
  }
  const deployOptions = {
    ...options,
    ...renderedInput([{ ...main, documents: withLeaving(main.documents, leaving.ids) }]),
    // Nothing is pruned before what stays is ready, even if the Kustomization would not wait otherwise.
    wait: options.wait || leaving.ids.length > 0,
  };
  const checked = { ...config, healthCheck: healthCheckOf(kustomization, call) };
  const forward = { ...deployOptions, ...(leaving.errors.length > 0 && { prune: "never" as const }) };
  const deployed = await withCall(checked, forward, (each) => deploy(forward, each));
  // A rollback cannot take back what has been handed over, and would fail on it.
  const moved = new Set([...leaving.moved].map(unversionedId));
  const only = moved.size > 0 ? (ref: ObjectRef) => !moved.has(unversionedId(idOf(ref))) : undefined;
  // `prune` is consent to delete a claim, a Namespace or a CRD that has left the source. These are still in it.
  const result = options.rollbackOnFailure
    ? await rollBackFailure(deployed, { ...deployOptions, only, allowDelete: [] }, config)
    : deployed;
  // Flux forgets what it does not prune, so that turning `prune` on later deletes nothing from the past.
  // A rollback has made the dropped objects members again.
  const held = spec.prune || result.rollback ? [] : result.steps.filter(({ action }) => action === "hold");
  const objects = held.map(({ ref }) => formatRef({ ...ref, kind: groupKindOf(ref) }));
  if (objects.length > 0 && result.outcome !== "interrupted")
    await openSession(config.cluster, config).forget({ ...options, objects });
  if (leaving.errors.length === 0 || result.outcome === "interrupted") return result;
  return { ...result, outcome: "failed", diagnostics: [...result.diagnostics, ...leaving.errors] };
}

/** With `wait`, the checks are for the members that the run found unchanged and unwell. */
function healthCheckOf({ spec, namespace, name }: Kustomization, call: DeployCall): HealthCheck {
  const named = (spec.healthChecks ?? []).map(
    (check): ObjectRef => ({
      group: splitApiVersion(check.apiVersion || "apps/v1").group,
      kind: check.kind,
      namespace: check.namespace || spec.targetNamespace || namespace,
      name: check.name,
    }),
  );
  const self = keyOf({ ...KUSTOMIZATIONS, namespace, name });
  return {
    // A rollback can create a pruned claim again, but not its data.
    beforePrune: call.options.rollbackOnFailure === true,
    async run(diagnostics, signal) {
      const unwell = diagnostics.flatMap(({ code, ref }) => (code === "unwell" && ref ? [ref] : []));
      const refs = (spec.wait ? unwell : named).filter((ref) => keyOf(ref) !== self);
      return refs.length > 0 ? checkHealth(refs, spec, call, signal) : [];
    },
  };
}

const WAIT_FAILURES = ["not-ready", "ready-timeout", "vanished", "health-check-failed"];

export function failureReasonOf({ steps, diagnostics }: RunResult): RunFailureReason {
  const errors = diagnostics.filter(({ severity }) => severity === "error");
  if (errors.length > 0 && errors.every(({ code }) => WAIT_FAILURES.includes(code))) return "HealthCheckFailed";
  const failed = steps.filter(({ diagnostic }) => diagnostic?.severity === "error");
  const isPrune = ({ action }: StepResult) => action === "delete" || action === "hold";
  // An error of the hand-over belongs to no step, but names an object that the run has held.
  const held = new Set(steps.filter(isPrune).map(({ ref }) => keyOf(ref)));
  if (errors.length > 0 && errors.every(({ ref }) => ref && held.has(keyOf(ref)))) return "PruneFailed";
  return failed.length > 0 && failed.every(isPrune) ? "PruneFailed" : "ReconciliationFailed";
}

const VERBS: Partial<Record<StepResult["action"], string>> = {
  create: "created",
  rerun: "created",
  replace: "created",
  update: "configured",
  delete: "deleted",
};

/** Lists the changes in Flux's words, which the filters of alerts match. */
export function changeLog({ steps }: RunResult): string[] {
  return steps.flatMap(({ ref, action, outcome, appliedAt }) => {
    const happened = VERBS[action] && (appliedAt !== undefined || outcome === "deleted");
    return happened ? [`${[ref.kind, ref.namespace, ref.name].filter(Boolean).join("/")} ${VERBS[action]}`] : [];
  });
}
