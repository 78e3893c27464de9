import { distinct } from "../model/diagnostic.js";
import type { Step } from "../model/graph.js";
import { applySetId } from "../model/labels.js";
import { isCrd, type KubeObject, keyOf, type ObjectRef, refOf, splitApiVersion } from "../model/object.js";
import type { Plan } from "../model/plan.js";
import { buildGraph } from "../order/graph.js";
import type { InventoryEntry } from "../state/format.js";
import type { Decision, PlanContext, RemovalScope } from "./core/decision.js";
import type { ExecutablePlan, PlanInput } from "./core/executable-plan.js";
import type { LiveState, LookupTarget } from "./core/live-state.js";
import { isLabelled } from "./core/ownership.js";
import { findCollisions, guardRivalry, holdersOf, proveSuccessors } from "./decide/collisions.js";
import { decideAll } from "./decide/decide-all.js";
import { deferTransientFailures } from "./decide/defer.js";
import { addHookEffects } from "./decide/hook-effects.js";
import { guardReplaceCascade } from "./decide/replace.js";
import { dropUnneededWaits } from "./decide/waits.js";
import { missingRights, riskyCrdChanges } from "./output/preflight.js";
import { toChange, toPlanGraph } from "./output/present.js";
import { unmasked } from "./output/unmasked.js";
import { limitDeletes } from "./prune/guards.js";

// `planDeploy` and `planDelete` share the steps in this file.

/** What the record and the cluster hold before the run. */
export interface CurrentState {
  /** Maps an object's key to its inventory entry. */
  readonly entries: ReadonlyMap<string, InventoryEntry>;
  readonly liveState: LiveState;
}

/** Returns the record's entries. One recorded before its kind was known to be cluster-scoped loses its Namespace. */
export function knownEntries({ app, appNamespace: live, record, kinds }: PlanInput): Map<string, InventoryEntry> {
  const entries = [...(record?.entries.values() ?? [])].map((entry) =>
    entry.namespace && kinds.find(entry)?.namespaced === false ? { ...entry, namespace: "" } : entry,
  );
  // The app's Namespace is created before the record can list it, and a run may have been killed in between.
  const ours = live && !live.metadata.deletionTimestamp && isLabelled(live, undefined, applySetId(app));
  const unlisted = ours && !record?.head.revisions.length ? [{ ...refOf(live), uid: live.metadata.uid }] : [];
  return new Map([...unlisted, ...entries].map((entry) => [keyOf(entry), entry]));
}

export function manifestTarget({ ref, object }: { ref: ObjectRef; object: KubeObject }): LookupTarget {
  return { ref, version: splitApiVersion(object.apiVersion).version };
}

/** Creates the context of a plan that adds no kind or Namespace, and in which nothing is autoscaled. */
export function baseContext({ cluster, app, kinds, settings, redactor }: PlanInput, input: string): PlanContext {
  const defaults = { expectedKinds: kinds, pendingNamespaces: new Set<string>(), isAutoscaled: async () => false };
  return { cluster, app, appId: applySetId(app), settings, redactor, kinds, input, ...defaults };
}

/** Orders the steps into a graph and decides those that apply or await. `decided` holds the plan's other decisions. */
export async function decideSteps(
  steps: readonly Step[],
  decided: readonly Decision[],
  removals: RemovalScope,
  { entries, liveState }: CurrentState,
  context: PlanContext,
) {
  const collisions = findCollisions(steps, decided);
  const successions = collisions.map(({ holder, successor }) => [holder.step.id, successor.id] as const);
  const { settings, expectedKinds: kinds } = context;
  const exists = ({ ref }: Step): boolean => liveState.get(ref).object !== undefined;
  const { graph, diagnostics } = buildGraph(steps, { wait: settings.wait, kinds, successions, exists });
  const holdersFor = (step: Step): KubeObject[] => holdersOf(step, collisions);
  const applies = (await decideAll(graph, liveState, entries, { ...context, holdersFor })).map((decision) =>
    guardRivalry(guardReplaceCascade(decision, removals, context), steps),
  );
  const decisions = new Map([...applies, ...decided].map((decision) => [decision.step.id, decision]));
  deferTransientFailures(decisions, graph, entries, await proveSuccessors(collisions, steps, decisions, context));
  addHookEffects(decisions, { entries, liveState }, removals.cause, context);
  if (settings.validate && steps.some(({ ref }) => isCrd(ref))) {
    const { checkAgainstCrds } = await import("./decide/check-schemas.js");
    checkAgainstCrds(decisions, context);
  }
  return { graph, decisions, diagnostics };
}

/** Checks the limit on deletes, runs the preflight checks, and assembles the plan. */
export async function buildPlan(
  parts: Omit<ExecutablePlan, "plan">,
  about: Pick<Plan, "operation" | "input" | "diagnostics">,
  { app, target, record, warnings, redactor, settings }: PlanInput,
): Promise<ExecutablePlan> {
  const decisions = [...parts.decisions.values()];
  const changes = dropUnneededWaits(decisions, parts.graph.edges, settings).map((decision) =>
    toChange(decision, redactor),
  );
  limitDeletes(changes, settings.maxDeletes);
  const rights = settings.validate ? await missingRights(decisions, parts.context) : [];
  const diagnostics = distinct([...warnings, ...about.diagnostics, ...riskyCrdChanges(decisions), ...rights]);
  const plan: Plan = {
    formatVersion: 1,
    operation: about.operation,
    app,
    cluster: target,
    revision: record?.head.revisions.at(-1)?.number ?? 0,
    input: about.input,
    changes: settings.showSecrets ? changes.map((change) => unmasked(change, parts.decisions.get(change.id))) : changes,
    graph: toPlanGraph(parts.graph),
    diagnostics: diagnostics.map((diagnostic) => redactor.diagnostic(diagnostic)),
  };
  return { ...parts, plan };
}
