import type { Endpoint } from "../config/settings.js";
import type { Timing } from "../timing.js";
import type { Reply } from "./reply.js";
import { type SendOptions, Transport } from "./transport.js";
import { TransportError, type WireRequest } from "./wire.js";

/** Go's HTTP client gives up after as many. */
const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** Sends a request and follows redirects. Only the endpoint's own server gets the credentials. */
export class RedirectingTransport {
  readonly #endpoint: Endpoint;
  readonly #proxyFor: (server: URL) => URL | undefined;
  readonly #timing: Timing;
  readonly #home: Transport;
  readonly #others = new Map<string, Transport>();

  constructor(endpoint: Endpoint, proxyFor: (server: URL) => URL | undefined, timing: Timing) {
    this.#endpoint = endpoint;
    this.#proxyFor = proxyFor;
    this.#timing = timing;
    this.#home = new Transport(endpoint, timing);
  }

  get usesPings(): boolean {
    return this.#home.usesPings;
  }

  async send(request: WireRequest, options: SendOptions): Promise<Reply> {
    const { origin } = this.#endpoint.url;
    let reply = await this.#home.send(request, options);
    let url: URL | undefined;
    for (let redirects = 1; REDIRECTS.has(reply.status) && reply.headers.location; redirects++) {
      await reply.text();
      if (redirects > MAX_REDIRECTS) throw new TransportError("unusable", `it redirects over ${MAX_REDIRECTS} times`);
      url = destination(reply, request.method, url ?? new URL(origin + request.path));
      const next = { ...request, path: url.pathname + url.search };
      reply = await (url.origin === origin ? this.#home.send(next, options) : this.#sendElsewhere(url, next, options));
    }
    return reply;
  }

  async close(): Promise<void> {
    await Promise.all([this.#home, ...this.#others.values()].map((transport) => transport.close()));
  }

  /** Impersonation is kept, because without it a server that needs no login would grant more than was asked for. */
  async #sendElsewhere(url: URL, request: WireRequest, options: SendOptions): Promise<Reply> {
    const { authorization: _, ...headers } = request.headers;
    const reply = await this.#transportTo(url)
      .send({ ...request, headers }, { ...options, certificate: undefined })
      .catch((error: unknown) => {
        if (!(error instanceof TransportError)) throw error;
        if (error.fault === "client-certificate") throw wantsLogin(url);
        throw new TransportError(error.fault, `it redirects to ${url.origin}: ${error.message}`);
      });
    if (reply.status !== 401 && reply.status !== 403) return reply;
    await reply.text();
    throw wantsLogin(url);
  }

  /** As in kubectl, the endpoint's TLS settings apply to every server that it redirects to. */
  #transportTo(url: URL): Transport {
    const endpoint = { ...this.#endpoint, url, proxy: this.#proxyFor(url) };
    const transport = this.#others.get(url.origin) ?? new Transport(endpoint, this.#timing);
    this.#others.set(url.origin, transport);
    return transport;
  }
}

/** Messages give only the destination's origin, because its query may hold a credential. */
function destination({ status, headers: { location = "" } }: Reply, method: string, from: URL): URL {
  const url = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new TransportError("unusable", "it redirects to something other than an http or https URL");
  }
  if (from.protocol === "https:" && url.protocol === "http:") {
    throw new TransportError("unusable", `it redirects to ${url.origin}, which has no TLS`);
  }
  // These statuses turn a write into a GET, whose success would be taken for the write's.
  if (status < 307 && method !== "GET") {
    throw new TransportError("unusable", `it redirects a ${method} with ${status}, and only 307 and 308 keep a write`);
  }
  return url;
}

function wantsLogin({ origin }: URL): TransportError {
  return new TransportError(
    "unusable",
    `it redirects to ${origin}, which wants credentials, and davit sends them to no other server. If you trust that one, make it the server in the kubeconfig.`,
  );
}
