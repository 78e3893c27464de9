import type { OutgoingHttpHeaders } from "node:http";
import { isDeepStrictEqual } from "node:util";
import { dig, mapAt, textAt } from "../../model/json.js";
import { serialQueue } from "../../util/single-flight.js";
import { VERSION } from "../../util/version.js";
import { pemField, textField } from "../config/fields.js";
import type { KubeconfigEntry } from "../config/kubeconfig.js";
import { chooseProxy, isLoopback } from "../config/proxy.js";
import { TIMING } from "../timing.js";
import { RedirectingTransport } from "../transport/redirect.js";
import { Transport } from "../transport/transport.js";
import { TransportError } from "../transport/wire.js";
import { bearer, type Credential, noCredential } from "./credential.js";
import { readStoredTokens, storeTokens, tokensOf } from "./stored-tokens.js";

/** As in client-go, a token is replaced this long before it expires, so that it does not expire on its way. */
const EXPIRY_MARGIN_MS = 10_000;
/** A token that arrives expired, as under clock skew, is used this long so that not every request refreshes it. */
const MIN_VALIDITY_MS = 10_000;

interface Answer {
  readonly status: number;
  readonly body: unknown;
}
interface Question {
  /** A request with a form is a POST. */
  readonly form?: Record<string, string>;
  readonly headers?: OutgoingHttpHeaders;
  readonly signal?: AbortSignal;
}
type Ask = (address: string, question: Question) => Promise<Answer>;

/** Connections that share a user refresh in turn, so that the later ones find what the first one stored. */
const inTurn = serialQueue();

/**
 * Gives the ID token of an `oidc` auth-provider, and gets another with the refresh token when it has expired. Many
 * issuers accept a refresh token only once, so its successor is shared with kubectl through the kubeconfig.
 */
export function oidcProvider(
  user: KubeconfigEntry,
  env: NodeJS.ProcessEnv,
): (signal: AbortSignal) => Promise<Credential> {
  const config = { fields: mapAt(user.fields, "auth-provider", "config") ?? {}, directory: user.directory };
  let tokens = tokensOf(user);
  let lastStored = tokens;
  const hasExpired = () => usableUntil(tokens["id-token"]) <= Date.now();

  async function renew(signal: AbortSignal): Promise<void> {
    const stored = readStoredTokens(user);
    // A file that could not be written still has the spent tokens, so only a change to it counts.
    if (stored && !isDeepStrictEqual(stored, lastStored)) tokens = lastStored = stored;
    if (!hasExpired()) return;
    const spent = tokens["refresh-token"];
    if (!spent) throw failed("the kubeconfig has no refresh-token");
    const answer = await refresh(config, spent, issuerClient(config, env), signal);
    tokens = {
      "id-token": textAt(answer, "id_token") ?? "",
      "refresh-token": textAt(answer, "refresh_token") || spent,
    };
    if (stored && tokens["refresh-token"] !== spent) {
      storeTokens(user, stored, tokens);
      lastStored = readStoredTokens(user) ?? stored;
    }
  }

  return async (signal) => {
    if (hasExpired()) await inTurn(() => renew(signal));
    const idToken = tokens["id-token"];
    const authorization = bearer(idToken);
    if (!authorization) throw failed("the issuer gave no ID token");
    return { authorization, expiresAt: Math.max(usableUntil(idToken), Date.now() + MIN_VALIDITY_MS) };
  };
}

/** The reason never quotes the issuer's reply, which may hold a token. */
function failed(reason: string): Error {
  return noCredential(`The auth-provider "oidc" could not refresh its token: ${reason}.`);
}

function usableUntil(token: string): number {
  const expiry = dig(jsonOrNothing(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()), "exp");
  return typeof expiry === "number" ? expiry * 1000 - EXPIRY_MARGIN_MS : 0;
}

function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function refresh(config: KubeconfigEntry, refreshToken: string, ask: Ask, signal: AbortSignal): Promise<unknown> {
  const issuer = textField(config, "idp-issuer-url");
  const id = textField(config, "client-id");
  const secret = textField(config, "client-secret") ?? "";
  if (!issuer || !id) throw failed("the kubeconfig needs both idp-issuer-url and client-id");
  const discovery = await ask(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`, { signal });
  const endpoint = textAt(discovery.body, "token_endpoint");
  if (!endpoint) throw failed(`the issuer named no token endpoint (HTTP ${discovery.status})`);

  const grant = { grant_type: "refresh_token", refresh_token: refreshToken };
  const login = Buffer.from([id, secret].map(encodeURIComponent).join(":")).toString("base64");
  // Some issuers want the client's login in a header and others in the form. kubectl tries them in this order.
  // Neither request can be aborted, because its answer may hold the only refresh token that is still valid.
  let answer = await ask(endpoint, { form: grant, headers: { authorization: `Basic ${login}` } });
  if (answer.status !== 200)
    answer = await ask(endpoint, { form: { ...grant, client_id: id, ...(secret && { client_secret: secret }) } });
  if (answer.status !== 200) throw failed(`the issuer answered ${answer.status}`);
  return answer.body;
}

/** Refreshes are rare, so each request has a connection of its own. */
function issuerClient(config: KubeconfigEntry, env: NodeJS.ProcessEnv): Ask {
  const ca = pemField(config, "idp-certificate-authority");
  return async (address, { form, headers, signal = new AbortController().signal }) => {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !(url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url)))) {
      throw failed("the issuer and its token endpoint must be https URLs");
    }
    const proxyFor = (server: URL) => chooseProxy(server, undefined, env);
    const endpoint = { url, ca, proxy: proxyFor(url), insecure: false, serverName: undefined, compress: false };
    // A form holds the refresh token, which a redirect must not take to another server.
    const transport = form ? new Transport(endpoint, TIMING) : new RedirectingTransport(endpoint, proxyFor, TIMING);
    const type = form && { "content-type": "application/x-www-form-urlencoded" };
    const request = {
      method: form ? "POST" : "GET",
      path: url.pathname + url.search,
      headers: { "user-agent": `davit/${VERSION}`, accept: "application/json", ...type, ...headers },
      body: form && new URLSearchParams(form).toString(),
    };
    try {
      const options = { signal, silenceMs: TIMING.silenceMs, certificate: undefined, beforeSend: undefined };
      const reply = await transport.send(request, options);
      return { status: reply.status, body: jsonOrNothing(await reply.text()) };
    } catch (error) {
      throw error instanceof TransportError ? failed(`${url.origin}: ${error.message}`) : error;
    } finally {
      await transport.close();
    }
  };
}
