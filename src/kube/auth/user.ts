import { readFile } from "node:fs/promises";
import { mapAt, textAt } from "../../model/json.js";
import { pathField, pemField, textField } from "../config/fields.js";
import { invalidKubeconfig, type KubeconfigEntry } from "../config/kubeconfig.js";
import { isLoopback } from "../config/proxy.js";
import type { ConnectionSettings } from "../config/settings.js";
import { authProvider } from "./auth-provider.js";
import {
  bearer,
  type ClientCertificate,
  type Credential,
  CredentialCache,
  isUsable,
  noCredential,
} from "./credential.js";
import { execPlugin } from "./exec-plugin.js";
import { oidcProvider } from "./oidc.js";

type Fetch = (signal: AbortSignal) => Promise<Credential>;

/** Files that rotate are read again this often, and after a 401. */
const REREAD_MS = 60_000;

/** Returns the kubeconfig user's credentials. The entry is checked at once, but a plugin runs only when needed. */
export function credentialsOf(settings: ConnectionSettings): CredentialCache {
  const { user, endpoint } = settings;
  // Credentials never cross a network in the clear.
  if (endpoint.url.protocol === "http:" && !isLoopback(endpoint.url)) return new CredentialCache(async () => ({}));
  let certificate = readCertificate(user);
  const fetch = chooseSource(settings, certificate !== undefined);
  const rotates = pathField(user, "client-certificate") !== undefined;
  return new CredentialCache(async (signal) => {
    const credential = await fetch(signal);
    if (!rotates) return { ...credential, certificate: credential.certificate ?? certificate };
    try {
      certificate = readCertificate(user);
    } catch {
      // The files are being rotated and do not match yet. The last good pair is used until the next read.
    }
    return {
      ...credential,
      certificate,
      expiresAt: Math.min(credential.expiresAt ?? Infinity, Date.now() + REREAD_MS),
    };
  });
}

function chooseSource(settings: ConnectionSettings, hasCertificate: boolean): Fetch {
  const { user } = settings;
  const token = readToken(user);
  const basic = readBasic(user);
  const tokenPath = pathField(user, "tokenFile");
  const provider = mapAt(user.fields, "auth-provider");
  const exec = mapAt(user.fields, "exec");
  if (token && basic) throw invalidKubeconfig("The user has both a token and a password.", "Remove one of them.");
  if (provider && exec) throw invalidKubeconfig("The user has both exec and auth-provider.", "Remove one of them.");
  if (tokenPath) return tokenFile(tokenPath, token);
  if (token || basic) return async () => ({ authorization: token ?? basic });
  if (textAt(provider, "name") === "oidc") return oidcProvider(user, settings.env);
  if (provider) return authProvider(provider);
  if (exec && !hasCertificate) return execPlugin({ fields: exec, directory: user.directory }, settings);
  return async () => ({});
}

function readToken(user: KubeconfigEntry): string | undefined {
  const token = textField(user, "token");
  if (token && !bearer(token)) throw invalidKubeconfig("The token holds a line break or another stray character.");
  return token && bearer(token);
}

function readBasic(user: KubeconfigEntry): string | undefined {
  const pair = `${textField(user, "username") ?? ""}:${textField(user, "password") ?? ""}`;
  return pair === ":" ? undefined : `Basic ${Buffer.from(pair).toString("base64")}`;
}

function readCertificate(user: KubeconfigEntry): ClientCertificate | undefined {
  const cert = pemField(user, "client-certificate");
  if (!cert) return undefined;
  const key = pemField(user, "client-key");
  if (!key) throw invalidKubeconfig("The user has a client certificate but no client key.");
  if (!isUsable({ cert, key })) throw invalidKubeconfig("The client certificate and key are damaged or do not match.");
  return { cert, key };
}

/** Reads a token from a file. While the file is missing or empty, the last token is kept. */
function tokenFile(path: string, initial: string | undefined): Fetch {
  let authorization = initial;
  return async () => {
    authorization = bearer(await readFile(path, "utf8").catch(() => "")) ?? authorization;
    if (!authorization) throw noCredential(`No token can be read from ${path}.`);
    return { authorization, expiresAt: Date.now() + REREAD_MS };
  };
}
