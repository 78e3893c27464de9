import { describe, expect, test } from "vitest";
import type { JsonMap } from "../../../src/model/json.js";
import type { KubeObject } from "../../../src/model/object.js";
import { ago, conditions, crashing, event, exited, healthOf, live, ownedBy, podWith, waiting } from "./fixtures.js";

type Case = [name: string, object: KubeObject, others: KubeObject[], health: RegExp];

const table = (cases: Case[]) =>
  test.each(cases)("%s", async (_name, object, others, health) => {
    expect(await healthOf(object, others)).toMatch(health);
  });

const template = (image: string, labels: JsonMap = {}) => ({
  spec: { template: { metadata: { labels: { app: "web", ...labels } }, spec: { containers: [{ image }] } } },
});
const workload = (kind: string, status: JsonMap, ...parts: JsonMap[]) =>
  live(
    `apps/v1/${kind}`,
    template("new"),
    { spec: { replicas: 2 }, status: { observedGeneration: 2, ...status } },
    ...parts,
  );
const QUOTA = "exceeded quota: pods";
const terminating = { metadata: { deletionTimestamp: ago(1) } };

describe("Pod", () => {
  const running = live(
    "v1/Pod",
    { spec: { restartPolicy: "Never" }, status: { phase: "Running" } },
    conditions(["Ready", "True"]),
  );
  const creating = podWith(waiting("ContainerCreating"));
  const mount = event("Pod", "FailedMount", 'secret "db" not found', 20);
  table([
    ["running and ready", running, [], /^ready/],
    ["succeeded", live("v1/Pod", { status: { phase: "Succeeded" } }), [], /^ready/],
    ["failed", podWith({ state: exited() }, { status: { phase: "Failed" } }), [], /^failed.*main.*exit code 7/],
    ["evicted", live("v1/Pod", { status: { phase: "Failed", reason: "Evicted" } }), [], /^failed.*Evicted/],
    ["a malformed image", podWith(waiting("InvalidImageName")), [], /^failed/],
    ["a failing pull", podWith(waiting("ErrImagePull")), [], /^pending 60s.*ErrImagePull/],
    ["a missing Secret in env", podWith(waiting("CreateContainerConfigError")), [], /^pending 60s/],
    ["a missing Secret in a volume", creating, [mount], /^pending 60s.*"db" not found/],
    ["a slow pull after the Secret came", creating, [mount, event("Pod", "Pulling", "")], /^pending: starting/],
    ["a slow disk", creating, [event("Pod", "FailedAttachVolume", "Multi-Attach")], /^pending: .*Multi-Attach/],
    ["within the restart budget", podWith(crashing(2)), [], /^pending: .*CrashLoopBackOff/],
    ["past the restart budget", podWith(crashing(3)), [], /^failed.*exit code 7/],
    [
      "past it, caught as it exits",
      podWith({ restartCount: 4, state: exited(1), lastState: exited(40) }),
      [],
      /^failed/,
    ],
    [
      "one exit after old ones",
      podWith({ restartCount: 9, state: exited(1), lastState: exited(9000) }),
      [],
      /^pending:/,
    ],
    ["running again", podWith({ restartCount: 9, state: { running: {} }, lastState: exited() }), [], /^pending:/],
    [
      "a crashing init container",
      live("v1/Pod", { status: { initContainerStatuses: [{ name: "setup", ...crashing(5) }] } }),
      [],
      /^failed.*setup/,
    ],
    [
      "unschedulable",
      live("v1/Pod", conditions(["PodScheduled", "False", { reason: "Unschedulable" }])),
      [],
      /^pending: .*Unschedulable/,
    ],
  ]);

  test("a hook must finish", async () => {
    expect(await healthOf(running, [], { policy: { hook: { phases: [] } } })).toBe("pending: running");
  });
});

