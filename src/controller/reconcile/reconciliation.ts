import type { Document } from "../../model/diagnostic.js";
import { type KubeObject, refOf, splitApiVersion } from "../../model/object.js";
import type { RenderEnvironment } from "../../render/environment.js";
import { isDirective } from "../../render/flux/directives.js";
import type { DeferredApp, RenderedApp } from "../../render/result.js";
import type { InputOptions } from "../../session/api.js";
import { renderedInput } from "../../session/input.js";
import { openSession } from "../../session/session.js";
import { deployOptionsOf } from "../../session/spec.js";
import type { Tree } from "../../source/tree.js";
import { abortable, scoped } from "../../util/abort.js";
import { failuresOfDeploy, rollbackOf } from "../recovery/failures.js";
import { RepairScheduler, type RepairState, type RunHistory } from "../recovery/repair-scheduler.js";
import { requestOf } from "./adapter.js";
import type { ControllerContext } from "./context.js";
import type { DependencyTracker } from "./dependencies.js";
import { runEngine, summarize } from "./engine.js";
import { failuresOfError, isExpected } from "./failures.js";
import { finalize, setFinalizer } from "./finalize.js";
import type { ReferenceTracker } from "./references.js";
import type { RequeueSchedule } from "./requeue.js";
import type { SourceTracker } from "./source-tracker.js";
import type { ResolvedSource } from "./sources.js";
import type { ReconcileSpec } from "./spec.js";
import {
  type AppFailure,
  type Attempt,
  conditionOf,
  type FailureReason,
  hasSucceeded,
  isNewAttempt,
  isRequested,
  type ReconcileState,
} from "./status.js";

/** What an App's worker keeps from one reconcile to the next. */
export interface WorkerState extends RepairState {
  readonly schedule: RequeueSchedule;
  readonly sourceTracker: SourceTracker;
  readonly dependencies: DependencyTracker;
  readonly references: ReferenceTracker;
  readonly history: RunHistory & {
    /** A variable or a key has changed since the last reconcile read them. */
    hasNewReferences: boolean;
  };
}

/** `superseded` means that the spec or the source has changed, and `idle` that nothing is due until the App changes. */
export type ReconcileResult = "ready" | "blocked" | "failed" | "backoff" | "superseded" | "idle";

/** One attempt to bring the cluster in line with one generation of an App. `#reconcile` lists its steps. */
export class Reconciliation {
  readonly #repairs: RepairScheduler;
  #isCheckQueued = false;
  #attempt: Attempt;
  /** The reason that the status gives if the current step throws. */
  #failureReason: FailureReason = "DeployFailed";
  #changeSummary: string | undefined;
  #spec: ReconcileSpec | undefined;
  /** Holds the App's own variables and keys. */
  #own: RenderEnvironment = {};
  #rendered: RenderedApp | undefined;
  /** The dependencies were found to be met at this time. */
  #unblockedAt = 0;

  /** Aborting `scope` ends the reconcile without a report, as `abort` does. */
  constructor(
    private readonly context: ControllerContext,
    private readonly worker: WorkerState,
    private readonly app: KubeObject,
    private readonly scope: AbortController,
  ) {
    this.#attempt = { generation: app.metadata.generation ?? 0, request: requestOf(context.adapter, app) };
    this.#repairs = new RepairScheduler(context, worker, app);
  }

  /** Is true while this is only a check for drift, and is still queued behind all other work. */
  get isQueuedDriftCheck(): boolean {
    return this.#isCheckQueued || this.#repairs.isQueued;
  }

  abort(why: string): void {
    this.scope.abort(new Error(why));
  }

  /** Reconciles the App and reports the outcome in its status. It never rejects. */
  async run(): Promise<ReconcileResult> {
    const { reporter, spelling } = this.worker;
    const { signal } = this.scope;
    const outcome = await this.#reconcile().catch((error: unknown): ReconcileState => {
      if (!signal.aborted && !isExpected(error))
        reporter.log("error", String(error), { stack: (error as Error).stack });
      // An outage of the source must not make the App forget that its last revision was rolled back.
      const isOutage = this.#failureReason === "SourceFailed" && this.#attempt.revision === undefined;
      const rollback = isOutage && this.#standingRollback(reporter.status.lastAttemptedRevision);
      const failures = [...failuresOfError(error, spelling), ...(rollback ? [rollback] : [])];
      return { state: "failed", reason: this.#failureReason, failures };
    });
    if (signal.aborted) return "superseded";
    const state = typeof outcome === "string" ? outcome : outcome.state;
    const repair = this.#spec && this.#repairs.repairAfter(state, this.#attempt, this.#spec, signal);
    // The status tells that a request has been handled, which includes the repair. Otherwise it need not wait for that.
    const repairsFirst = isRequested(reporter.status, this.#attempt);
    if (repairsFirst) await repair?.();
    if (signal.aborted) return "superseded";
    if (typeof outcome !== "string") await reporter.report(this.#attempt, outcome, this.#changeSummary);
    if (!repairsFirst) await repair?.();
    if (signal.aborted) return "superseded";
    return state === "suspended" || state === "progressing" ? "idle" : state;
  }

  async #reconcile(): Promise<ReconcileState | "idle" | "backoff"> {
    const { app, context } = this;
    if (app.metadata.deletionTimestamp) return this.#finalize();
    await setFinalizer(context, app, context.adapter.needsFinalizer(app), this.scope.signal);
    if (context.adapter.isSuspended(app)) return { state: "suspended" };

    const spec = this.#readSpec();
    const source = await this.#resolveSource(spec);
    const rollback = this.#standingRollback(source.revision);
    if (rollback) return this.#stayRolledBack(spec, rollback);
    if (this.#inBackoff(source)) return "backoff";
    const blocked = await this.#checkDependencies(spec, source);
    if (blocked) return blocked;

    await this.#reportStart(source);
    await this.#readReferences(spec);
    const input = await scoped(this.scope.signal, async ({ signal }) =>
      this.#render(await this.#fetch(source, signal), spec),
    );
    return this.#deploy(spec, source, input);
  }

  async #finalize(): Promise<ReconcileState | "idle"> {
    this.#failureReason = "DeleteFailed";
    const { reporter, delegate } = this.worker;
    return (await finalize(this.context, this.app, reporter, this.scope.signal, delegate)) ?? "idle";
  }

