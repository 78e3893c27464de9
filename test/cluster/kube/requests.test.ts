import { describe, expect, test } from "vitest";
import { connectCluster } from "../../../src/kube/connect.js";
import type { KubeObject } from "../../../src/model/object.js";
import { CRDS, definedResources, NAMESPACES, type Resource, SECRETS } from "../../../src/model/rest-mapper.js";
import {
  cleanUp,
  configMap,
  connectTo,
  crd,
  customResource,
  kubectl,
  manifest,
  newNamespace,
  run,
  sandbox,
  secret,
  tempFile,
  unique,
  until,
} from "../../support/index.js";
import { startProxy } from "../../support/proxy.js";
import { startWebhook } from "../../support/webhook.js";

const cluster = await connectTo();
const shop = await newNamespace("requests");
const { namespace } = shop;
const CONFIG_MAPS = await shop.resource("ConfigMap");
const whoAmI = ["POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}] as const;

describe.concurrent("requests", () => {
  test("an object goes through its whole life", async () => {
    const address = { namespace, name: "life" };
    const object = configMap("life", { a: "1" }, { namespace, metadata: { finalizers: ["example.com/hold"] } });
    await cluster.create(CONFIG_MAPS, object, { dryRun: true });
    expect(await cluster.get(CONFIG_MAPS, address)).toBeUndefined();

    const applied = await cluster.apply(CONFIG_MAPS, object);
    expect(applied.metadata.managedFields).toMatchObject([{ manager: "davit", operation: "Apply" }]);
    await cluster.update(CONFIG_MAPS, { ...applied, data: { a: "2" } }, { manager: "other" });
    await cluster.patch(CONFIG_MAPS, address, { type: "merge", body: { data: { b: "3" } } });
    expect((await cluster.apply(CONFIG_MAPS, object, { force: true })).data).toEqual({ a: "1", b: "3" });

    await cluster.delete(CONFIG_MAPS, address, { dryRun: true });
    expect((await shop.get("ConfigMap", "life"))?.metadata.deletionTimestamp).toBeUndefined();
    expect(await cluster.delete(CONFIG_MAPS, address, { uid: applied.metadata.uid })).toBe("terminating");
    await cluster.patch(CONFIG_MAPS, address, { type: "json", body: [{ op: "remove", path: "/metadata/finalizers" }] });
    expect(await cluster.delete(CONFIG_MAPS, address)).toBe("gone");
    expect(await shop.get("ConfigMap", "life")).toBeUndefined();
  });

  test("any text survives an apply, which the server reads as YAML", async () => {
    const characters = Array.from({ length: 0x100 }, (_, code) => String.fromCharCode(code)).join("");
    const data = { text: `${characters} \u2028 \u2029 \ufeff\ufffd\ufffe\uffff 😀 \\/ # : `, big: "é".repeat(350_000) };
    await cluster.apply(CONFIG_MAPS, configMap("text", data, { namespace }));
    expect((await shop.get("ConfigMap", "text"))?.data).toEqual(data);
  });

  test("a name may hold what URLs reserve, but may not lead elsewhere", async () => {
    const roles = await shop.resource("Role");
    const name = "system:a b?c#d+é";
    await cluster.apply(roles, manifest("rbac.authorization.k8s.io/v1", "Role", name, { namespace }));
    for (const bad of ["", ".", "..", "a/b"]) {
      await expect(cluster.delete(roles, { namespace, name: bad })).rejects.toMatchObject({
        failure: { type: "invalid" },
      });
      await expect(cluster.get(roles, { namespace: bad, name })).rejects.toMatchObject({
        failure: { type: "invalid" },
      });
    }
    expect(await shop.names("Role")).toEqual([name]);
  });

  test("a new kind is discovered, keeps long integers and has its columns", async () => {
    const definition = crd("Gauge", { readyColumn: true });
    const [defined] = definedResources(definition) as [Resource];
    await cluster.apply(CRDS, definition);
    const gauges = await until(async () => (await cluster.discover()).find(defined));
    expect(gauges).toMatchObject({ plural: "gauges", namespaced: true, subresources: ["status"] });

    await cluster.apply(gauges, customResource(definition, "one", { namespace, spec: { size: 9007199254740993n } }));
    expect(await cluster.list(gauges, { namespace })).toMatchObject([
      { kind: "Gauge", spec: { size: 9007199254740993n } },
    ]);
    expect((await cluster.tableColumns(gauges, namespace)).map(({ name }) => name)).toEqual(["Name", "Ready"]);
  });

  test("a list reads every page, and starts over when its token has expired", async () => {
    const many = await newNamespace("pages");
    const names = Array.from({ length: 510 }, (_, i) => `s-${1000 + i}`);
    await Promise.all(
      names.map((name) => cluster.create(SECRETS, secret(name, undefined, { namespace: many.namespace }))),
    );
    const proxy = await startProxy();
    const through = await connectTo(proxy);
    const scope = { namespace: many.namespace };
    const namesOf = (objects: KubeObject[]) => objects.map(({ metadata }) => metadata.name);

    const listed = await through.list(SECRETS, { ...scope, metadataOnly: true });
    expect(namesOf(listed)).toEqual(names);
    expect(listed[0]).toEqual({ apiVersion: "v1", kind: "Secret", metadata: expect.anything() });
    expect(proxy.requests).toHaveLength(2);

    proxy.hook = ({ query }) => (query.has("continue") ? { status: 410, reason: "Expired" } : undefined);
    expect(namesOf(await through.list(SECRETS, scope))).toEqual(names);
  });

  test("warnings reach the view that caused them, with their object", async () => {
    const watched = await newNamespace("warn");
    const warnings = ['a "quoted", \\ text', "größer"];
    await startWebhook(watched, { review: () => ({ warnings }) });
    const heard: unknown[] = [];
    const view = cluster.with({ onWarning: (text, about) => heard.push([text, about?.kind, about?.name]) });
    await view.apply(CONFIG_MAPS, configMap("loud", {}, { namespace: watched.namespace }));
    await view
      .with({ onWarning: undefined })
      .apply(CONFIG_MAPS, configMap("quiet", {}, { namespace: watched.namespace }));
    expect(heard).toEqual(warnings.map((text) => [text, "ConfigMap", "loud"]));
  });
});

describe.concurrent("identity", () => {
  async function connectAs(user: object) {
    const config = JSON.parse(await kubectl(["config", "view", "--raw", "-o=json"]));
    config.users[0].user = user;
    return tempFile(JSON.stringify(config));
  }

  test("a client certificate logs in", async () => {
    const { cert, key } = sandbox.clientCertificate;
    const kubeconfig = await connectAs({ "client-certificate": tempFile(cert), "client-key": tempFile(key) });
    const expected = JSON.parse(await kubectl(["auth", "whoami", "-o=json"], { kubeconfig }));
    expect(await (await connectTo({ kubeconfig })).request(...whoAmI)).toMatchObject({ status: expected.status });
  });

  test("a plugin's stale token is replaced, and its prompt is seen", async () => {
    const marker = `${tempFile("")}.ran`;
    const apiVersion = "client.authentication.k8s.io/v1";
    const give = (token: string) =>
      `echo '${JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token } })}'`;
    const command = tempFile(
      `#!/bin/sh\necho "Open the login page" >&2\nif [ -e ${marker} ]; then ${give(sandbox.token)}; else touch ${marker}; ${give("stale")}; fi`,
      "login",
    );
    const kubeconfig = await connectAs({ exec: { apiVersion, command, interactiveMode: "Never" } });
    const { code, stdout, stderr } = await runWithClient(
      `console.log((await cluster.discover()).all().length > 20)`,
      kubeconfig,
    );
    expect({ code, stdout, stderr }).toEqual({ code: 0, stdout: "true\n", stderr: "Open the login page\n".repeat(2) });
  });

  test("a view's impersonation replaces the connection's, groups and all", async () => {
    const base = await connectCluster({
      kubeconfig: sandbox.kubeconfig,
      as: "jane",
      asGroups: ["system:masters", "ops"],
    });
    cleanUp(() => base.close());
    const userInfo = (username: string, ...groups: string[]) => ({
      status: { userInfo: { username, groups: [...groups, "system:authenticated"] } },
    });
    expect(await base.request(...whoAmI)).toMatchObject(userInfo("jane", "system:masters", "ops"));
    expect(await base.with({ as: "joe" }).request(...whoAmI)).toMatchObject(userInfo("joe"));
    expect(base.with({ as: "joe" }).target.user).toBe("joe");
  });
});

describe.concurrent("discovery", () => {
  test("takes two requests, and calls made meanwhile share one later round", async () => {
    const proxy = await startProxy();
    const through = await connectTo(proxy);
    let later: Promise<unknown> | undefined;
    proxy.hook = () => {
      later ??= Promise.all([through.discover(), through.discover(), through.discover()]);
    };
    const kinds = await through.discover();
    await later;
    expect(proxy.requests.map(({ path }) => path).sort()).toEqual(["/api", "/api", "/apis", "/apis"]);
    expect(kinds.find(NAMESPACES)).toMatchObject({ namespaced: false, version: "v1" });
  });

  test("finds the same on a server without aggregated discovery, and isolates a failing group", async () => {
    const proxy = await startProxy({
      async hook({ path }) {
        if (path === "/api" || path === "/apis") return { status: 200, body: await shop.request("GET", path) };
        if (path === "/apis/batch/v1") return { status: 500, message: "broken" };
      },
    });
    const [legacy, aggregated] = await Promise.all([(await connectTo(proxy)).discover(), cluster.discover()]);
    const groups = ["", "apps", "autoscaling", "networking.k8s.io"];
    for (const resource of aggregated.all().filter(({ group }) => groups.includes(group))) {
      expect(legacy.versions(resource)).toEqual(aggregated.versions(resource));
    }
    expect(legacy.failedGroups.get("batch")).toBe("batch/v1: broken");
  });
});

test("after an abort, a process ends by itself without closing the connection", async () => {
  const script = `
    const controller = new AbortController();
    const view = cluster.with({ signal: controller.signal });
    const secrets = (await view.discover()).find({ group: "", kind: "Secret" });
    const scope = { namespace: "${unique("none")}" };
    let listed = 0;
    const watches = Array.from({ length: 120 }, () => view.watch(secrets, scope, () => ++listed === 120 && controller.abort("enough")));
    console.log([...new Set((await Promise.allSettled(watches)).map(({ reason }) => reason))].join());`;
  expect(await runWithClient(script, sandbox.kubeconfig)).toMatchObject({ code: 0, stdout: "enough\n", stderr: "" });
});

/** Runs a script in a process of its own, with `cluster` connected and never closed. */
async function runWithClient(script: string, kubeconfig: string) {
  const { build } = await import("rolldown");
  const connect = JSON.stringify(`${process.cwd()}/src/kube/connect.ts`);
  const contents = `import { connectCluster } from ${connect}; const cluster = await connectCluster({}); ${script}`;
  const outfile = tempFile("", "script.mjs");
  await build({
    input: tempFile(contents, "source.mjs"),
    platform: "node",
    external: ["@kubernetes/client-node"],
    output: { file: outfile, codeSplitting: false },
  });
  return run(process.execPath, [outfile], { kubeconfig });
}
