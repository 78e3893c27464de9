import type { OutgoingHttpHeaders } from "node:http";
import { type Json, parseJson } from "../model/json.js";
import type { Resource } from "../model/rest-mapper.js";
import { abortable, type LinkedController, linkedController } from "../util/abort.js";
import { sleep } from "../util/timers.js";
import { VERSION } from "../util/version.js";
import type { Credential, CredentialCache } from "./auth/credential.js";
import { readErrorResponse, toKubeError } from "./classify.js";
import type { ObjectKey, RequestContext } from "./client.js";
import { textField } from "./config/fields.js";
import { chooseProxy } from "./config/proxy.js";
import type { ConnectionSettings } from "./config/settings.js";
import { KubeError } from "./errors.js";
import { impersonationHeaders, parseWarnings } from "./headers.js";
import { Limiter, type RequestSlot } from "./limiter.js";
import type { RequestInfo } from "./request-info.js";
import { parseRetryAfter, type RetryClass, retryClassOf, retryDelay, ServerHealth } from "./retry.js";
import type { Timing } from "./timing.js";
import { RedirectingTransport } from "./transport/redirect.js";
import type { Reply } from "./transport/reply.js";
import { TransportError } from "./transport/wire.js";

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** The path includes the query, but not the server's path prefix. */
  readonly path: string;
  readonly accept?: string;
  readonly body?: string;
  readonly contentType?: string;
  /** The request changes the cluster, so `beforeWrite` runs before each attempt. */
  readonly writes?: boolean;
  readonly resource?: Resource;
  readonly address?: ObjectKey;
}

/** What stays the same across the attempts at one request. */
interface RequestState<T> {
  readonly request: ApiRequest;
  readonly context: RequestContext;
  readonly signal: AbortSignal;
  readonly compress: boolean;
  read(reply: Reply): Promise<T>;
}

interface FailedAttempt {
  readonly error: KubeError;
  readonly retryClass: RetryClass;
  readonly retryAfterMs?: number;
  /** API Priority and Fairness rejected the request. Its Retry-After grows for as long as it keeps rejecting. */
  readonly byFlowControl?: boolean;
  /** The credential that got a 401. */
  readonly rejectedCredential?: Credential;
}

const MAX_RENEWALS = 2;
/** Each request that is backing off adds one to `concurrency`, up to this many, so that other work goes on. */
const MAX_EXTRA_CONCURRENCY = 64;

/** Sends requests and retries them as `retryDelay` says. All clients derived by `KubeClient.with` share one. */
export class RetryingClient {
  readonly timing: Timing;
  readonly #settings: ConnectionSettings;
  readonly #credentials: CredentialCache;
  readonly #onRequest: ((info: RequestInfo) => void) | undefined;
  readonly #transport: RedirectingTransport;
  readonly #prefix: string;
  readonly #limiter = new Limiter();
  readonly #health = new ServerHealth();
  readonly #closed = new AbortController();
  readonly #links = new Map<AbortSignal | undefined, { controller: LinkedController; users: number }>();
  #backingOff = 0;

  constructor(
    settings: ConnectionSettings,
    credentials: CredentialCache,
    timing: Timing,
    onRequest?: (info: RequestInfo) => void,
  ) {
    this.timing = timing;
    this.#settings = settings;
    this.#credentials = credentials;
    this.#onRequest = onRequest;
    const proxyFor = (server: URL) => chooseProxy(server, textField(settings.cluster, "proxy-url"), settings.env);
    this.#transport = new RedirectingTransport(settings.endpoint, proxyFor, timing);
    this.#prefix = settings.endpoint.url.pathname.replace(/\/+$/, "");
  }

  get concurrency(): number {
    return this.#limiter.limit + Math.min(this.#backingOff, MAX_EXTRA_CONCURRENCY);
  }

  /** HTTP/1.1 has no pings, so only silence reveals a dead connection and a watch gets a shorter idle timeout. */
  get watchSilenceMs(): number {
    return this.#transport.usesPings ? this.timing.watchSilenceMs : this.timing.silenceMs;
  }

