import { describe, expect, test } from "vitest";
import { dig } from "../../../src/model/json.js";
import type { KubeObject } from "../../../src/model/object.js";
import type { DeployOptions } from "../../../src/session/api.js";
import {
  type App,
  claim,
  configMap,
  crd,
  customResource,
  deployment,
  type Extra,
  kindOf,
  manifest,
  merge,
  namespace,
  newApp,
  newNamespace,
  newUser,
  service,
  startProxy,
  startWebhook,
  until,
} from "../../support/index.js";
import { buryRun } from "../resilience/stored-record.js";
import {
  appWithoutNamespace,
  duringPrompt,
  FINALIZER,
  KEEP,
  keepByConfig,
  liveUid,
  lossesOf,
  marked,
  own,
  words,
} from "./helpers.js";

const frozen = (value: string, extra: Extra = {}) => configMap("rates", { value }, { immutable: true, ...extra });

/** Deploys with `--force`, expects the first object to fail and to survive, and returns what was said about it. */
async function survives(shop: App, manifests: KubeObject[], options: Partial<DeployOptions> = {}): Promise<string> {
  const { kind, metadata } = manifests[0] as KubeObject;
  const uid = await liveUid(shop.cluster, kind, metadata.name);
  const run = await shop.deploy(manifests, { force: true, ...options });
  expect(await liveUid(shop.cluster, kind, metadata.name)).toBe(uid);
  expect(run.outcome).toBe("failed");
  expect(run.events.filter(({ type }) => type === "waiting")).toEqual([]);
  return words(run.step(`${kind}/${metadata.name}`).diagnostic);
}

describe.concurrent("--force deletes nothing", () => {
  test("when the replacement is invalid too", async () => {
    const shop = await newApp();
    await shop.deploy([deployment("web")], { wait: false });
    const labels = { tier: "front" };
    const moved = { selector: { matchLabels: labels }, template: { metadata: { labels } } };
    expect(await survives(shop, [deployment("web", { spec: { ...moved, replicas: -1 } })])).toContain("spec.replicas");
    expect(await survives(shop, [deployment("web", { spec: { ...moved, replicaz: 1 } })])).toContain("replicaz");
  });

  test("when a webhook denies the update in the server's own words", async () => {
    const shop = await newApp();
    await shop.deploy([configMap("rates")]);
    const message = 'ConfigMap "rates" is invalid: data: Forbidden: field is immutable';
    const details = { causes: [{ reason: "FieldValueForbidden", field: "data", message: "field is immutable" }] };
    const deny = { code: 422, reason: "Invalid", message, details };
    await startWebhook(shop.cluster, { operations: ["UPDATE"], review: () => ({ deny }) });
    expect(await survives(shop, [configMap("rates", { key: "other" })])).toContain(message);
  });

  test("when an admission policy denies the update as immutable", async () => {
    const shop = await newApp();
    await shop.deploy([configMap("rates")]);
    const [api, name] = ["admissionregistration.k8s.io/v1", shop.namespace];
    const matchConstraints = {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } },
      resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["UPDATE"] }],
    };
    const validations = [{ expression: "object.data == oldObject.data", message: "data: field is immutable" }];
    await shop.cluster.applyAll([
      manifest(api, "ValidatingAdmissionPolicy", name, { spec: { matchConstraints, validations } }),
      manifest(api, "ValidatingAdmissionPolicyBinding", name, {
        spec: { policyName: name, validationActions: ["Deny"] },
      }),
    ]);
    const changed = configMap("rates", { key: "other" });
    await until(async () => (await shop.plan([changed])).codes.length > 0);
    expect(await survives(shop, [changed])).toContain("data: field is immutable");
  });

  for (const operation of ["CREATE", "DELETE"] as const) {
    test(`when a webhook would deny the ${operation}`, async () => {
      const shop = await newApp();
      await shop.deploy([frozen("1")]);
      const deny = { code: 409, reason: "AlreadyExists", message: "not during the sale" };
      await startWebhook(shop.cluster, { operations: [operation], review: () => ({ deny }) });
      expect(await survives(shop, [frozen("2")])).toContain("not during the sale");
    });
  }

  test("when another Service has the replacement's address", async () => {
    const shop = await newApp();
    await shop.deploy([service("web")]);
    const clusterIP = dig(await shop.cluster.create(service("other")), "spec", "clusterIP");
    expect(await survives(shop, [service("web", { spec: { clusterIP } })])).toContain(clusterIP);
  });

  test("when the address is taken in another Namespace, and the user may read no IPAddress", async () => {
    const [shop, other] = await Promise.all([newApp(), newNamespace("other")]);
    await shop.deploy([service("web")]);
    const clusterIP = dig(await other.create(service("other")), "spec", "clusterIP");
    const moved = [service("web", { spec: { clusterIP } })];
    const edit = { role: "edit", namespace: shop.namespace };
    const listing = { rules: [{ apiGroups: [""], resources: ["services"], verbs: ["list"] }] };
    const [editor, lister] = await Promise.all([newUser([edit]), newUser([edit, listing])]);
    expect(await survives(shop.via(lister), moved)).toContain(`${clusterIP} is taken`);
    expect(await survives(shop.via(editor), moved)).toContain(`cannot tell whether ${clusterIP} is free`);

    // The server hands out addresses from the start of its range only when the rest is used up.
    const first = await other.request("GET", "/api/v1/namespaces/default/services/kubernetes");
    const free = String(dig(first, "spec", "clusterIP")).replace(/1$/, "7");
    const { changes } = await shop.via(lister).plan([service("web", { spec: { clusterIP: free } })], { force: true });
    expect(changes).toEqual({ "Service/web": "replace" });
  });

  test("that has finalizers", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1", FINALIZER)]);
    expect(await survives(shop, [frozen("2", FINALIZER)])).toContain("example.com/hold");
  });

  test("that holds data, until that is allowed too", async () => {
    const shop = await newApp();
    await shop.deploy([claim("data")]);
    const shared = claim("data", { spec: { accessModes: ["ReadWriteMany"] } });
    expect(await survives(shop, [shared])).toContain("--allow-delete PersistentVolumeClaim/data");
    const run = await shop.deploy([shared], { force: true, allowDelete: ["pvc/data"] });
    expect([run.changes, run.outcome]).toEqual([{ "PersistentVolumeClaim/data": "replace" }, "succeeded"]);
  });

  test("that was adopted", async () => {
    const shop = await newApp();
    await shop.cluster.create(frozen("1"));
    expect(await survives(shop, [frozen("2")])).toContain("existed before this app");
  });

  test("that is kept, even by a mark added while the prompt is open", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1")]);
    const allowDelete = ["ConfigMap"];
    expect(await survives(shop, [frozen("2", KEEP)], { allowDelete })).toContain("kept");
    const approve = duringPrompt(() => shop.cluster.patch("ConfigMap", "rates", { metadata: KEEP }));
    expect(await survives(shop, [frozen("2")], { allowDelete, approve })).toContain("kept");
  });

  test("that the plan showed as an update", async () => {
    const shop = await newApp();
    await shop.deploy([configMap("rates")]);
    const approve = duringPrompt(() => shop.cluster.patch("ConfigMap", "rates", { immutable: true }));
    expect(await survives(shop, [configMap("rates", { key: "other" })], { approve })).toContain("Deploy again");
  });

  test("that owns a kept object", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1"), configMap("ledger", {}, KEEP)]);
    await own(shop.cluster, ["ConfigMap", "rates"], ["ConfigMap", "ledger"]);
    expect(await survives(shop, [frozen("2"), configMap("ledger", {}, KEEP)])).toContain("ConfigMap/ledger");
  });

  test("that holds the app's record", async () => {
    const shop = appWithoutNamespace();
    const home = (round: string) => namespace(shop.namespace, { labels: { round }, ...marked({ replace: "always" }) });
    await shop.deploy([home("1")]);
    expect(await survives(shop, [home("2")], { timeoutMs: 5_000 })).toContain("record");
  });
});

