import { parseObjectId } from "../../../dialects/inventory.js";
import type { Document } from "../../../model/diagnostic.js";
import type { RunResult } from "../../../model/events.js";
import { mapAt, mapsAt, textAt } from "../../../model/json.js";
import { groupKindOf, type KubeObject, type ObjectRef, refOf, splitApiVersion } from "../../../model/object.js";

export type FluxInventoryEntry = { id: string; v: string };

export const idOf = ({ namespace, name, group, kind }: ObjectRef): string =>
  `${namespace}_${name.replaceAll(":", "__")}_${group}_${kind}`;

/** Returns the id of the manifest that a version was made from. Any other object has its own id. */
export const unversionedId = (id: string): string => id.replace(/-ver-\d+_/, "_");

export function inventoryOf(app: KubeObject): FluxInventoryEntry[] | undefined {
  const inventory = mapAt(app, "status", "inventory");
  const entries = mapsAt(inventory, "entries");
  return inventory && entries.map((entry) => ({ id: textAt(entry, "id") ?? "", v: textAt(entry, "v") ?? "" }));
}

/** Returns the ids that the documents may have in an inventory. A document without a Namespace goes to `namespace`. */
export function idsOf(documents: readonly Document[], namespace: string): Set<string> {
  // kustomize gives a Namespace to a cluster-scoped object whose kind it does not know.
  const ids = documents.flatMap(({ object }) =>
    ["", object.metadata.namespace || namespace].map((each) => idOf({ ...refOf(object), namespace: each })),
  );
  return new Set(ids);
}

/** Returns the entries that no document names. */
export function leavingEntries(
  inventory: readonly FluxInventoryEntry[],
  documents: readonly Document[],
  namespace: string,
): FluxInventoryEntry[] {
  const named = idsOf(documents, namespace);
  return inventory.filter(({ id }) => !named.has(id) && !named.has(unversionedId(id)));
}

/** Lists what the run applied, and keeps what it failed to apply or delete, so that Flux could still prune that. */
export function nextInventory(
  before: readonly FluxInventoryEntry[],
  result: RunResult,
  documents: readonly Document[],
  prunes: boolean,
): FluxInventoryEntry[] {
  if (!result.rollback) return inventoryAfter(before, result, documents, prunes);
  // What either run left in place is still a member, whether or not the Kustomization prunes.
  return inventoryAfter([...before, ...inventoryAfter(before, result, documents, true)], result.rollback, [], true);
}

function inventoryAfter(
  before: readonly FluxInventoryEntry[],
  { steps, plan }: RunResult,
  documents: readonly Document[],
  prunes: boolean,
): FluxInventoryEntry[] {
  const known = new Map(before.map(({ id, v }) => [id, v]));
  const versions = new Map(documents.map(({ object }) => [groupKindOf(refOf(object)), object.apiVersion]));
  const hooks = new Set(plan.changes.flatMap(({ id, hook }) => (hook ? [id] : [])));
  const entries = steps.flatMap(({ id: step, ref, action, outcome, appliedAt }): FluxInventoryEntry[] => {
    const id = idOf(ref);
    const hasLeft = outcome === "deleted" || outcome === "released" || (action === "hold" && !prunes);
    const exists = appliedAt !== undefined || action === "unchanged" || known.has(id);
    if (hooks.has(step) || hasLeft || !exists) return [];
    const apiVersion = versions.get(groupKindOf(ref));
    return [{ id, v: apiVersion ? splitApiVersion(apiVersion).version : (known.get(id) ?? "v1") }];
  });
  return entries.sort((a, b) => (a.id < b.id ? -1 : 1));
}

export const refsOf = (entries: readonly FluxInventoryEntry[]): ObjectRef[] =>
  entries.flatMap(({ id }) => parseObjectId(id) ?? []);
