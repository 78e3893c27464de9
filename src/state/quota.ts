import type { KubeClient } from "../kube/client.js";
import { KubeError, tolerate } from "../kube/errors.js";
import { DavitError, problem } from "../model/diagnostic.js";
import { textAt } from "../model/json.js";
import type { AppRef } from "../model/plan.js";
import { type Resource, SECRETS } from "../model/rest-mapper.js";
import { partNames } from "./blobs.js";
import { type BlobRef, isHealthy, type StoredRevision } from "./format.js";
import { blobsOf } from "./manifests.js";

const QUOTAS: Resource = { ...SECRETS, kind: "ResourceQuota", plural: "resourcequotas" };

/** A quota counts a deleted object until its controller sees that, and it pauses for 30 seconds when CRDs change. */
export const QUOTA_RELEASE_MS = 45_000;

export const isOverQuota = (error: unknown): boolean =>
  error instanceof KubeError && error.failure.type === "forbidden" && error.failure.by === "quota";

/** Returns how many more Secrets the Namespace's quotas admit, or undefined if the user may not read them. */
export async function freeSecrets(cluster: KubeClient, namespace: string): Promise<number | undefined> {
  const quotas = await cluster.list(QUOTAS, { namespace }).catch(tolerate("forbidden"));
  const free = quotas?.flatMap((quota) =>
    ["secrets", "count/secrets"].map(
      (key) => Number(textAt(quota, "status", "hard", key)) - Number(textAt(quota, "status", "used", key)),
    ),
  );
  return free && Math.min(...free.filter(Number.isFinite));
}

/**
 * Picks the revisions whose manifests must go to free this many Secrets: the oldest first, and the last success last.
 * Returns undefined if that cannot be done without the `spared` revisions and blobs.
 */
export function revisionsToDrop(
  app: AppRef,
  revisions: readonly StoredRevision[],
  shortfall: number,
  spared: { revisions: readonly (StoredRevision | undefined)[]; blobs?: readonly BlobRef[] },
): StoredRevision[] | undefined {
  const success = lastSuccess(revisions);
  const candidates = revisions
    .filter((revision) => revision.manifests && !spared.revisions.includes(revision))
    .sort((a, b) => Number(a === success) - Number(b === success));
  const partsWithout = (dropped: readonly StoredRevision[]): number => {
    const blobs = revisions.filter((revision) => !dropped.includes(revision)).flatMap(blobsOf);
    return new Set([...blobs, ...(spared.blobs ?? [])].flatMap((blob) => partNames(app, blob))).size;
  };
  for (let count = 0; count <= candidates.length; count++) {
    const dropped = candidates.slice(0, count);
    if (partsWithout([]) - partsWithout(dropped) >= shortfall) return dropped;
  }
  return undefined;
}

export function lastSuccess(revisions: readonly StoredRevision[]): StoredRevision | undefined {
  return revisions.findLast((revision) => isHealthy(revision) && revision.manifests);
}

export function noRoomForRecord({ namespace }: AppRef): DavitError {
  return new DavitError(
    problem("record-over-quota", "A quota of Secrets leaves no room for the app's record", {
      detail: `The record needs at least two Secrets in Namespace ${namespace}.`,
      remedy: "Raise the quota, or delete Secrets that are no longer needed.",
    }),
  );
}
