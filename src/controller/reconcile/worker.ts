import type { KubeObject } from "../../model/object.js";
import { scoped } from "../../util/abort.js";
import { requestOf } from "./adapter.js";
import type { ControllerContext } from "./context.js";
import { DependencyTracker } from "./dependencies.js";
import { hasFinalizer } from "./finalize.js";
import { type ReconcileResult, Reconciliation, type WorkerState } from "./reconciliation.js";
import { ReferenceTracker } from "./references.js";
import { StatusReporter } from "./reporter.js";
import { RequeueSchedule } from "./requeue.js";
import { SourceTracker } from "./source-tracker.js";

/** How often to retry what no watch reports: a dependency in another shard, or a status that could not be written. */
const POLL_MS = 5000;

/** Options that are annotations change no generation. */
const optionsOf = ({ metadata: { annotations = {} } }: KubeObject): string =>
  String(Object.entries(annotations).filter(([key]) => key.startsWith("controller.davit.dev/")));

/** Reconciles one App for as long as it exists, one reconcile at a time. Between them it costs only a timer. */
export class Worker {
  readonly #state: WorkerState;
  readonly #stop = new AbortController();
  readonly #stopped: Promise<void>;
  #hasLeft = false;
  #running: Reconciliation | undefined;

  constructor(
    private readonly context: ControllerContext,
    private app: KubeObject,
  ) {
    const schedule = new RequeueSchedule();
    const delegate = context.newDelegate?.(app);
    this.#state = {
      schedule,
      delegate,
      spelling: delegate?.spelling,
      reporter: new StatusReporter(context, app, delegate),
      sourceTracker: new SourceTracker(context, schedule, (resolvedAt) => this.#requeueNow(resolvedAt)),
      history: { changedAt: 0, checkedAt: Number.NEGATIVE_INFINITY, hasNewReferences: false, dropped: new Set() },
      references: new ReferenceTracker(context, () => {
        this.#state.history.hasNewReferences = true;
        this.#requeueNow(Number.NEGATIVE_INFINITY);
      }),
      dependencies: new DependencyTracker(context, () => schedule.requeueNow(Number.NEGATIVE_INFINITY)),
    };
    schedule.requeueNow(performance.now());
    this.#stopped = this.#loop();
  }

  /** Takes the App's latest state. A new spec, or the App's deletion, aborts the running reconcile. */
  update(app: KubeObject): void {
    const { adapter } = this.context;
    const before = this.app;
    this.app = app;
    const { generation, deletionTimestamp } = app.metadata;
    const isContested = this.#state.delegate?.update(app);
    const changed =
      isContested ||
      generation !== before.metadata.generation ||
      deletionTimestamp !== before.metadata.deletionTimestamp;
    // `kubectl replace` drops finalizers without changing the spec.
    const lostFinalizer = hasFinalizer(adapter, before) && !hasFinalizer(adapter, app) && adapter.needsFinalizer(app);
    const hasNewOptions = optionsOf(app) !== optionsOf(before);
    if (!changed && !lostFinalizer && !hasNewOptions && requestOf(adapter, app) === requestOf(adapter, before)) return;
    if (changed) this.#running?.abort("The App has changed");
    this.#requeueNow(performance.now());
  }

  /** Resolves once the running reconcile has recorded how far it got. `left` says that the App is gone from this shard. */
  stop(reason: unknown, left = false): Promise<void> {
    this.#hasLeft = left;
    this.#stop.abort(reason);
    return this.#stopped;
  }

  #requeueNow(notBefore: number): void {
    if (this.#running?.isQueuedDriftCheck) this.#running.abort("There is more to do than a check for drift");
    this.#state.schedule.requeueNow(notBefore);
  }

  async #loop(): Promise<void> {
    const { signal } = this.#stop;
    const { schedule, dependencies, sourceTracker, reporter, delegate } = this.#state;
    // This lets the pool cache a watch's whole first list before any App looks up its dependencies.
    await Promise.resolve();
    while (!signal.aborted) {
      dependencies.unwatchAll();
      schedule.started(performance.now());
      const delay = (await delegate?.standAside(reporter)) || this.#delayAfter(await this.#reconcile(signal));
      await schedule.waitForReconcile(delay, signal);
    }
    dependencies.unwatchAll();
    sourceTracker.close();
    this.#state.references.close();
    await reporter.close();
    await delegate?.close(this.#hasLeft);
  }

  async #reconcile(signal: AbortSignal): Promise<ReconcileResult> {
    const { metrics } = this.context;
    const stopTimer = metrics.duration.startTimer();
    const result = await scoped(signal, (scope) => {
      this.#running = new Reconciliation(this.context, this.#state, this.app, scope);
      return this.#running.run();
    });
    this.#running = undefined;
    if (result === "idle" || result === "backoff") return result;
    metrics.reconciles.inc({ result });
    this.#state.reporter.log("debug", "Reconciled", { result, seconds: stopTimer().toFixed(3) });
    return result;
  }

  #delayAfter(result: ReconcileResult): number {
    const { schedule, reporter, dependencies } = this.#state;
    const now = performance.now();
    if (result === "superseded") return 0;
    if (result === "ready") schedule.succeeded();
    if (result === "failed") schedule.failed(now);
    const delay = result === "idle" ? Number.POSITIVE_INFINITY : schedule.untilReconcile(now);
    return !reporter.stored || dependencies.needsPolling ? Math.min(delay, POLL_MS) : delay;
  }
}
