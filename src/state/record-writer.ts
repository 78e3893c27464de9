import type { KubeClient } from "../kube/client.js";
import { KubeError } from "../kube/errors.js";
import { groupKindOf, type KubeObject, keyOf, type ObjectRef } from "../model/object.js";
import type { AppRef } from "../model/plan.js";
import { serialQueue } from "../util/single-flight.js";
import { sleep } from "../util/timers.js";
import { deleteParts, listParts, type NewBlob, newBlob, partNames, unusedParts, writeBlobs } from "./blobs.js";
import {
  type BlobRef,
  FORMAT_VERSION,
  type InventoryEntry,
  type ManifestNotes,
  type ManifestsRef,
  type RecordOwner,
  type StoredHead,
  type StoredInput,
  type StoredRevision,
} from "./format.js";
import { blobsOf, isIntact, packManifests, type ReusableManifests, readIndex } from "./manifests.js";
import { pack, SizeBudget } from "./packing.js";
import { freeSecrets, isOverQuota, lastSuccess, noRoomForRecord, QUOTA_RELEASE_MS, revisionsToDrop } from "./quota.js";
import type { RecordChange, RecordLock } from "./record-lock.js";

const KEPT_REVISIONS = 10;
/** Each renewal of the lock returns the whole record, so a larger inventory is stored in Secrets of its own. */
const INLINE_BYTES = 128 * 1024;
/** The head has to stay small, so a revision with more objects in one of its notes names none of them. */
const MAX_NOTED = 200;
const QUOTA_POLL_MS = 250;
const QUOTA_POLLS = QUOTA_RELEASE_MS / QUOTA_POLL_MS;

/** The manifests that a new revision stores. */
export interface NewManifests {
  readonly input: StoredInput;
  /** The digest of `input`, which is the same for the same objects in any order. */
  readonly digest: string;
  readonly notes?: ManifestNotes;
}

/** Two releases of a chart may render the same objects, and the record must still tell them apart. */
export function holdsSame({ input, chart }: StoredRevision, given: NewManifests | undefined): boolean {
  return input === given?.digest && chart?.revision === given?.input.release?.chart.revision;
}

/** A revision that removed objects stays, because only its counts say that it did. */
function isRepeatable(revision: StoredRevision, given: NewManifests | undefined): boolean {
  const { operation, input, counts } = revision;
  return operation === "delete" || (input === given?.digest && !counts.delete && !counts.release);
}

export interface StorageConditions {
  /** The names of the record's parts that exist, if they are known. */
  readonly parts?: ReadonlySet<string>;
  /** The run creates this many Secrets of its own beside the record. */
  readonly newSecrets?: number;
  /** The run may roll back, so no quota may cost the last success its manifests. */
  readonly keepLastSuccess?: boolean;
  /** The latest revision did not succeed. If this run has the same manifests, it takes that one's place. */
  readonly isRetry?: boolean;
}

/** Changes a locked record in memory, and saves it as a whole. */
export class RecordWriter {
  readonly lock: RecordLock;
  /** The numbers of the revisions that lost their manifests to make room under a quota. */
  readonly dropped: number[] = [];
  /** The record's `hidden` key. Unless it is set, the key stays as it is. */
  hidden: string | undefined;
  readonly #cluster: KubeClient;
  readonly #app: AppRef;
  readonly #entries: Map<string, InventoryEntry>;
  #revisions: readonly StoredRevision[];
  #labels: Readonly<Record<string, string>> = {};
  #controller: RecordOwner | undefined;
  readonly #afterSaves = serialQueue();
  #destroyed = false;
  /** For a new app, these are all the blobs that may exist, so its parts need not be listed. */
  #allBlobs: BlobRef[] | undefined;
  /** The parts are listed while the run works. Only the lock's holder adds any, and then forgets this list. */
  #listedParts: Promise<KubeObject[] | undefined> | undefined;
  #nextSave: Promise<void> | undefined;

