// Each deployer is planned alone, so an object that passes from one to another is a delete in one plan and an update in
// the other. What becomes of it depends on which of the two reconciles first.
import { type Diagnostic, warning } from "../../model/diagnostic.js";
import { jsonEqual, mapAt, textAt } from "../../model/json.js";
import { type KubeObject, keyOf, type ObjectRef } from "../../model/object.js";
import type { Change, Plan } from "../../model/plan.js";
import type { AppPlan } from "../../project/api.js";
import { isFluxKustomization, KUSTOMIZE_GROUP } from "../../spec/flux/kustomization.js";
import { groupBy } from "../../util/collections.js";
import { SHARD_LABEL } from "../kinds/kustomization/resource.js";
import { dependenciesOf, isDeployerKind, sourceOf } from "./deployer.js";

export interface DeployerPlan {
  /** This is the key of the Kustomization or App. */
  readonly id: string;
  readonly plan: Plan;
  /** These are its states before and after the merge. */
  readonly live?: KubeObject;
  readonly merged?: KubeObject;
  /** It deletes nothing until the deployers that it creates are ready. kustomize-controller does not wait. */
  readonly prunesLast?: boolean;
}

interface Holder {
  readonly deployer: DeployerPlan;
  readonly change: Change;
}

const isWanted = ({ action, hook, diagnostic }: Change): boolean =>
  !hook && (["update", "unchanged", "replace", "unknown"].includes(action) || diagnostic?.code === "claimed");

/** Makes one change of the two, in the plan of the deployer that gets the object. */
export function withMoves(deployers: readonly DeployerPlan[]): AppPlan[] {
  const all = deployers.flatMap((deployer) => deployer.plan.changes.map((change): Holder => ({ deployer, change })));
  const holders = groupBy(all, ({ change }) => keyOf(change.ref));
  const order = new ReconcileOrder(deployers, holders);
  const edited = new Map<Change, Change | undefined>();
  const moves: { to: DeployerPlan; ref: ObjectRef; from: Plan["app"] }[] = [];
  for (const same of holders.values()) {
    const takers = same.filter(({ change }) => isWanted(change));
    const giver = same.find(({ change }) => change.action === "delete" && !change.hook);
    const taker = takers.find(({ deployer }) => giver && order.precedes(deployer, giver.deployer)) ?? takers[0];
    if (takers.length > 1) for (const { change } of takers) edited.set(change, withoutOwnerLabels(change));
    if (!giver || !taker) continue;
    const isSafe = order.precedes(taker.deployer, giver.deployer) || handsOver(giver.deployer, taker.deployer);
    const survives = taker.change.action !== "fail" && isSafe;
    edited.set(giver.change, undefined);
    edited.set(taker.change, survives ? taker.change : recreated(taker, giver, order));
    moves.push({ to: taker.deployer, ref: taker.change.ref, from: giver.deployer.plan.app });
  }
  return deployers.map((deployer) => {
    const changes = deployer.plan.changes.flatMap((change) =>
      edited.has(change) ? (edited.get(change) ?? []) : change,
    );
    const taken = moves.flatMap(({ to, ...move }) => (to === deployer ? move : []));
    return { plan: { ...deployer.plan, changes }, after: [], ...(taken.length > 0 && { moves: taken }) };
  });
}

/**
 * Tells whether davit's controller is certain to hand the object over in place of pruning it, as `HeirFinder` decides.
 * Neither spec may change, because a new spec and the commit can arrive in either order.
 */
function handsOver(giver: DeployerPlan, taker: DeployerPlan): boolean {
  const [from, to] = [giver, taker].map(({ live, merged }) => {
    // The CRD has a default for `force`.
    const specOf = (each: KubeObject) => ({ force: false, ...mapAt(each, "spec") });
    if (!live || !merged || !isFluxKustomization(live) || !jsonEqual(specOf(live), specOf(merged))) return undefined;
    const account = textAt(live, "spec", "serviceAccountName");
    return `${sourceOf(live)} ${live.metadata.namespace} ${account} ${live.metadata.labels?.[SHARD_LABEL]}`;
  });
  return giver.prunesLast === true && from !== undefined && from === to;
}

function recreated(taker: Holder, giver: Holder, order: ReconcileOrder): Change {
  const { diagnostic, joins, notes = [], ...change } = taker.change;
  const { name } = giver.deployer.plan.app;
  const isCertain = change.action === "fail" || order.precedes(giver.deployer, taker.deployer);
  const what = isDeployerKind(change.ref) ? "it, with what its deletionPolicy takes along," : "it";
  const note = `app ${name} deletes ${what} ${isCertain ? "before" : "if it reconciles before"} this one`;
  return { ...change, action: "replace", losses: giver.change.losses, notes: [note, ...notes] };
}

/** Deployers that all list an object write their own name into its labels in turn, with or without the merge. */
function withoutOwnerLabels(change: Change): Change {
  const { id, ref, source, uid, action, diff } = change;
  const rest = diff?.filter(({ path }) => !OWNER_LABELS.includes(path));
  if (action !== "update" || rest?.length === diff?.length) return change;
  return rest?.length ? { ...change, diff: rest } : { id, ref, source, uid, action: "unchanged" };
}

const OWNER_LABELS = ["name", "namespace"].map((key) => `metadata.labels["${KUSTOMIZE_GROUP}/${key}"]`);

/** Says how to keep the objects that a move would delete. */
export function moveWarnings(apps: readonly AppPlan[]): Diagnostic[] {
  return apps.flatMap(({ plan, moves = [] }) => {
    const replaced = new Set(plan.changes.flatMap(({ action, ref }) => (action === "replace" ? keyOf(ref) : [])));
    const givers = new Set(moves.flatMap(({ ref, from }) => (replaced.has(keyOf(ref)) ? from.name : [])));
    return [...givers].map((name) =>
      warning("unsafe-move", "Objects that move may be deleted and created again", {
        detail: `They go from app ${name} to app ${plan.app.name}.`,
        remedy: "To keep them, turn off pruning for the first in a merge of its own, and move them after that.",
      }),
    );
  });
}

/** Knows which deployers are certain to apply a commit before others prune for it. */
class ReconcileOrder {
  readonly #byId: ReadonlyMap<string, DeployerPlan>;

  constructor(
    deployers: readonly DeployerPlan[],
    private readonly holders: ReadonlyMap<string, readonly Holder[]>,
  ) {
    this.#byId = new Map(deployers.map((each) => [each.id, each]));
  }

  precedes(first: DeployerPlan, second: DeployerPlan): boolean {
    const creator = this.#parent(first, "create");
    const waiting = new Set([second]);
    for (const each of waiting) {
      if (each === first || (each === creator && each.prunesLast)) return true;
      const remover = this.#parent(each, "delete");
      for (const earlier of remover ? [remover] : this.#dependencies(each)) waiting.add(earlier);
    }
    return false;
  }

  #parent({ id }: DeployerPlan, action: Change["action"]): DeployerPlan | undefined {
    return this.holders.get(id)?.find(({ change }) => change.action === action)?.deployer;
  }

  /**
   * A dependency holds a commit back only if it has the same source. One that the merge adds may come too late, because
   * the commit can arrive before the new spec does.
   */
  #dependencies({ live, merged }: DeployerPlan): DeployerPlan[] {
    if (!merged) return [];
    const before = dependenciesOf(live ?? merged);
    return dependenciesOf(merged)
      .flatMap((id) => (before.includes(id) && this.#byId.get(id)) || [])
      .filter((each) => each.merged && sourceOf(each.merged) === sourceOf(merged));
  }
}
