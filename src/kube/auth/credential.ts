import { createSecureContext } from "node:tls";
import { SingleFlight } from "../../util/single-flight.js";
import { KubeError } from "../errors.js";
import { CIPHERS } from "../transport/wire.js";

export interface ClientCertificate {
  readonly cert: string;
  readonly key: string;
}

export interface Credential {
  /** The value of the `Authorization` header. */
  readonly authorization?: string;
  readonly certificate?: ClientCertificate;
  /** When to fetch another, in milliseconds since the epoch. */
  readonly expiresAt?: number;
}

export function noCredential(message: string): KubeError {
  return new KubeError({ type: "unauthorized" }, message);
}

/** Returns an `Authorization` value, or undefined if the token cannot go into a header. */
export function bearer(token: string): string | undefined {
  return /^[\x20-\x7e]+$/.test(token.trim()) ? `Bearer ${token.trim()}` : undefined;
}

export function isUsable(certificate: ClientCertificate): boolean {
  try {
    createSecureContext({ ...certificate, ciphers: CIPHERS });
    return true;
  } catch {
    return false;
  }
}

export function sameCredential(a: Credential, b: Credential): boolean {
  return a.authorization === b.authorization && a.certificate?.cert === b.certificate?.cert;
}

/** After a fetch fails or does not help, the next waits this long, so that requests do not each open a login page. */
const COOLDOWN_MS = 5_000;
/** The cooldown also starts when the server has rejected this many credentials in a row. */
const MAX_REJECTED = 3;

/** Holds the current credential. However many requests need a new one, it is fetched once. */
export class CredentialCache {
  readonly #fetch: SingleFlight<Credential>;
  #latestFetch: Promise<Credential> | undefined;
  #current: Credential | undefined;
  #fetchedAt = 0;
  #fetchesSinceSuccess = 0;
  #failure: { error: unknown; until: number } | undefined;

  constructor(fetch: (signal: AbortSignal) => Promise<Credential>) {
    this.#fetch = new SingleFlight(async (signal) => {
      try {
        this.#latestFetch = fetch(signal);
        this.#current = await this.#latestFetch;
        this.#fetchedAt = Date.now();
        this.#fetchesSinceSuccess++;
        return this.#current;
      } catch (error) {
        if (!signal.aborted) this.#failure = { error, until: Date.now() + COOLDOWN_MS };
        throw error;
      }
    });
  }

  async get(signal: AbortSignal): Promise<Credential> {
    const now = Date.now();
    if (this.#current && now < (this.#current.expiresAt ?? Infinity)) return this.#current;
    if (this.#failure && now < this.#failure.until) throw this.#failure.error;
    return this.#fetch.run(signal);
  }

  /** A fetch may go on after its abort, to store a token. The process must not exit before this resolves. */
  async settled(): Promise<void> {
    await Promise.allSettled([this.#latestFetch]);
  }

  accepted(): void {
    this.#fetchesSinceSuccess = 0;
  }

  /** Replaces a credential that got a 401, and returns whether there is now a different one to try. */
  async renew(rejected: Credential, signal: AbortSignal): Promise<boolean> {
    const coolingDown = this.#fetchesSinceSuccess >= MAX_REJECTED && Date.now() < this.#fetchedAt + COOLDOWN_MS;
    if (this.#current === rejected && !coolingDown) this.#current = undefined;
    return !sameCredential(await this.get(signal), rejected);
  }
}