  constructor(cluster: KubeClient, app: AppRef, lock: RecordLock, entries: ReadonlyMap<string, InventoryEntry>) {
    this.lock = lock;
    this.#cluster = cluster.with({ beforeWrite: lock.guard, urgent: true });
    this.#app = app;
    this.#entries = new Map(entries);
    // An app that has objects already may have lost only the head of its record.
    if (lock.createdRecord && [...entries.values()].every(({ uid }) => !uid)) this.#allBlobs = [];
    this.#controller = lock.head.controller;
    this.#revisions = lock.head.revisions;
    // We hold the lock, so any run that is still recorded as running has died.
    this.end({ outcome: "interrupted" });
  }

  get destroyed(): boolean {
    return this.#destroyed;
  }

  get entries(): ReadonlyMap<string, InventoryEntry> {
    return this.#entries;
  }

  put(entry: InventoryEntry): void {
    this.#entries.set(keyOf(entry), entry);
  }

  drop(ref: ObjectRef): void {
    this.#entries.delete(keyOf(ref));
  }

  setMetadata(labels: Readonly<Record<string, string>> | undefined, controller: RecordOwner | undefined): void {
    this.#labels = labels ?? {};
    this.#controller = controller;
  }

  /** Takes another app's revisions as this one's. Their parts must have been copied. */
  setRevisions(revisions: readonly StoredRevision[]): void {
    this.#revisions = revisions;
    this.#allBlobs = undefined;
    this.#listedParts = undefined;
    this.end({ outcome: "interrupted" });
  }

