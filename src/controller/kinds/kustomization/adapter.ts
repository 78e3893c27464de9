import { LAST_APPLIED } from "../../../dialects/kubectl.js";
import { dig, mapsAt, textAt } from "../../../model/json.js";
import type { KubeObject } from "../../../model/object.js";
import { type DependencyCheck, type KindAdapter, replaceStatus } from "../../reconcile/adapter.js";
import { conditionOf, statusOf } from "../../reconcile/status.js";
import { type FluxOptions, KUSTOMIZATIONS, REQUEST_ANNOTATION } from "./resource.js";
import { compileField, readReconcileOptions, readSpec } from "./spec.js";
import { readStatus } from "./status.js";

export const kustomizationAdapter = (flux: FluxOptions): KindAdapter => ({
  resource: KUSTOMIZATIONS,
  finalizer: "finalizers.fluxcd.io",
  requestAnnotation: REQUEST_ANNOTATION,
  // Flux's CRD defaults `status.observedGeneration` to -1.
  startsInProgress: true,
  readSpec: (app) => readSpec(app, flux),
  readReconcileOptions: (app) => readReconcileOptions(app, flux),
  isSuspended: (app) => dig(app, "spec", "suspend") === true,
  // Even one that orphans its objects has a record to remove.
  needsFinalizer: () => true,
  dependenciesOf: (app) =>
    mapsAt(app, "spec", "dependsOn").map((entry) => ({
      name: textAt(entry, "name") ?? "",
      namespace: textAt(entry, "namespace"),
      readyExpr: textAt(entry, "readyExpr"),
    })),
  checkDependency,
  slim,
  readStatus,
  writeStatus: (cluster, app, status) => replaceStatus(cluster, KUSTOMIZATIONS, app, status),
});

/** It reads only what Flux's protocol promises, because kustomize-controller may be the one that runs the dependency. */
async function checkDependency({ app, entry, dependency, revision }: DependencyCheck): Promise<string | undefined> {
  const test = entry.readyExpr ? await compileField(`the readyExpr for ${entry.name}`, entry.readyExpr) : undefined;
  if (!dependency) return "does not exist";
  if (test) return test({ ...app, dep: dependency }) ? undefined : "does not meet its readyExpr";
  const status = statusOf(dependency);
  const isCurrent = status.observedGeneration === dependency.metadata.generation;
  if (!isCurrent || conditionOf(status, "Ready")?.status !== "True") return "is not ready";
  const isBehind = sourceOf(dependency) === sourceOf(app) && status.lastAppliedRevision !== revision;
  return isBehind ? `has not applied ${revision}` : undefined;
}

export function sourceOf(app: KubeObject): string {
  const field = (key: string) => textAt(app, "spec", "sourceRef", key);
  return `${field("kind")} ${field("namespace") || app.metadata.namespace} ${field("name")}`;
}

/** Expressions and alerts read the annotations, and the managers of the status show who else is at work. */
function slim(app: KubeObject): KubeObject {
  const { [LAST_APPLIED]: _, ...annotations } = app.metadata.annotations ?? {};
  const managedFields = app.metadata.managedFields?.filter(({ subresource }) => subresource === "status");
  return { ...app, metadata: { ...app.metadata, annotations, managedFields } };
}
