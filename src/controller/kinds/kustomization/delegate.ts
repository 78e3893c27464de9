import { KubeError } from "../../../kube/errors.js";
import { explain } from "../../../kube/explain.js";
import { throwIfErrors } from "../../../model/diagnostic.js";
import type { RunResult } from "../../../model/events.js";
import { textAt } from "../../../model/json.js";
import { applySetId } from "../../../model/labels.js";
import type { KubeObject } from "../../../model/object.js";
import type { RestMapper } from "../../../model/rest-mapper.js";
import type { RenderedApp } from "../../../render/result.js";
import { KUSTOMIZE_GROUP, type Kustomization, readKustomization } from "../../../spec/flux/kustomization.js";
import { readHead } from "../../../state/record.js";
import { abortable } from "../../../util/abort.js";
import { formatDuration } from "../../../util/duration.js";
import { addressOf } from "../../reconcile/adapter.js";
import type { ControllerContext } from "../../reconcile/context.js";
import type {
  DeployCall,
  EngineTarget,
  ResourceDelegate,
  ResourceEvent,
  ResourceReporter,
} from "../../reconcile/delegate.js";
import { runEngine } from "../../reconcile/engine.js";
import { failuresOfError, failuresOfRun } from "../../reconcile/failures.js";
import { isTerminating } from "../../reconcile/finalize.js";
import { KUSTOMIZATION_SPELLING } from "../../reconcile/remedies.js";
import type { ResolvedSource } from "../../reconcile/sources.js";
import type { ReconcileOptions } from "../../reconcile/spec.js";
import {
  type AppFailure,
  type AppResourceStatus,
  describeFailure,
  type ReconcileState,
} from "../../reconcile/status.js";
import { connect, recordOf } from "./connection.js";
import { deleteInventory, deletesObjects, hasLostAccess } from "./deletion.js";
import { applyAndPrune, changeLog, failureReasonOf } from "./deploy.js";
import { EventPoster } from "./events.js";
import { deleteRecord, handBack } from "./hand-back.js";
import { type HandOverResult, handOver } from "./hand-over.js";
import type { HeirFinder, Heirs } from "./heirs.js";
import { historyOf, isLastSuccessByFlux, nextHistory, SUCCEEDED } from "./history.js";
import { inventoryOf, leavingEntries, nextInventory } from "./inventory.js";
import type { RecordParts } from "./record-parts.js";
import { type FluxOptions, isDavitShard, KUSTOMIZATIONS, SHARD_LABEL } from "./resource.js";
import { RivalDetector } from "./rival.js";
import { readReconcileOptions, readSpec } from "./spec.js";
import { type DeployFacts, fluxReason, inFluxWords, runFailureOf, toFluxStatus } from "./status.js";

const HAND_BACK_MS = 60_000;

const factsOf = (app: KubeObject): DeployFacts => ({
  inventory: inventoryOf(app),
  originRevision: textAt(app, "status", "lastAppliedOriginRevision"),
  history: historyOf(app),
  failure: runFailureOf(app),
});

/** Speaks Flux's protocol for one Kustomization. */
export class KustomizationDelegate implements ResourceDelegate {
  readonly spelling = KUSTOMIZATION_SPELLING;
  readonly #rival: RivalDetector;
  readonly #poster: EventPoster | undefined;
  #facts: DeployFacts;
  /** The revisions of the latest deploy, for its events. */
  #attempted: { revision: string; originRevision?: string } | undefined;
  #isAside = false;
  #isFinalized = false;

  constructor(
    private readonly context: ControllerContext,
    private readonly flux: FluxOptions,
    private readonly shared: { readonly parts: RecordParts; readonly heirs: HeirFinder },
    private app: KubeObject,
  ) {
    this.#rival = new RivalDetector(app, context.sharded);
    this.#poster = flux.eventsAddr ? new EventPoster(flux.eventsAddr, context.identity, context.log) : undefined;
    this.#facts = factsOf(app);
  }

