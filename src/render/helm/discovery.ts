import { type Json, type JsonMap, mapsAt, textAt } from "../../model/json.js";
import { apiVersionOf } from "../../model/object.js";
import { DISCOVERY_FORMATS } from "../../model/rest-mapper.js";
import { groupBy } from "../../util/collections.js";
import type { ApiReader, ServedKind } from "./cluster-view.js";

// This file makes the discovery documents from which Helm learns what the cluster serves.

/** Helm also lists the kinds of subresources, so it gets the server's own entries, by `group/version/plural`. */
export type DiscoveryEntries = ReadonlyMap<string, JsonMap>;

/** Reads the entries of `/api` or `/apis`. A server without aggregated discovery is asked for each API version. */
export async function readDiscovery(
  root: string,
  kinds: readonly ServedKind[],
  get: ApiReader,
): Promise<DiscoveryEntries> {
  const { body } = await get(root, DISCOVERY_FORMATS);
  if (textAt(body, "kind") === "APIGroupDiscoveryList") return new Map(mapsAt(body, "items").flatMap(groupEntries));
  const lists = [...groupBy(kinds, apiVersionOf)].map(async ([apiVersion, members]) => {
    const list = await get(`${root}/${apiVersion}`);
    return members.map((kind) => [entryKey(kind), entryOf(kind, list.body)] as const);
  });
  return new Map((await Promise.all(lists)).flat());
}

export const entryKey = ({ group, version, plural }: ServedKind): string => `${group}/${version}/${plural}`;

function groupEntries(group: JsonMap): [string, JsonMap][] {
  const name = textAt(group, "metadata", "name") ?? "";
  return mapsAt(group, "versions").flatMap((version) =>
    mapsAt(version, "resources").map((entry): [string, JsonMap] => [
      `${name}/${version.version}/${entry.resource}`,
      entry,
    ]),
  );
}

/** Makes a kind's entry, with the subresources that the `APIResourceList` of its version names. */
function entryOf({ group, version, kind, plural, namespaced }: ServedKind, list?: Json): JsonMap {
  const subresources = mapsAt(list, "resources").flatMap((entry) => {
    const [parent, subresource] = (textAt(entry, "name") ?? "").split("/");
    const responseKind = { group, version, kind: textAt(entry, "kind") ?? "" };
    return parent === plural && subresource ? [{ subresource, responseKind, verbs: ["get"] }] : [];
  });
  const scope = namespaced ? "Namespaced" : "Cluster";
  return { resource: plural, responseKind: { group, version, kind }, scope, verbs: ["get", "list"], subresources };
}

/** Builds the aggregated discovery of `/api` or `/apis` for these kinds, of which the run may have yet to add some. */
export function aggregatedDiscovery(kinds: readonly ServedKind[], served: DiscoveryEntries): JsonMap {
  const items = [...groupBy(kinds, ({ group }) => group)].map(([name, members]) => ({
    metadata: { name },
    versions: [...groupBy(members, ({ version }) => version)].map(([version, resources]) => ({
      version,
      freshness: "Current",
      resources: resources.map((kind) => served.get(entryKey(kind)) ?? entryOf(kind)),
    })),
  }));
  return { apiVersion: "apidiscovery.k8s.io/v2", kind: "APIGroupDiscoveryList", items };
}

/** Builds the discovery of one API version, in which `lookup` finds a kind's resource. */
export function resourceList(groupVersion: string, kinds: readonly ServedKind[]): JsonMap {
  const resources = kinds.map(({ kind, plural, namespaced }) => ({ name: plural, kind, namespaced, verbs: ["get"] }));
  return { apiVersion: "v1", kind: "APIResourceList", groupVersion, resources };
}
