import { dig, numberAt, textAt } from "../model/json.js";
import type { KubeObject } from "../model/object.js";
import { PODS } from "../model/rest-mapper.js";
import { conditionIs, conditionOf, count, isUnobserved, phrase, UNOBSERVED } from "./conditions.js";
import { createdAt, eventTime, latestEvent } from "./events.js";
import {
  type Fault,
  failed,
  GRACE,
  type HealthContext,
  type HealthRule,
  pending,
  READY,
  type RelatedObjects,
  ready,
  unverified,
} from "./health.js";
import { CRASH_LOOP_RESTARTS, containerStatuses, isActive, isPodReady, lastFailure, podFaults } from "./pods.js";
import { currentPods, currentReplicaSets, isUpdatedPod } from "./revisions.js";

const desired = (workload: KubeObject): number => numberAt(workload, "spec", "replicas") ?? 1;

const shortOf = (have: number, want: number, what: string): string | undefined =>
  have < want ? `${have} of ${want} pods ${what}` : undefined;

const surplus = (extra: number): string | undefined =>
  extra > 0 ? `${extra} old ${extra === 1 ? "pod" : "pods"} still to go` : undefined;

const faultsOfPods = (workload: KubeObject, related: RelatedObjects): Fault[] =>
  currentPods(workload, related).flatMap((pod) => podFaults(pod, related));

/** `created` is in the key, so that a rollout under a tight quota gets a new grace period with each pod. */
function creationFault(message: string | undefined, created: number): Fault {
  const remedy = message?.includes("quota")
    ? "Raise the quota, or ask for less."
    : "Fix what the server objects to, and deploy again.";
  // Each attempt names another pod, so the name is dropped to keep the reason the same.
  const cause = message?.replace(
    /^(\(combined from similar events\): )?(Error creating: )?(pods "[^"]*" is forbidden: )?/,
    "",
  );
  // The backend of an admission webhook may be among the run's own workloads.
  const curable = message?.includes("failed calling webhook");
  return { key: `create ${created}`, reason: phrase("FailedCreate", cause), graceMs: GRACE.transient, remedy, curable };
}

function failedCreateInStatus(workload: KubeObject, created: number): Fault[] {
  const condition = conditionIs(workload, "ReplicaFailure");
  return condition?.reason === "FailedCreate" ? [creationFault(condition.message, created)] : [];
}

/** Some kinds report a rejected pod only as an event. A pod created since then shows that the cause is gone. */
function failedCreateInEvents(workload: KubeObject, related: RelatedObjects): Fault[] {
  const event = latestEvent(related.events(workload), "FailedCreate");
  if (!event) return [];
  const pods = related.owned(workload, PODS);
  if (pods.some((pod) => createdAt(pod) > eventTime(event))) return [];
  return [creationFault(textAt(event, "message"), pods.length)];
}

/** The controller keeps this condition after a change, until the new rollout first makes progress. */
function missedDeadline(deployment: KubeObject, { baseline }: HealthContext): Fault | undefined {
  const progress = conditionOf(deployment, "Progressing");
  if (progress?.reason !== "ProgressDeadlineExceeded") return undefined;
  const before = baseline && conditionOf(baseline, "Progressing");
  if (before?.reason === progress.reason && before.lastUpdateTime === progress.lastUpdateTime) return undefined;
  return { key: "deadline", reason: phrase(progress.reason, progress.message), graceMs: GRACE.none };
}

function hasMinimum(deployment: KubeObject, { policy, related }: HealthContext): boolean {
  const minimum = policy.readiness?.minAvailable;
  if (minimum === undefined) return false;
  const want = desired(deployment);
  const amount = Number.parseFloat(String(minimum));
  const needed = Math.min(want, String(minimum).endsWith("%") ? Math.ceil((want * amount) / 100) : amount);
  const old = count(deployment, "replicas") - count(deployment, "updatedReplicas");
  return (
    count(deployment, "availableReplicas") - old >= needed ||
    currentReplicaSets(deployment, related).some((set) => count(set, "availableReplicas") >= needed)
  );
}

export const deploymentRule: HealthRule = (deployment, context) => {
  if (isUnobserved(deployment)) return pending(UNOBSERVED);
  const updated = count(deployment, "updatedReplicas");
  const progress =
    shortOf(updated, desired(deployment), "updated") ??
    surplus(count(deployment, "replicas") - Math.min(updated, desired(deployment))) ??
    shortOf(count(deployment, "availableReplicas"), desired(deployment), "available");
  if (!progress || hasMinimum(deployment, context)) return READY;
  if (dig(deployment, "spec", "paused") === true) {
    return unverified(`it is paused with ${progress}`, "To let it roll out, set spec.paused to false.");
  }
  const faults = [
    ...faultsOfPods(deployment, context.related),
    ...(updated < desired(deployment) ? failedCreateInStatus(deployment, updated) : []),
  ];
  const deadline = missedDeadline(deployment, context);
  if (!deadline) return pending(progress, faults);
  const [cause] = faults;
  return pending(progress, [{ ...cause, ...deadline, reason: phrase(deadline.reason, cause?.reason) }]);
};

