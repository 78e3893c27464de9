import { tolerate } from "../../kube/errors.js";
import type { KubeObject } from "../../model/object.js";
import type { Resource } from "../../model/rest-mapper.js";
import type { PlanContext } from "../core/decision.js";
import { allocationsOf } from "./dry-run-create.js";

// This file checks what no dry run checks about the nodePorts and addresses of a Service. `holders` are the Services
// that are deleted before it is created. Each function returns the way out, or undefined if nothing stands in the way.

/**
 * Only a real write checks a nodePort against the cluster's range, which no API tells. So a port outside the default
 * range is doubtful, unless a holder has such a port and thereby shows that the cluster has another range.
 */
export function nodePortObstacle(body: KubeObject, holders: readonly KubeObject[]): string | undefined {
  const isUnusual = (port: unknown): boolean => typeof port === "number" && (port < 30_000 || port > 32_767);
  const port = allocationsOf(body).find(isUnusual);
  if (!port || holders.flatMap(allocationsOf).some(isUnusual)) return undefined;
  return `Its nodePort ${port} is outside 30000-32767, and no dry run checks that. Correct it. If the cluster allows it, deploy once without that nodePort, and then add it.`;
}

/** An address stands in the way if another Service has it, or if the user cannot see whether one does. */
export async function addressObstacle(
  body: KubeObject,
  holders: readonly KubeObject[],
  resource: Resource,
  context: PlanContext,
): Promise<string | undefined> {
  const held = holders.flatMap(allocationsOf);
  for (const address of new Set(allocationsOf(body))) {
    if (typeof address !== "string" || held.includes(address)) continue;
    const taken = await isTaken(address, resource, context);
    if (taken) return `Choose another clusterIP: ${address} is taken.`;
    if (taken === undefined) {
      return `davit cannot tell whether ${address} is free, because you may not list the Services of all Namespaces. Deploy as a user who may, or create a Service of a new name beside the old one.`;
    }
  }
  return undefined;
}

/**
 * Servers before 1.33 have no IPAddress objects by default, and may serve the kind without keeping their addresses in
 * it. So the lack of one counts only if the user may not list the Services. Returns undefined if they may do neither.
 */
async function isTaken(
  address: string,
  services: Resource,
  { cluster, kinds }: PlanContext,
): Promise<boolean | undefined> {
  const addresses = kinds.find({ group: "networking.k8s.io", kind: "IPAddress" });
  const registered =
    addresses && (await cluster.get(addresses, { namespace: "", name: address }).then(Boolean, tolerate("forbidden")));
  if (registered) return true;
  const all = await cluster.list(services).catch(tolerate("forbidden"));
  return all?.some((service) => allocationsOf(service).includes(address)) ?? registered;
}
