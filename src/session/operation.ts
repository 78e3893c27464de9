import {
  damagedRevisions,
  damageNotice,
  existingParts,
  newSecrets,
  quotaNotice,
  unlistedNotice,
} from "../history/record-checks.js";
import type { RunResult, StepResult } from "../model/events.js";
import { hasChanges, type Plan, planErrors } from "../model/plan.js";
import type { PlanSettings } from "../plan/core/decision.js";
import { isRefused, type PlanInput } from "../plan/core/executable-plan.js";
import type { RecordOwner } from "../state/format.js";
import { nextHidden, readHidden } from "../state/hidden.js";
import { refuseIfRemote } from "../state/owner.js";
import { noteUse, withInventory } from "../state/record.js";
import { abortable } from "../util/abort.js";
import type { DeployOptions, RunOptions } from "./api.js";
import { checkAppNamespace, createAppNamespace } from "./app-namespace.js";
import type { CallContext } from "./call.js";
import { executePlan } from "./execute.js";
import {
  type InitialState,
  isTerminating,
  lockDeadline,
  readRecordState,
  refuseIfControlled,
  type UnlockedState,
  waitUntilUnlocked,
} from "./initial-state.js";
import { whileLocked } from "./locked.js";
import { isNoOp } from "./no-op.js";
import { executeRevision, type PlannedRevision } from "./revision.js";

/** A deploy, a removal or a rollback. They differ only in how they plan. */
export interface Operation {
  readonly initialState: InitialState;
  readonly settings: PlanSettings;
  readonly labels?: Readonly<Record<string, string>>;
  /** The resource that the record names as its controller after this run. */
  readonly owner?: RecordOwner;
  /** A failure is followed by a rollback, which needs the last success. */
  readonly rollsBack?: boolean;
  /** The caller has listed the parts of the record in `initialState` already. */
  readonly parts?: ReadonlySet<string>;
  /** Plans against the current record. It is called again if the record changes before this run has the lock. */
  plan(planInput: PlanInput): Promise<PlannedRevision>;
}

type OperationResult = Omit<RunResult, "plan">;

/** Runs an operation: waits for other runs, plans, has the plan approved, and carries it out under the lock. */
export async function runOperation(operation: Operation, options: RunOptions, call: CallContext): Promise<RunResult> {
  const { app, appNamespace, head } = operation.initialState;
  // The lock's time-out counts only waiting, and not the time that a person takes to approve the plan.
  let waitedMs = 0;
  for (let state = { appNamespace, head }; ; state = await readRecordState(app, call)) {
    const since = performance.now();
    const limits = { lockUntil: lockDeadline(options) - waitedMs, timeoutMs: options.timeoutMs };
    const unlocked = await waitUntilUnlocked(app, state, limits, call);
    waitedMs += performance.now() - since;
    const current = await checkAndRefresh(operation, unlocked, call);
    const planned = await planOperation(current, unlocked, call);
    const { plan } = planned.executablePlan;
    const approved = !isRefused(plan) && (await isApproved(plan, options, call));
    const finished = approved ? await lockAndExecute(current, unlocked, planned, options, call) : notRun(plan);
    if (!finished) continue;
    const notes = finished.outcome === "succeeded" ? planned.manifests?.input.release?.notes : undefined;
    const { steps, ...result } = { ...finished, ...(notes && { notes: call.redactor.text(notes) }) };
    call.emit({ type: "finished", result });
    return { ...result, plan, steps };
  }
}

/** Only plans an operation. Nothing will be written, so it need not wait for another run's lock. */
export async function previewOperation(operation: Operation, call: CallContext): Promise<Plan> {
  const { appNamespace, head } = operation.initialState;
  if (head) refuseIfRemote(head.head, call.owner);
  // A record in a Namespace that is being deleted will be gone before a run starts.
  const record = isTerminating(appNamespace) ? undefined : await withInventory(call.cluster, head);
  return (await planOperation(operation, { appNamespace, record }, call)).executablePlan.plan;
}

