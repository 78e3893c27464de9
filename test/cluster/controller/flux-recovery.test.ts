import { beforeAll, describe, expect, test } from "vitest";
import { kubeconfigText } from "../../../src/sandbox/kubeconfig.js";
import { deleteParts, listParts } from "../../../src/state/blobs.js";
import { readHead } from "../../../src/state/record.js";
import {
  claim,
  configMap,
  connectTo,
  davit,
  eventually,
  job,
  merge,
  sandbox,
  secret,
  until,
} from "../../support/index.js";
import {
  applied,
  conditions,
  GROUP,
  home,
  KIND,
  newTenant,
  SHARD,
  shard,
  startFluxController,
} from "./flux-harness.js";
import type { Controller } from "./harness.js";

let controller: Controller;

beforeAll(async () => {
  controller = await startFluxController();
});

const prices = (key: string) => configMap("prices", { key });
const crashing = job("seed", { script: { crash: "true" } });
const ids = (status) => status.inventory.entries.map(({ id }) => id.split("_")[1]);

async function newShop(objects, spec = {}, options = {}) {
  const tenant = await newTenant();
  const { client, namespace } = tenant;
  const app = `flux.${namespace}.shop`;
  const annotate = (values) => {
    const annotations = Object.entries(values).map(([name, value]) => [`controller.davit.dev/${name}`, value]);
    return client.patch(KIND, "shop", { metadata: { annotations: Object.fromEntries(annotations) } });
  };
  const label = (value: string) => client.patch(KIND, "shop", { metadata: { labels: { [SHARD]: value } } });
  const leave = async () => {
    const gauge = `davit_kustomization_ready{namespace="${namespace}"`;
    await label("davit-elsewhere");
    await until(async () => !(await (await controller.get("/metrics")).text()).includes(gauge));
  };
  await client.apply(secret("access", { value: kubeconfigText(sandbox) }));
  await tenant.publish("one", { "shop/a.yaml": objects });
  await tenant.kustomization("shop", spec);
  await annotate(options);
  await tenant.says("shop", applied("one"));
  await tenant.reconcile("shop");
  return {
    ...tenant,
    app,
    annotate,
    value: async () => (await client.get("ConfigMap", "prices"))?.data.key,
    async history() {
      const { head } = await readHead(await connectTo(), { namespace: home.namespace, name: app });
      return head.revisions.map(({ operation, outcome }) => `${operation} ${outcome}`);
    },
    leave,
    /**
     * A trip to another of davit's shards leaves the controller with no more memory of it than a restart does. Only the
     * new worker can act on what is done `meanwhile`.
     */
    async restart(meanwhile = async () => {}) {
      await leave();
      await meanwhile();
      await label(shard);
    },
  };
}

const rollsBack = { "rollback-on-failure": "true" };