describe("Deployment", () => {
  const done = { replicas: 2, updatedReplicas: 2, availableReplicas: 2 };
  const rolling = workload("Deployment", { replicas: 3, updatedReplicas: 1, availableReplicas: 2 });
  const set = (image: string, ...parts: JsonMap[]) =>
    live(
      "apps/v1/ReplicaSet",
      template(image, { "pod-template-hash": image }),
      ownedBy("Deployment"),
      { metadata: { uid: image } },
      ...parts,
    );
  const sets = [set("old"), set("new")];
  const late = (at: number) =>
    workload(
      "Deployment",
      {},
      conditions(["Progressing", "False", { reason: "ProgressDeadlineExceeded", lastUpdateTime: ago(at) }]),
    );
  table([
    ["rolled out", workload("Deployment", done), [], /^ready/],
    ["scaled to zero", workload("Deployment", {}, { spec: { replicas: 0 } }), [], /^ready/],
    ["rolled out, a generation ago", workload("Deployment", { ...done, observedGeneration: 1 }), [], /^pending/],
    ["never observed", live("apps/v1/Deployment", { spec: { replicas: 0 } }), [], /^pending/],
    ["old pods make up the numbers", workload("Deployment", { ...done, replicas: 4 }), [], /^pending: 2 old pods/],
    ["being deleted", workload("Deployment", done, terminating), [], /^pending/],
    ["paused halfway", workload("Deployment", {}, { spec: { paused: true } }), [], /^unverified.*paused/],
    ["a new pod crashes", rolling, [...sets, podWith(crashing(5), ownedBy("new"))], /^failed/],
    ["an old pod crashes", rolling, [...sets, podWith(crashing(5), ownedBy("old"))], /^pending: 1 of 2/],
    [
      "a leaving pod crashes",
      rolling,
      [...sets, podWith(crashing(5), ownedBy("new"), terminating)],
      /^pending: 1 of 2/,
    ],
    [
      "over quota",
      workload("Deployment", {}, conditions(["ReplicaFailure", "True", { reason: "FailedCreate", message: QUOTA }])),
      [],
      /^pending 60s.*quota/,
    ],
    ["past its deadline", late(5), [], /^failed/],
  ]);

  test("a missed deadline counts only if it was missed during the wait", async () => {
    expect(await healthOf(late(500), [], { baseline: late(500) })).toMatch(/^pending:/);
    expect(await healthOf(late(5), [], { baseline: late(500) })).toMatch(/^failed/);
  });

  test.each([
    [1, 0, /^pending/],
    [1, 1, /^ready/],
    ["50%", 1, /^ready/],
    ["51%", 1, /^pending/],
  ])("minAvailable %s with %i new pods available", async (minAvailable, availableReplicas, health) => {
    const others = [set("old", { status: { availableReplicas: 2 } }), set("new", { status: { availableReplicas } })];
    expect(await healthOf(rolling, others, { policy: { readiness: { minAvailable } } })).toMatch(health);
  });
});

describe("StatefulSet", () => {
  const up = { replicas: 2, readyReplicas: 2, availableReplicas: 2, updateRevision: "new" };
  const down = { replicas: 1, updateRevision: "new" };
  const set = (status: JsonMap, spec: JsonMap = {}) => workload("StatefulSet", status, { spec });
  const member = (revision: string, container: JsonMap) =>
    podWith(container, ownedBy("StatefulSet"), { labels: { "controller-revision-hash": revision } });
  const refusal = event("StatefulSet", "FailedCreate", QUOTA, 200);
  table([
    ["rolled out", set({ ...up, updatedReplicas: 2 }), [], /^ready/],
    ["half updated", set({ ...up, updatedReplicas: 1 }), [], /^pending/],
    [
      "updated up to its partition",
      set({ ...up, updatedReplicas: 1 }, { updateStrategy: { rollingUpdate: { partition: 1 } } }),
      [],
      /^ready/,
    ],
    ["OnDelete", set(up, { updateStrategy: { type: "OnDelete" } }), [], /^ready/],
    ["OnDelete without pods", set({}, { updateStrategy: { type: "OnDelete" } }), [], /^pending/],
    ["a new pod crashes", set(down), [member("new", crashing(5))], /^failed/],
    ["stuck behind a broken old pod", set(down), [member("old", crashing(5))], /^pending 60s: stuck/],
    ["behind a slow old pod", set(down), [member("old", waiting("ContainerCreating"))], /^pending: stuck/],
    [
      "parallel, with a broken old pod",
      set(down, { podManagementPolicy: "Parallel" }),
      [member("old", crashing(5))],
      /^pending: 0 of 2/,
    ],
    ["over quota", set({}), [refusal], /^pending 60s.*quota/],
    [
      "over quota before its latest pod",
      set({ ...down, readyReplicas: 1 }),
      [refusal, member("new", {})],
      /^pending: 0 of 2/,
    ],
  ]);
});

