// `render` and `graph` work without a kubeconfig, but take what they can from one.
import type { KubeClient } from "../kube/client.js";
import { connectCluster } from "../kube/connect.js";
import { DavitError } from "../model/diagnostic.js";
import type { RestMapper } from "../model/rest-mapper.js";
import { within } from "../util/timers.js";
import type { Flags } from "./flags.js";

const DISCOVERY_MS = 5000;

/** Sends no request. Returns undefined if there is no usable kubeconfig and no flag names one. */
async function optionalCluster({ kubeconfig, context, as, asGroup }: Flags): Promise<KubeClient | undefined> {
  return connectCluster({ kubeconfig, context, as, asGroups: asGroup }).catch((error: unknown) => {
    if (error instanceof DavitError && kubeconfig === undefined && context === undefined) return undefined;
    throw error;
  });
}

/** Returns the Namespace that a deploy with these flags would default to. */
export async function defaultNamespace(flags: Flags): Promise<string | undefined> {
  return flags.namespace ?? (await optionalCluster(flags))?.target.namespace;
}

/** Resolves with undefined if no cluster answers in time. The caller then warns of what it had to assume. */
export async function servedKinds(flags: Flags, signal: AbortSignal): Promise<RestMapper | undefined> {
  const cluster = await optionalCluster(flags);
  if (!cluster) return undefined;
  const discovery = cluster
    .with({ signal })
    .discover()
    .catch(() => undefined);
  return within(DISCOVERY_MS, discovery, signal).finally(() => cluster.close());
}
