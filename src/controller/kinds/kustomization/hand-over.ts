import { fluxAdapter } from "../../../dialects/flux/adapter.js";
import { parseObjectId } from "../../../dialects/inventory.js";
import type { KubeClient } from "../../../kube/client.js";
import { failedWith, tolerate } from "../../../kube/errors.js";
import { applySetId } from "../../../model/labels.js";
import type { KubeObject, ObjectRef } from "../../../model/object.js";
import type { Resource, RestMapper } from "../../../model/rest-mapper.js";
import { davitOwner, relabelled } from "../../../plan/core/ownership.js";
import { otherSharers } from "../../../plan/core/sharers.js";
import { ownerLabels } from "../../../spec/flux/kustomization.js";
import { addressOf } from "../../reconcile/adapter.js";
import { recordOf } from "./connection.js";

const ATTEMPTS = 5;

/**
 * Gives each of the Kustomization's objects the labels of its heir, by the ids of the inventory. A prune or a delete
 * then finds that the object belongs to another app, and releases it, even after a kill. `home` acts as the controller.
 */
export async function handOver(
  { home, cluster, kinds }: { home: KubeClient; cluster: KubeClient; kinds: RestMapper },
  app: KubeObject,
  heirs: ReadonlyMap<string, KubeObject>,
): Promise<void> {
  const appIdOf = (each: KubeObject): string => applySetId(recordOf(home, each));
  const appId = appIdOf(app);
  const isOurs = (live: KubeObject): boolean => {
    const [owner, marked] = [davitOwner(live), fluxAdapter.appOf(live)];
    if (owner !== undefined) return owner === appId;
    // kustomize-controller may have been the last to apply it.
    return marked?.name === app.metadata.name && marked.namespace === app.metadata.namespace;
  };
  const give = async (resource: Resource, ref: ObjectRef, heir: KubeObject, attempt = 1): Promise<void> => {
    // What cannot be read is not deleted either.
    const live = await cluster.get(resource, ref).catch(tolerate("forbidden"));
    if (!live || !isOurs(live) || otherSharers(live, appId).length > 0) return;
    const body = relabelled(live, appIdOf(heir));
    const { uid, resourceVersion } = live.metadata;
    const labels = { ...body.metadata.labels, ...ownerLabels(addressOf(heir)) };
    try {
      const metadata = { ...body.metadata, uid, resourceVersion, labels };
      await cluster.apply(resource, { ...body, metadata }, { force: true });
    } catch (error) {
      if (attempt === ATTEMPTS || !failedWith(error, "conflict", "not-found")) throw error;
      await give(resource, ref, heir, attempt + 1);
    }
  };
  const results = await Promise.allSettled(
    [...heirs].map(([id, heir]) => {
      const ref = parseObjectId(id);
      const resource = ref && kinds.find(ref);
      return resource && give(resource, ref, heir);
    }),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
