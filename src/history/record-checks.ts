import type { KubeClient } from "../kube/client.js";
import { tolerate } from "../kube/errors.js";
import { type Diagnostic, warning } from "../model/diagnostic.js";
import { FIELD_MANAGER } from "../model/labels.js";
import { isSecret, type KubeObject, keyOf } from "../model/object.js";
import { type AppRef, hasChanges, type Plan } from "../model/plan.js";
import type { ExecutablePlan } from "../plan/core/executable-plan.js";
import { isLabelled } from "../plan/core/ownership.js";
import { formatSomeRefs } from "../plan/prune/guards.js";
import { listParts, partNames, readBlob } from "../state/blobs.js";
import type { BlobRef } from "../state/format.js";
import { blobsOf, isIntact } from "../state/manifests.js";
import { SizeBudget, unpack } from "../state/packing.js";
import { freeSecrets, noRoomForRecord, revisionsToDrop } from "../state/quota.js";
import type { AppRecord } from "../state/record.js";

// These checks find what is wrong with an app's record before a run relies on it.

/**
 * Lists the names of the record's usable parts, unless `recent` has them all. Returns undefined for a user who may plan,
 * but not list Secrets.
 */
export async function existingParts(
  record: AppRecord,
  cluster: KubeClient,
  recent?: Promise<ReadonlySet<string> | undefined>,
): Promise<ReadonlySet<string> | undefined> {
  const known = await recent;
  if (known && damagedRevisions(record, known).length === 0) return known;
  const { app, head } = record;
  const parts = await listParts(cluster, app).catch(tolerate("forbidden"));
  if (!parts) return undefined;
  const names = new Set(parts.map(({ metadata }) => metadata.name));
  // A part is immutable, so only one that someone else has created again can be corrupt. No other is read.
  const suspects = new Set(parts.filter(hasOtherWriter).map(({ metadata }) => metadata.name));
  for (const blob of new Map(head.revisions.flatMap(blobsOf).map((each) => [each.id, each])).values()) {
    const own = partNames(app, blob);
    if (!own.some((name) => suspects.has(name)) || (await isReadable(cluster, app, blob))) continue;
    for (const name of own) names.delete(name);
  }
  return names;
}

export const hasOtherWriter = ({ metadata }: KubeObject): boolean =>
  !metadata.managedFields?.length || metadata.managedFields.some(({ manager }) => manager !== FIELD_MANAGER);

async function isReadable(cluster: KubeClient, app: AppRef, blob: BlobRef): Promise<boolean> {
  const bytes = await readBlob(cluster, app, blob);
  // davit stores nothing past the limit, so a blob that exceeds it is corrupt too.
  return bytes !== undefined && (await unpack(bytes, new SizeBudget("manifests")).catch(() => undefined)) !== undefined;
}

/** Returns the numbers of the revisions whose manifests lack a part. */
export function damagedRevisions(record: AppRecord | undefined, parts: ReadonlySet<string> | undefined): number[] {
  if (!record || !parts) return [];
  const { app, head } = record;
  return head.revisions.filter((each) => each.manifests && !isIntact(app, each, parts)).map(({ number }) => number);
}

export function damageNotice(damaged: readonly number[]): Diagnostic[] {
  if (damaged.length === 0) return [];
  return [
    warning("record-part-missing", "A Secret of the app's record is missing or corrupt", {
      detail: `The stored manifests of ${formatRevisions(damaged)} are incomplete.`,
      remedy: "A deploy stores its own manifests again. Other manifests can no longer be rolled back to.",
    }),
  ];
}

export const formatRevisions = (numbers: readonly number[]): string =>
  `${numbers.length === 1 ? "revision" : "revisions"} ${numbers.join(", ")}`;

/** Warns of objects that this app once wrote and that its record does not list, as after the record was deleted. */
export function unlistedNotice({ decisions, context }: ExecutablePlan, record: AppRecord | undefined): Diagnostic[] {
  const unlisted = [...decisions.values()].filter(
    ({ step, change, live }) =>
      change.joins?.how === "adopt" &&
      live &&
      !record?.entries.has(keyOf(step.ref)) &&
      isLabelled(live, undefined, context.appId),
  );
  if (unlisted.length === 0) return [];
  const refs = formatSomeRefs(unlisted.map(({ step }) => step.ref));
  return [
    warning("record-lost", "Objects carry this app's label, but its record does not list them", {
      detail: `The record, which is the Secrets where davit stores the app's state, was probably deleted. These are adopted, so davit will never prune or delete them: ${refs}.`,
      remedy: ["To make them this app's own again, ", { set: { takeOver: true } }, ", now or in a later deploy."],
    }),
  ];
}

/** Counts the Secrets that the run creates beside the record, because they share its quota. */
export function newSecrets({ app, changes }: Plan): number {
  const isNew = (action: string): boolean => action === "create" || action === "unknown";
  return changes.filter(({ ref, action }) => isNew(action) && isSecret(ref) && ref.namespace === app.namespace).length;
}

/** Says what a quota of Secrets will cost the history, and throws if it leaves no room for the revision at all. */
export async function quotaNotice(
  plan: Plan,
  digest: string,
  record: AppRecord | undefined,
  cluster: KubeClient,
): Promise<Diagnostic[]> {
  const revisions = record?.head.revisions ?? [];
  if (!hasChanges(plan) || revisions.some(({ input, manifests }) => manifests && input === digest)) return [];
  const free = (await freeSecrets(cluster, plan.app.namespace)) ?? Number.POSITIVE_INFINITY;
  const dropping = (needed: number) => revisionsToDrop(plan.app, revisions, needed - free, { revisions: [] });
  const own = record ? 1 : 2;
  const dropped = dropping(own + newSecrets(plan)) ?? dropping(own);
  if (!dropped) throw noRoomForRecord(plan.app);
  return dropped.length > 0 ? [historyDropped(dropped.map(({ number }) => number))] : [];
}

export function historyDropped(numbers: readonly number[]): Diagnostic {
  return warning("history-dropped", "Old revisions are dropped to fit a quota of Secrets", {
    detail: `The run drops the manifests of ${formatRevisions(numbers)}, so a rollback cannot go there.`,
    remedy: "Raise the Namespace's quota of Secrets to keep more revisions.",
  });
}
