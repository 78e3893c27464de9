import type { RunResult } from "../../model/events.js";
import type { KubeObject } from "../../model/object.js";
import type { OptionSpelling } from "../../model/remedy.js";
import { type SessionConfig, withCall } from "../../session/call.js";
import { deployOptionsOf } from "../../session/spec.js";
import type { ControllerContext } from "../reconcile/context.js";
import type { ResourceDelegate } from "../reconcile/delegate.js";
import { runEngine, summarize } from "../reconcile/engine.js";
import { failuresOfError, failuresOfRun } from "../reconcile/failures.js";
import type { StatusReporter } from "../reconcile/reporter.js";
import type { ReconcileSpec } from "../reconcile/spec.js";
import { type Attempt, conditionOf, describeFailure, isRequested, type ReconcileState } from "../reconcile/status.js";
import { MidRunRepair } from "./mid-run-repair.js";
import { droppedBy, repairDrift } from "./repair.js";

/** What earlier reconciles of an App have left for later ones. Times are on the clock of `performance.now()`. */
export interface RunHistory {
  /** The last run that may have added kinds to the cluster, itself or through an operator, ended then. */
  changedAt: number;
  /** Drift was last looked for then. */
  checkedAt: number;
  /** See `RepairOptions.dropped`. */
  dropped: ReadonlySet<string>;
}

/** A repair needs this much of the App's worker. */
export interface RepairState {
  readonly reporter: StatusReporter;
  readonly history: RunHistory;
  readonly delegate?: ResourceDelegate;
  readonly spelling?: OptionSpelling;
}

/** Decides when one reconcile repairs drift from the record: after a revision that it could not deploy, and while it waits. */
export class RepairScheduler {
  /** Is true while the repair that follows the reconcile is still queued behind all other work. */
  isQueued = false;
  #midRun: MidRunRepair | undefined;

  constructor(
    private readonly context: ControllerContext,
    private readonly worker: RepairState,
    private readonly app: KubeObject,
  ) {}

  /** The deploy's session calls this, and so lends its lock to `repairMidRun`. */
  readonly companion: SessionConfig["companion"] = (...run) => (this.#midRun = new MidRunRepair(...run));

  /** A deploy that succeeds has repaired all drift. */
  onDeployed(result: RunResult, hasSucceeded: boolean): void {
    const { history } = this.worker;
    history.dropped = droppedBy(result) ?? history.dropped;
    if (hasSucceeded) history.checkedAt = performance.now();
  }

  /** Returns the repair, if the source's revision could not be deployed and a repair is due. Ask before `state` is reported. */
  repairAfter(
    state: ReconcileState["state"] | "idle" | "backoff",
    attempt: Attempt,
    spec: ReconcileSpec,
    signal: AbortSignal,
  ): (() => Promise<void>) | undefined {
    const { reporter, history } = this.worker;
    const { status } = reporter;
    if (!status.lastAppliedRevision || !["failed", "blocked", "backoff"].includes(state)) return undefined;
    // Most waits for a dependency are short, and the deploy that follows repairs drift anyway.
    const beginsToWait = state === "blocked" && conditionOf(status, "Ready")?.status === "True";
    if (beginsToWait) history.checkedAt = performance.now();
    const isDue = performance.now() - history.checkedAt >= spec.intervalMs / 2;
    if (!isDue && !isRequested(status, attempt)) return undefined;
    return () => {
      this.isQueued = true;
      return this.#repair(spec, signal, repairDrift);
    };
  }

  /** Starts a repair beside the deploy that is waiting, unless one is under way. */
  repairMidRun(spec: ReconcileSpec, signal: AbortSignal): void {
    const midRun = this.#midRun;
    if (!midRun || signal.aborted || !this.worker.reporter.status.lastAppliedRevision) return;
    midRun.start((stop) =>
      this.#repair(spec, AbortSignal.any([signal, stop]), (options, call) => midRun.repair(options, call)),
    );
  }

  /** Never rejects, and leaves the status alone, which is about the revision that is not deployed yet. */
  async #repair(spec: ReconcileSpec, signal: AbortSignal, repair: typeof repairDrift): Promise<void> {
    const { reporter, history, delegate, spelling } = this.worker;
    if (delegate?.isRecordStale) return;
    const run = { app: this.app, spec, delegate, signal, isDriftCheck: true, title: "", onProgress() {} };
    const failures = await runEngine(
      this.context,
      { ...run, kindsNotBefore: history.changedAt },
      async (_, common, __, config) => {
        this.isQueued = false;
        const options = { ...deployOptionsOf(spec.app), ...common, dropped: history.dropped };
        const result = await withCall(config, options, (call) => repair(options, call));
        history.checkedAt = performance.now();
        const summary = result?.outcome === "succeeded" && summarize(result);
        if (summary) await reporter.event("info", "DriftRepaired", `Repaired drift from what was deployed: ${summary}`);
        return result ? failuresOfRun(result, spelling) : [];
      },
    ).catch((error: unknown) => failuresOfError(error, spelling));
    if (signal.aborted) return;
    for (const failure of failures) reporter.log("warn", `Drift could not be repaired. ${describeFailure(failure)}`);
  }
}
