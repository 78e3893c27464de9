import { expect, test } from "vitest";
import { configMap, deployment, startProxy } from "../../support/index.js";
import { jsonLines } from "../cli/helpers.js";
import { corruptPart } from "../resilience/stored-record.js";
import { newProject, outcomes } from "./fixture.js";

test.concurrent("a plan of six apps sends no more lists and access reviews than one of two", async () => {
  const count = async (size: number) => {
    const [project, proxy] = [await newProject(), await startProxy()];
    const names = Array.from({ length: size }, (_, index) => `app-${index}`);
    project.write(Object.fromEntries(names.map((name) => [name, { objects: [deployment(name)] }])));
    await (await project.open(proxy.kubeconfig)).plan();
    return proxy.requests.filter(({ resource, name, status = 500 }) => resource && !name && status < 300).length;
  };
  expect(await count(6)).toBe(await count(2));
});

test.concurrent("apps that change only an image share one look at the webhooks, in place of their dry runs", async () => {
  const project = await newProject();
  // Other tests have webhooks on this sandbox, and any of those would rule the prediction out.
  const proxy = await startProxy({
    hook: ({ path, resource }) =>
      resource && path.includes("/admissionregistration.k8s.io/")
        ? { status: 200, body: { kind: "List", items: [] } }
        : undefined,
  });
  const deploy = async (image: string) => {
    project.write({ a: { objects: [deployment("a", { image })] }, b: { objects: [deployment("b", { image })] } });
    proxy.requests.length = 0;
    return (await project.open(proxy.kubeconfig)).deploy({ wait: false });
  };
  await deploy("example.invalid/app:1");
  const { apps } = await deploy("example.invalid/app:2");
  expect(apps.map(({ run }) => run?.steps)).toMatchObject(Array(2).fill([{ action: "update", outcome: "applied" }]));
  expect(proxy.requests.filter(({ resource }) => resource === "mutatingwebhookconfigurations")).toHaveLength(1);
  expect(proxy.requests.filter(({ dryRun }) => dryRun)).toEqual([]);
});

test.concurrent("an app that waits does not keep the apps behind it from starting", async () => {
  const project = await newProject();
  // Together these fill the run. Each waits for the one object of the last app, which also holds back its writes.
  const annotations = { "davit.dev/depends-on": "ConfigMap/gate" };
  const waiting = Array.from({ length: 8 }, (_, app) => {
    const objects = Array.from({ length: 60 }, (_, index) => configMap(`c-${app}-${index}`));
    return [
      `app-${app}`,
      { objects: objects.map((each) => ({ ...each, metadata: { ...each.metadata, annotations } })) },
    ];
  });
  project.write({ ...Object.fromEntries(waiting), last: { objects: [configMap("gate")] } });
  const stop = new AbortController();
  const started: string[] = [];
  const result = await (await project.open()).deploy({
    signal: stop.signal,
    onEvent(event) {
      if (event.type === "waiting" && started.length === 0) started.push("a wait");
      if (event.type === "acting" && event.app.name === "last" && started.push("last")) stop.abort();
    },
  });
  expect([started, result.outcome]).toEqual([["a wait", "last"], "interrupted"]);
});

test.concurrent("a deploy without changes stores an app's corrupt part again", async () => {
  const project = await newProject();
  project.write({ web: { objects: [configMap("web")] } });
  const open = await project.open();
  await open.deploy();
  const [part = ""] = (await project.cluster.names("Secret")).filter((name) => name.startsWith("davit.web."));
  await corruptPart(project, part);
  const repaired = await open.deploy();
  expect(outcomes(repaired)).toEqual({ web: "succeeded" });
  expect(repaired.plan.clusters[0]?.apps[0]?.plan.diagnostics).toMatchObject([{ code: "record-part-missing" }]);
  expect((await open.plan()).clusters[0]?.apps[0]?.plan.diagnostics).toEqual([]);
});

test.concurrent("a project's events and status match their schemas", async () => {
  const project = await newProject();
  project.write({
    web: { objects: [configMap("web")] },
    bad: { objects: [configMap("Not_Valid")] },
    later: { objects: [configMap("later")], dependsOn: ["bad"] },
  });
  const events = jsonLines((await project.davit("deploy", "-e", "dev", "-y", "-o", "json")).stdout, "project-event");
  const ended = events.filter(({ type }) => type === "app-finished").map(({ outcome }) => outcome);
  expect(ended.sort()).toEqual(["failed", "skipped", "succeeded"]);
  expect([events[0].type, events.at(-1).type]).toEqual(["project-planned", "project-finished"]);
  const [{ clusters }] = jsonLines((await project.davit("status", "-e", "dev", "-o", "json")).stdout, "project-status");
  expect(clusters[0].missing).toContainEqual({ name: "later", namespace: project.cluster.namespace });
  expect(JSON.stringify(clusters[0].apps)).toContain('"state":"ready"');
  const refused = await project.davit("deploy", "-e", "none", "-y", "-o", "json");
  expect(jsonLines(refused.stdout, "project-event")).toMatchObject([{ type: "error" }]);
});
