import { digestOf } from "../../model/digest.js";
import { isMap, type Json, type JsonMap } from "../../model/json.js";
import { apiVersionOf } from "../../model/object.js";
import type { Resource } from "../../model/rest-mapper.js";

export interface ApiReply {
  readonly status: number;
  readonly body: Json;
}

/** Sends a GET with the identity that deploys the app. It rejects only if the server gives no answer. */
export type ApiReader = (path: string, accept?: string) => Promise<ApiReply>;

export type ServedKind = Pick<Resource, "group" | "version" | "kind" | "plural" | "namespaced">;

/** What `.Capabilities` is made from. */
export interface Capabilities {
  readonly version: JsonMap;
  readonly kinds: readonly ServedKind[];
}

/** One call of `lookup`, and what it gave. */
export interface Lookup {
  readonly path: string;
  readonly digest: string;
  /** An object from outside the record's Namespace is not kept, because the record's readers may have no right to it. */
  readonly reply?: ApiReply;
}

/** Lists the names that `.Capabilities.APIVersions.Has` knows for one set of kinds and not for the other. */
export function changedApis(before: readonly ServedKind[], after: readonly ServedKind[]): string[] {
  const names = (kinds: readonly ServedKind[]) =>
    new Set(kinds.flatMap((kind) => [apiVersionOf(kind), `${apiVersionOf(kind)}/${kind.kind}`]));
  const [old, now] = [names(before), names(after)];
  return [...new Set([...old, ...now])].filter((name) => old.has(name) !== now.has(name));
}

/** A list's own `resourceVersion` moves with every write in the cluster, so only its items count. */
export function lookupOf(path: string, reply: ApiReply, recordNamespace: string): Lookup {
  const { status, body } = reply;
  const content = status !== 200 ? null : isMap(body) && Array.isArray(body.items) ? body.items : body;
  const isKept = status !== 200 || new RegExp(`^/(api|apis/[^/]+)/[^/]+/namespaces/${recordNamespace}(/|$)`).test(path);
  return { path, digest: digestOf([status, content]), ...(isKept && { reply }) };
}