export const replicaSetRule: HealthRule = (set, { related }) => {
  if (isUnobserved(set)) return pending(UNOBSERVED);
  const created = count(set, "replicas");
  const progress =
    shortOf(count(set, "availableReplicas"), desired(set), "available") ?? surplus(created - desired(set));
  return progress ? pending(progress, [...faultsOfPods(set, related), ...failedCreateInStatus(set, created)]) : READY;
};

const updatesOnDelete = (set: KubeObject): boolean => textAt(set, "spec", "updateStrategy", "type") === "OnDelete";
const isOrdered = (set: KubeObject): boolean => textAt(set, "spec", "podManagementPolicy") !== "Parallel";

/** An ordered StatefulSet replaces no pod while one is unready, not even the broken one that the change would fix. */
function stuckBehindOldPods(set: KubeObject, related: RelatedObjects): Fault[] {
  if (!isOrdered(set) && !updatesOnDelete(set)) return [];
  return related
    .owned(set, PODS)
    .filter((pod) => isActive(pod) && !isPodReady(pod) && !isUpdatedPod(set, pod))
    .map((pod) => {
      const { name, namespace, uid } = pod.metadata;
      const [cause] = podFaults(pod, related);
      const broken =
        Number.isFinite(cause?.graceMs) ||
        (cause &&
          containerStatuses(pod).some((status) => (numberAt(status, "restartCount") ?? 0) >= CRASH_LOOP_RESTARTS));
      return {
        key: `stuck ${name} ${uid}`,
        reason: `stuck behind pod ${name} of the old revision, which is not ready; delete that pod to let the rollout go on`,
        graceMs: broken ? GRACE.transient : GRACE.untilTimeout,
        remedy: `Kubernetes will not replace that pod by itself. Run: kubectl delete pod ${name} -n ${namespace}`,
        pod,
        container: cause?.container,
      };
    });
}

export const statefulSetRule: HealthRule = (set, { related }) => {
  const want = desired(set);
  const created = count(set, "replicas");
  const isCreating = created < want && (!isOrdered(set) || count(set, "readyReplicas") === created);
  const createFaults = isCreating ? failedCreateInEvents(set, related) : [];
  if (isUnobserved(set)) return pending(UNOBSERVED, createFaults);
  const partition = numberAt(set, "spec", "updateStrategy", "rollingUpdate", "partition") ?? 0;
  const progress =
    shortOf(count(set, "updatedReplicas"), updatesOnDelete(set) ? 0 : want - partition, "updated") ??
    shortOf(count(set, "readyReplicas"), want, "ready") ??
    shortOf(count(set, "availableReplicas"), want, "available") ??
    surplus(created - want);
  if (progress)
    return pending(progress, [...faultsOfPods(set, related), ...stuckBehindOldPods(set, related), ...createFaults]);
  return readyWith(count(set, "updatedReplicas"), want);
};

function readyWith(updated: number, want: number) {
  return updated < want ? ready(`${updated} of ${want} pods updated, as its update strategy asks`) : READY;
}

export const daemonSetRule: HealthRule = (set, { related }) => {
  // An old controller writes no status while it cannot create a pod.
  if (isUnobserved(set)) return pending(UNOBSERVED, failedCreateInEvents(set, related));
  const want = count(set, "desiredNumberScheduled");
  const updated = count(set, "updatedNumberScheduled");
  const progress =
    shortOf(updated, updatesOnDelete(set) ? 0 : want, "updated") ??
    shortOf(count(set, "numberAvailable"), want, "available");
  if (!progress) return readyWith(updated, want);
  const isCreating =
    count(set, "currentNumberScheduled") < want || (updated < want && !count(set, "numberUnavailable"));
  return pending(progress, [...faultsOfPods(set, related), ...(isCreating ? failedCreateInEvents(set, related) : [])]);
};

export const jobRule: HealthRule = (job, { related }) => {
  if (conditionIs(job, "Complete")) return ready("completed");
  const failure = conditionIs(job, "Failed") ?? conditionIs(job, "FailureTarget");
  if (failure) {
    return failed(phrase(failure.reason ?? "Failed", failure.message), "Fix the cause. The next try runs it again.");
  }
  if (dig(job, "spec", "suspend") === true)
    return unverified("it is suspended", "To let it run, set spec.suspend to false.");
  const active = count(job, "active");
  const completions = numberAt(job, "spec", "completions") ?? 1;
  const progress = completions > 1 ? `${count(job, "succeeded")} of ${completions} pods completed` : "not complete yet";
  return pending(progress, [
    ...faultsOfPods(job, related),
    ...(active === 0 ? failedCreateInEvents(job, related) : []),
    // The Job retries a failed pod for as long as its own backoffLimit allows.
    ...[lastFailure(related.owned(job, PODS).filter((pod) => !isActive(pod))) ?? []].flat(),
  ]);
};
