import { livePolicy } from "../../dialects/index.js";
import { type Diagnostic, problem } from "../../model/diagnostic.js";
import {
  formatRef,
  isCrd,
  isJob,
  isNamespace,
  isSystemNamespace,
  type KubeObject,
  keyOf,
  refOf,
} from "../../model/object.js";
import type { Policy } from "../../model/policy.js";
import type { Remedy } from "../../model/remedy.js";
import {
  type Decision,
  failedDecision,
  type OfflineContext,
  type PlanContext,
  type RemovalScope,
  withNote,
} from "../core/decision.js";
import { isAppNamespace } from "../core/ownership.js";
import { isAccessDenied, rejectedDecision } from "../core/rejection.js";
import { cascadesOnDelete, contentsOf, holdsData, isKept, isVolume } from "../prune/cascade.js";
import { formatSomeRefs } from "../prune/guards.js";
import { boundClaim } from "../prune/implied-owners.js";
import { useCheck } from "../prune/in-use.js";
import { isStatefulSet, orphansDependents } from "../prune/orphans.js";
import { carriesDeployer } from "../prune/own-rights.js";
import { dryRunCreate } from "../ssa/dry-run-create.js";
import { addressObstacle, nodePortObstacle } from "../ssa/service-addresses.js";
import { completionOf } from "./rerun.js";

/** A replacement that is needed, but that the user has not yet been found to allow, nor the server to accept. */
export interface ProposedReplacement {
  readonly decision: Decision & Required<Pick<Decision, "live" | "resource" | "write">>;
  readonly why: string;
  /** The policy includes what the live object's own annotations say. */
  readonly policy: Policy;
}

/** Confirms the proposal only if the user allows it, and the server would accept both the delete and the create. */
export async function confirmReplacement(proposal: ProposedReplacement, context: PlanContext): Promise<Decision> {
  const { decision, why } = proposal;
  const { step, live, resource, write, change } = decision;
  const shown = { live, resource, change: { ...change, joins: undefined } };
  const refused = (remedy: Remedy): Decision => failedDecision(step, notReplaced(why, remedy), shown);
  const objection = missingConsent(proposal, context);
  if (objection) return refused(objection);
  const notes = [why, ...consequences(live, write.body), ...(change.notes ?? [])];
  const holders = [live, ...(context.holdersFor?.(step) ?? [])];
  try {
    const obstacle = (await whyUnfinishable(live, write.body, context)) ?? nodePortObstacle(write.body, holders);
    if (obstacle) return refused(obstacle);
    const contents = isNamespace(step.ref) || isCrd(step.ref) ? await contentsOf(live, context) : [];
    const kept = contents.find(isKept);
    if (kept) return refused(`That would delete ${formatRef(refOf(kept))}, which is kept.`);
    const mayDelete = await dryRunDelete(proposal, context);
    if (!mayDelete) return { ...decision, change: { ...change, notes, approximate: true } };
    await dryRunCreate(write.body, live, resource, context, holders);
    const unavailable = await addressObstacle(write.body, holders, resource, context);
    if (unavailable) return refused(unavailable);
    return { ...decision, change: { ...change, notes, ...(contents.length > 0 && { losses: contents.map(refOf) }) } };
  } catch (error) {
    return withNote(rejectedDecision(step, error, shown), "it was not deleted, because its replacement would fail");
  }
}

/** Says why a replacement that dry runs accept would still go wrong once the original is deleted. */
async function whyUnfinishable(live: KubeObject, body: KubeObject, context: PlanContext): Promise<string | undefined> {
  const ref = refOf(live);
  if (await carriesDeployer(live, context)) {
    return "Your own rights depend on it, so you could delete it but not create it again. Give it a new name, or deploy as another user.";
  }
  const claim = boundClaim(live);
  if (claim)
    return `It cannot go while ${formatRef(claim)} is bound to it. Delete that claim first, or give it a new name.`;
  if (isVolume(ref) && (await useCheck(context, [], false)(ref))) {
    return "It cannot go while a pod uses it. Stop the pods first, or give it a new name.";
  }
  if (!isStatefulSet(ref) || orphansDependents(live, body) || !cascadesOnDelete(live)) return undefined;
  return "Its pods have to go, and its claims would go with them. First deploy it with whenDeleted: Retain as its claim retention policy.";
}