describe.concurrent("replacing a CRD", () => {
  const options = { force: true, allowDelete: ["crd"] };
  const rescoped = (definition: KubeObject) => merge(definition, { spec: { scope: "Cluster" } });

  test("takes along only the instances that the plan listed", async () => {
    const [shop, widgets] = [await newApp(), crd()];
    await shop.deploy([widgets]);
    await shop.cluster.create(customResource(widgets, "listed"));
    expect(lossesOf((await shop.plan([rescoped(widgets)], options)).plan.changes[0])).toEqual(["Widget/listed"]);
    const approve = duringPrompt(() => shop.cluster.create(customResource(widgets, "late")));
    expect(await survives(shop, [rescoped(widgets)], { ...options, approve })).toContain("late");
    expect(await shop.cluster.names(kindOf(widgets))).toEqual(["late", "listed"]);
  });

  test("is refused for an instance that Config keeps", async () => {
    const [shop, widgets] = [await newApp(), crd()];
    const kept = [customResource(widgets, "precious"), keepByConfig("precious")];
    await shop.deploy([widgets, ...kept]);
    const always = merge(widgets, { metadata: marked({ replace: "always" }) });
    expect(await survives(shop, [always, ...kept], options)).toContain("precious");
  });
});

describe.concurrent("between the delete and the create", () => {
  test("a rejected replacement brings the original back, still ours field by field", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1", { labels: { old: "yes" } })]);
    await startWebhook(shop.cluster, {
      operations: ["CREATE"],
      review: ({ dryRun, object }) =>
        !dryRun && dig(object, "data", "value") === "2" ? { deny: "on second thoughts" } : {},
    });
    const run = await shop.deploy([frozen("2")], { force: true });
    expect(run.codes).toEqual(["replace-failed"]);
    expect(words(run.diagnostics[0])).toMatch(/on second thoughts.*original was restored/s);

    await shop.deploy([frozen("1")]);
    const restored = await shop.cluster.get("ConfigMap", "rates");
    expect([restored?.data, restored?.metadata.labels?.old]).toEqual([{ value: "1" }, undefined]);
  });

  test("it says so when the original cannot be restored either", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1")]);
    await startWebhook(shop.cluster, {
      operations: ["CREATE"],
      review: ({ dryRun }) => (dryRun ? {} : { deny: "closed" }),
    });
    const run = await shop.deploy([frozen("2")], { force: true });
    expect(words(run.diagnostics[0])).toMatch(/Restoring the original failed.*does not exist now/s);
  });

  test("a kill is healed by the next run, without --force", async () => {
    const shop = await newApp();
    await shop.deploy([frozen("1")]);
    const proxy = await startProxy({
      hook: ({ write, method, resource }) =>
        write && method === "PATCH" && resource === "configmaps" ? "hang" : undefined,
    });
    const command = await shop
      .via(proxy)
      .startDavit(["deploy", "-f", "-", "--force", "--yes"], { stdin: [frozen("2")] });
    await shop.cluster.untilGone("ConfigMap", "rates");
    command.kill("SIGKILL");
    await command.result;
    await buryRun(proxy, shop);

    const run = await shop.deploy([frozen("2")]);
    expect([run.changes, run.outcome]).toEqual([{ "ConfigMap/rates": "create" }, "succeeded"]);
  });
});
