import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { stringifyJson } from "../../model/json.js";
import { apiVersionOf } from "../../model/object.js";
import { AGGREGATED_DISCOVERY } from "../../model/rest-mapper.js";
import type { ApiReply, Capabilities, ServedKind } from "./cluster-view.js";
import { aggregatedDiscovery, type DiscoveryEntries, resourceList } from "./discovery.js";

/** The cluster as one render of a chart sees it. */
export interface ClusterView {
  readonly capabilities: Capabilities;
  /** Returns what the server itself says of these kinds, which are those under `/api` or `/apis`. */
  discovery(root: string, kinds: readonly ServedKind[]): Promise<DiscoveryEntries>;
  lookup(path: string): Promise<ApiReply>;
}

const API_PATH = /^\/(?:api|apis\/([\w.-]+))\/(\w+)((?:\/namespaces\/[^/]+)?\/\w[\w-]*(?:\/[^/]+)?)?$/;

/**
 * Serves the view on loopback, as an API server that can only be read. So helm holds no credential, sees the cluster
 * with exactly davit's identity, and cannot ask anything without davit knowing. The URL's random path is its password.
 */
export async function withGateway<T>(view: ClusterView, work: (url: string) => Promise<T>): Promise<T> {
  const prefix = `/${randomBytes(16).toString("hex")}`;
  let failure: unknown;
  const server = createServer(async (request, response) => {
    const [path = ""] = (request.url ?? "").split("?");
    const isAllowed = request.method === "GET" && path.startsWith(`${prefix}/`);
    const { status, body } = !isAllowed
      ? refusal(403, "the request is not allowed")
      : await answer(path.slice(prefix.length), view).catch((error: unknown) => {
          failure ??= error;
          return refusal(400, "the cluster did not answer");
        });
    const isAggregated = status === 200 && /^\/apis?$/.test(path.slice(prefix.length));
    response.writeHead(status, { "content-type": isAggregated ? AGGREGATED_DISCOVERY : "application/json" });
    response.end(stringifyJson(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
    const [outcome] = await Promise.allSettled([work(url)]);
    // Helm goes on after some failed requests, and would then render for a cluster that has less than the real one.
    if (failure) throw failure;
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  } finally {
    server.close().closeAllConnections();
  }
}

async function answer(path: string, view: ClusterView): Promise<ApiReply> {
  const { version, kinds } = view.capabilities;
  if (path === "/version") return { status: 200, body: version };
  if (path === "/api" || path === "/apis") {
    const listed = kinds.filter(({ group }) => (group === "") === (path === "/api"));
    return { status: 200, body: aggregatedDiscovery(listed, await view.discovery(path, listed)) };
  }
  const [, group, apiVersion, rest] = API_PATH.exec(path) ?? [];
  const groupVersion = group ? `${group}/${apiVersion}` : apiVersion;
  const served = kinds.filter((kind) => apiVersionOf(kind) === groupVersion);
  if (!groupVersion || served.length === 0 || /\/\.\.?(\/|$)/.test(path))
    return refusal(404, "the server could not find the requested resource");
  return rest ? view.lookup(path) : { status: 200, body: resourceList(groupVersion, served) };
}

export function refusal(status: number, message: string): ApiReply {
  return { status, body: { apiVersion: "v1", kind: "Status", status: "Failure", code: status, message } };
}
