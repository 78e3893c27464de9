import { compileCel } from "../../../model/cel.js";
import { DavitError, problem, throwIfErrors } from "../../../model/diagnostic.js";
import { dig, textAt } from "../../../model/json.js";
import type { KubeObject } from "../../../model/object.js";
import { readKustomization, timeoutOf, UNGUARDED, unsupportedField } from "../../../spec/flux/kustomization.js";
import { parseDuration } from "../../../util/duration.js";
import type { ReconcileOptions, ReconcileSpec } from "../../reconcile/spec.js";
import type { FluxOptions } from "./resource.js";

/** Node's timers overflow after 24.8 days. */
const LONGEST_MS = 24 * 86_400_000;

export function intervalsOf(app: KubeObject): { intervalMs: number; retryIntervalMs: number } {
  const read = (field: string) => parseDuration(textAt(app, "spec", field) ?? "");
  // To Flux, an interval of zero means that only a change starts a reconcile.
  const bounded = (ms = 0) => Math.min(Math.max(ms || LONGEST_MS, 1000), LONGEST_MS);
  return { intervalMs: bounded(read("interval")), retryIntervalMs: bounded(read("retryInterval") ?? read("interval")) };
}

/** Returns undefined for a Kustomization that acts as the controller. */
export function userOf(app: KubeObject, flux: FluxOptions): string | undefined {
  const account = textAt(app, "spec", "serviceAccountName") || flux.defaultServiceAccount;
  return account ? `system:serviceaccount:${app.metadata.namespace ?? ""}:${account}` : undefined;
}

export function readReconcileOptions(app: KubeObject, flux: FluxOptions): ReconcileOptions {
  return {
    ...intervalsOf(app),
    namespace: app.metadata.namespace ?? "",
    user: userOf(app, flux),
    timeoutMs: Math.min(timeoutOf(app), LONGEST_MS),
    allowDelete: UNGUARDED,
    wait: dig(app, "spec", "wait") === true,
  };
}

export function readSpec(app: KubeObject, flux: FluxOptions): ReconcileSpec {
  const { spec, source, namespace, app: appSpec } = readKustomization(app, flux);
  const identity = "davit has no workload identity.";
  throwIfErrors([
    ...(spec.kubeConfig?.configMapRef
      ? [unsupportedField("spec.kubeConfig.configMapRef", `${identity} Use secretRef, or leave this one to Flux.`)]
      : []),
    ...(spec.decryption?.serviceAccountName
      ? [
          unsupportedField(
            "spec.decryption.serviceAccountName",
            `${identity} Use age or PGP keys, or leave this one to Flux.`,
          ),
        ]
      : []),
  ]);
  if (!flux.crossNamespaceRefs && source.namespace !== namespace) {
    throw new DavitError(
      problem("access-denied", "The controller allows no source in another Namespace", {
        detail: `${source.kind} ${source.namespace}/${source.name}`,
        remedy: `Name a source in ${namespace}.`,
      }),
    );
  }
  const retries = annotation(app, "job-retries", /^\d+$/, "a whole number");
  return {
    ...readReconcileOptions(app, flux),
    source: { type: "artifact", ...source },
    app: {
      ...appSpec,
      rollbackOnFailure: annotation(app, "rollback-on-failure", /^(true|false)$/, "true or false") === "true",
    },
    jobRetries: retries === undefined ? undefined : Number(retries),
    varsFrom: spec.postBuild?.substituteFrom ?? [],
    decryptionSecret: spec.decryption?.secretRef?.name,
    readsAsController: true,
    remoteBases: flux.remoteBases,
  };
}

/** Flux's spec has no field for these options, so they are annotations. */
function annotation(app: KubeObject, name: string, form: RegExp, expected: string): string | undefined {
  const key = `controller.davit.dev/${name}`;
  const value = app.metadata.annotations?.[key];
  if (value === undefined || form.test(value)) return value;
  const detail = `${key} must be ${expected}.`;
  throw new DavitError(
    problem("invalid-controller-annotation", "An annotation of the Kustomization is not valid", { detail }),
  );
}

/** Throws `DavitError` with the name of the field. */
export function compileField(field: string, expression: string): ReturnType<typeof compileCel> {
  return compileCel(expression).catch((error: Error) => {
    const detail = `${field}: ${error.message}`;
    throw new DavitError(problem("invalid-cel", "A CEL expression of the Kustomization is not valid", { detail }));
  });
}
