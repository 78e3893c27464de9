import { EventEmitter } from "node:events";
import { DIRECTORY_RULES } from "../dialects/index.js";
import type { WatchEvent } from "../kube/client.js";
import { DavitError, problem } from "../model/diagnostic.js";
import type { Resource, RestMapper } from "../model/rest-mapper.js";
import { CachedRenderer } from "../render/cached-renderer.js";
import { confine } from "../render/environment.js";
import { artifactOf } from "../source/artifact.js";
import { Snapshots } from "../source/snapshots.js";
import { linkedController } from "../util/abort.js";
import { SingleFlightCache } from "../util/single-flight.js";
import { APP_ADAPTER } from "./kinds/app/adapter.js";
import type { FluxOptions } from "./kinds/kustomization/resource.js";
import { addressOf } from "./reconcile/adapter.js";
import type { ControllerContext, RevisionUpdate } from "./reconcile/context.js";
import { Sources, type SourcesOptions } from "./reconcile/sources.js";
import { sourceId } from "./reconcile/spec.js";
import { reconcileKind, type WatchedKind } from "./reconcile/worker-pool.js";
import { Slots } from "./runtime/slots.js";

export interface LeaderOptions
  extends Pick<ControllerContext, "cluster" | "identity" | "rules" | "metrics" | "log">,
    Pick<SourcesOptions, "limits" | "workDirectory" | "signal"> {
  readonly selector?: string;
  /** With this, Flux's Kustomizations are reconciled too. */
  readonly flux?: FluxOptions;
  readonly concurrency: number;
  /** Is called each time that the Apps have been listed. */
  onListed(): void;
}

const DISCOVERY_TTL_MS = 300_000;
/** A watch of sources that has failed is not tried, nor logged, again sooner than this. */
const REWATCH_MS = 10_000;
const MAX_RENDERS = 4;
/** The cache on disk has room for this many sources of the largest size. */
const CACHED_SOURCES = 10;

/** Reconciles the shard's Apps until the signal aborts or they cannot be watched. Rejects once every run has ended. */
export async function lead(options: LeaderOptions): Promise<never> {
  const { cluster, metrics, limits, workDirectory, signal, selector, flux } = options;
  const reads = cluster.with({ signal });
  const kinds = sharedDiscovery(() => reads.discover());
  const watched = new Set<string>();
  /** A watch only makes new artifacts known sooner. If it fails, a later lookup starts another. */
  const watchSources = (resource: Resource): void => {
    if (watched.has(resource.kind)) return;
    watched.add(resource.kind);
    reads
      .watch(resource, {}, (event) => announceArtifacts(context, event))
      .catch((error: unknown) => {
        if (signal.aborted) return;
        const message = `Cannot watch ${resource.plural}, so new artifacts are noticed only at each interval`;
        options.log("warn", message, { error: String(error) });
        setTimeout(() => watched.delete(resource.kind), REWATCH_MS).unref();
      });
  };
  const sources = new Sources({
    ...options,
    cluster: reads,
    kinds,
    onKind: watchSources,
    onRequest: (operation) => metrics.sourceRequests.inc({ operation }),
  });
  const renderSlots = new Slots(MAX_RENDERS);
  const environment = { signal, directories: DIRECTORY_RULES, confinement: confine(limits, workDirectory) };
  const context: ControllerContext = {
    ...options,
    adapter: APP_ADAPTER,
    readyGauge: metrics.ready,
    apps: new Map(),
    sharded: selector !== undefined,
    appChanges: new EventEmitter().setMaxListeners(0),
    revisions: new EventEmitter<{ resolved: [string, RevisionUpdate] }>().setMaxListeners(0),
    kinds,
    sources,
    snapshots: new Snapshots(workDirectory, CACHED_SOURCES * limits.maxBytes),
    renderer: new CachedRenderer(environment, (work) => renderSlots.run({ signal }, work)),
    // One slot is left for other tenants, so that one tenant's slow webhook cannot stop them.
    slots: new Slots(options.concurrency, Math.max(1, options.concurrency - 1)),
  };
  const watchedKinds: WatchedKind[] = [{ context, selector, crdMissing }];
  if (flux)
    watchedKinds.push((await import("./kinds/kustomization/watch.js")).watchedKustomizations(context, flux, selector));
  metrics.observe("davit_apps", "Apps that this replica reconciles.", () => context.apps.size);
  metrics.observe("davit_queue_depth", "Runs that wait for a slot.", () => context.slots.queued);

  const unlisted = new Set(watchedKinds);
  // If one kind cannot be watched, the runs of the other end too.
  const watching = linkedController(signal);
  const runs = watchedKinds.map((kind) =>
    reconcileKind(kind, watching.signal, () => {
      unlisted.delete(kind);
      if (unlisted.size === 0) options.onListed();
    }),
  );
  return Promise.race(runs).finally(async () => {
    watching.abort();
    watching.unlink();
    await Promise.allSettled(runs);
  });
}

/** Caches one discovery result for all Apps. An error is shared only with the Apps that were waiting for it. */
function sharedDiscovery(discover: () => Promise<RestMapper>): ControllerContext["kinds"] {
  const cache = new SingleFlightCache<RestMapper>(DISCOVERY_TTL_MS);
  let failedAt = 0;
  const ask = (): Promise<RestMapper> =>
    discover().catch((error: unknown) => {
      failedAt = performance.now();
      throw error;
    });
  return async (notBefore) => (await cache.get("", Math.max(notBefore, failedAt), ask)).value;
}

/** A list counts too, because it may hold an artifact that was published while no watch was running. */
export function announceArtifacts({ revisions }: Pick<ControllerContext, "revisions">, event: WatchEvent): void {
  if (event.type === "deleted") return;
  for (const object of event.type === "listed" ? event.objects : [event.object]) {
    const { namespace, name } = addressOf(object);
    const revision = artifactOf(object)?.revision;
    const id = sourceId({ namespace, source: { type: "artifact", kind: object.kind, name } });
    if (revision) revisions.emit("resolved", id, { revision, askedAt: performance.now() });
  }
}

function crdMissing(): DavitError {
  return new DavitError(
    problem("app-crd-missing", "The cluster does not serve Apps", {
      remedy: "Install the CRD: davit controller manifests --crd-only | davit deploy -a davit-crd -f -",
    }),
  );
}
