import { type Json, type JsonMap, listAt, mapsAt, textAt } from "../model/json.js";
import { DISCOVERY_FORMATS, type Resource, RestMapper } from "../model/rest-mapper.js";
import { SingleFlight } from "../util/single-flight.js";
import { KubeError } from "./errors.js";
import { groupVersionPath } from "./paths.js";
import type { RetryingClient } from "./retrying-client.js";

interface GroupVersion {
  readonly group: string;
  readonly version: string;
}

/** What one version of a group serves, or why that is unknown. */
interface GroupVersionResources extends GroupVersion {
  readonly resources: Resource[];
  readonly failure?: string;
}

/** Finds out what the cluster serves, as the connection's own user. */
export class Discovery {
  readonly #client: RetryingClient;
  /** The read that has not sent its request yet. Only that one is sure to include a CRD that a caller just created. */
  #next: SingleFlight<RestMapper> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(client: RetryingClient) {
    this.#client = client;
  }

  discover(signal: AbortSignal): Promise<RestMapper> {
    this.#next ??= new SingleFlight((shared) => {
      const round = this.#last.then(() => {
        shared.throwIfAborted();
        this.#next = undefined;
        return readKinds(this.#client, shared);
      });
      this.#last = round.catch(() => {});
      return round;
    });
    return this.#next.run(signal);
  }
}

async function readKinds(client: RetryingClient, signal: AbortSignal): Promise<RestMapper> {
  const roots = await Promise.allSettled(["/api", "/apis"].map((path) => readRoot(client, path, signal)));
  const served = roots.flatMap((root) => {
    if (root.status === "rejected") throw root.reason;
    return root.value;
  });
  const failures = served.flatMap(({ group, failure }) => (failure ? [[group, failure] as const] : []));
  return new RestMapper(
    served.flatMap(({ resources }) => storedFirst(resources)),
    new Map(failures),
  );
}

async function readRoot(client: RetryingClient, path: string, signal: AbortSignal): Promise<GroupVersionResources[]> {
  const root = await client.json({ method: "GET", path, accept: DISCOVERY_FORMATS }, { signal });
  const readAll = (versions: GroupVersion[]) => Promise.all(versions.map((at) => readLegacy(client, at, signal)));
  switch (textAt(root, "kind")) {
    case "APIGroupDiscoveryList":
      return mapsAt(root, "items").flatMap(aggregatedGroup);
    case "APIVersions":
      return readAll(listAt(root, "versions").map((version) => ({ group: "", version: String(version) })));
    case "APIGroupList":
      return readAll(mapsAt(root, "groups").flatMap(legacyVersions));
    default:
      throw new KubeError({ type: "other" }, `The reply to ${path} is not an API server's.`);
  }
}

/** Where two resources share a kind, the one that can be listed is the one that stores objects. */
function storedFirst(resources: readonly Resource[]): Resource[] {
  return resources.toSorted((a, b) => Number(b.verbs.includes("list")) - Number(a.verbs.includes("list")));
}

function aggregatedGroup(item: JsonMap): GroupVersionResources[] {
  const group = textAt(item, "metadata", "name") ?? "";
  return mapsAt(item, "versions").map((entry) => {
    const version = textAt(entry, "version") ?? "";
    if (entry.freshness === "Stale") {
      return { group, version, resources: [], failure: `the server behind ${group}/${version} is not answering` };
    }
    const resources = mapsAt(entry, "resources").map((resource) => ({
      group,
      version,
      kind: textAt(resource, "responseKind", "kind") ?? "",
      plural: textAt(resource, "resource") ?? "",
      namespaced: resource.scope === "Namespaced",
      verbs: listAt(resource, "verbs").map(String),
      subresources: mapsAt(resource, "subresources").map(({ subresource }) => String(subresource)),
    }));
    return { group, version, resources: resources.filter(({ kind }) => kind) };
  });
}

function legacyVersions(item: JsonMap): GroupVersion[] {
  const group = textAt(item, "name") ?? "";
  const versions = [item.preferredVersion, ...mapsAt(item, "versions")].flatMap(
    (entry) => textAt(entry, "version") ?? [],
  );
  return [...new Set(versions)].map((version) => ({ group, version }));
}

async function readLegacy(
  client: RetryingClient,
  at: GroupVersion,
  signal: AbortSignal,
): Promise<GroupVersionResources> {
  try {
    const list = await client.json({ method: "GET", path: groupVersionPath(at) }, { signal });
    return { ...at, resources: legacyResources(list, at) };
  } catch (error) {
    if (!(error instanceof KubeError) || error.failure.type === "unreachable" || signal.aborted || !at.group)
      throw error;
    return { ...at, resources: [], failure: `${at.group}/${at.version}: ${error.message}` };
  }
}

function legacyResources(list: Json, at: GroupVersion): Resource[] {
  const entries = mapsAt(list, "resources").map((entry) => {
    const [plural = "", subresource] = (textAt(entry, "name") ?? "").split("/");
    return { entry, plural, subresource };
  });
  const subresources = new Map<string, string[]>(entries.map(({ plural }) => [plural, []]));
  for (const { plural, subresource } of entries) if (subresource) subresources.get(plural)?.push(subresource);
  return entries
    .filter(({ subresource }) => !subresource)
    .map(({ entry, plural }) => ({
      ...at,
      kind: textAt(entry, "kind") ?? "",
      plural,
      namespaced: entry.namespaced === true,
      verbs: listAt(entry, "verbs").map(String),
      subresources: subresources.get(plural) ?? [],
    }));
}
