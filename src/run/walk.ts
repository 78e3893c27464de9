import { readyOnceStored } from "../health/quick-status.js";
import { type GraphNode, nodeId, PRUNE_NODE, type Step } from "../model/graph.js";
import { formatRef, groupKindOf, isCrd, type ObjectRef } from "../model/object.js";
import { isChange } from "../model/plan.js";
import { definedKind } from "../model/rest-mapper.js";
import { isWorkload } from "../model/workloads.js";
import type { Decision } from "../plan/core/decision.js";
import { hasPendingWork, mayProvideApi } from "../plan/decide/defer.js";
import { isAwaited, requiredNodes } from "../plan/decide/waits.js";
import { runGraph, type Task, type TaskSlot } from "../schedule/run.js";
import type { RunContext } from "./core/context.js";
import type { GraphIndex } from "./core/graph-index.js";
import type { HookCleanUp } from "./hook-clean-up.js";
import { type AppliedObject, applyStep } from "./steps/apply.js";
import { awaitStep } from "./steps/await.js";
import { type WaitRequirement, waitForReady } from "./steps/ready.js";
import { removeStep } from "./steps/remove.js";

/** This task stands for the failures that the plan already shows, when those are to stop the run. */
const PLANNED_FAILURE = "planned failure";

/** A pod's start takes far longer than a write, so the paths that hold workloads go first. */
const WORKLOAD_WEIGHT = 20;

/** Runs a graph on the scheduler, doing for each node the work of its stage: apply, wait or remove. */
export class GraphWalk {
  /** When each node ended, on the monotonic clock. */
  readonly endedAt = new Map<string, number>();
  readonly #graphIndex: GraphIndex;
  readonly #decisions: ReadonlyMap<string, Decision>;
  readonly #run: RunContext;
  readonly #cleanUp: HookCleanUp | undefined;
  readonly #required: Set<string>;
  readonly #changedKinds: Set<string>;
  readonly #applied = new Map<string, AppliedObject>();
  /** Each step's wait: `finished` resolves at its end, and `verified` once even strict dependants may start. */
  readonly #waits = new Map<string, { finished: Promise<boolean>; verified: Promise<boolean> }>();
  #firstFailure: ObjectRef | undefined;

  constructor(graphIndex: GraphIndex, decisions: readonly Decision[], run: RunContext, cleanUp?: HookCleanUp) {
    this.#cleanUp = cleanUp;
    this.#graphIndex = graphIndex;
    this.#decisions = new Map(decisions.map((decision) => [decision.step.id, decision]));
    this.#run = run;
    this.#required = requiredNodes(graphIndex.edges, decisions);
    const changes = decisions.filter(({ change }) => isChange(change));
    const crds = changes.flatMap(({ step, live }) => (isCrd(step.ref) && live && step.object ? [step.object] : []));
    this.#changedKinds = new Set(crds.map((crd) => groupKindOf(definedKind(crd))));
  }

  async walk(stopOnFailure: boolean): Promise<void> {
    if (this.#isIdle()) return this.#reportUnchanged();
    this.#reportPlannedFailures();
    await runGraph({
      tasks: this.#tasks(stopOnFailure && this.#firstFailure !== undefined),
      limit: () => this.#run.writer.concurrency,
      run: (id, slot) => this.#visit(id, slot),
      onSkip: (id, cause) => this.#skip(id, cause),
      stopOnFailure,
      signal: this.#run.signal,
    });
    await this.#finishWaits();
    if (this.#run.signal.aborted) this.#reportUnseen();
  }

  /** Tells whether the run has nothing to write and nothing to wait for, so that no order matters. */
  #isIdle(): boolean {
    const { settings } = this.#run.context;
    const isIdle = ({ step, change }: Decision): boolean =>
      change.action === "unchanged" && !(change.unsettled && isAwaited(step, settings));
    return !this.#cleanUp && [...this.#decisions.values()].every(isIdle);
  }

  async #reportUnchanged(): Promise<void> {
    const { report, signal } = this.#run;
    const needs = { required: false, verified: false, onUnverified() {} };
    for (const node of this.#graphIndex.nodes.values()) {
      const decision = node.type === "step" && node.stage === "applied" && this.#decisions.get(node.step.id);
      if (!decision || signal.aborted) continue;
      report.start(decision.step);
      report.applied(decision.step, "unchanged");
      await waitForReady({ decision, object: decision.live, wrote: false }, needs, this.#run);
    }
  }

  /** An abort may come between a write and the first word of its wait. Such an object is not known to be ready. */
  #reportUnseen(): void {
    const { report, context } = this.#run;
    for (const { decision, object } of this.#applied.values()) {
      const { step } = decision;
      const awaited = isAwaited(step, context.settings) && !readyOnceStored(step.ref, step.policy);
      if (object && awaited && hasPendingWork(decision)) report.unseen(step);
    }
  }

