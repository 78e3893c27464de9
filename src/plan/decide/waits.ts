import { type Edge, nodeId, PRUNE_NODE, type Step } from "../../model/graph.js";
import { isChange } from "../../model/plan.js";
import { runsToCompletion } from "../../model/workloads.js";
import { groupBy, reachable } from "../../util/collections.js";
import type { Decision, PlanSettings } from "../core/decision.js";

// The plan and the run both ask this file what to wait for, so the plan announces no wait that will not happen.

/** Tells whether a run waits for a changed step even if nothing follows it. A hook exists only for its outcome. */
export function isAwaited(step: Step, { wait }: Pick<PlanSettings, "wait">): boolean {
  return step.policy.wait !== false && (wait || (step.phase !== undefined && runsToCompletion(step.ref)));
}

/**
 * Returns the nodes that lead to a change by declared or necessary edges, and so must be reached before it. An
 * unchanged object that only unchanged objects follow is not among them, so a deploy without changes never waits.
 */
export function requiredNodes(edges: readonly Edge[], decisions: readonly Decision[]): Set<string> {
  const changing = decisions.filter(({ change }) => isChange(change));
  if (changing.length === 0) return new Set();
  const binding = edges.filter(({ from, type }) => type !== "inferred" && from !== PRUNE_NODE);
  const incoming = groupBy(binding, ({ to }) => to);
  const prerequisitesOf = (id: string): string[] => incoming.get(id)?.map(({ from }) => from) ?? [];
  const starts = changing.map(({ step }) => nodeId(step, step.operation === "delete" ? "gone" : "applied"));
  return reachable(starts.flatMap(prerequisitesOf), prerequisitesOf);
}

/** Removes `unsettled` from each decision whose object the run will not wait for. */
export function dropUnneededWaits(
  decisions: readonly Decision[],
  edges: readonly Edge[],
  settings: PlanSettings,
): Decision[] {
  let required: Set<string> | undefined;
  const isRequired = (step: Step): boolean => {
    required ??= requiredNodes(edges, decisions);
    return step.policy.wait !== false && required.has(nodeId(step, "ready"));
  };
  return decisions.map((decision) => {
    if (!decision.change.unsettled || isAwaited(decision.step, settings) || isRequired(decision.step)) return decision;
    const { unsettled, ...change } = decision.change;
    return { ...decision, change };
  });
}
