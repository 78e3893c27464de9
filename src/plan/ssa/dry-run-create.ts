import { failedWith, KubeError } from "../../kube/errors.js";
import { dig, mapsAt, textAt } from "../../model/json.js";
import { groupKindOf, type KubeObject, refOf } from "../../model/object.js";
import { EVERY, expand, type FieldPath, getPath, removePaths, setPaths } from "../../model/paths.js";
import { parseQuantity } from "../../model/quantity.js";
import type { Resource } from "../../model/rest-mapper.js";
import type { PlanContext } from "../core/decision.js";
import { matchingPaths } from "./body.js";

// This file finds out whether a replacement could be created, while the old object still exists.

/** The server runs validation, admission and quota before it notices that the name is taken. */
export async function dryRunCreate(
  body: KubeObject,
  live: KubeObject,
  resource: Resource,
  { cluster }: PlanContext,
  portHolders: readonly KubeObject[] = [live],
): Promise<void> {
  // The old Service still has its nodePorts, and "already allocated" would hide any other error.
  const held = groupKindOf(resource) === "Service" ? heldPorts(body, portHolders) : [];
  await cluster.create(resource, removePaths(body, held), { dryRun: true }).catch((error: unknown) => {
    if (!failedWith(error, "already-exists") && !(isOverQuota(error) && needsNoMoreQuota(body, live))) throw error;
  });
  if (held.length === 0) return;
  // Those fields may be the very mistake, as in a Service whose type has no nodePorts. Admission has had its say.
  await cluster.create(resource, withStandInPorts(body, held), { dryRun: true }).catch((error: unknown) => {
    if (!(error instanceof KubeError)) throw error;
    if (failedWith(error, "invalid") && !/valid range/.test(error.message)) throw error;
  });
}

function isOverQuota(error: unknown): error is KubeError {
  return failedWith(error, "forbidden") && /exceeded quota/.test(error.message);
}

const NODE_PORTS = [
  ["spec", "ports", EVERY, "nodePort"],
  ["spec", "healthCheckNodePort"],
];

/** Returns the fields whose values the server hands out from a pool. A fresh install may get any of them. */
export function allocatedFields(object: KubeObject): FieldPath[] {
  if (groupKindOf(refOf(object)) !== "Service") return [];
  const headless = textAt(object, "spec", "clusterIP") === "None";
  return matchingPaths(object, headless ? NODE_PORTS : [...NODE_PORTS, ["spec", "clusterIP"], ["spec", "clusterIPs"]]);
}

/** Returns the nodePorts and addresses that a Service has, or asks for. */
export function allocationsOf(service: KubeObject): unknown[] {
  const values = allocatedFields(service).flatMap((path): unknown => getPath(service, path) || []);
  return values.map((value) => (typeof value === "string" ? canonicalAddress(value) : value));
}

/** The server takes several spellings for one address, and reads a number with a leading zero as decimal. */
function canonicalAddress(address: string): string {
  if (address.includes(":")) return URL.parse(`http://[${address}]`)?.hostname.slice(1, -1) ?? address;
  return address.replace(/\b0+(?=\d)/g, "");
}

function heldPorts(body: KubeObject, holders: readonly KubeObject[]): FieldPath[] {
  const allocated = holders.flatMap(allocationsOf);
  return matchingPaths(body, NODE_PORTS).filter((path) => allocated.includes(getPath(body, path) ?? null));
}

/** A dry run takes any port that is not in use. It gives a port without a number the next one, hence the gaps. */
function withStandInPorts(body: KubeObject, paths: readonly FieldPath[]): KubeObject {
  const ports = paths.map((path) => getPath(body, path));
  return setPaths(
    body,
    paths.map((path) => [path, 50_000 + 10 * ports.indexOf(getPath(body, path))]),
  );
}

/** Deleting the old object frees its share of a full quota. */
function needsNoMoreQuota(body: KubeObject, live: KubeObject): boolean {
  const have = quotaUse(live);
  return [...quotaUse(body)].every(([what, amount]) => amount <= (have.get(what) ?? 0));
}

function quotaUse(object: KubeObject): Map<string, number> {
  const use = new Map<string, number>();
  const add = (what: string, amount: number): unknown => use.set(what, (use.get(what) ?? 0) + amount);
  const containers = ["containers", "initContainers"].flatMap((list) => mapsAt(object, "spec", list));
  for (const part of [dig(object, "spec"), ...containers]) {
    for (const path of expand(part, ["resources", EVERY, EVERY]))
      add(path.join(), parseQuantity(getPath(part, path)) ?? 0);
  }
  for (const field of ["storageClassName", "priorityClassName"]) {
    const name = textAt(object, "spec", field);
    if (name) add(`${field}=${name}`, 1);
  }
  const type = textAt(object, "spec", "type");
  if (type === "LoadBalancer") add(type, 1);
  if (type === "LoadBalancer" || type === "NodePort") add("NodePort", mapsAt(object, "spec", "ports").length);
  return use;
}