describe.concurrent("a Kustomization's bad revision", () => {
  test("is rolled back with its inventory, and a restart does not try it again", async () => {
    const substituteFrom = [{ kind: "ConfigMap", name: "vars", optional: true }];
    const shop = await newShop([prices("1")], { wait: true, postBuild: { substituteFrom } }, rollsBack);
    await shop.publish("two", { "shop/a.yaml": [prices("2"), configMap("new"), crashing] });
    const status = await shop.says("shop", /rolled-back/);
    expect(ids(status)).toEqual(["prices"]);
    expect(conditions(status)).toContain("Stalled=True RolledBack");

    // The repair is the last step of the new worker's first reconcile, which by then has read the variables.
    await shop.restart(() => shop.client.delete("ConfigMap", "prices"));
    await until(async () => (await shop.value()) === "1");
    const tried = ["deploy failed", "rollback succeeded"];
    expect(await shop.history()).toEqual(["deploy succeeded", ...tried]);
    expect((await shop.client.get(KIND, "shop")).status).toEqual(status);
    await shop.client.apply(configMap("vars"));
    await eventually(async () => expect(await shop.history()).toEqual(["deploy succeeded", ...tried, ...tried]));
  });

  test("is rolled back except for its claim, which is still in the source", async () => {
    const shop = await newShop([prices("1")], { wait: true }, rollsBack);
    await shop.publish("two", { "shop/a.yaml": [prices("2"), claim("data"), crashing] });
    expect(ids(await shop.says("shop", /rolled-back/))).toEqual(["data", "prices"]);
    expect(await shop.value()).toBe("1");
    expect((await shop.client.get("PersistentVolumeClaim", "data")).metadata.deletionTimestamp).toBeUndefined();
  });

  test("is rolled back without prune, and what it dropped is still a member", async () => {
    const shop = await newShop([prices("1")], { wait: true, prune: false }, rollsBack);
    await shop.publish("two", { "shop/a.yaml": [crashing] });
    expect(ids(await shop.says("shop", /rolled-back/))).toEqual(["prices", "seed"]);
    await shop.restart(() => shop.client.delete("ConfigMap", "prices"));
    await until(async () => (await shop.value()) === "1");
  });

  test("is rolled back if a health check fails, before it has pruned anything", async () => {
    const spec = {
      healthChecks: [{ apiVersion: "v1", kind: "ConfigMap", name: "prices" }],
      healthCheckExprs: [{ apiVersion: "v1", kind: "ConfigMap", current: "true", failed: "data.key == '2'" }],
    };
    const shop = await newShop([prices("1"), configMap("old")], spec, rollsBack);
    const { uid } = (await shop.client.get("ConfigMap", "old")).metadata;
    await shop.publish("two", { "shop/a.yaml": [prices("2")] });
    const status = await shop.says("shop", /^HealthCheckFailed: /);
    expect([await shop.value(), ids(status)]).toEqual(["1", ["old", "prices"]]);
    expect((await shop.client.get("ConfigMap", "old")).metadata.uid).toBe(uid);
    expect(await shop.history()).toEqual(["deploy succeeded", "deploy failed", "rollback succeeded"]);
    expect(status.history).toMatchObject([
      { lastReconciledStatus: "HealthCheckFailed", totalReconciliations: 1, metadata: { revision: "two" } },
      { lastReconciledStatus: "ReconciliationSucceeded", digest: expect.stringMatching(/^sha256:[0-9a-f]{64}$/) },
    ]);
  });

  test("runs its Job as often as job-retries says, which takes effect at once", async () => {
    const shop = await newShop([prices("1")], { wait: true }, { "job-retries": "0" });
    /** Returns the UID of a Job other than `earlier`, once the status says that it has failed. */
    const failedRun = async (earlier?: string) => {
      const { metadata } = await shop.client.until("Job", "seed", ({ metadata }) => metadata.uid !== earlier);
      await shop.says("shop", /^\w+Failed: .*Job\/seed/);
      return metadata.uid;
    };
    await shop.publish("two", { "shop/a.yaml": [prices("1"), crashing] });
    const first = await failedRun();
    // This also clears the first failure from the status, where it could pass for the second.
    await shop.annotate({ "job-retries": "once" });
    await shop.says("shop", /^InvalidSpec: .*job-retries must be a whole number/);
    await shop.annotate({ "job-retries": "1" });
    const second = await failedRun(first);
    // The next retry is an hour away, and a restart brings it forward.
    await shop.restart();
    expect(conditions(await shop.says("shop", /It ran 2 times/))).toContain("Stalled=True RetriesExhausted");
    expect((await shop.client.get("Job", "seed")).metadata.uid).toBe(second);
    expect(await shop.history()).toEqual(["deploy succeeded", "deploy failed"]);
  });

  test("gets nothing from a revision that went to another cluster", async () => {
    const shop = await newShop([prices("1")], { kubeConfig: { secretRef: { name: "access" } } });
    await shop.kustomization("shop", { path: "nowhere" });
    await shop.says("shop", /^ArtifactFailed: /);
    await shop.client.delete("ConfigMap", "prices");
    await shop.reconcile("shop");
    expect(await shop.value()).toBeUndefined();

    await shop.publish("two", { "nowhere/a.yaml": [configMap("local")] });
    await shop.says("shop", applied("two"));
    await shop.kustomization("shop", { suspend: true });
    const { stdout, stderr } = await davit(["rollback", "-a", shop.app, "-n", home.namespace, "--yes"]);
    expect(stdout + stderr).toContain("Revision 1 was deployed to another cluster.");
    expect(await shop.value()).toBeUndefined();
  });

  test("does not bring back davit's last revision if kustomize-controller has applied a later one", async () => {
    const shop = await newShop([prices("1")]);
    const { client } = shop;
    await shop.leave();
    await client.patch("ConfigMap", "prices", { data: { key: "2" } });
    const [own] = (await client.get(KIND, "shop")).status.history;
    const history = [{ ...own, digest: "sha256:2", metadata: { revision: "two" } }, own];
    await client.patch(KIND, "shop", { status: { history } }, { subresource: "status" });
    await shop.kustomization("shop", { path: "nowhere" });
    await shop.says("shop", /^ArtifactFailed: /);
    await shop.reconcile("shop");
    expect(await shop.value()).toBe("2");
  });
});

test.concurrent("checks for drift share one list of the records' parts, and still notice a lost one", async () => {
  const shop = await newShop([prices("1")], { interval: "1s" });
  const [connection, app] = [await connectTo(), { namespace: home.namespace, name: shop.app }];
  const parts = async () => (await listParts(connection, app)).map(({ metadata }) => metadata.name);
  const requests = () => controller.log().flatMap(({ path }) => (path?.includes(shop.app) ? [path] : []));
  // Three checks in a row read the record, and ask nothing else about the app.
  await eventually(() =>
    expect(requests().slice(-3)).toEqual(Array(3).fill(expect.stringMatching(/\/davit\.[^/?]+$/))),
  );
  await deleteParts(connection, app, await parts());
  await until(async () => (await parts()).length > 0);
  await shop.leave();
});

test.concurrent("WaitForTermination holds a Kustomization until its objects are gone, and Delete does not", async () => {
  const held = merge(prices("1"), { metadata: { finalizers: ["example.com/hold"] } });
  const [patient, hasty] = await Promise.all(
    ["WaitForTermination", "Delete"].map((deletionPolicy) => newShop([held], { deletionPolicy, prune: false })),
  );
  for (const { client } of [patient, hasty]) await client.delete(KIND, "shop");
  await hasty.client.untilGone(KIND, "shop");
  expect((await hasty.client.get("ConfigMap", "prices")).metadata.deletionTimestamp).toBeDefined();
  await patient.says("shop", /waiting on .*ConfigMap\/prices/);
  for (const { client } of [patient, hasty])
    await client.patch("ConfigMap", "prices", { metadata: { finalizers: null } });
  await patient.client.untilGone(KIND, "shop");
  expect([await patient.client.names("ConfigMap", `${GROUP}/name`), await patient.record("shop")]).toEqual([
    [],
    undefined,
  ]);
});
