import { failedWith, KubeError } from "../../kube/errors.js";
import { DavitError, type Diagnostic, problem } from "../../model/diagnostic.js";
import { digestOf } from "../../model/digest.js";
import { NOT_RECREATED } from "../../model/events.js";
import { isJob, type KubeObject, keyOf, refOf } from "../../model/object.js";
import { runsToCompletion } from "../../model/workloads.js";
import { completionOf } from "../../plan/decide/rerun.js";
import { holdsData } from "../../plan/prune/cascade.js";
import { orphansDependents } from "../../plan/prune/orphans.js";
import { QUOTA_RELEASE_MS } from "../../state/quota.js";
import { sleep } from "../../util/timers.js";
import { type RunContext, waitOptions } from "../core/context.js";
import { deleteObject, type LiveTarget, waitUntilGone } from "./delete.js";
import { recordOrphans } from "./orphans.js";
import { createObject } from "./write.js";

/** A Service's ports are freed a moment after it is gone, and a webhook's backend may be restarting. */
const RELEASE_MS = 5_000;

/**
 * Waits for an object that is still being deleted, or a Job that is still running. Returns true if it waited, since the
 * decision is then out of date. `awaitedUids` makes sure that a Job that never ends is awaited only once.
 */
export async function waitForOldObject(old: LiveTarget, awaitedUids: Set<string>, run: RunContext): Promise<boolean> {
  const { step, resource, live } = old;
  if (live.metadata.deletionTimestamp) {
    const stuck = await waitUntilGone(old, run);
    if (stuck) throw new DavitError(stuck);
    return true;
  }
  const lastRun = run.inventory.entries.get(keyOf(step.ref))?.runs?.[step.phase ?? "main"];
  const oneOff = isJob(step.ref) || (step.phase !== undefined && runsToCompletion(step.ref));
  const { uid = "" } = live.metadata;
  if (!oneOff || completionOf(live) || lastRun?.outcome === "failed" || awaitedUids.has(uid)) return false;
  awaitedUids.add(uid);
  const { unattended } = run.context.settings;
  // A change to the Job itself may be the fix for one that hangs. Any other change lets it have the rest of its time.
  const isChanged = !step.phase || (lastRun?.manifest && step.object && lastRun.manifest !== digestOf(step.object));
  const usedMs = unattended ? Date.now() - Date.parse(live.metadata.creationTimestamp ?? "") : 0;
  const timeoutMs = waitOptions(step, run).timeoutMs - Math.max(usedMs, 0);
  if (unattended && (isChanged || timeoutMs <= 0)) return false;
  const onReason = (reason: string): void => run.report.waiting(step, `its earlier run has to end first: ${reason}`);
  const target = { ref: refOf(live), resource, policy: { hook: step.policy.hook }, labelled: false };
  const ended = await run.waiter.ready(target, live, { timeoutMs, onReason });
  if (ended.state !== "failed" || !ended.timedOut || unattended) return true;
  throw new DavitError(
    problem("still-running", "The Job or hook is still running, so it was not replaced", {
      detail: ended.diagnostic.detail,
      remedy: ["Deploy again once it has ended", [", raise ", { name: "timeout" }], ", or delete it yourself."],
    }),
  );
}

/**
 * Deletes the live object and creates its proven replacement, as one act that an abort does not end at once. Throws a
 * `DavitError` that says what state it left.
 */
export async function replaceObject(old: LiveTarget, body: KubeObject, run: RunContext): Promise<KubeObject> {
  const orphaning = orphansDependents(old.live, body);
  const orphans = orphaning ? await recordOrphans(old, run) : [];
  const state = await deleteObject(old, { propagation: orphaning ? "Orphan" : "Background", wait: false }, run);
  run.report.setMissing(old.step, true);
  try {
    if (state) await waitForOriginal(old, run);
    const created = await createReplacement(old, body, run);
    run.report.setMissing(old.step, false);
    for (const ref of orphans) run.inventory.drop(ref);
    return created;
  } catch (error) {
    if (!run.uninterruptibleClient.signal?.aborted) throw error;
    throw new DavitError(
      problem("not-recreated", "The object was deleted, not yet recreated", {
        detail: "The run was stopped, and the replacement could not be finished in the time that a stop is given.",
        remedy: "Deploy again, which creates it.",
      }),
    );
  }
}

async function waitForOriginal(old: LiveTarget, run: RunContext): Promise<void> {
  const { step, resource, live } = old;
  const stuck = await waitUntilGone(old, run).catch(async (error: unknown) => {
    if (!run.signal.aborted) throw error;
    // The abort has ended the watches. This client goes on until the time for a stop is up.
    const cluster = run.uninterruptibleClient;
    while ((await cluster.get(resource, step.ref))?.metadata.uid === live.metadata.uid)
      await sleep(100, cluster.signal);
  });
  if (!stuck) return;
  const state = `It is ${NOT_RECREATED}. The next deploy creates it once this one is gone.`;
  throw new DavitError({ ...stuck, detail: `${stuck.detail}\n${state}` });
}

async function createReplacement(old: LiveTarget, body: KubeObject, run: RunContext): Promise<KubeObject> {
  const { resource, live } = old;
  const ours = { appId: run.context.appId, notUid: live.metadata.uid };
  const began = performance.now();
  for (;;) {
    try {
      return await createObject(run.uninterruptibleClient, resource, body, ours);
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      if (performance.now() - began >= patienceFor(error)) throw new DavitError(await restore(old, error, run));
      await sleep(250);
    }
  }
}

function patienceFor({ failure, message }: KubeError): number {
  if (message.includes("exceeded quota")) return QUOTA_RELEASE_MS;
  return failure.type === "webhook-unreachable" || message.includes("already allocated") ? RELEASE_MS : 0;
}

async function restore({ step, resource, live }: LiveTarget, cause: KubeError, run: RunContext): Promise<Diagnostic> {
  const outcome = (state: string): Diagnostic =>
    problem("replace-failed", "The object was deleted, and its replacement was then rejected", {
      detail: `${cause.message}\n${state}`,
      remedy: "Remove the cause, and deploy again.",
    });
  if (isJob(step.ref) || step.phase)
    return outcome("It does not exist now. The old one was not restored, since it would run again.");
  const { status, metadata, ...content } = live;
  const { uid, resourceVersion, generation, creationTimestamp, ...userMetadata } = metadata;
  try {
    const restored = await run.uninterruptibleClient.create(resource, { ...content, metadata: userMetadata });
    run.report.setMissing(step, false);
    const entry = run.inventory.entries.get(keyOf(step.ref));
    if (entry) run.inventory.put({ ...entry, uid: restored.metadata.uid });
    // A create claims every field for itself, and then no apply would ever remove one.
    const body = { metadata: { managedFields: metadata.managedFields } };
    await run.uninterruptibleClient.patch(resource, step.ref, { type: "merge", body }).catch((error: unknown) => {
      if (!(error instanceof KubeError)) throw error;
    });
    const lost = holdsData(step.ref) ? " What it held was not." : "";
    return outcome(`The original was restored from its last state, with a new UID.${lost}`);
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    const state = failedWith(error, "already-exists") ? "Something else has its name now." : "It does not exist now.";
    return outcome(`Restoring the original failed too: ${error.message}\n${state}`);
  }
}