  /** Runs work under a signal that aborts with the context's, or when the client closes. */
  async withSignal<T>(context: RequestContext, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal, release } = this.#requestSignal(context.signal);
    try {
      return await work(signal);
    } finally {
      release();
    }
  }

  json(request: ApiRequest, context: RequestContext): Promise<Json> {
    const compress = request.method === "GET" && this.#settings.endpoint.compress;
    return this.withSignal(context, (signal) =>
      this.#sendWithRetries({ request, context, signal, compress, read: (reply) => this.#readJson(reply) }),
    );
  }

  /** Streams a response by line, and retries until it begins. A later break throws `BrokenStreamError`. */
  async *lines(request: ApiRequest, context: RequestContext, silenceMs: number | undefined): AsyncGenerator<string> {
    const { signal, release } = this.#requestSignal(context.signal);
    try {
      const reply = await this.#sendWithRetries({
        request,
        context,
        signal,
        compress: false,
        read: async (head) => head,
      });
      for await (const line of reply.lines(silenceMs)) {
        signal.throwIfAborted();
        yield line;
      }
    } catch (error) {
      throw error instanceof TransportError ? new BrokenStreamError(this.#failedTransport(error).error.message) : error;
    } finally {
      release();
    }
  }

  async close(): Promise<void> {
    this.#closed.abort(new KubeError({ type: "other" }, "The connection to the cluster is closed."));
    await Promise.all([this.#transport.close(), this.#credentials.settled()]);
  }

  /** Combines a caller's signal with `close`. A signal is costly to create, so requests in flight share one. */
  #requestSignal(caller: AbortSignal | undefined): { signal: AbortSignal; release(): void } {
    caller?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
    const link = this.#links.get(caller) ?? { controller: linkedController(this.#closed.signal, caller), users: 0 };
    this.#links.set(caller, link);
    link.users++;
    const release = (): void => {
      if (--link.users === 0 && this.#links.delete(caller)) link.controller.unlink();
    };
    return { signal: link.controller.signal, release };
  }

  async #sendWithRetries<T>(call: RequestState<T>): Promise<T> {
    const { urgent } = call.context;
    let firstFailureAt: number | undefined;
    let renewals = 0;
    for (let attempts = 1; ; attempts++) {
      const slot = urgent ? undefined : await this.#limiter.acquire(call.signal);
      const sentAt = performance.now();
      const outcome = await this.#attempt(call, attempts).catch((error: unknown) => {
        slot?.failed();
        throw error;
      });
      const failure = "error" in outcome ? outcome : undefined;
      this.#health.record(failure?.retryClass);
      if (slot) releaseSlot(slot, failure);
      if (!failure) this.#credentials.accepted();
      if ("value" in outcome) return outcome.value;

      const { error, retryClass, retryAfterMs, rejectedCredential } = outcome;
      if (
        rejectedCredential &&
        renewals++ < MAX_RENEWALS &&
        (await this.#credentials.renew(rejectedCredential, call.signal))
      )
        continue;
      firstFailureAt ??= sentAt;
      const elapsedMs = performance.now() - firstFailureAt;
      const history = { attempts, elapsedMs, retryAfterMs, urgent, ...this.#health.now() };
      const delay = retryDelay(retryClass, history, this.timing);
      if (delay === undefined) throw error;
      this.#backingOff++;
      await sleep(delay, call.signal).finally(() => this.#backingOff--);
    }
  }

  async #attempt<T>(call: RequestState<T>, attempt: number): Promise<{ value: T } | FailedAttempt> {
    const { request, context, signal } = call;
    const { method, path, body } = request;
    const credential = await this.#credentials.get(signal);
    const headers = this.#headers(call, credential);
    const start = performance.now();
    let status: number | undefined;
    try {
      const reply = await this.#transport.send(
        { method, path: this.#prefix + path, headers, body },
        {
          certificate: credential.certificate,
          silenceMs: this.#silenceMs(call, attempt),
          signal,
          beforeSend: request.writes ? () => runBeforeWrite(context, signal) : undefined,
        },
      );
      status = reply.status;
      const outcome =
        status < 300 ? { value: await call.read(reply) } : await failedResponse(reply, request, credential);
      reportWarnings(reply, request, context);
      return outcome;
    } catch (error) {
      if (error instanceof TransportError) return this.#failedTransport(error);
      throw error;
    } finally {
      this.#onRequest?.({ method, path, status, ms: Math.round(performance.now() - start), attempt });
    }
  }

  #headers({ request, context, compress }: RequestState<unknown>, { authorization }: Credential): OutgoingHttpHeaders {
    const headers = impersonationHeaders(
      context.as === undefined ? this.#settings.impersonation : { user: context.as },
    );
    headers["user-agent"] = `davit/${VERSION}`;
    headers.accept = request.accept ?? "application/json";
    if (authorization) headers.authorization = authorization;
    if (compress) headers["accept-encoding"] = "gzip";
    if (request.body !== undefined) headers["content-type"] = request.contentType ?? "application/json";
    return headers;
  }

  /** The server gives a write 34 s to pass its webhooks. A lock's renewal cannot wait that long for a lost reply. */
  #silenceMs({ request, context }: RequestState<unknown>, attempt: number): number {
    const factor = context.urgent ? 0.25 : request.method === "GET" ? 1 : 2;
    return this.timing.silenceMs * Math.min(factor * 2 ** (attempt - 1), 4);
  }

  async #readJson(reply: Reply): Promise<Json> {
    const text = await reply.text();
    try {
      return parseJson(text);
    } catch {
      if (reply.headers["content-type"]?.includes("json")) throw new TransportError("lost", "the reply was cut short");
      throw new KubeError(
        { type: "other" },
        `${this.#settings.target.server} did not answer as an API server does.`,
        reply.status,
      );
    }
  }

  #failedTransport({ fault, message }: TransportError): FailedAttempt {
    const text = `${this.#settings.target.server}: ${message}`;
    if (fault === "unusable") return { error: new KubeError({ type: "other" }, text), retryClass: "permanent" };
    if (fault === "certificate")
      return { error: new KubeError({ type: "certificate" }, text), retryClass: "permanent" };
    if (fault === "client-certificate")
      return { error: new KubeError({ type: "unauthorized" }, text), retryClass: "permanent" };
    return {
      error: new KubeError({ type: "unreachable" }, text),
      retryClass: fault === "connect" ? "down" : "transient",
    };
  }
}