  /** Starts a revision, and stores its manifests unless an earlier one has the same. */
  async begin(
    revision: Omit<StoredRevision, "number" | "input" | "manifests">,
    given: NewManifests | undefined,
    conditions: StorageConditions = {},
  ): Promise<number> {
    const manifests = given && { ...(await this.#storeManifests(given, conditions)), ...given.notes };
    const chart = given?.input.release?.chart;
    const latest = this.#revisions.at(-1);
    const repeats = conditions.isRetry && latest?.operation === revision.operation && isRepeatable(latest, given);
    const number = (latest?.number ?? 0) + (repeats ? 0 : 1);
    this.#revisions = trim([
      ...this.#revisions.filter((each) => each.number !== number),
      { ...revision, input: given?.digest, number, manifests, ...(chart && { chart }) },
    ]);
    if (conditions.newSecrets && this.#revisions.length > 2) await this.#makeRoomForApp(conditions.newSecrets);
    return number;
  }

  end(
    result: Partial<Pick<StoredRevision, "outcome" | "counts" | "finishedAt" | "notRecreated">>,
    notes: ManifestNotes = {},
  ): void {
    const noted = Object.fromEntries(
      Object.entries(notes).filter(([, note]) => !Array.isArray(note) || note.length <= MAX_NOTED),
    );
    this.#revisions = this.#revisions.map((revision) => {
      const manifests = revision.manifests && { ...revision.manifests, ...noted };
      return revision.outcome === "running" ? { ...revision, ...result, manifests } : revision;
    });
  }

  /** Also repairs the damaged revisions that had the same manifests. The other damaged ones give theirs up. */
  async #storeManifests(given: NewManifests, { parts, keepLastSuccess }: StorageConditions): Promise<ManifestsRef> {
    const intact = (revision: StoredRevision): boolean => !parts || isIntact(this.#app, revision, parts);
    const same = this.#revisions.findLast((each) => holdsSame(each, given) && each.manifests && intact(each));
    const { manifests, blobs } = same?.manifests
      ? { manifests: same.manifests, blobs: [] }
      : await packManifests(given.input, await this.#reusable(parts));
    const damaged = this.#revisions.filter((revision) => revision.input && !(revision.manifests && intact(revision)));
    const notesOf = new Map(damaged.map(({ number, manifests }) => [number, manifests]));
    this.#revisions = this.#revisions.map((each) =>
      notesOf.has(each.number) ? { ...each, manifests: undefined } : each,
    );
    await this.#writeBlobs(blobs, keepLastSuccess === true, manifests.shared);
    const stored = { id: manifests.id, parts: manifests.parts, shared: manifests.shared };
    this.#revisions = this.#revisions.map((each) =>
      notesOf.has(each.number) && holdsSame(each, given)
        ? { ...each, manifests: { ...given.notes, ...notesOf.get(each.number), ...stored } }
        : each,
    );
    return stored;
  }

  async #reusable(parts: StorageConditions["parts"]): Promise<ReusableManifests | undefined> {
    const last = this.#revisions.findLast(({ manifests }) => manifests)?.manifests;
    const index = last?.shared && (await readIndex(this.#cluster, this.#app, last));
    const exists = (blob: BlobRef): boolean => partNames(this.#app, blob).every((name) => parts?.has(name) ?? true);
    return index && { index, shared: last?.shared?.filter(exists) ?? [] };
  }

  /** Writes blobs, and drops old manifests if a quota leaves no room. `needed` are blobs that must survive that. */
  async #writeBlobs(blobs: readonly NewBlob[], keepLastSuccess: boolean, needed: readonly BlobRef[] = []) {
    const refs = blobs.map(({ ref }) => ref);
    this.#allBlobs?.push(...refs);
    this.#listedParts = undefined;
    const reused = needed.filter((blob) => !refs.includes(blob));
    for (let polls = 0; ; polls++) {
      try {
        return await writeBlobs(this.#cluster, this.#app, blobs);
      } catch (error) {
        if (!isOverQuota(error) || polls >= QUOTA_POLLS) throw error;
        if (polls === 0) {
          const free = (await freeSecrets(this.#cluster, this.#app.namespace)) ?? 0;
          const shortfall = refs.reduce((sum, { parts }) => sum + parts, 0) - free;
          if (!(await this.#makeRoom(shortfall, keepLastSuccess, reused))) throw error;
        }
        await sleep(QUOTA_POLL_MS);
        // A quota refuses a part before the server sees that it exists, so each attempt starts without any.
        await deleteParts(
          this.#cluster,
          this.#app,
          refs.flatMap((ref) => partNames(this.#app, ref)),
        );
        await this.#awaitRoom(refs.reduce((sum, { parts }) => sum + parts, 0));
      }
    }
  }

  /** The history must not use up the quota that the app's own Secrets need. */
  async #makeRoomForApp(secrets: number): Promise<void> {
    const free = (await freeSecrets(this.#cluster, this.#app.namespace)) ?? secrets;
    if (free < secrets && (await this.#makeRoom(secrets - free, true))) await this.#awaitRoom(secrets);
  }

  /** Frees this many Secrets. Returns false, with no revision changed, if there are not enough to free. */
  async #makeRoom(shortfall: number, keepLastSuccess: boolean, needed: readonly BlobRef[] = []): Promise<boolean> {
    const { inventory } = this.lock.head;
    const unused = (): Promise<string[]> => {
      const used = [...this.#revisions.flatMap(blobsOf), ...needed, ...(inventory ? [inventory] : [])];
      return unusedParts(this.#cluster, this.#app, used);
    };
    const running = this.#revisions.find(({ outcome }) => outcome === "running");
    const spared = { revisions: [running, keepLastSuccess ? lastSuccess(this.#revisions) : undefined], blobs: needed };
    const dropped = revisionsToDrop(this.#app, this.#revisions, shortfall - (await unused()).length, spared);
    if (!dropped) return false;
    this.dropped.push(...dropped.map(({ number }) => number));
    this.#revisions = this.#revisions.map((each) =>
      dropped.includes(each) ? { ...each, input: undefined, manifests: undefined } : each,
    );
    await this.lock.write({ head: historyFields(this.#revisions) });
    await deleteParts(this.#cluster, this.#app, await unused());
    return true;
  }

  async #awaitRoom(secrets: number): Promise<void> {
    for (let polls = 0; polls < QUOTA_POLLS; polls++) {
      if (((await freeSecrets(this.#cluster, this.#app.namespace)) ?? secrets) >= secrets) return;
      await sleep(QUOTA_POLL_MS);
    }
    throw noRoomForRecord(this.#app);
  }

  /** Resolves once all changes made so far are stored. Calls made during a save share the next one. */
  save(): Promise<void> {
    this.#nextSave ??= this.#afterSaves(() => {
      this.#nextSave = undefined;
      return this.#write();
    });
    return this.#nextSave;
  }

  /** Saves, deletes the parts that the head no longer refers to, and releases the lock. */
  close(): Promise<void> {
    return this.#afterSaves(() =>
      this.#writeLast().catch(async (error: unknown) => {
        // The earlier save still lists all that the run touched, so the next run need not wait for the lock to expire.
        await this.lock.release().catch(() => undefined);
        throw error;
      }),
    );
  }

  /** Deletes the record. Its head goes last, so that a killed delete leaves nothing that the next cannot find. */
  destroy(): Promise<void> {
    return this.#afterSaves(async () => {
      this.#revisions = this.#revisions.map((revision) => ({ ...revision, input: undefined, manifests: undefined }));
      await this.#write();
      await deleteParts(this.#cluster, this.#app, await unusedParts(this.#cluster, this.#app, []));
      await this.lock.deleteRecord();
      this.#destroyed = true;
    });
  }

  /** Saves the record and deletes the inventory parts that it replaces, so that a long run does not pile them up. */
  async #write(): Promise<void> {
    const replaced = this.lock.head.inventory;
    await this.lock.write(await this.#change());
    const storesManifests = this.#revisions.at(-1)?.manifests !== undefined;
    if (storesManifests && !this.#allBlobs && !replaced && !this.lock.head.inventory) {
      // The end of the run lists again if this fails.
      this.#listedParts ??= listParts(this.#cluster, this.#app).catch(() => undefined);
    }
    if (replaced) await deleteParts(this.#cluster, this.#app, partNames(this.#app, replaced)).catch(leaveForNextRun);
  }

  /** Deletes unused parts before unlocking. A run killed in between leaves its lock, so the next run cleans up. */
  async #writeLast(): Promise<void> {
    const used = this.#revisions.flatMap(blobsOf);
    const usesAll = this.#allBlobs?.every((blob) => used.some(({ id }) => id === blob.id));
    const listUnused = async () => unusedParts(this.#cluster, this.#app, used, await this.#listedParts);
    const unused = usesAll ? [] : ((await listUnused().catch(leaveForNextRun)) ?? []);
    const change = await this.#change();
    if (unused.length === 0) return this.lock.release(change);
    await this.lock.write(change);
    await deleteParts(this.#cluster, this.#app, unused).catch(leaveForNextRun);
    await this.lock.release();
  }

  /** Builds the change that stores the current state. A large inventory is written first, so the head can name it. */
  async #change(): Promise<RecordChange> {
    const entries = [...this.#entries.values()];
    const bytes = await pack(entries, new SizeBudget("inventory"));
    const blob = bytes.length > INLINE_BYTES ? newBlob(bytes) : undefined;
    if (blob) await this.#writeBlobs([blob], true);
    const inventory = blob?.ref;
    return {
      head: { ...historyFields(this.#revisions), objects: entries.length, controller: this.#controller, inventory },
      metadata: { labels: this.#labels, annotations: applySetAnnotations(this.#app, entries) },
      data: { inventory: inventory ? null : bytes.toString("base64"), ...(this.hidden && { hidden: this.hidden }) },
    };
  }
}

/** An older release would delete shared blobs as unused, so it must refuse a record that has any. */
function historyFields(revisions: readonly StoredRevision[]): Pick<StoredHead, "formatVersion" | "revisions"> {
  return { formatVersion: revisions.some(({ manifests }) => manifests?.shared) ? FORMAT_VERSION : 1, revisions };
}

function leaveForNextRun(error: unknown): undefined {
  if (!(error instanceof KubeError)) throw error;
}

/** Keeps the newest revisions, and among them the last success, so that a run of failures cannot push it out. */
function trim(revisions: readonly StoredRevision[]): StoredRevision[] {
  const recent = revisions.slice(-KEPT_REVISIONS);
  const success = lastSuccess(revisions);
  return success && !recent.includes(success) ? [success, ...recent.slice(1)] : recent;
}

function applySetAnnotations(app: AppRef, entries: readonly InventoryEntry[]): Record<string, string> {
  const list = (items: string[]): string => [...new Set(items)].sort().join(",");
  const elsewhere = entries.map(({ namespace }) => namespace).filter((name) => name !== "" && name !== app.namespace);
  return {
    "applyset.kubernetes.io/contains-group-kinds": list(entries.map(groupKindOf)),
    "applyset.kubernetes.io/additional-namespaces": list(elsewhere),
  };
}
