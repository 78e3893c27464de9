// Kustomizations reconcile in no fixed order. When a commit renames one, or moves an object between two, the one that
// loses the object may well be the last to have applied it, or the first to see the commit.
import { failedWith } from "../../../kube/errors.js";
import { digestOf } from "../../../model/digest.js";
import { type JsonMap, jsonEqual, mapAt } from "../../../model/json.js";
import type { KubeObject } from "../../../model/object.js";
import { selects } from "../../../model/workloads.js";
import type { RenderedApp } from "../../../render/result.js";
import { isFluxKustomization } from "../../../spec/flux/kustomization.js";
import { scoped } from "../../../util/abort.js";
import { parseLabelSelector } from "../../../util/label-selector.js";
import { type CachedValue, SingleFlightCache } from "../../../util/single-flight.js";
import { addressOf } from "../../reconcile/adapter.js";
import { appKey, type ControllerContext } from "../../reconcile/context.js";
import { ReferenceTracker } from "../../reconcile/references.js";
import { type ResolvedSource, SHARED_MS } from "../../reconcile/sources.js";
import { sourceOf } from "./adapter.js";
import { idsOf, inventoryOf, unversionedId } from "./inventory.js";
import type { FluxOptions } from "./resource.js";
import { userOf } from "./spec.js";

/** A build may declare Kustomizations without end, so only this many that do not exist yet are built. */
const MAX_DECLARED = 100;

/** Maps the inventory's id of an object to the Kustomization that is to get it. */
export type Heirs = ReadonlyMap<string, KubeObject>;

/** What the build of one Kustomization lists. */
interface Listing {
  readonly ids: ReadonlySet<string>;
  /** These Kustomizations are among its objects. */
  readonly children: readonly KubeObject[];
}

/** What a search needs to know of one state of a Kustomization. A commit may have each of them look at all the others. */
interface Profile {
  readonly app: KubeObject;
  readonly key: string;
  readonly source: string;
  /** Is undefined for one that deploys to this cluster. */
  readonly remote: JsonMap | undefined;
  /** Is undefined for one that acts as the controller. */
  readonly user: string | undefined;
  readonly inventory: ReadonlySet<string>;
  /** Two builds of one revision are the same if this is. It is undefined for a suspended Kustomization. */
  readonly buildKey: string | undefined;
}

/** Finds the Kustomizations that want what another is about to delete. One finder serves a whole shard. */
export class HeirFinder {
  readonly #listings = new SingleFlightCache<Listing | undefined>(SHARED_MS);
  readonly #profiles = new WeakMap<KubeObject, Profile>();
  /** The API server was last out of reach at this time. Only the searches that were waiting then share that error. */
  #failedAt = 0;

  constructor(
    private readonly context: ControllerContext,
    private readonly flux: FluxOptions,
    private readonly selector: string | undefined,
  ) {}

  /**
   * Maps each of the ids that a peer of `app` lists to that peer. A peer with the same source and account is judged by
   * its build of `source`, and any other by its inventory. `own` is the build of `app`, which may declare new peers.
   * Rejects if an outage of the API server hides what a peer lists.
   */
  async find(
    app: KubeObject,
    ids: readonly string[],
    { source, own }: { source?: ResolvedSource; own?: RenderedApp },
  ): Promise<Heirs> {
    const { apps } = this.context;
    const self = this.#profileOf(app);
    const heirs = new Map<string, KubeObject>();
    const wanted = ids.map((id) => ({ id, base: unversionedId(id) }));
    const declared = new Set<string>();
    const selector = parseLabelSelector(this.selector ?? "") ?? {};
    const peersAmong = (all: readonly KubeObject[]): Profile[] =>
      all.map((each) => this.#profileOf(each)).filter((each) => arePeers(self, each));
    const isNew = ({ key, app: { metadata } }: Profile): boolean => {
      if (apps.has(key) || declared.has(key) || !selects(selector, metadata.labels ?? {})) return false;
      return declared.add(key).size <= MAX_DECLARED;
    };
    const newPeers = (children: readonly KubeObject[]): Profile[] => peersAmong(children).filter(isNew);
    let peers = [...peersAmong([...apps.values()]), ...newPeers(own ? listingOf(app, own).children : [])];
    while (peers.length > 0) {
      const builds = peers.map((peer) => (source && countsByBuild(self, peer) ? this.#built(peer, source) : undefined));
      const children: KubeObject[] = [];
      // These promises are shared. `Promise.all` would allocate for every pair of Kustomizations that is waiting.
      for (const [index, peer] of peers.entries()) {
        const listing = (await builds[index])?.value;
        children.push(...(listing?.children ?? []));
        for (const { id, base } of wanted)
          if (!heirs.has(id) && lists(peer, listing, id, base)) heirs.set(id, peer.app);
      }
      peers = newPeers(children);
    }
    return heirs;
  }

  #profileOf(app: KubeObject): Profile {
    const known = this.#profiles.get(app);
    if (known) return known;
    const [key, remote] = [appKey(app.metadata), mapAt(app, "spec", "kubeConfig")];
    const profile = {
      app,
      key,
      remote,
      source: sourceOf(app),
      user: userOf(app, this.flux),
      inventory: new Set(inventoryOf(app)?.map(({ id }) => id)),
      buildKey: this.context.adapter.isSuspended(app) ? undefined : digestOf([key, app.spec ?? null]),
    };
    this.#profiles.set(app, profile);
    return profile;
  }

  /** The value is undefined for a peer that cannot be built. Its own reconcile reports why. */
  #built({ app, buildKey }: Profile, source: ResolvedSource): Promise<CachedValue<Listing | undefined>> | undefined {
    if (!buildKey) return undefined;
    return this.#listings.get(`${buildKey} ${source.key}`, this.#failedAt, () =>
      this.#build(app, source).catch((error: unknown) => {
        if (!failedWith(error, "unreachable", "unavailable", "unauthorized")) return undefined;
        this.#failedAt = performance.now();
        throw error;
      }),
    );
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

/** A tenant must not keep another's objects from being deleted, nor hold up its prunes with slow builds. */
function arePeers(self: Profile, other: Profile): boolean {
  if (other.app.metadata.deletionTimestamp || other.key === self.key) return false;
  if (other.app.metadata.namespace === self.app.metadata.namespace) return jsonEqual(self.remote, other.remote);
  return !self.user && !self.remote && !other.user && !other.remote;
}

/** Another account can name any object in its manifests. Only its inventory shows that it has a right to the object. */
const countsByBuild = (self: Profile, peer: Profile): boolean =>
  peer.source === self.source && (!peer.user || peer.user === self.user);

/** `base` is the id without its version. */
function lists({ inventory }: Profile, listing: Listing | undefined, id: string, base: string): boolean {
  if (!listing) return inventory.has(id);
  if (listing.ids.has(id)) return true;
  if (!listing.ids.has(base)) return false;
  // A peer that has applied versions of its own would never delete the others.
  return inventory.has(id) || ![...inventory].some((each) => each !== base && unversionedId(each) === base);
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