/** A streamed response broke off after it had begun. */
export class BrokenStreamError extends KubeError {
  constructor(message: string) {
    super({ type: "unreachable" }, message);
  }
}

function runBeforeWrite(context: RequestContext, signal: AbortSignal): Promise<void> | undefined {
  const pending = context.beforeWrite?.();
  return pending && abortable(pending, signal);
}

async function failedResponse(reply: Reply, request: ApiRequest, credential: Credential): Promise<FailedAttempt> {
  const { status, headers } = reply;
  const text = await reply.text();
  // A gateway's error page may repeat the request's headers.
  const secret = credential.authorization?.replace(/^\S+ /, "") ?? "";
  const response = readErrorResponse(status, secret.length >= 12 ? text.replaceAll(secret, "(hidden)") : text);
  const plural = request.resource?.plural;
  const error = toKubeError(response, plural);
  return {
    error,
    retryClass: retryClassOf(response, error.failure, { path: request.path, plural }),
    retryAfterMs: parseRetryAfter(headers["retry-after"]),
    byFlowControl: "x-kubernetes-pf-prioritylevel-uid" in headers,
    rejectedCredential: error.failure.type === "unauthorized" ? credential : undefined,
  };
}

function releaseSlot(slot: RequestSlot, failure: FailedAttempt | undefined): void {
  if (!failure) slot.succeeded();
  else if (failure.retryClass === "throttled")
    slot.throttled(failure.byFlowControl ? 2 * (failure.retryAfterMs ?? 1_000) : 0);
  else slot.failed();
}

function reportWarnings({ headers }: Reply, { resource, address }: ApiRequest, { onWarning }: RequestContext): void {
  if (!headers.warning || !onWarning) return;
  const about = resource &&
    address && { ...resource, namespace: resource.namespaced ? address.namespace : "", name: address.name };
  for (const text of parseWarnings(headers.warning)) onWarning(text, about);
}
