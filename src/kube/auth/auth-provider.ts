import type { KubeConfig } from "@kubernetes/client-node";
import { type JsonMap, textAt } from "../../model/json.js";
import { abortable } from "../../util/abort.js";
import { type Credential, noCredential } from "./credential.js";

/** The provider keeps its token and knows when that expires, so asking it often is cheap. */
const ASK_AGAIN_MS = 10_000;

/** Gets tokens for an `auth-provider` other than `oidc` from the official client, which is slow to load and optional. */
export function authProvider(provider: JsonMap): (signal: AbortSignal) => Promise<Credential> {
  const name = textAt(provider, "name") ?? "";
  let config: KubeConfig | undefined;
  return async (signal) => {
    config ??= await officialConfig(name, provider);
    const options: { headers: Record<string, string> } = { headers: {} };
    // The provider's own error can quote its command line or a token endpoint's reply.
    const applied = config.applyToHTTPSOptions(options).catch(() => {
      throw noCredential(`The auth-provider "${name}" could not refresh its token.`);
    });
    await abortable(applied, signal);
    const authorization = options.headers.Authorization;
    if (!authorization) throw noCredential(`The auth-provider "${name}" gave no token.`);
    return { authorization, expiresAt: Date.now() + ASK_AGAIN_MS };
  };
}

async function officialConfig(name: string, provider: JsonMap): Promise<KubeConfig> {
  const official = await import("@kubernetes/client-node").catch(() => {
    throw noCredential(
      `The auth-provider "${name}" needs the package @kubernetes/client-node 1.x. Install it beside davit, or move to an exec plugin.`,
    );
  });
  const config = new official.KubeConfig();
  // Only the user matters: no request is made to this cluster.
  config.loadFromClusterAndUser(
    { name: "unused", server: "https://localhost", skipTLSVerify: false },
    { name: "user", authProvider: provider },
  );
  return config;
}
