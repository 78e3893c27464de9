import { type ClientHttp2Session, connect, constants } from "node:http2";
import type { Socket } from "node:net";
import { type Exchange, MAX_HEADER_BYTES, TransportError, type WireReply, type WireRequest } from "./wire.js";

/** With the protocol's default window of 64 KiB, a long list would cost a round trip for every 64 KiB. */
const STREAM_WINDOW = 16 << 20;
const CONNECTION_WINDOW = 1 << 30;
/** An API server allows this many streams by default. The limit is assumed until the server's settings arrive. */
const USUAL_STREAM_LIMIT = 100;
const MAX_IDLE_CHECKS = 3;
/** nghttp2 ends a connection with this error when a reply's headers take more than nine frames. Node cannot raise that. */
const TOO_MANY_CONTINUATIONS = -905;

/** One HTTP/2 connection. It keeps the process alive only while it carries a request. */
export class Http2Connection {
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  #streamLimit = USUAL_STREAM_LIMIT;
  #streams = 0;
  #retired = false;
  #overflowed = false;

  constructor(origin: string, socket: Socket, pingMs: number) {
    this.#socket = socket;
    this.#session = connect(origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW, maxHeaderListSize: MAX_HEADER_BYTES },
      // HTTP/2 counts each header as at least 32 bytes, so only the size limits a reply.
      maxHeaderListPairs: MAX_HEADER_BYTES / 32,
      // The unit is megabytes. Node's default of 10 resets streams when many large objects are in flight.
      maxSessionMemory: 1024,
    });
    const monitor = setInterval(this.#livenessCheck(), pingMs).unref();
    this.#session
      .on("connect", () => this.#session.destroyed || this.#session.setLocalWindowSize(CONNECTION_WINDOW))
      .on("remoteSettings", ({ maxConcurrentStreams = USUAL_STREAM_LIMIT }) => {
        this.#streamLimit = Math.max(1, maxConcurrentStreams);
      })
      .on("goaway", () => this.retire())
      // Each stream reports the error itself.
      .on("error", () => {})
      .unref();
    socket.once("close", () => clearInterval(monitor));
  }

  get usable(): boolean {
    return !this.#retired && !this.#session.closed && !this.#session.destroyed;
  }

  /** Whether the connection ended because a reply's headers were too large for Node's HTTP/2. */
  get overflowed(): boolean {
    return this.#overflowed;
  }

  /** A request beyond the server's stream limit would queue, and behind watches it would queue for ever. */
  get hasCapacity(): boolean {
    return this.usable && this.#streams < this.#streamLimit;
  }

  send({ method, path, headers, body }: WireRequest): Exchange {
    const stream = this.#session.request(
      { ":method": method, ":path": path, ...headers },
      { endStream: body === undefined },
    );
    if (this.#streams++ === 0) this.#session.ref();
    const reply = new Promise<WireReply>((resolve, reject) => {
      let answered = false;
      stream
        .on("response", (head) => {
          answered = true;
          resolve({ status: head[":status"] ?? 0, headers: head, body: stream, complete: () => !stream.rstCode });
        })
        .on("error", (error: NodeJS.ErrnoException) => {
          this.#overflowed ||= error.errno === TOO_MANY_CONTINUATIONS;
          reject(error);
        })
        .on("close", () => {
          if (--this.#streams === 0) this.#onIdle();
          if (!answered) reject(new TransportError("lost", "the connection closed"));
        });
    });
    if (body !== undefined) stream.end(body);
    return {
      reply,
      cancel() {
        stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy();
      },
    };
  }

  /** Takes no more requests, and closes once those under way have ended. */
  retire(): void {
    this.#retired = true;
    if (this.#streams === 0) this.#onIdle();
  }

  #onIdle(): void {
    // The session must not be destroyed from inside one of its own callbacks.
    if (this.#retired) setImmediate(() => this.#drop());
    else if (!this.#session.destroyed) this.#session.unref();
  }

  #drop(error?: Error): void {
    this.#session.destroy(error);
    // The session only ends its socket, and would wait for a peer that may never answer.
    this.#socket.destroy();
  }

  /** Counts checks rather than elapsed time, so that a blocked event loop is not mistaken for a dead peer. */
  #livenessCheck(): () => void {
    let bytesSeen = 0;
    let idleChecks = 0;
    return () => {
      // After a GOAWAY Node sends no pings, so silence proves nothing. Each request's idle timeout still applies.
      if (this.#session.closed) return;
      const { bytesRead } = this.#socket;
      idleChecks = bytesRead === bytesSeen && this.#streams > 0 ? idleChecks + 1 : 0;
      bytesSeen = bytesRead;
      if (idleChecks > MAX_IDLE_CHECKS) this.#drop(new TransportError("silent", "the connection went silent"));
      else if (idleChecks === 1 && !this.#session.destroyed) this.#session.ping(() => {});
    };
  }
}