/** Returns false if the user may not delete an earlier run. They can still plan, and their run would delete nothing. */
async function dryRunDelete({ decision }: ProposedReplacement, { cluster }: PlanContext): Promise<boolean> {
  const { step, resource, live, change } = decision;
  try {
    await cluster.delete(resource, step.ref, { dryRun: true, uid: live.metadata.uid });
    return true;
  } catch (error) {
    if (change.action === "rerun" && isAccessDenied(error)) return false;
    throw error;
  }
}

export const replaces = ({ change }: Decision): boolean => change.action === "replace" || change.action === "rerun";

/** Refuses a replacement that would also delete other members, which only the plan as a whole can tell. */
export function guardReplaceCascade(decision: Decision, removals: RemovalScope, { settings }: PlanContext): Decision {
  const { step, live, resource, change, write } = decision;
  if (!live || !replaces(decision) || (write && orphansDependents(live, write.body))) return decision;
  const dependents = removals.dependents.get(live.metadata.uid ?? "") ?? [];
  const losses = [...(change.losses ?? []), ...dependents];
  // The same run creates a CRD's instances again, but not a Namespace's contents.
  const inside = isNamespace(step.ref) ? losses.filter((ref) => removals.staying.has(keyOf(ref))) : [];
  const needed = [...losses.filter((ref) => removals.kept.has(keyOf(ref))), ...inside];
  const refused = (remedy: Remedy): Decision =>
    failedDecision(step, notReplaced(change.notes?.[0] ?? "it changes", remedy), { live, resource });
  if (needed.length > 0) return refused(`That would delete ${formatSomeRefs(needed)}, which must stay.`);
  if (dependents.length === 0) return decision;
  if (settings.allowsDelete(step.ref)) return { ...decision, change: { ...change, losses } };
  const allowDelete = `${step.ref.kind}/${step.ref.name}`;
  return refused([`It owns ${formatSomeRefs(dependents)}.`, [" To lose that too, ", { set: { allowDelete } }, "."]]);
}

export function notReplaced(why: string, remedy: Remedy): Diagnostic {
  return problem("not-replaced", "The change needs the object to be replaced", {
    detail: `That is because ${why}.`,
    remedy,
  });
}

/** Says what forbids the replacement, or which flag or annotation would allow it. Returns undefined if it is allowed. */
export function missingConsent({ decision, policy }: ProposedReplacement, context: OfflineContext): Remedy | undefined {
  const { step, live, intent, change } = decision;
  const { settings, app } = context;
  if (policy.keep === "always")
    return "It is marked to be kept, so it is never deleted. Undo the change, or give it a new name.";
  if (policy.replace === "never")
    return "It is marked davit.dev/replace: never. Undo the change, or give it a new name.";
  if (isSystemNamespace(step.ref)) return "It is one of Kubernetes' own Namespaces, so it is never deleted.";
  if (isAppNamespace(step.ref, app)) return "It holds the app's record, so it goes only when the app is deleted.";
  // Other tools put no ownership labels on a hook's object, but its annotations still say that it is a hook.
  if (change.action === "rerun" && intent?.adopted && !livePolicy(live).hook && !settings.allowsDelete(step.ref))
    return [
      "It existed before this app, and is no hook. Give the hook another name",
      [", or ", { set: { takeOver: true } }],
      ".",
    ];
  if (change.action === "rerun" || policy.replace !== undefined) return undefined;
  const annotate = "annotate it davit.dev/replace: immutable.";
  const finalizers = live.metadata.finalizers ?? [];
  const risk =
    (holdsData(step.ref) && "Deleting it destroys what it holds") ||
    (finalizers.length > 0 && `It has finalizers (${finalizers.join(", ")})`) ||
    (intent?.adopted && "It existed before this app");
  // A controller lets a changed Job supersede one that has not ended, as it may never end.
  const supersedes = settings.unattended !== undefined && isJob(step.ref) && !completionOf(live);
  const asked = settings.force || step.phase !== undefined || supersedes;
  if (!risk)
    return asked ? undefined : ["To have it deleted and created again, ", [{ set: { force: true } }, " or "], annotate];
  if (asked && settings.allowsDelete(step.ref)) return undefined;
  const allowDelete = `${step.ref.kind}/${step.ref.name}`;
  return [`${risk}. To replace it all the same, `, [{ set: { force: true, allowDelete } }, ", or "], annotate];
}

function consequences(live: KubeObject, body: KubeObject): string[] {
  if (!isStatefulSet(refOf(live))) return [];
  const fate = orphansDependents(live, body)
    ? "its pods and claims are left running"
    : "its pods are deleted with it, because the new selector does not match them, and its claims stay";
  return [`${fate}; existing claims are not resized or otherwise changed`];
}
