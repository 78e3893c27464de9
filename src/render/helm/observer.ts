import type { Document } from "../../model/diagnostic.js";
import { type JsonMap, mapAt, mapsAt, stringifyJson, textAt } from "../../model/json.js";
import { isCrd, refOf } from "../../model/object.js";
import { definedResources } from "../../model/rest-mapper.js";
import type { RenderEnvironment } from "../environment.js";
import { type ApiReply, type Capabilities, type Lookup, lookupOf, type ServedKind } from "./cluster-view.js";
import { entryKey, readDiscovery } from "./discovery.js";
import { chartFailed } from "./errors.js";
import { type ClusterView, refusal } from "./gateway.js";
import type { ChartRelease, ReleaseTarget } from "./target.js";

/** Reads the cluster for a chart. Each path is read once, so all renders of one deploy get the same answers. */
export class ClusterObserver {
  readonly #replies = new Map<string, Promise<ApiReply>>();
  readonly #target: ReleaseTarget;
  readonly #budget;
  /** These values are in Secrets that the chart has looked up. */
  readonly secretValues = new Set<string>();

  constructor(target: ReleaseTarget, { confinement }: RenderEnvironment) {
    this.#target = target;
    this.#budget = confinement?.newBudget();
  }

  async version(): Promise<JsonMap> {
    const { status, body } = await this.#get("/version");
    if (status !== 200) throw chartFailed(`The server answered ${status} when asked for its version.`);
    return mapAt(body) ?? {};
  }

  /** Helm installs `crds/` before it renders, so the chart sees their kinds even before they are served. */
  async capabilities(crds: readonly Document[]): Promise<Capabilities> {
    const [version, served] = await Promise.all([this.version(), this.#target.kinds()]);
    const added = crds.flatMap(({ object }) => (isCrd(refOf(object)) ? definedResources(object) : []));
    const kinds = new Map<string, ServedKind>();
    for (const { group, version, kind, plural, namespaced } of [...served, ...added]) {
      const each = { group, version, kind, plural, namespaced };
      kinds.set(entryKey(each), each);
    }
    return { version, kinds: [...kinds.values()] };
  }

  /** Returns a view of the cluster as it is now, which adds each lookup to `lookups`. */
  view(capabilities: Capabilities, lookups = new Map<string, Lookup>()): ClusterView {
    return {
      capabilities,
      discovery: (root, kinds) => readDiscovery(root, kinds, (path, accept) => this.#get(path, accept)),
      lookup: async (path) => {
        const reply = await this.#get(path);
        lookups.set(path, lookupOf(path, reply, this.#target.recordNamespace));
        return reply;
      },
    };
  }

  /** Returns the view that an earlier release had, unless the record lacks the old answer of a changed lookup. */
  replay({ capabilities }: ChartRelease, changed: readonly Lookup[]): ClusterView | undefined {
    if (changed.some(({ reply }) => !reply)) return undefined;
    const lookup = async (path: string) => changed.find((old) => old.path === path)?.reply ?? this.#get(path);
    return { ...this.view(capabilities), lookup };
  }

  /** Asks again what an earlier release looked up, and returns the lookups that now give something else. */
  async changedLookups({ lookups }: ChartRelease): Promise<Lookup[]> {
    const check = async (old: Lookup) =>
      lookupOf(old.path, await this.#get(old.path), "").digest === old.digest ? [] : [old];
    return (await Promise.all(lookups.map(check))).flat();
  }

  #get(path: string, accept?: string): Promise<ApiReply> {
    const reply = this.#replies.get(path) ?? this.#read(path, accept);
    this.#replies.set(path, reply);
    return reply;
  }

  async #read(path: string, accept?: string): Promise<ApiReply> {
    const { status, body } = await this.#target.get(path, accept);
    this.#budget?.spend(stringifyJson(body).length);
    if (status !== 200) return refusal(status, String(body));
    const secrets = { Secret: [body], SecretList: mapsAt(body, "items") }[textAt(body, "kind") ?? ""] ?? [];
    for (const secret of secrets)
      for (const value of Object.values(mapAt(secret, "data") ?? {}))
        this.secretValues.add(Buffer.from(String(value), "base64").toString());
    return { status, body };
  }
}
