import type { KubeFailure } from "../../kube/errors.js";
import { type Graph, nodeId, PRUNE_NODE, type Step } from "../../model/graph.js";
import { formatRef, groupKindOf, isCrd, keyOf } from "../../model/object.js";
import { isChange } from "../../model/plan.js";
import { definedKind, isBuiltIn } from "../../model/rest-mapper.js";
import { isWorkload } from "../../model/workloads.js";
import type { InventoryEntry } from "../../state/format.js";
import { groupBy } from "../../util/collections.js";
import { type ApplyStep, type Decision, withNote } from "../core/decision.js";
import { type Collision, unorderedCollision } from "./collisions.js";
import { deferredDecision } from "./decide.js";

/** Tells whether the run has something to do for the object before others can rely on it. */
export function hasPendingWork({ change, live }: Decision): boolean {
  if (change.action === "await") return live === undefined;
  return isChange(change) || change.unsettled === true;
}

/** Tells whether the object, once it is ready, may register a kind or serve a webhook. */
export function mayProvideApi(decision: Decision): boolean {
  const { ref, operation } = decision.step;
  const capable = isWorkload(ref) || !isBuiltIn(ref) || operation === "await" || ref.kind === "APIService";
  return capable && operation !== "delete" && hasPendingWork(decision);
}

/**
 * A dry run sees the cluster as it is now, not as it will be when the object is applied. If the run itself may remove
 * the cause of a rejection, this function changes the action from `fail` to `unknown`.
 */
export function deferTransientFailures(
  decisions: Map<string, Decision>,
  graph: Graph,
  entries: ReadonlyMap<string, InventoryEntry>,
  collisions: readonly Collision[],
): void {
  const defer = ({ step, resource, live }: Decision, why: string): void => {
    decisions.set(step.id, deferredDecision(step as ApplyStep, entries.get(keyOf(step.ref)), why, { resource, live }));
  };
  const all = [...decisions.values()];
  const replacedKinds = all.filter(({ step, change }) => isCrd(step.ref) && change.action === "replace");
  for (const { live } of replacedKinds) {
    const instances = all.filter(({ step }) => live && groupKindOf(step.ref) === groupKindOf(definedKind(live)));
    for (const instance of instances) if (instance.step.operation === "apply") defer(instance, "its CRD is replaced");
  }

  const rejections = all.filter(({ cause }) => cause);
  if (rejections.length === 0 && collisions.length === 0) return;
  const prerequisitesOf = prerequisites(graph, decisions);
  for (const { successor, holder } of collisions) {
    const created = decisions.get(successor.id);
    if (!created || created.change.diagnostic?.code === "rename-collision") continue;
    if (prerequisitesOf(successor).some(({ decision }) => decision.step === holder.step)) {
      // A run replaces only what its plan has shown as a replacement, and proves that again anyway.
      if (created.change.action !== "replace")
        defer(created, `${formatRef(holder.step.ref)} holds its nodePort or address until it is deleted`);
      const note = `it is deleted first, because ${formatRef(successor.ref)} needs its nodePort or address`;
      decisions.set(holder.step.id, withNote(holder, note));
    } else decisions.set(successor.id, unorderedCollision(created, holder));
  }
  const apiMayArrive = all.some(mayProvideApi);
  // A deferred object has pending work, which may in turn be a reason to defer the objects that follow it.
  for (let again = true; again; ) {
    again = false;
    for (const decision of rejections) {
      if (decisions.get(decision.step.id) !== decision || !decision.cause) continue;
      const why = deferralReason(decision.cause.failure, prerequisitesOf(decision.step), apiMayArrive);
      if (!why) continue;
      defer(decision, `${why}; until then the server says: ${decision.cause.message}`);
      again = true;
    }
  }
}

/** Defers the objects whose rejection the work of other apps may cure, because that work comes first. */
export function deferToUpstream(
  decisions: Map<string, Decision>,
  entries: ReadonlyMap<string, InventoryEntry>,
  upstream: readonly Decision[],
): void {
  for (const { step, cause, resource, live } of upstream.length > 0 ? [...decisions.values()] : []) {
    if (!cause) continue;
    const isOtherCrd = ({ ref, object }: Step) =>
      isCrd(ref) && !(object && groupKindOf(definedKind(object)) === groupKindOf(step.ref));
    const earlier = upstream.flatMap((decision) => (isOtherCrd(decision.step) ? [] : { decision, declared: true }));
    const why = deferralReason(cause.failure, earlier, upstream.some(mayProvideApi));
    if (!why) continue;
    const note = `${why}; until then the server says: ${cause.message}`;
    decisions.set(step.id, deferredDecision(step as ApplyStep, entries.get(keyOf(step.ref)), note, { resource, live }));
  }
}

interface Prerequisite {
  readonly decision: Decision;
  readonly declared: boolean;
}

function deferralReason(cause: KubeFailure, all: readonly Prerequisite[], apiMayArrive: boolean): string | undefined {
  if (cause.type === "webhook-unreachable") return "a webhook has to answer first";
  if (cause.type === "not-found" && cause.what === "kind")
    return apiMayArrive ? "its kind may be installed during the run" : undefined;
  const matters = ({ decision: { step }, declared }: Prerequisite): boolean => {
    if (isCrd(step.ref) || cause.type === "forbidden" || cause.type === "not-found") return true;
    return cause.type === "denied" && (declared || step.ref.group === "admissionregistration.k8s.io");
  };
  const awaited = all.find((prerequisite) => hasPendingWork(prerequisite.decision) && matters(prerequisite));
  return awaited && `${formatRef(awaited.decision.step.ref)} changes first`;
}

/** Returns a function that finds the steps that a step follows, directly or through group nodes. */
function prerequisites(graph: Graph, decisions: ReadonlyMap<string, Decision>): (step: Step) => Prerequisite[] {
  const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
  const incoming = groupBy(graph.edges, ({ to }) => to);
  return (step) => {
    const found: Prerequisite[] = [];
    const reached = new Set([nodeId(step, "applied")]);
    for (const id of reached) {
      for (const { from, type } of incoming.get(id) ?? []) {
        const node = nodes.get(from);
        const decision = node?.type === "step" ? decisions.get(node.step.id) : undefined;
        if (decision) found.push({ decision, declared: type === "declared" });
        else if (from !== PRUNE_NODE) reached.add(from);
      }
    }
    return found;
  };
}