  get isRecordStale(): boolean {
    return isLastSuccessByFlux(this.#facts.history);
  }

  update(app: KubeObject): boolean {
    this.app = app;
    return this.#rival.update(app, Date.now());
  }

  async standAside(reporter: ResourceReporter): Promise<number> {
    const wasAside = this.#isAside;
    const ms = this.#rival.remainingMs(Date.now());
    this.#isAside = ms > 0;
    if (this.#isAside && !wasAside) {
      const message =
        `kustomize-controller is writing this Kustomization, so davit leaves it alone until that has been silent for ${formatDuration(ms)}. ` +
        `Label it ${SHARD_LABEL}=davit, and start kustomize-controller with --watch-label-selector=!${SHARD_LABEL}.`;
      await reporter.event("warn", "StandingAside", message);
    }
    if (wasAside && !this.#isAside) {
      this.#facts = factsOf(this.app);
      reporter.reset(this.app);
    }
    return ms;
  }

  async connect({ user, intervalMs }: ReconcileOptions, signal: AbortSignal): Promise<EngineTarget> {
    const target = await connect(this.context.cluster, this.app, user, signal);
    return { ...target, recentParts: () => abortable(this.shared.parts.recent(intervalMs), signal) };
  }

  async prepareDeploy(rendered: RenderedApp, source: ResolvedSource) {
    const kustomization = readKustomization(this.app);
    const { inventory = [] } = this.#facts;
    const entries = kustomization.spec.prune
      ? leavingEntries(inventory, rendered[0].documents, kustomization.namespace)
      : [];
    const ids = entries.map(({ id }) => id);
    const heirs = this.#findHeirs(ids, { source, own: rendered });
    // If the search has failed, the deploy says so, and applies what it can.
    await Promise.allSettled([heirs]);
    return (call: DeployCall) =>
      this.#deploy(kustomization, rendered, source, async () => {
        const leaving = { ids, ...(await this.#handOver(heirs, call.signal)) };
        return applyAndPrune(kustomization, rendered, leaving, call);
      });
  }

  /** Keeps what the status says of the run, and posts its changes. */
  async #deploy(
    { spec: { prune } }: Kustomization,
    [{ documents }]: RenderedApp,
    source: ResolvedSource,
    run: () => Promise<RunResult>,
  ): Promise<RunResult> {
    const { inventory: before = [] } = this.#facts;
    this.#attempted = source;
    const result = await run().catch((error: unknown) => {
      this.#facts = { ...this.#facts, failure: undefined };
      throw error;
    });
    const inventory = nextInventory(before, result, documents, prune);
    const changes = [result, result.rollback].flatMap((run) => (run ? changeLog(run) : [])).join("\n");
    const annotations = this.#annotations(source.revision);
    if (changes) this.#poster?.post(this.app, { level: "info", reason: "Progressing", message: changes, annotations });
    const failure = result.outcome === "succeeded" ? undefined : failureReasonOf(result);
    const { history, originRevision } = this.#facts;
    this.#facts = {
      inventory,
      failure,
      originRevision: failure ? originRevision : source.originRevision,
      history: result.outcome === "interrupted" ? history : nextHistory(history, result, source, failure ?? SUCCEEDED),
    };
    return result;
  }

  async finalize(reporter: ResourceReporter, signal: AbortSignal): Promise<ReconcileState | undefined> {
    const { app, context } = this;
    const spec = readReconcileOptions(app, this.flux);
    const deletes = deletesObjects(app);
    const work = deletes ? this.#deleteObjects(spec, reporter, signal) : this.#handBack(signal).then(() => []);
    const failures = await work.catch((error: unknown) => failuresOfError(error, this.spelling));
    signal.throwIfAborted();
    const [first] = failures;
    const home = context.cluster.with({ signal });
    if (first && deletes && failures.some(({ code }) => code !== "delete-timeout")) {
      const isHopeless = (await isTerminating(context, app)) || (await hasLostAccess(home, app, spec.user));
      if (!isHopeless) return { state: "failed", reason: "DeleteFailed", failures };
    }
    if (first) await reporter.event("error", "DeleteFailed", `Some objects stay behind. ${describeFailure(first)}`);
    else if (deletes) await reporter.event("info", "Deleted", "The Kustomization's objects have been deleted");
    await deleteRecord(home, recordOf(home, app));
    this.#isFinalized = true;
    return undefined;
  }

  publishedStatus(status: AppResourceStatus): AppResourceStatus {
    return toFluxStatus(status, this.app, this.#facts);
  }

  publishEvent(event: ResourceEvent, status: AppResourceStatus): ResourceEvent {
    const commitStatus = event.reason === "Deployed" && { [`${KUSTOMIZE_GROUP}/commit_status`]: "update" };
    const annotations = { ...this.#annotations(status.lastAttemptedRevision), ...commitStatus };
    const reason = event.reason === "StandingAside" ? event.reason : fluxReason(event.reason, status, this.#facts);
    const published = { ...event, reason, message: inFluxWords(event.message), annotations };
    this.#poster?.post(this.app, published);
    return published;
  }

  /** A Kustomization that has left for one of Flux's shards is handed back. Another of davit's goes on with its record. */
  async close(left: boolean): Promise<void> {
    if (!left || this.#isFinalized) return;
    const signal = AbortSignal.timeout(HAND_BACK_MS);
    const home = this.context.cluster.with({ signal });
    const { namespace, name } = addressOf(this.app);
    try {
      const current = await home.get(KUSTOMIZATIONS, { namespace, name });
      const isElsewhere =
        current && (current.metadata.uid !== this.app.metadata.uid || isDavitShard(current.metadata.labels));
      if (isElsewhere || !(await readHead(home, recordOf(home, this.app)))) return;
      await this.#handBack(signal);
      await deleteRecord(home, recordOf(home, this.app));
      this.context.log("info", "Handed back", { namespace, app: name });
    } catch (error) {
      this.context.log("warn", "The objects could not be handed back", { namespace, app: name, error: String(error) });
    }
  }

  #annotations(revision: string | undefined): Record<string, string> {
    const origin = this.#attempted?.revision === revision ? this.#attempted?.originRevision : undefined;
    return {
      ...(revision && { [`${KUSTOMIZE_GROUP}/revision`]: revision }),
      ...(origin && { [`${KUSTOMIZE_GROUP}/originRevision`]: origin }),
    };
  }

  async #deleteObjects(spec: ReconcileOptions, reporter: ResourceReporter, signal: AbortSignal): Promise<AppFailure[]> {
    const { app, context } = this;
    const record = recordOf(context.cluster, app);
    const resolve = async () => context.sources.resolve(readSpec(app, this.flux), performance.now());
    // The source is often deleted together with the Kustomization.
    const source = await abortable(
      resolve().catch(() => undefined),
      signal,
    );
    const ids = this.#facts.inventory?.map(({ id }) => id) ?? [];
    throwIfErrors((await this.#handOver(this.#findHeirs(ids, { source }), signal)).errors);
    if (!(await readHead(context.cluster.with({ signal }), record))) {
      if (inventoryOf(app)?.length)
        await this.#connected(signal, (cluster, kinds) => deleteInventory(cluster, kinds, app, applySetId(record)));
      return [];
    }
    const attempt = { generation: app.metadata.generation ?? 0 };
    const onProgress = (state: ReconcileState): void => void reporter.report(attempt, state);
    const run = { app, spec, delegate: this, signal, isDriftCheck: false, title: "Deleting its objects", onProgress };
    const wait = textAt(app, "spec", "deletionPolicy") === "WaitForTermination";
    const result = await runEngine(context, run, (session, options) => session.remove({ ...options, wait }));
    return failuresOfRun(result, this.spelling);
  }

  async #findHeirs(ids: string[], builds: Parameters<HeirFinder["find"]>[2]): Promise<Heirs> {
    return ids.length > 0 ? this.shared.heirs.find(this.app, ids, builds) : new Map();
  }

  /** Keeps the objects that other Kustomizations list from being deleted. After an error, nothing may be deleted. */
  async #handOver(finding: Promise<Heirs>, signal: AbortSignal): Promise<HandOverResult> {
    const { app, context } = this;
    try {
      const heirs = await abortable(finding, signal);
      if (heirs.size === 0) return { moved: new Set(), errors: [] };
      return await this.#connected(signal, (cluster, kinds) =>
        handOver({ home: context.cluster, cluster, kinds }, app, heirs),
      );
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      return { moved: new Set(), errors: [explain(error)] };
    }
  }

  #handBack(signal: AbortSignal): Promise<void> {
    return this.#connected(signal, (cluster, kinds) =>
      handBack(cluster, kinds, recordOf(this.context.cluster, this.app)),
    );
  }

  async #connected<T>(signal: AbortSignal, work: (cluster: EngineTarget["cluster"], kinds: RestMapper) => Promise<T>) {
    const target = await this.connect(readReconcileOptions(this.app, this.flux), signal);
    try {
      return await work(
        target.cluster.with({ signal }),
        await (target.kinds?.() ?? this.context.kinds(performance.now())),
      );
    } finally {
      await target.close();
    }
  }
}
