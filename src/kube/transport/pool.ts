import { TLSSocket } from "node:tls";
import { SingleFlight } from "../../util/single-flight.js";
import type { ClientCertificate } from "../auth/credential.js";
import type { Dialer } from "./dial.js";
import type { Http1Pool } from "./http1.js";
import { Http2Connection } from "./http2.js";

export type Channel = Http1Pool | Http2Connection;

/** The connections made with one client certificate. Normally that is a single one, speaking HTTP/2. */
export class Pool {
  readonly certificate: ClientCertificate | undefined;
  readonly #grow: SingleFlight<void>;
  #http1: Http1Pool | undefined;
  #http2: Http2Connection[] = [];

  constructor(url: URL, dialer: Dialer, certificate: ClientCertificate | undefined, pingMs: number) {
    this.certificate = certificate;
    const dialHttp1 = (signal: AbortSignal) => dialer.dial({ certificate, protocols: ["http/1.1"] }, signal);
    this.#grow = new SingleFlight(async (signal) => {
      // HTTP/1.1 can read headers that are too large for HTTP/2, so the request's next attempt gets through.
      const protocols = this.#http2.some(({ overflowed }) => overflowed) ? ["http/1.1"] : ["h2", "http/1.1"];
      // The ended connections are forgotten first, so a server that refuses HTTP/1.1 is offered HTTP/2 again.
      this.#http2 = this.#http2.filter(({ usable }) => usable);
      const socket = await dialer.dial({ certificate, protocols }, signal);
      if (socket instanceof TLSSocket && socket.alpnProtocol === "h2") {
        this.#http2.push(new Http2Connection(url.origin, socket, pingMs));
      } else {
        // Newer versions of Node load their whole fetch stack with node:http.
        const http1 = await import("./http1.js");
        this.#http1 = new http1.Http1Pool(url.host, dialHttp1, socket);
      }
    });
  }

  /** Returns a channel that can take a request now, if there is one. */
  available(): Channel | undefined {
    return this.#http1 ?? this.#http2.find(({ hasCapacity }) => hasCapacity);
  }

  /** Adds a connection. Concurrent callers share one handshake. */
  grow(signal: AbortSignal): Promise<void> {
    return this.#grow.run(signal);
  }

  retire(): void {
    this.#http1?.retire();
    for (const connection of this.#http2) connection.retire();
  }
}
