// A deployer is a resource that a controller deploys other objects for: a Kustomization or an App.
import { mapAt, mapsAt, stringifyJson, textAt } from "../../model/json.js";
import { type KubeObject, keyOf, type ObjectRef, refOf } from "../../model/object.js";
import { APPS } from "../kinds/app/resource.js";
import { KUSTOMIZATIONS } from "../kinds/kustomization/resource.js";

export const isDeployerKind = (ref: ObjectRef): boolean =>
  [KUSTOMIZATIONS, APPS].some(({ group, kind }) => ref.group === group && ref.kind === kind);

export const isDeployer = (object: KubeObject): boolean => isDeployerKind(refOf(object));

/** Flux Operator makes objects from the templates of a ResourceSet, and some of those may be Kustomizations. */
export function templatesKustomizations(object: KubeObject): boolean {
  const { group, kind } = refOf(object);
  const isSet = group === "fluxcd.controlplane.io" && kind === "ResourceSet";
  return isSet && stringifyJson(object.spec ?? null).includes(`${KUSTOMIZATIONS.group}/v1`);
}

/** Returns the keys of the deployers that it depends on. */
export const dependenciesOf = (object: KubeObject): string[] =>
  mapsAt(object, "spec", "dependsOn").map((entry) => {
    const own = refOf(object);
    return keyOf({ ...own, name: textAt(entry, "name") ?? "", namespace: textAt(entry, "namespace") || own.namespace });
  });

/** Returns a text that is equal for deployers of one source. */
export function sourceOf(object: KubeObject): string {
  const ref = mapAt(object, "spec", "sourceRef");
  if (!ref) return stringifyJson([object.metadata.namespace ?? "", mapAt(object, "spec", "source") ?? null]);
  return `${textAt(ref, "kind")}/${textAt(ref, "namespace") || object.metadata.namespace}/${textAt(ref, "name")}`;
}
