import { problem } from "../../model/diagnostic.js";
import type { Step } from "../../model/graph.js";
import { textAt } from "../../model/json.js";
import { formatRef, groupKindOf, type KubeObject, keyOf } from "../../model/object.js";
import { type Decision, failedDecision, type PlanContext } from "../core/decision.js";
import { isAccessDenied, rejectedDecision } from "../core/rejection.js";
import { allocationsOf, dryRunCreate } from "../ssa/dry-run-create.js";
import { addressObstacle, nodePortObstacle } from "../ssa/service-addresses.js";
import { notReplaced } from "./replace.js";

/** A Service asks for a nodePort or an address that a Service has which the run prunes. */
export interface Collision {
  readonly successor: Step & { readonly object: KubeObject };
  readonly holder: Decision & { readonly live: KubeObject };
}

const isService = ({ ref }: Step): boolean => groupKindOf(ref) === "Service";

const appliesService = (step: Step): step is Collision["successor"] =>
  isService(step) && step.operation === "apply" && step.object !== undefined;

export function findCollisions(steps: readonly Step[], decided: readonly Decision[]): Collision[] {
  const leaving = decided.filter(
    (decision): decision is Collision["holder"] =>
      isService(decision.step) && decision.change.action === "delete" && decision.live !== undefined,
  );
  if (leaving.length === 0) return [];
  return steps.filter(appliesService).flatMap((successor) => {
    const wanted = allocationsOf(successor.object);
    const holders = leaving.filter(({ live }) => allocationsOf(live).some((value) => wanted.includes(value)));
    return holders.map((holder) => ({ successor, holder }));
  });
}

export function holdersOf(step: Step, collisions: readonly Collision[]): KubeObject[] {
  return collisions.filter(({ successor }) => successor.id === step.id).map(({ holder }) => holder.live);
}

/** Each dry run sees the nodePort or address free, but only the first of two Services that ask for it gets it. */
function rivalObstacle(step: Step, steps: readonly Step[]): string | undefined {
  const wanted = appliesService(step) ? allocationsOf(step.object) : [];
  for (const other of wanted.length > 0 ? steps.filter(appliesService) : []) {
    const shared = allocationsOf(other.object).find((value) => wanted.includes(value));
    if (shared && keyOf(other.ref) !== keyOf(step.ref))
      return `${formatRef(other.ref)} asks for ${shared} too. Give each Service its own nodePorts and address.`;
  }
  return undefined;
}

/** Refuses the replacement of a Service if another one of the same run could get its nodePort or address first. */
export function guardRivalry(decision: Decision, steps: readonly Step[]): Decision {
  const { step, live, resource, change } = decision;
  const obstacle = change.action === "replace" && rivalObstacle(step, steps);
  if (!obstacle) return decision;
  return failedDecision(step, notReplaced(change.notes?.[0] ?? "it changes", obstacle), { live, resource });
}

/**
 * Fails each successor that the server would refuse for another reason than the collision, so that no Service is
 * deleted for nothing. Returns the collisions that remain.
 */
export async function proveSuccessors(
  collisions: readonly Collision[],
  steps: readonly Step[],
  decisions: Map<string, Decision>,
  context: PlanContext,
): Promise<Collision[]> {
  const proven: Collision[] = [];
  for (const collision of collisions) {
    const { successor } = collision;
    const { resource, live, change, cause } = decisions.get(successor.id) ?? {};
    if (!resource || (change?.action === "fail" && !cause)) continue;
    const holders = [...holdersOf(successor, collisions), ...(live ? [live] : [])];
    // A Namespace that does not exist yet cannot be tried, so the holder's stands in for it.
    const pending = context.pendingNamespaces.has(successor.ref.namespace);
    const { namespace } = (pending ? collision.holder.live : successor.object).metadata;
    const body = { ...successor.object, metadata: { ...successor.object.metadata, namespace } };
    try {
      await dryRunCreate(body, collision.holder.live, resource, context, holders);
      const remedy =
        rivalObstacle(successor, steps) ??
        (change?.action === "replace" ? undefined : unplannedReplacement(body, live)) ??
        nodePortObstacle(body, holders) ??
        (await addressObstacle(body, holders, resource, context));
      if (remedy)
        decisions.set(successor.id, unprovenSuccessor({ step: successor, resource, live }, collision, remedy));
      else proven.push(collision);
    } catch (error) {
      if (isAccessDenied(error)) proven.push(collision);
      else decisions.set(successor.id, { ...rejectedDecision(successor, error, { resource, live }), cause: undefined });
    }
  }
  return proven;
}

/** The server rejects a nodePort that is in use before it looks at the address, so no dry run shows this replacement. */
function unplannedReplacement(body: KubeObject, live: KubeObject | undefined): string | undefined {
  const [wanted, current] = [body, live].map((service) => textAt(service, "spec", "clusterIP"));
  if (!wanted || !current || wanted === current) return undefined;
  return "It also has to be replaced, because its clusterIP changes. Change that in a second deploy.";
}

function unprovenSuccessor(
  { step, resource, live }: Pick<Decision, "step" | "resource" | "live">,
  { holder }: Collision,
  remedy: string,
): Decision {
  const diagnostic = problem("unproven-successor", "The Service may be refused once the one that it succeeds is gone", {
    detail: `It needs the nodePort or address of ${formatRef(holder.step.ref)}, which would be deleted first.`,
    remedy,
  });
  return failedDecision(step, diagnostic, { resource, live });
}

/** Makes the decision for a successor that the declared order does not let follow the delete. */
export function unorderedCollision({ step, resource, live }: Decision, holder: Decision): Decision {
  const diagnostic = problem(
    "rename-collision",
    "The object needs the nodePort or address of one that is deleted later",
    {
      detail: `${formatRef(holder.step.ref)} holds the same nodePort or address, and the declared order deletes it only later.`,
      remedy: "Use another port or address, or drop the rule that orders the two.",
    },
  );
  return failedDecision(step, diagnostic, { resource, live });
}
