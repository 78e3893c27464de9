import { beforeAll, describe, expect, test } from "vitest";
import {
  cluster,
  configMap,
  job,
  manifest,
  namespace as namespaceObject,
  secret,
  startWebhook,
  unique,
} from "../../support/index.js";
import {
  applied,
  conditions,
  GROUP,
  KIND,
  newTenant,
  RBAC,
  SHARD,
  shard,
  startFluxController,
} from "./flux-harness.js";
import { untilAllowed } from "./harness.js";

beforeAll(async () => {
  await startFluxController();
});

/** The tenant's account may do anything. */
async function newAdmin() {
  const tenant = await newTenant();
  const { namespace } = tenant;
  await cluster.apply(
    manifest(`${RBAC}/v1`, "ClusterRoleBinding", namespace, {
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", name: "tenant", namespace }],
    }),
  );
  await untilAllowed(cluster, `system:serviceaccount:${namespace}:tenant`, { verb: "create", resource: "namespaces" });
  return tenant;
}

const blocked = { dependsOn: [{ name: "missing" }] };

/** Deploys the objects with `shop`, beside a Kustomization `late` that applies nothing until its spec changes. */
async function deployShop(tenant, objects, spec = {}) {
  await tenant.publish("one", { "shop/a.yaml": objects, "late/a.yaml": [] });
  await tenant.kustomization("shop", spec);
  await tenant.kustomization("late", blocked);
  await Promise.all([tenant.says("shop", applied("one")), tenant.says("late", /^DependencyNotReady/)]);
}

