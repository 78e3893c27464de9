import type { StepResult } from "../../model/events.js";
import { type Edge, type Graph, type GraphNode, nodeId, PRUNE_NODE, type Step } from "../../model/graph.js";
import type { ObjectRef } from "../../model/object.js";
import { groupBy, reachable } from "../../util/collections.js";

const MAX_NAMED = 20;

/** Indexes a run's graph by node, for looking up what precedes and what follows each one. */
export class GraphIndex {
  readonly nodes: ReadonlyMap<string, GraphNode>;
  readonly edges: readonly Edge[];
  #byTarget: Map<string, Edge[]> | undefined;
  #bySource: Map<string, Edge[]> | undefined;

  constructor({ nodes, edges }: Graph) {
    this.nodes = new Map(nodes.map((node) => [node.id, node]));
    this.edges = edges;
  }

  /** Most runs ask in one direction or in none, so each index is made when it is first needed. */
  #incoming(id: string): readonly Edge[] {
    this.#byTarget ??= groupBy(this.edges, ({ to }) => to);
    return this.#byTarget.get(id) ?? [];
  }

  #outgoing(id: string): readonly Edge[] {
    this.#bySource ??= groupBy(this.edges, ({ from }) => from);
    return this.#bySource.get(id) ?? [];
  }

  prerequisites(id: string): string[] {
    return this.#incoming(id).map(({ from }) => from);
  }

  /** Returns the nodes and all their direct or indirect prerequisites. */
  ancestors(ids: Iterable<string>): Set<string> {
    return reachable(ids, (id) => this.prerequisites(id));
  }

  /** Returns the nodes and all their direct or indirect dependants. */
  descendants(ids: Iterable<string>): Set<string> {
    return reachable(ids, (id) => this.#outgoing(id).map(({ to }) => to));
  }

  /** Returns up to `MAX_NAMED` waiting objects that follow a step directly or through a group. */
  blockedBy(step: Step, isWaiting: (step: Step) => boolean): ObjectRef[] {
    const found = new Set<Step>();
    const reached = new Set((["applied", "ready", "verified", "gone"] as const).map((stage) => nodeId(step, stage)));
    const written = !isWaiting(step);
    for (const id of reached) {
      if (written && id === nodeId(step, "applied")) continue;
      for (const { to } of this.#outgoing(id)) {
        const node = this.nodes.get(to);
        if (node?.type === "step" && node.step !== step && isWaiting(node.step)) found.add(node.step);
        else if (node?.type === "group" && to !== PRUNE_NODE) reached.add(to);
        if (found.size === MAX_NAMED) return [...found].map(({ ref }) => ref);
      }
    }
    return [...found].map(({ ref }) => ref);
  }

  /** Walks back from the node that ended last, always to the prerequisite that ended last. */
  criticalPath(endedAt: ReadonlyMap<string, number>, results: ReadonlyMap<string, StepResult>): string[] {
    const latest = (ids: Iterable<string>): string | undefined => {
      let best: string | undefined;
      for (const id of ids) if ((endedAt.get(id) ?? -1) > (endedAt.get(best ?? "") ?? -1)) best = id;
      return best;
    };
    const path = new Set<string>();
    for (let id = latest(endedAt.keys()); id !== undefined; id = latest(this.prerequisites(id))) {
      const node = this.nodes.get(id);
      if (node?.type === "step" && results.get(node.step.id)?.startedAt !== undefined) path.add(node.step.id);
    }
    return [...path].reverse();
  }
}
