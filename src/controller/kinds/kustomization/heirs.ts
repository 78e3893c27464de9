// Kustomizations reconcile in no fixed order. When a commit renames one, or moves an object between two, the one that
// loses the object may well be the last to have applied it, or the first to see the commit.
import { jsonEqual, mapAt, stringifyJson } from "../../../model/json.js";
import type { KubeObject } from "../../../model/object.js";
import { selects } from "../../../model/workloads.js";
import type { RenderedApp } from "../../../render/result.js";
import { isFluxKustomization } from "../../../spec/flux/kustomization.js";
import { abortable, scoped } from "../../../util/abort.js";
import { parseLabelSelector } from "../../../util/label-selector.js";
import { SingleFlightCache } from "../../../util/single-flight.js";
import { addressOf } from "../../reconcile/adapter.js";
import { appKey, type ControllerContext } from "../../reconcile/context.js";
import { ReferenceTracker } from "../../reconcile/references.js";
import { type ResolvedSource, SHARED_MS } from "../../reconcile/sources.js";
import { sourceOf } from "./adapter.js";
import { idsOf, inventoryOf } from "./inventory.js";
import type { FluxOptions } from "./resource.js";
import { userOf } from "./spec.js";

/** A build may declare Kustomizations without end, so only this many that do not exist yet are built. */
const MAX_DECLARED = 100;

/** What one Kustomization lists. */
interface Listing {
  readonly ids: ReadonlySet<string>;
  /** These Kustomizations are among its objects. */
  readonly children: readonly KubeObject[];
}

/** Finds the Kustomizations that want what another is about to delete. One finder serves a whole shard. */
export class HeirFinder {
  readonly #listings = new SingleFlightCache<Listing | undefined>(SHARED_MS);

  constructor(
    private readonly context: ControllerContext,
    private readonly flux: FluxOptions,
    private readonly selector: string | undefined,
  ) {}

  /**
   * Maps each of the ids that a peer of `app` lists to that peer. A peer with the same source is judged by its build of
   * `source`, and any other by its inventory. `own` is the build of `app`, which may declare new peers.
   */
  async find(
    app: KubeObject,
    ids: readonly string[],
    { source, own }: { source?: ResolvedSource; own?: RenderedApp },
    signal: AbortSignal,
  ): Promise<Map<string, KubeObject>> {
    const { apps } = this.context;
    const heirs = new Map<string, KubeObject>();
    const declared = new Set<string>();
    const selector = parseLabelSelector(this.selector ?? "") ?? {};
    const isNew = ({ metadata }: KubeObject): boolean => {
      const key = appKey(metadata);
      if (apps.has(key) || declared.has(key) || !selects(selector, metadata.labels ?? {})) return false;
      return declared.add(key).size <= MAX_DECLARED;
    };
    let candidates = [...apps.values(), ...(own ? listingOf(app, own).children.filter(isNew) : [])];
    while (candidates.length > 0) {
      const peers = candidates.filter((other) => this.#isPeer(app, other));
      const reading = peers.map(async (peer) => ({ peer, ...(await this.#listedBy(peer, app, source)) }));
      const listings = await abortable(Promise.all(reading), signal);
      for (const id of ids) {
        const heir = heirs.get(id) ?? listings.find((listing) => listing.ids.has(id))?.peer;
        if (heir) heirs.set(id, heir);
      }
      candidates = listings.flatMap(({ children }) => children.filter(isNew));
    }
    return heirs;
  }

  /** A tenant must not keep another's objects from being deleted, nor hold up its prunes with slow builds. */
  #isPeer(app: KubeObject, other: KubeObject): boolean {
    if (other.metadata.deletionTimestamp || appKey(other.metadata) === appKey(app.metadata)) return false;
    const remoteOf = (each: KubeObject) => mapAt(each, "spec", "kubeConfig");
    if (other.metadata.namespace === app.metadata.namespace) return jsonEqual(remoteOf(app), remoteOf(other));
    return [app, other].every((each) => !userOf(each, this.flux) && !remoteOf(each));
  }

  async #listedBy(peer: KubeObject, app: KubeObject, source: ResolvedSource | undefined): Promise<Listing> {
    if (source && sourceOf(peer) === sourceOf(app) && !this.context.adapter.isSuspended(peer)) {
      const key = `${source.key} ${appKey(peer.metadata)} ${stringifyJson(peer.spec ?? null)}`;
      // The peer's own reconcile reports why it cannot be built.
      const { value } = await this.#listings.get(key, 0, () => this.#build(peer, source).catch(() => undefined));
      if (value) return value;
    }
    return { ids: new Set(inventoryOf(peer)?.map(({ id }) => id)), children: [] };
  }

  /** The renderer shares this build with the peer's own reconcile, so kustomize does not run twice. */
  #build(peer: KubeObject, source: ResolvedSource): Promise<Listing> {
    const { adapter, rules, snapshots, renderer } = this.context;
    return scoped(new AbortController().signal, async ({ signal }) => {
      const spec = adapter.readSpec(peer, rules);
      const env = { ...(await new ReferenceTracker(this.context).read(spec, signal)), remoteBases: spec.remoteBases };
      // The renderer keeps the result for as long as its holder lives.
      const holder = {};
      try {
        const { tree } = await snapshots.hold(holder, source, signal);
        return Object.assign(holder, listingOf(peer, await renderer.render(tree, spec.app, holder, env)));
      } finally {
        snapshots.release(holder);
      }
    });
  }
}

function listingOf(app: KubeObject, [{ documents }]: RenderedApp): Listing {
  const { namespace } = addressOf(app);
  // A manifest's status is never stored, so it must not pass for an inventory.
  const children = documents
    .map(({ object }) => object)
    .filter(isFluxKustomization)
    .map(({ status: _, ...child }) => ({ ...child, metadata: { namespace, ...child.metadata } }));
  return { ids: idsOf(documents, namespace), children };
}
