import { tolerate } from "../../kube/errors.js";
import type { KubeObject } from "../../model/object.js";
import type { Resource } from "../../model/rest-mapper.js";
import type { PlanContext } from "../core/decision.js";
import { allocationsOf } from "./dry-run-create.js";

/**
 * A dry run does not notice that another Service has an address which the replacement asks for. This returns the way
 * out if one is taken, or if the user cannot see whether it is.
 */
export async function addressObstacle(
  body: KubeObject,
  live: KubeObject,
  resource: Resource,
  context: PlanContext,
): Promise<string | undefined> {
  const held = allocationsOf(live);
  for (const address of new Set(allocationsOf(body))) {
    if (typeof address !== "string" || held.includes(address)) continue;
    const taken = await isTaken(address, resource, context).catch(tolerate("forbidden"));
    if (taken) return `Choose another clusterIP: ${address} is taken.`;
    if (taken === undefined) {
      return `davit cannot tell whether ${address} is free, because you may not list the Services of all Namespaces. Give the Service a new name, or deploy as a user who may.`;
    }
  }
  return undefined;
}

/** Servers before 1.33 have no IPAddress objects by default, and few roles may read them. */
async function isTaken(address: string, services: Resource, { cluster, kinds }: PlanContext): Promise<boolean> {
  const addresses = kinds.find({ group: "networking.k8s.io", kind: "IPAddress" });
  const known =
    addresses && (await cluster.get(addresses, { namespace: "", name: address }).then(Boolean, tolerate("forbidden")));
  return known ?? (await cluster.list(services)).some((service) => allocationsOf(service).includes(address));
}
