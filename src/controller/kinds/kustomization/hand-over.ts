import { fluxAdapter } from "../../../dialects/flux/adapter.js";
import { parseObjectId } from "../../../dialects/inventory.js";
import type { KubeClient } from "../../../kube/client.js";
import { failedWith, KubeError, tolerate } from "../../../kube/errors.js";
import { explain } from "../../../kube/explain.js";
import type { Diagnostic } from "../../../model/diagnostic.js";
import { applySetId, PART_OF_LABEL } from "../../../model/labels.js";
import { type KubeObject, type ObjectRef, refOf, splitApiVersion } from "../../../model/object.js";
import { setPath } from "../../../model/paths.js";
import type { Resource, RestMapper } from "../../../model/rest-mapper.js";
import { davitOwner, isOurEntry, relabelled, whyNotOurs } from "../../../plan/core/ownership.js";
import { joiningPatch, otherSharers, SHARING_MANAGER, sharersOf } from "../../../plan/core/sharers.js";
import { ownerLabels } from "../../../spec/flux/kustomization.js";
import { addressOf } from "../../reconcile/adapter.js";
import { recordOf } from "./connection.js";
import type { Heirs } from "./heirs.js";

const ATTEMPTS = 5;

/** `home` acts as the controller, and `cluster` as the Kustomization. */
interface HandOverClients {
  readonly home: KubeClient;
  readonly cluster: KubeClient;
  readonly kinds: RestMapper;
}

export interface HandOverResult {
  /** The objects with these ids are their heirs' concern now. */
  readonly moved: ReadonlySet<string>;
  readonly errors: readonly Diagnostic[];
}

/**
 * Gives each of the Kustomization's objects to its heir, by the ids of the inventory. A prune or a delete then finds
 * that another app has or wants the object, and releases it, even after a kill.
 */
export async function handOver(clients: HandOverClients, app: KubeObject, heirs: Heirs): Promise<HandOverResult> {
  const moved = new Set<string>();
  const errors: Diagnostic[] = [];
  const give = async (id: string, ref: ObjectRef, heir: KubeObject, attempt = 1): Promise<void> => {
    try {
      await giveObject(clients, ref, app, heir);
      moved.add(id);
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      if (attempt < ATTEMPTS && failedWith(error, "conflict", "not-found")) return give(id, ref, heir, attempt + 1);
      const { namespace, name } = addressOf(heir);
      const cause = explain(error);
      const detail = `It was not handed over to ${namespace}/${name}, so nothing was deleted. ${cause.detail ?? ""}`;
      errors.push({ ...cause, ref, detail: detail.trim() });
    }
  };
  const results = await Promise.allSettled(
    [...heirs].map(([id, heir]) => {
      const ref = parseObjectId(id);
      return ref && give(id, ref, heir);
    }),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
  return { moved, errors };
}

async function giveObject(clients: HandOverClients, ref: ObjectRef, app: KubeObject, heir: KubeObject): Promise<void> {
  const { home, cluster } = clients;
  const found = await readAsApplied(clients, ref);
  if (!found) return;
  const { resource, live } = found;
  const { uid, resourceVersion } = live.metadata;
  const heirRecord = recordOf(home, heir);
  const [appId, heirId] = [applySetId(recordOf(home, app)), applySetId(heirRecord)];
  if (otherSharers(live, appId).length > 0 || sharersOf(live).includes(appId)) {
    // The other sharers may be leaving too, and the last of them would delete it.
    const wanting = [live.metadata.labels?.[PART_OF_LABEL], ...sharersOf(live)];
    if (!wanting.includes(appId) || wanting.includes(heirId)) return;
    const body = setPath(joiningPatch(live, heirRecord, heirId), ["metadata", "resourceVersion"], resourceVersion);
    await cluster.patch(resource, ref, { type: "merge", body }, { manager: SHARING_MANAGER });
  } else if (wouldDelete(live, app, appId)) {
    const body = relabelled(live, heirId);
    const labels = { ...body.metadata.labels, ...ownerLabels(addressOf(heir)) };
    const metadata = { ...body.metadata, uid, resourceVersion, labels };
    await cluster.apply(resource, { ...body, metadata }, { force: true });
  }
}

/** Reads the object in the API version that davit applied, because its managed fields are in that version's terms. */
async function readAsApplied({ cluster, kinds }: HandOverClients, ref: ObjectRef) {
  const resource = kinds.find(ref);
  // What cannot be read is not deleted either.
  const read = (each: Resource) => cluster.get(each, ref).catch(tolerate("forbidden"));
  const first = resource && (await read(resource));
  if (!resource || !first) return undefined;
  const { version } = splitApiVersion(first.metadata.managedFields?.find(isOurEntry)?.apiVersion ?? first.apiVersion);
  const applied = kinds.find(ref, version) ?? resource;
  const live = applied.version === resource.version ? first : await read(applied);
  return live && { resource: applied, live };
}

/** Tells whether the object is the Kustomization's to delete. */
function wouldDelete(live: KubeObject, app: KubeObject, appId: string): boolean {
  if (!whyNotOurs(live, { ...refOf(live), uid: live.metadata.uid }, appId)) return true;
  // kustomize-controller may have been the last to apply it.
  const marked = fluxAdapter.appOf(live);
  const isMarked = marked?.name === app.metadata.name && marked.namespace === app.metadata.namespace;
  return isMarked && (davitOwner(live) ?? appId) === appId;
}