  #reportPlannedFailures(): void {
    for (const { step, change } of this.#decisions.values()) {
      if (change.action !== "fail") continue;
      this.#run.report.fail(step, change.diagnostic);
      this.#firstFailure ??= step.ref;
    }
  }

  #tasks(stopped: boolean): Task[] {
    const { settings } = this.#run.context;
    const nodes = [...this.#graphIndex.nodes.values()];
    const critical = nodes.filter((node) => node.type === "step" && node.step.policy.critical);
    const urgent = this.#graphIndex.ancestors(critical.map(({ id }) => id));
    const tasks = nodes.map((node): Task => {
      const [decision, stage] = node.type === "step" ? [this.#decisions.get(node.step.id), node.stage] : [];
      const writes = decision && (stage === "applied" || stage === "gone") && isChange(decision.change);
      const startsPods = decision && stage === "ready" && isWorkload(decision.step.ref) && hasPendingWork(decision);
      const blocked = stopped && !urgent.has(node.id);
      return {
        id: node.id,
        after: [...this.#graphIndex.prerequisites(node.id), ...(blocked ? [PLANNED_FAILURE] : [])],
        weight: startsPods && settings.wait ? WORKLOAD_WEIGHT : writes ? 1 : 0,
        free: !writes,
        urgent: urgent.has(node.id),
        tolerant: node.id === PRUNE_NODE && settings.prune === "always",
      };
    });
    return stopped ? [{ id: PLANNED_FAILURE, after: [], free: true }, ...tasks] : tasks;
  }

  async #visit(id: string, slot: TaskSlot): Promise<boolean> {
    const node = this.#graphIndex.nodes.get(id);
    const passed = node !== undefined && (await this.#unlessAborted(this.#runStage(node, slot)));
    if (!passed && node?.type === "step") this.#firstFailure ??= node.step.ref;
    if (node) this.endedAt.set(id, performance.now());
    return passed;
  }

  async #runStage(node: GraphNode, slot: TaskSlot): Promise<boolean> {
    const run = this.#run;
    if (node.type === "group") {
      if (node.id !== PRUNE_NODE) return true;
      const isReady = (await this.#finishWaits()) || run.context.settings.prune === "always";
      return isReady && (!run.healthCheck?.beforePrune || run.healthCheck.passes());
    }
    const { step, stage, id } = node;
    const decision = this.#decisions.get(step.id);
    if (!decision || decision.change.action === "fail") return false;
    if (stage === "ready") return this.#startWait(step);
    if (stage === "verified") return this.#waits.get(step.id)?.verified ?? true;
    if (this.#cleanUp) await this.#cleanUp.before(step);
    run.report.start(step);
    if (stage === "applied") {
      const applied = await (step.operation === "await" ? this.#awaitExternal(decision) : this.#apply(decision, slot));
      if (applied) this.#applied.set(step.id, applied);
      return applied !== undefined;
    }
    const wait = step.policy.wait !== false && (run.context.settings.wait || this.#required.has(id));
    return removeStep(decision, wait, run, slot.release);
  }

  async #awaitExternal(decision: Decision): Promise<AppliedObject | undefined> {
    const { step, live } = decision;
    const awaited = step.policy.presence && isAwaited(step, this.#run.context.settings);
    if (live || awaited || this.#required.has(nodeId(step, "applied"))) return awaitStep(decision, this.#run);
    this.#run.report.end(step, { outcome: "applied", reason: "it does not exist, and nothing waits for it" });
    return { decision, wrote: false };
  }

  #apply(decision: Decision, slot: TaskSlot): Promise<AppliedObject | undefined> {
    const { step } = decision;
    const setProviding = this.#run.retryPolicy.trackProvider();
    setProviding(true);
    return applyStep(decision, this.#run, {
      releaseSlot: slot.release,
      markBlocked: () => setProviding(false),
      schemaChanged: this.#changedKinds.has(groupKindOf(step.ref)),
      awaited: isAwaited(step, this.#run.context.settings) || this.#required.has(nodeId(step, "ready")),
    }).finally(() => setProviding(false));
  }

  /** Resolves when dependants may start, which can be before the step's own wait is over. */
  #startWait(step: Step): Promise<boolean> {
    const applied = this.#applied.get(step.id);
    if (!applied || this.#run.report.results.has(step.id)) return Promise.resolve(applied !== undefined);
    const [unverified, unblocked] = [trigger(), trigger()];
    const setProviding = mayProvideApi(applied.decision) ? this.#run.retryPolicy.trackProvider() : undefined;
    setProviding?.(true);
    const needs: WaitRequirement = {
      required: this.#required.has(nodeId(step, "ready")),
      verified: this.#required.has(nodeId(step, "verified")),
      onUnverified: unverified.fire,
      onUnblock: unblocked.fire,
      onAwaitingWorkloads: (awaiting) => setProviding?.(!awaiting),
    };
    const finished = this.#unlessAborted(waitForReady(applied, needs, this.#run)).finally(() => setProviding?.(false));
    const verified = Promise.race([finished, unblocked.fired]);
    this.#waits.set(step.id, { finished, verified });
    return Promise.race([verified, unverified.fired]);
  }

  async #finishWaits(): Promise<boolean> {
    return (await Promise.all([...this.#waits.values()].map(({ finished }) => finished))).every(Boolean);
  }

  /** Work that an abort cut short has not failed. `execute` ends its step with the other unfinished ones. */
  #unlessAborted(work: Promise<boolean>): Promise<boolean> {
    return work.catch((error: unknown) => {
      if (this.#run.signal.aborted) return false;
      throw error;
    });
  }

  #skip(id: string, cause: string | undefined): void {
    const { report, signal, removals, startup } = this.#run;
    const node = this.#graphIndex.nodes.get(id);
    if (node?.type !== "step") return;
    startup.drop(node.step);
    if (signal.aborted || report.wasApplied(node.step)) return;
    const root = this.#graphIndex.nodes.get(cause ?? "");
    const direct = root?.type === "step" ? root.step.ref : undefined;
    const blockedBy = direct ?? this.#firstFailure;
    const failedName = blockedBy ? formatRef(blockedBy) : "a change";
    if (node.step.operation === "delete" && removals.cause === "prune") {
      const reason = `nothing is pruned, because ${failedName} failed`;
      report.end(node.step, { outcome: "held", reason, blockedBy }, "hold");
    } else {
      const reason = direct ? `${failedName} failed` : `the run stopped when ${failedName} failed`;
      report.end(node.step, { outcome: "skipped", reason, blockedBy });
    }
  }
}

function trigger(): { fire(): void; fired: Promise<true> } {
  let fire = (): void => {};
  const fired = new Promise<true>((resolve) => {
    fire = () => resolve(true);
  });
  return { fire, fired };
}