/** Checks that this run may change the record as it now is, and adapts the operation to the runs before it. */
async function checkAndRefresh(operation: Operation, { record }: UnlockedState, call: CallContext): Promise<Operation> {
  const { settings, initialState } = operation;
  const recordChanged = record?.head.stamp !== initialState.head?.head.stamp;
  // The run that we waited for may have added new kinds.
  const kinds = recordChanged ? await call.cluster.discover() : initialState.kinds;
  const owner = await refuseIfControlled(record, kinds, call);
  const retry = call.retryAfterFailure === true && record?.head.revisions.at(-1)?.outcome !== "succeeded";
  return {
    ...operation,
    owner,
    initialState: { ...initialState, kinds },
    settings: { ...settings, retry, unattended: call.unattended },
  };
}

async function planOperation(operation: Operation, { appNamespace, record }: UnlockedState, call: CallContext) {
  const { app, target, kinds } = operation.initialState;
  const { cluster, redactor, warnings } = call;
  const state = { app, target, kinds, record, appNamespace: appNamespace.object };
  redactor.conceal(readHidden(record).keys());
  const [planned, parts] = await Promise.all([
    operation.plan({ ...state, settings: operation.settings, cluster, redactor, warnings }),
    record &&
      ((record.head.stamp === operation.initialState.head?.head.stamp && operation.parts) ||
        existingParts(record, call.cluster, call.recentParts?.())),
  ]);
  const { executablePlan, manifests } = planned;
  if (!record && manifests) checkAppNamespace(appNamespace, executablePlan);
  const checksQuota = manifests && operation.settings.validate;
  const diagnostics = [
    ...executablePlan.plan.diagnostics,
    ...(manifests ? damageNotice(damagedRevisions(record, parts)) : []),
    ...unlistedNotice(executablePlan, record),
    ...(checksQuota ? await quotaNotice(executablePlan.plan, manifests.digest, record, cluster) : []),
  ];
  const plan = { ...executablePlan.plan, diagnostics };
  call.emit({ type: "planned", plan });
  const storage = {
    parts,
    newSecrets: newSecrets(plan),
    keepLastSuccess: operation.rollsBack,
    isRetry: operation.settings.retry,
  };
  return { ...planned, executablePlan: { ...executablePlan, plan }, storage };
}

/** Asks for approval if the plan changes anything. An abort ends the wait for the answer. */
async function isApproved(plan: Plan, { approve }: RunOptions, { signal }: CallContext): Promise<boolean> {
  signal.throwIfAborted();
  return !approve || !hasChanges(plan) || abortable(Promise.resolve(approve(plan)), signal);
}

/** Makes the result of a plan that was declined, or that its errors keep from running at all. */
function notRun(plan: Plan): OperationResult {
  const { revision, diagnostics } = plan;
  const now = Date.now();
  const result = { revision, criticalPath: [], startedAt: now, finishedAt: now };
  if (!isRefused(plan)) return { ...result, outcome: "declined", steps: [], diagnostics };
  const steps = plan.changes.map(({ id, ref, action, diagnostic }): StepResult => {
    if (diagnostic?.severity !== "error") return { id, ref, action, outcome: "skipped", reason: "the plan has errors" };
    return { id, ref, action, outcome: action === "hold" ? "held" : "failed", diagnostic };
  });
  return { ...result, outcome: "failed", steps, diagnostics: [...diagnostics, ...planErrors(plan)] };
}

/** Returns undefined if the record changed before this run had the lock, because the plan is then out of date. */
async function lockAndExecute(
  { initialState, labels, owner }: Operation,
  { record }: UnlockedState,
  planned: PlannedRevision,
  options: RunOptions & Pick<DeployOptions, "touch">,
  call: CallContext,
): Promise<OperationResult | undefined> {
  const { executablePlan } = planned;
  const { app } = initialState;
  const isDamaged = damagedRevisions(record, planned.storage?.parts).length > 0;
  if (!isDamaged && isNoOp(planned, record, { labels, owner: call.owner })) {
    // If the app has just been deleted, the next plan creates it again.
    if (options.touch && record && !(await noteUse(call.cluster, record))) return undefined;
    return executePlan(executablePlan, { revision: executablePlan.plan.revision }, options, call);
  }
  if (!record) await createAppNamespace(executablePlan, call.cluster);
  const request = { app, record, entries: executablePlan.intent, by: options.by, executablePlan };
  return whileLocked(request, call, (recordWriter) => {
    recordWriter.setMetadata(labels, owner);
    recordWriter.hidden = nextHidden(record, call.hidden, planned.manifests?.input);
    return executeRevision(planned, record, recordWriter, options, call);
  });
}
