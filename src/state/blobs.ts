import { randomBytes } from "node:crypto";
import type { KubeClient } from "../kube/client.js";
import { tolerate } from "../kube/errors.js";
import { textAt } from "../model/json.js";
import { recordLabel, recordName } from "../model/labels.js";
import type { KubeObject } from "../model/object.js";
import type { AppRef } from "../model/plan.js";
import { SECRETS } from "../model/rest-mapper.js";
import { type BlobRef, PART_LABEL, PART_TYPE } from "./format.js";

/** Leaves room under the 1 MiB that a Secret may hold. */
export const PART_BYTES = 900 * 1024;

export function randomId(): string {
  return randomBytes(6).toString("hex");
}

/** A blob that has its name, and has yet to be written. */
export interface NewBlob {
  readonly ref: BlobRef;
  readonly bytes: Buffer;
}

export function newBlob(bytes: Buffer): NewBlob {
  return { ref: { id: randomId(), parts: Math.ceil(bytes.length / PART_BYTES) }, bytes };
}

export function partNames(app: AppRef, { id, parts }: BlobRef): string[] {
  return Array.from({ length: parts }, (_, index) => `${recordName(app)}.${id}-${index}`);
}

/** Nothing reads a blob until the record refers to it, so a write that is killed halfway does no damage. */
export async function writeBlobs(cluster: KubeClient, app: AppRef, blobs: readonly NewBlob[]): Promise<void> {
  const write = (name: string, bytes: Buffer, index: number): Promise<unknown> =>
    cluster
      .create(SECRETS, {
        apiVersion: "v1",
        kind: "Secret",
        metadata: { name, namespace: app.namespace, labels: { [PART_LABEL]: recordLabel(app) } },
        type: PART_TYPE,
        immutable: true,
        data: { part: bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES).toString("base64") },
      })
      // The name is random, so only an attempt of ours whose reply was lost can have taken it.
      .catch(tolerate("already-exists"));
  const writes = blobs.flatMap(({ ref, bytes }) => partNames(app, ref).map((name, index) => write(name, bytes, index)));
  // After a failure the caller deletes what was written, so no write may still be under way.
  await Promise.allSettled(writes);
  await Promise.all(writes);
}

/** Returns undefined if a part is missing. */
export async function readBlob(cluster: KubeClient, app: AppRef, blob: BlobRef): Promise<Buffer | undefined> {
  const secrets = await Promise.all(
    partNames(app, blob).map((name) => cluster.get(SECRETS, { namespace: app.namespace, name })),
  );
  if (secrets.includes(undefined)) return undefined;
  return Buffer.concat(secrets.map((secret) => Buffer.from(textAt(secret, "data", "part") ?? "", "base64")));
}

/** Lists the metadata of the app's parts. Without a name, it lists those of all apps in the Namespace. */
export function listParts(cluster: KubeClient, app: AppRef | Pick<AppRef, "namespace">): Promise<KubeObject[]> {
  return cluster.list(SECRETS, {
    namespace: app.namespace,
    labelSelector: "name" in app ? `${PART_LABEL}=${recordLabel(app)}` : PART_LABEL,
    fieldSelector: `type=${PART_TYPE}`,
    metadataOnly: true,
  });
}

/** Lists the app's parts that belong to none of these blobs. The caller must hold the lock. */
export async function unusedParts(
  cluster: KubeClient,
  app: AppRef,
  used: readonly BlobRef[],
  listed?: readonly KubeObject[],
): Promise<string[]> {
  const wanted = new Set(used.flatMap((blob) => partNames(app, blob)));
  return (listed ?? (await listParts(cluster, app)))
    .map(({ metadata }) => metadata.name)
    .filter((name) => !wanted.has(name));
}

export async function deleteParts(cluster: KubeClient, app: AppRef, names: readonly string[]): Promise<void> {
  await Promise.all(names.map((name) => cluster.delete(SECRETS, { namespace: app.namespace, name })));
}
