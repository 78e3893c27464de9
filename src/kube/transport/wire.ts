import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { DEFAULT_CIPHERS } from "node:tls";

/** Go accepts RSA keys of 1024 bits, which older clusters have. Newer versions of OpenSSL do so only at this level. */
export const CIPHERS = `${DEFAULT_CIPHERS}:@SECLEVEL=1`;

/** Go's HTTP client accepts as much. Node's limits are too low for a reply with a Warning header for each field. */
export const MAX_HEADER_BYTES = 10 << 20;

export interface WireRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | undefined;
}

export interface WireReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  /** After the body has ended, this says whether the server sent all of it. */
  complete(): boolean;
}

/** One request in flight. */
export interface Exchange {
  readonly reply: Promise<WireReply>;
  /** Makes the reply, or the reading of its body, fail. Does nothing once the exchange is over. */
  cancel(): void;
}

/**
 * No complete response came. With `connect`, nothing was sent. With `lost` and `silent`, the server may have acted on
 * the request. With `certificate`, we rejected the server's certificate; with `client-certificate`, it rejected ours.
 * With `unusable`, the server answered in a way that asking again would not change.
 */
export class TransportError extends Error {
  override readonly name: string = "TransportError";
  readonly fault: "connect" | "lost" | "silent" | "certificate" | "client-certificate" | "unusable";

  constructor(fault: TransportError["fault"], message: string) {
    super(message);
    this.fault = fault;
  }
}

const WORDS: Readonly<Record<string, string>> = {
  ECONNREFUSED: "connection refused",
  ECONNRESET: "connection reset",
  ENOTFOUND: "no such host",
  EAI_AGAIN: "the host name cannot be resolved",
  EHOSTUNREACH: "no route to host",
  ENETUNREACH: "network is unreachable",
  ETIMEDOUT: "connection timed out",
  ERR_SSL_WRONG_VERSION_NUMBER: "it does not speak TLS",
};

export function asTransportError(error: unknown, fault: TransportError["fault"]): TransportError {
  if (error instanceof TransportError) return error;
  // OpenSSL's message has addresses and source files around its `reason`.
  const { code = "", message, reason = message } = error as NodeJS.ErrnoException & { reason?: string };
  if (/ALERT_(?:\w*CERTIFICATE|UNKNOWN_CA)/.test(code)) {
    return new TransportError("client-certificate", "it wants a client certificate that it trusts");
  }
  if (code === "HPE_HEADER_OVERFLOW") return new TransportError("unusable", "the reply's headers are too large");
  return new TransportError(fault, WORDS[code] ?? (reason || code));
}