  #readSpec(): ReconcileSpec {
    this.#failureReason = "InvalidSpec";
    this.#spec = this.context.adapter.readSpec(this.app, this.context.rules);
    return this.#spec;
  }

  async #resolveSource(spec: ReconcileSpec): Promise<ResolvedSource> {
    this.#failureReason = "SourceFailed";
    const source = await abortable(this.worker.sourceTracker.resolve(spec), this.scope.signal);
    this.#attempt = { ...this.#attempt, revision: source.revision };
    return source;
  }

  /** Returns the failure which says that this revision was rolled back, unless something asks for another try. */
  #standingRollback(revision: string | undefined): AppFailure | undefined {
    const { status } = this.worker.reporter;
    const isAsked = isNewAttempt(status, { ...this.#attempt, revision }) || isRequested(status, this.#attempt);
    return isAsked || this.worker.history.hasNewReferences ? undefined : rollbackOf(status);
  }

  async #stayRolledBack(spec: ReconcileSpec, rollback: AppFailure): Promise<ReconcileState | "backoff"> {
    const { references, reporter } = this.worker;
    // A new variable asks for another try, and after a restart nothing watches for one yet.
    if (!references.isWatching) await references.read(spec, this.scope.signal).catch(() => undefined);
    if (conditionOf(reporter.status, "Ready")?.reason === "DeployFailed") return "backoff";
    return { state: "failed", reason: "DeployFailed", failures: [rollback] };
  }

  /** Tells whether this revision has failed, and its retry is not due yet. */
  #inBackoff({ revision }: ResolvedSource): boolean {
    const { schedule, reporter } = this.worker;
    return schedule.inBackoff(performance.now()) && revision === reporter.status.lastAttemptedRevision;
  }

  async #checkDependencies(spec: ReconcileSpec, source: ResolvedSource): Promise<ReconcileState | undefined> {
    this.#failureReason = "DeployFailed";
    const { dependencies, reporter } = this.worker;
    const isDriftCheck = hasSucceeded(reporter.status, this.#attempt);
    const blocked = await abortable(dependencies.check(this.app, spec, source, isDriftCheck), this.scope.signal);
    // Once the dependencies are met, changes to other Apps no longer matter.
    if (!blocked) dependencies.unwatchAll();
    this.#unblockedAt = performance.now();
    return blocked;
  }

  async #reportStart(source: ResolvedSource): Promise<void> {
    const { reporter } = this.worker;
    if (!isNewAttempt(reporter.status, this.#attempt)) return;
    if (this.context.adapter.startsInProgress && !conditionOf(reporter.status, "Ready")) return;
    await reporter.report(this.#attempt, { state: "progressing", message: titleOf(source) });
  }

  async #readReferences(spec: ReconcileSpec): Promise<void> {
    this.worker.history.hasNewReferences = false;
    this.#failureReason = "SourceFailed";
    this.#own = { ...(await this.worker.references.read(spec, this.scope.signal)), remoteBases: spec.remoteBases };
  }

  #fetch(source: ResolvedSource, done: AbortSignal): Promise<Tree> {
    this.#failureReason = "SourceFailed";
    this.context.snapshots.release(this.worker.sourceTracker, source.key);
    return this.#holdSnapshot(source, done);
  }

  async #render(tree: Tree, spec: ReconcileSpec): Promise<InputOptions> {
    this.#failureReason = "BuildFailed";
    const render: DeferredApp["render"] = async ({ release }) => {
      this.#failureReason = "BuildFailed";
      const rendering = this.context.renderer.render(tree, spec.app, this.worker.sourceTracker, {
        ...this.#own,
        release,
      });
      const app = await abortable(rendering, this.scope.signal);
      this.#failureReason = "DeployFailed";
      this.#rendered = app;
      return app;
    };
    const { chart } = spec.app;
    return renderedInput(chart ? { chart, render } : await render({}));
  }

  async #deploy(spec: ReconcileSpec, source: ResolvedSource, input: InputOptions): Promise<ReconcileState> {
    this.#failureReason = "DeployFailed";
    const { reporter, history, delegate, spelling } = this.worker;
    const isDriftCheck = hasSucceeded(reporter.status, this.#attempt);
    const earlier = reporter.status.failures ?? [];
    const jobRetries = isRequested(reporter.status, this.#attempt) ? Number.POSITIVE_INFINITY : spec.jobRetries;
    const preparing = this.#rendered && delegate?.prepareDeploy(this.#rendered, source);
    const deploy = preparing && (await abortable(preparing, this.scope.signal));
    const kindsNotBefore = isDriftCheck ? history.changedAt : await this.#oldestUsableKinds();
    const result = await scoped(this.scope.signal, ({ signal }) => {
      const onWait = (): void => void this.#whileWaiting(spec, source, signal);
      const onProgress = (state: ReconcileState): void => void reporter.report(this.#attempt, state);
      const run = { app: this.app, spec, delegate, signal, isDriftCheck, title: titleOf(source), onProgress, onWait };
      this.#isCheckQueued = isDriftCheck;
      return runEngine(
        this.context,
        { ...run, spec: { ...spec, jobRetries }, kindsNotBefore },
        (_, common, target, base) => {
          this.#isCheckQueued = false;
          const options = { ...deployOptionsOf(spec.app), ...common, ...input, description: source.revision };
          if (delegate?.isRecordStale) options.rollbackOnFailure = false;
          const config = { ...base, companion: this.#repairs.companion };
          return deploy?.({ config, target, options, signal }) ?? openSession(config.cluster, config).deploy(options);
        },
      );
    });
    if (!isDriftCheck || summarize(result)) history.changedAt = performance.now();
    const failures = failuresOfDeploy(result, earlier, spelling);
    this.#repairs.onDeployed(result, failures.length === 0);
    if (failures.length > 0) return { state: "failed", reason: "DeployFailed", failures };
    this.#changeSummary = summarize(result);
    if (!isDriftCheck || this.#changeSummary) for (const warning of result.diagnostics) reporter.warn(warning);
    return { state: "ready", message: `Deployed ${source.revision}` };
  }

  /**
   * Apps that waited for their builds together share one discovery result. An App asks anew if that lacks one of its
   * kinds, which may have arrived meanwhile, or if it has a chart, which may ask for any kind.
   */
  async #oldestUsableKinds(): Promise<number> {
    const documents = this.#rendered?.flatMap((part) => part.documents).filter((each) => !isDirective(each));
    // If discovery fails, the run asks again and reports that.
    const asking = documents && this.context.kinds(this.#unblockedAt).catch(() => undefined);
    const kinds = asking && (await abortable(asking, this.scope.signal));
    const isServed = ({ object }: Document) => kinds?.find(refOf(object), splitApiVersion(object.apiVersion).version);
    return kinds && documents?.every(isServed) ? this.#unblockedAt : performance.now();
  }

  /** The tree can be read until `done` aborts. */
  async #holdSnapshot(source: ResolvedSource, done: AbortSignal): Promise<Tree> {
    done.throwIfAborted();
    return (await abortable(this.context.snapshots.hold(this.worker.sourceTracker, source, done), done)).tree;
  }

  /** Does at each interval of a rollout what the next reconcile would: it polls the source, and repairs drift. */
  async #whileWaiting(spec: ReconcileSpec, running: ResolvedSource, signal: AbortSignal): Promise<void> {
    const { schedule, reporter } = this.worker;
    while (!signal.aborted) {
      await schedule.waitForPoll(signal);
      if (signal.aborted) return;
      await this.#abortOnNewerRevision(spec, running, signal).catch((error: unknown) => {
        // The next reconcile reports this error in the status.
        reporter.log("debug", "The source failed during a rollout", { error: String(error) });
      });
      this.#repairs.repairMidRun(spec, signal);
    }
  }

  /** Aborts the reconcile if the source has a newer revision that builds. A broken one does not stop a rollout. */
  async #abortOnNewerRevision(spec: ReconcileSpec, running: ResolvedSource, signal: AbortSignal): Promise<void> {
    const { sourceTracker, reporter } = this.worker;
    const latest = await sourceTracker.resolve(spec);
    if (signal.aborted || latest.revision === running.revision) return;
    this.context.snapshots.release(sourceTracker, running.key, latest.key);
    await this.context.renderer.render(await this.#holdSnapshot(latest, signal), spec.app, sourceTracker, this.#own);
    if (signal.aborted) return;
    this.abort(`Superseded by ${latest.revision}`);
    await reporter.event("info", "Superseded", `${latest.revision} supersedes ${running.revision}`);
  }
}

const titleOf = ({ revision }: ResolvedSource): string => `Deploying ${revision}`;
