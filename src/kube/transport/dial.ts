import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { type ConnectionOptions, checkServerIdentity, connect as connectTls, createSecureContext } from "node:tls";
import { abortable, withDeadline } from "../../util/abort.js";
import type { ClientCertificate } from "../auth/credential.js";
import { hostOf, portOf } from "../config/proxy.js";
import type { Endpoint } from "../config/settings.js";
import { asTransportError, CIPHERS, TransportError } from "./wire.js";

export interface DialOptions {
  readonly certificate: ClientCertificate | undefined;
  /** The protocols to offer by ALPN. */
  readonly protocols: string[];
}

/** Opens sockets to the server, through its proxy and TLS, and tracks the open ones so that `close` can end them. */
export class Dialer {
  readonly #endpoint: Endpoint;
  readonly #timeoutMs: number;
  readonly #sockets = new Set<Socket>();

  constructor(endpoint: Endpoint, timeoutMs: number) {
    this.#endpoint = endpoint;
    this.#timeoutMs = timeoutMs;
  }

  async dial(options: DialOptions, signal: AbortSignal): Promise<Socket> {
    signal.throwIfAborted();
    const { url, proxy } = this.#endpoint;
    const hop = proxy ?? url;
    const socket = this.#track(
      connect({ host: hostOf(hop), port: portOf(hop), noDelay: true, keepAlive: true, keepAliveInitialDelay: 15_000 }),
    );
    const late = () => new Error(`no answer in ${this.#timeoutMs / 1000} s`);
    try {
      const negotiated = this.#negotiate(socket, options);
      return await withDeadline(signal, this.#timeoutMs, late, (deadline) => abortable(negotiated, deadline));
    } catch (error) {
      socket.destroy();
      signal.throwIfAborted();
      const { fault, message } = asTransportError(error, "connect");
      throw new TransportError(fault, proxy ? `${message} (through the proxy ${proxy.host})` : message);
    }
  }

  async close(): Promise<void> {
    const closing = [...this.#sockets]
      .reverse()
      .map((socket) => new Promise((done) => socket.once("close", done).destroy()));
    await Promise.all(closing);
  }

  async #negotiate(plain: Socket, { certificate, protocols }: DialOptions): Promise<Socket> {
    const { url, proxy, ca, insecure, serverName } = this.#endpoint;
    // Go trusts every certificate in the bundle, also an intermediate or the server's own. OpenSSL wants a root.
    // It also stops at a damaged certificate, which Go skips, so it gets them one by one.
    const trust = {
      ca: ca?.split(/^(?=-----BEGIN )/m),
      allowPartialTrustChain: ca !== undefined,
      rejectUnauthorized: !insecure,
      ciphers: CIPHERS,
    };
    // The first context of a process parses all of Node's root certificates, so it is made while TCP connects.
    const makeContext = () =>
      url.protocol === "http:" ? undefined : createSecureContext({ ...trust, ...certificate });
    const [secureContext] = await Promise.all([yieldToEventLoop().then(makeContext), once(plain, "connect")]);
    // As in kubectl, the cluster's CA and insecure-skip-tls-verify also apply to an https proxy.
    const socket = proxy?.protocol === "https:" ? await this.#secure(plain, hostOf(proxy), trust) : plain;
    if (proxy) await (await import("./tunnel.js")).openTunnel(socket, proxy, url);
    if (url.protocol === "http:") return socket;
    return this.#secure(socket, serverName ?? hostOf(url), { ...trust, secureContext, ALPNProtocols: protocols });
  }

  async #secure(socket: Socket, name: string, options: ConnectionOptions): Promise<Socket> {
    const secured = connectTls({
      ...options,
      socket,
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
    });
    try {
      await once(this.#track(secured), "secureConnect");
      return secured;
    } catch (error) {
      throw secured.authorizationError ? new TransportError("certificate", (error as Error).message) : error;
    }
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    // The socket's user handles its errors. The empty listener prevents a crash while the socket changes hands.
    return socket.on("error", () => {}).once("close", () => this.#sockets.delete(socket));
  }
}