describe.concurrent("an object that another Kustomization lists", () => {
  const uids = async ({ client }) =>
    Object.fromEntries(
      (await client.list("ConfigMap", `${GROUP}/name`)).map(({ metadata }) => [metadata.name, metadata.uid]),
    );
  const remove = async ({ client }, name: string) => {
    await client.delete(KIND, name);
    await client.untilGone(KIND, name);
  };

  test.each([
    ["active", {}],
    ["suspended", { suspend: true }],
  ])("outlives a rename although the old one took it back, if the new one is %s", async (_, spec) => {
    const tenant = await newTenant();
    const owner = async () => (await tenant.client.get("ConfigMap", "prices")).metadata.labels[`${GROUP}/name`];
    await tenant.publish("one", { "shop/a.yaml": [configMap("prices")] });
    for (const name of ["old", "new"]) {
      await tenant.kustomization(name, { path: "shop" });
      await tenant.says(name, applied("one"));
    }
    const before = await uids(tenant);
    await tenant.kustomization("new", { path: "shop", deletionPolicy: "Delete", ...spec });
    await tenant.says("new", applied("one"));
    await tenant.reconcile("old");
    expect(await owner()).toBe("old");
    await remove(tenant, "old");
    expect(await uids(tenant)).toEqual(before);
    expect(await owner()).toBe("new");

    await tenant.kustomization("new", { path: "nowhere" });
    await remove(tenant, "new");
    expect(await uids(tenant)).toEqual({});
  });

  test("is not pruned before that one has applied it, or even exists, unless its account or cluster differs", async () => {
    const [tenant, stranger] = await Promise.all([newTenant(), newTenant()]);
    const { namespace } = tenant;
    const sourceRef = { kind: "ExternalArtifact", name: "repo", namespace };
    const [moved, split, coveted, dropped] = ["moved", "split", "coveted", "dropped"].map((name) => configMap(name));
    await tenant.publish("one", { "shop/a.yaml": [moved, split, coveted], "late/a.yaml": [dropped] });
    await tenant.kustomization("shop");
    await tenant.kustomization("late");
    await Promise.all(["shop", "late"].map((name) => tenant.says(name, applied("one"))));
    const before = await uids(tenant);
    await tenant.kustomization("late", blocked);
    await stranger.kustomization("thief", { ...blocked, sourceRef, targetNamespace: namespace });
    await tenant.kustomization("neighbour", { ...blocked, path: "thief", serviceAccountName: "other" });
    await tenant.kustomization("remote", { ...blocked, path: "thief", kubeConfig: { secretRef: { name: "access" } } });
    for (const name of ["late", "neighbour", "remote"]) await tenant.says(name, /^DependencyNotReady/);
    await stranger.says("thief", /^DependencyNotReady/);

    const child = manifest(`${GROUP}/v1`, "Kustomization", "child", {
      labels: { [SHARD]: shard },
      spec: { sourceRef, path: "child", targetNamespace: namespace, interval: "1h", prune: true },
    });
    const files = { "shop/a.yaml": [], "child/a.yaml": [split], "thief/a.yaml": [coveted] };
    await tenant.publish("two", { ...files, "late/a.yaml": [moved, child] });
    expect((await tenant.says("shop", applied("two"))).inventory.entries).toEqual([]);
    expect(await uids(tenant)).toEqual({ ...before, coveted: undefined });

    await tenant.publish("three", { ...files, "late/a.yaml": [moved] });
    await tenant.client.apply(child);
    await tenant.kustomization("late");
    for (const name of ["late", "child"]) {
      expect((await tenant.says(name, applied("three"))).inventory.entries).toHaveLength(1);
    }
    expect(await uids(tenant)).toEqual({ moved: before.moved, split: before.split });
  });

  test("keeps its fields whichever API version it was applied in, and its versioned name", async () => {
    const tenant = await newAdmin();
    const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
    const objects = [
      manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", {
        spec: { scaleTargetRef, maxReplicas: 3, targetCPUUtilizationPercentage: 35 },
      }),
      configMap("prices", {}, { annotations: { "davit.dev/versioned": "true" } }),
      secret("db"),
    ];
    const read = async () => {
      const { spec, metadata } = await tenant.client.get("HorizontalPodAutoscaler", "web");
      const { fieldsV1 } = metadata.managedFields.find(({ manager }) => manager === "davit");
      return { uids: await uids(tenant), spec, fieldsV1, data: (await tenant.client.get("Secret", "db")).data };
    };
    await deployShop(tenant, objects);
    const before = await read();
    await tenant.publish("two", { "shop/a.yaml": [], "late/a.yaml": objects });
    await tenant.says("shop", applied("two"));
    expect(await read()).toEqual(before);
    await tenant.kustomization("late");
    expect((await tenant.says("late", applied("two"))).inventory.entries).toHaveLength(3);
    expect(await read()).toEqual(before);
  });

  test("stays if it cannot be handed over, and does not stop the rest", async () => {
    const tenant = await newTenant();
    const { client } = tenant;
    await deployShop(tenant, [configMap("moved")]);
    const { moved } = await uids(tenant);
    let isFrozen = true;
    await startWebhook(client, {
      review: ({ name }) => (isFrozen && name === "moved" ? { deny: "It is frozen." } : {}),
    });
    await tenant.publish("two", { "shop/a.yaml": [configMap("new")], "late/a.yaml": [configMap("moved")] });
    const status = await tenant.says("shop", /It is frozen/);
    expect(await uids(tenant)).toEqual({ moved, new: expect.any(String) });
    expect(conditions(status)).toContain("Ready=False PruneFailed");
    isFrozen = false;
    expect((await tenant.reconcile("shop")).inventory.entries).toHaveLength(1);
    await tenant.says("shop", applied("two"));
    expect((await client.get("ConfigMap", "moved")).metadata).toMatchObject({
      uid: moved,
      labels: { [`${GROUP}/name`]: "late" },
    });
  });

  test("does not stop a rollback or a repair of the Kustomization that it leaves", async () => {
    const tenant = await newTenant();
    const { client } = tenant;
    const prices = (key: string) => configMap("prices", { key });
    await deployShop(tenant, [prices("1"), configMap("moved")], { wait: true });
    const annotations = { "controller.davit.dev/rollback-on-failure": "true" };
    await client.patch(KIND, "shop", { metadata: { annotations } });
    await tenant.reconcile("shop");
    const before = await uids(tenant);
    const crashing = job("seed", { script: { crash: "true" } });
    await tenant.publish("two", { "shop/a.yaml": [prices("2"), crashing], "late/a.yaml": [configMap("moved")] });
    expect(JSON.stringify(await tenant.says("shop", /rolled-back/))).not.toContain("The rollback failed");
    expect((await client.get("ConfigMap", "prices")).data.key).toBe("1");
    expect(await uids(tenant)).toEqual(before);
    await tenant.publish("three", { "shop/a.yaml": "{", "late/a.yaml": [configMap("moved")] });
    await tenant.says("shop", /^BuildFailed/);
    await client.delete("ConfigMap", "prices");
    await tenant.reconcile("shop");
    expect((await client.get("ConfigMap", "prices")).data.key).toBe("1");
  });

  test.each([
    ["at once", []],
    ["one by one", ["b"]],
  ])("stays if it is a Namespace that all of its sharers leave %s", async (_, later) => {
    const tenant = await newAdmin();
    const shared = namespaceObject(unique("shared"));
    const sharers = ["a", "b", "c"];
    const spec = { targetNamespace: undefined };
    const read = async () => (await cluster.get("Namespace", shared.metadata.name))?.metadata;
    const files = (objects) => Object.fromEntries(sharers.map((each) => [`${each}/a.yaml`, objects]));
    await tenant.publish("one", { ...files([shared]), "late/a.yaml": [] });
    await tenant.kustomization("late", { ...spec, ...blocked });
    for (const each of sharers) {
      await tenant.kustomization(each, spec);
      await tenant.says(each, applied("one"));
    }
    const { uid } = await read();
    for (const each of later) {
      await tenant.kustomization(each, { ...spec, ...blocked });
      await tenant.says(each, /^DependencyNotReady/);
    }
    await tenant.publish("two", { ...files([]), "late/a.yaml": [shared] });
    for (const each of [...sharers.filter((name) => !later.includes(name)), ...later, "late"]) {
      await tenant.kustomization(each, spec);
      await tenant.says(each, applied("two"));
      expect([(await read())?.uid, (await read())?.deletionTimestamp]).toEqual([uid, undefined]);
    }
    await remove(tenant, "late");
    expect(await read()).toSatisfy((metadata) => !metadata || metadata.deletionTimestamp);
  });
});
