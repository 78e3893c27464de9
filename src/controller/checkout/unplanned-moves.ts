// An object may pass to a deployer that cannot plan it. Its old owner's plan alone would call that a delete.
import { type Diagnostic, warning } from "../../model/diagnostic.js";
import { keyOf, type ObjectRef, refOf } from "../../model/object.js";
import type { DeployerBuild } from "./build.js";
import type { DeployerPlan } from "./moves.js";
import { objectsOf } from "./walk.js";

export class UnplannedMoves {
  readonly warnings: Diagnostic[] = [];
  /** Maps each object that is listed but not planned to the deployer that lists it. */
  readonly #takers = new Map<string, ObjectRef>();

  /** `builds` are those that would apply their objects to this cluster. */
  constructor(builds: readonly DeployerBuild[]) {
    for (const build of builds) {
      const skipped = build.isApproximate ? objectsOf(build).map(({ object }) => refOf(object)) : [];
      for (const ref of [...skipped, ...(build.encrypted ?? [])]) {
        // A build gives a Namespace to every object, and a plan has none for a cluster-scoped one.
        for (const each of [ref, { ...ref, namespace: "" }]) this.#takers.set(keyOf(each), refOf(build.object));
      }
    }
  }

  /** Returns the plan without the deletes of such objects, and adds a warning for each. */
  takeOut(deployer: DeployerPlan): DeployerPlan {
    const { plan } = deployer;
    const changes = plan.changes.filter(({ action, hook, ref }) => {
      const taker = action === "delete" && !hook ? this.#takers.get(keyOf(ref)) : undefined;
      if (taker) this.warnings.push(unplannedMove(ref, plan.app.name, taker));
      return !taker;
    });
    return { ...deployer, plan: { ...plan, changes } };
  }
}

const unplannedMove = (ref: ObjectRef, giver: string, { kind, namespace, name }: ObjectRef): Diagnostic =>
  warning("unsafe-move", "Objects that move may be deleted and created again", {
    detail: `It leaves app ${giver}. The ${kind} ${namespace}/${name} lists it, but it cannot be planned there.`,
    remedy: "To see whether the move is safe, give davit what is unresolved.",
    ref,
  });