describe("DaemonSet", () => {
  const up = { desiredNumberScheduled: 2, currentNumberScheduled: 2, numberAvailable: 2 };
  const revision = (image: string) =>
    live("apps/v1/ControllerRevision", ownedBy("DaemonSet"), {
      labels: { "controller-revision-hash": image },
      data: template(image),
    });
  const daemons = (image: string) => [
    revision("old"),
    revision("new"),
    podWith(crashing(5), ownedBy("DaemonSet"), { labels: { "controller-revision-hash": image } }),
  ];
  table([
    ["rolled out", workload("DaemonSet", { ...up, updatedNumberScheduled: 2 }), [], /^ready/],
    ["no node wants it", workload("DaemonSet", {}), [], /^ready/],
    ["OnDelete", workload("DaemonSet", up, { spec: { updateStrategy: { type: "OnDelete" } } }), [], /^ready/],
    ["a new pod crashes", workload("DaemonSet", up), daemons("new"), /^failed/],
    ["an old pod crashes", workload("DaemonSet", up), daemons("old"), /^pending: 0 of 2/],
    [
      "over quota",
      workload("DaemonSet", { desiredNumberScheduled: 2 }),
      [event("DaemonSet", "FailedCreate", QUOTA)],
      /^pending 60s/,
    ],
    [
      "over quota, under an old controller that then writes no status",
      workload("DaemonSet", { observedGeneration: 0 }),
      [event("DaemonSet", "FailedCreate", QUOTA)],
      /^pending 60s/,
    ],
  ]);
});

test("a refusal reads the same for each pod that meets it", async () => {
  const set = workload("DaemonSet", { desiredNumberScheduled: 2 });
  const refused = (message: string) => healthOf(set, [event("DaemonSet", "FailedCreate", message)]);
  expect(await refused(`(combined from similar events): Error creating: pods "a-2" is forbidden: ${QUOTA}`)).toBe(
    await refused(`Error creating: pods "a-1" is forbidden: ${QUOTA}`),
  );
});

describe("ReplicaSet", () => {
  table([
    ["available", workload("ReplicaSet", { replicas: 2, availableReplicas: 2 }), [], /^ready/],
    [
      "a pod crashes",
      workload("ReplicaSet", { replicas: 2 }),
      [podWith(crashing(5), ownedBy("ReplicaSet"))],
      /^failed/,
    ],
  ]);
});

describe("Job", () => {
  const job = (...parts: JsonMap[]) => live("batch/v1/Job", ...parts);
  const failedPod = podWith({ state: exited() }, ownedBy("Job"), { status: { phase: "Failed" } });
  table([
    ["running", job({ status: { active: 1, startTime: ago(5) } }), [], /^pending/],
    ["complete", job(conditions(["Complete", "True"])), [], /^ready/],
    ["complete, and being removed by its TTL", job(conditions(["Complete", "True"]), terminating), [], /^ready/],
    ["failed", job(conditions(["Failed", "True", { reason: "BackoffLimitExceeded" }])), [], /^failed: BackoffLimit/],
    ["bound to fail", job(conditions(["FailureTarget", "True"]), terminating), [], /^failed/],
    ["with retries left", job({ status: { failed: 1 } }), [failedPod], /^pending: .*exit code 7/],
    ["suspended", job({ spec: { suspend: true } }), [], /^unverified/],
    ["over quota", job(), [event("Job", "FailedCreate", QUOTA)], /^pending 60s/],
    ["running within its quota", job({ status: { active: 1 } }), [event("Job", "FailedCreate", QUOTA)], /^pending:/],
  ]);
});
