// biome-ignore-all lint/suspicious/noTemplateCurlyInString: The manifests hold variables.
import { createServer } from "node:http";
import { beforeAll, describe, expect, test } from "vitest";
import { kubeconfigText } from "../../../src/sandbox/kubeconfig.js";
import { archive, serveArtifact } from "../../support/artifact.js";
import { serveRepository } from "../../support/git.js";
import {
  cluster,
  configMap,
  connectTo,
  crd,
  davit,
  deployment,
  job,
  listen,
  manifest,
  merge,
  namespace as namespaceObject,
  sandbox,
  secret,
  toYaml,
  unique,
  until,
} from "../../support/index.js";
import { ageKey, encrypt } from "../../support/sops.js";
import {
  applied,
  conditions,
  GROUP,
  home,
  KIND,
  newTenant,
  posted,
  RBAC,
  SHARD,
  shard,
  startFluxController,
} from "./flux-harness.js";
import { APP, allowEdits, type Controller, Tenant, untilAllowed } from "./harness.js";

let controller: Controller;

beforeAll(async () => {
  controller = await startFluxController();
});

describe.concurrent("a Kustomization", () => {
  test("has its drift repaired behind a broken revision, and rolls a failed one back if it asks to", async () => {
    const tenant = await newTenant();
    const { client } = tenant;
    const prices = (key: string) => configMap("prices", { key, hand: "written" });
    await tenant.publish("one", { "shop/a.yaml": [prices("1")] });
    await tenant.kustomization("shop", { wait: true, ignore: [{ paths: ["/data/hand"] }] });
    await tenant.says("shop", applied("one"));

    await tenant.publish("two", { "shop/a.yaml": "kind: [" });
    await tenant.says("shop", /^BuildFailed/);
    await client.patch("ConfigMap", "prices", { data: { key: "edited", hand: "edited" } });
    const annotations = { "controller.davit.dev/rollback-on-failure": "true" };
    await client.patch(KIND, "shop", { metadata: { annotations } });
    await tenant.reconcile("shop");
    expect((await client.get("ConfigMap", "prices")).data).toEqual({ key: "1", hand: "edited" });

    await tenant.publish("three", { "shop/a.yaml": [prices("3"), job("seed", { script: { crash: "true" } })] });
    await tenant.says("shop", /rolled-back/);
    expect((await client.get("ConfigMap", "prices")).data.key).toBe("1");
  });

  test("is applied, reported, pruned and deleted by Flux's protocol", async () => {
    const tenant = await newTenant();
    const { client, namespace } = tenant;
    await client.apply(secret("vars", { colour: "swordfish" }));
    const prices = configMap("prices", { key: "${colour}", hand: "written" });
    await tenant.publish("one", { "shop/a.yaml": [prices, configMap("banner")] });
    await tenant.kustomization("shop", {
      postBuild: { substituteFrom: [{ kind: "Secret", name: "vars" }] },
      ignore: [{ paths: ["/data/hand"] }],
    });
    const status = await tenant.says("shop", applied("one"));
    expect(status).toMatchObject({ observedGeneration: 1, lastAppliedRevision: "one", lastAttemptedRevision: "one" });
    expect(status.inventory.entries).toEqual(
      ["banner", "prices"].map((name) => ({ id: `${namespace}_${name}__ConfigMap`, v: "v1" })),
    );
    expect(await client.get("ConfigMap", "prices")).toMatchObject({
      metadata: { labels: { [`${GROUP}/name`]: "shop", [`${GROUP}/namespace`]: namespace } },
      data: { key: "swordfish" },
    });
    const success = ({ involvedObject, reason }) =>
      involvedObject.namespace === namespace && reason === "ReconciliationSucceeded";
    expect(await until(async () => posted.find(success))).toMatchObject({
      severity: "info",
      metadata: { [`${GROUP}/revision`]: "one", [`${GROUP}/commit_status`]: "update" },
    });

    await client.patch("ConfigMap", "prices", { data: { key: "drifted", hand: "edited" } });
    await tenant.publish("two", { "shop/a.yaml": [prices] });
    expect((await tenant.says("shop", applied("two"))).inventory.entries).toHaveLength(1);
    expect((await client.list("ConfigMap", `${GROUP}/name`)).map(({ data }) => data)).toEqual([
      { key: "swordfish", hand: "edited" },
    ]);
    const before = await tenant.record("shop");
    await tenant.reconcile("shop");
    expect(await tenant.record("shop")).toEqual(before);

    await client.delete(KIND, "shop");
    await client.untilGone(KIND, "shop");
    expect([await client.get("ConfigMap", "prices"), await tenant.record("shop")]).toEqual([undefined, undefined]);
    expect(JSON.stringify([posted, controller.log()])).not.toContain("swordfish");
  });

  test("has only its account's rights, and one bad object does not stop the rest", async () => {
    const tenant = await newTenant();
    const objects = [secret("intruder", {}, { namespace: home.namespace }), configMap("fine")];
    await tenant.publish("one", { "shop/a.yaml": objects });
    await tenant.kustomization("shop", { targetNamespace: undefined });
    const status = await tenant.says("shop", /^ReconciliationFailed: .*intruder.*:tenant/);
    expect(status.inventory.entries.map(({ id }) => id)).toEqual([`${tenant.namespace}_fine__ConfigMap`]);
    expect(await home.get("Secret", "intruder")).toBeUndefined();
  });

  test("says in Flux's words why it does not run", async () => {
    const tenant = await newTenant();
    await tenant.publish("one", {
      "remote/kustomization.yaml": "resources: [http://127.0.0.1:1/a.yaml]",
      "cel/a.yaml": [],
    });
    const cases = {
      future: [{ teleport: true }, /^UnsupportedField: .*spec\.teleport/, "Stalled"],
      cloud: [{ kubeConfig: { configMapRef: { name: "eks" } } }, /spec\.kubeConfig\.configMapRef/, "Stalled"],
      cel: [{ healthCheckExprs: [{ apiVersion: "v1", current: "1 +" }] }, /^InvalidCELExpression: /, "Stalled"],
      nowhere: [{}, /^ArtifactFailed: .*nowhere/, "Reconciling"],
      remote: [{}, /^BuildFailed: .*remote base/, "Reconciling"],
    };
    for (const [name, [spec, pattern, type]] of Object.entries(cases)) {
      await tenant.kustomization(name, spec);
      expect((await tenant.says(name, pattern)).conditions[0].type, name).toBe(type);
    }
  });

  test("waits for a dependency in another Namespace, for its health checks, and for a readyExpr", async () => {
    const [base, tenant] = [await newTenant(), await newTenant()];
    await base.publish("one", {
      "db/a.yaml": [configMap("db")],
      "shop/a.yaml": [configMap("shop")],
      "eager/a.yaml": [],
    });
    await base.kustomization("db", {
      healthChecks: [{ apiVersion: "v1", kind: "ConfigMap", name: "elsewhere" }],
      healthCheckExprs: [
        { apiVersion: "v1", kind: "ConfigMap", current: "data.key == 'up'", failed: "data.key == 'down'" },
      ],
    });
    const sourceRef = { kind: "ExternalArtifact", name: "repo", namespace: base.namespace };
    const db = { name: "db", namespace: base.namespace };
    await tenant.kustomization("shop", { sourceRef, dependsOn: [db] });
    await tenant.kustomization("eager", {
      sourceRef,
      dependsOn: [{ ...db, readyExpr: "dep.spec.prune == self.spec.prune" }],
    });
    await tenant.says("eager", applied("one"));
    await base.client.apply(configMap("elsewhere", { key: "down" }));
    expect(conditions(await base.says("db", /^HealthCheckFailed: /))).toContain("Healthy=False HealthCheckFailed");
    await tenant.says("shop", /^DependencyNotReady: .*db, which is not ready/);
    await base.client.apply(configMap("elsewhere", { key: "up" }));
    expect(conditions(await base.reconcile("db"))).toEqual([
      "Ready=True ReconciliationSucceeded",
      "Healthy=True Succeeded",
    ]);
    await tenant.says("shop", applied("one"));
  });

  test("prunes only once what stays is ready, and runs hooks", async () => {
    const tenant = await newTenant();
    const hook = job("migrate", { annotations: { "davit.dev/hook": "pre-apply" } });
    await tenant.publish("one", { "shop/a.yaml": [configMap("old"), hook] });
    await tenant.kustomization("shop");
    await tenant.says("shop", applied("one"));
    expect((await tenant.client.get("Job", "migrate")).status.succeeded).toBe(1);
    await tenant.publish("two", { "shop/a.yaml": [deployment("new", { script: { hold: "go" } })] });
    await tenant.says("shop", /^Progressing: .*waiting on .*Deployment\/new/);
    expect(await tenant.client.get("ConfigMap", "old")).toBeDefined();
    await tenant.signal("go");
    await tenant.says("shop", applied("two"));
    expect(await tenant.client.get("ConfigMap", "old")).toBeUndefined();
  });

  test("forgets what it does not prune, and orphans its objects", async () => {
    const tenant = await newTenant();
    await tenant.publish("one", { "shop/a.yaml": [configMap("old"), configMap("kept")] });
    await tenant.kustomization("shop", { prune: false });
    await tenant.says("shop", applied("one"));
    await tenant.publish("two", { "shop/a.yaml": [configMap("kept")] });
    expect((await tenant.says("shop", applied("two"))).inventory.entries).toHaveLength(1);
    await tenant.kustomization("shop", { prune: true, deletionPolicy: "Orphan" });
    await tenant.says("shop", applied("two"));
    await tenant.client.delete(KIND, "shop");
    await tenant.client.untilGone(KIND, "shop");
    expect(await tenant.client.names("ConfigMap", `${GROUP}/name`)).toEqual(["kept", "old"]);
    expect(await tenant.record("shop")).toBeUndefined();
  });

  test("moves over from kustomize-controller and back, and davit stands aside while both write", async () => {
    const tenant = await newTenant();
    const { client, namespace } = tenant;
    const labels = { [`${GROUP}/name`]: "shop", [`${GROUP}/namespace`]: namespace };
    const asFlux = (object) =>
      client.apply(merge(object, { metadata: { labels } }), { manager: "kustomize-controller" });
    const fluxReports = (status) => client.setStatus(KIND, "shop", status, { manager: "gotk-kustomize-controller" });
    await tenant.publish("one", { "shop/a.yaml": [deployment("web"), configMap("prices", { a: "1", b: "2" })] });
    await tenant.kustomization("shop", {}, {});
    await Promise.all([deployment("web"), configMap("prices", { a: "1", b: "2" }), configMap("stale")].map(asFlux));
    await client.apply(configMap("moved", {}, { labels: { ...labels, [`${GROUP}/name`]: "other" } }));
    const ids = ["web_apps_Deployment", "prices__ConfigMap", "stale__ConfigMap", "moved__ConfigMap"];
    await fluxReports({ inventory: { entries: ids.map((id) => ({ id: `${namespace}_${id}`, v: "v1" })) } });

    await tenant.kustomization("shop");
    expect((await tenant.says("shop", applied("one"))).inventory.entries).toHaveLength(2);
    expect(await client.names("ConfigMap", `${GROUP}/name`)).toEqual(["moved", "prices"]);
    expect((await client.get("Deployment", "web")).metadata).toMatchObject({ generation: 1, labels });

    await fluxReports({ lastAttemptedRevision: "by-flux" });
    await until(async () => (await client.list("Event")).some(({ reason }) => reason === "StandingAside"));
    expect((await client.get(KIND, "shop")).status.lastAttemptedRevision).toBe("by-flux");

    await tenant.kustomization("shop", {}, {});
    await until(async () => !(await tenant.record("shop")));
    const prices = await asFlux(configMap("prices", { a: "1" }));
    expect([prices.data, prices.metadata.labels]).toEqual([{ a: "1" }, labels]);
    expect((await client.get(KIND, "shop")).metadata.finalizers).toEqual(["finalizers.fluxcd.io"]);
  });

  test("deploys through a kubeconfig without a plugin, decrypts, and shares a Namespace", async () => {
    const tenant = await newTenant();
    const key = ageKey();
    const target = unique("target");
    await cluster.apply(
      manifest(`${RBAC}/v1`, "ClusterRoleBinding", target, {
        roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "cluster-admin" },
        subjects: [{ kind: "ServiceAccount", name: "remote", namespace: tenant.namespace }],
      }),
    );
    const withPlugin = kubeconfigText(sandbox).replace(/"token": ".*"/, '"exec": {"command": "true"}');
    await tenant.client.apply(
      secret("access", { value: kubeconfigText(sandbox), withPlugin, "a.agekey": key.identity }),
    );
    await tenant.publish("one", {
      "shop/a.yaml": [namespaceObject(target)],
      "shop/b.yaml": encrypt(key, "b.yaml", toYaml([secret("db")]), "--encrypted-regex", "^stringData$"),
    });
    const spec = (secretKey?: string) => ({
      path: "shop",
      targetNamespace: target,
      serviceAccountName: "remote",
      kubeConfig: { secretRef: { name: "access", key: secretKey } },
      decryption: { provider: "sops", secretRef: { name: "access" } },
    });
    await tenant.kustomization("shop", spec("withPlugin"));
    await tenant.says("shop", /^ReconciliationFailed: .*uses exec/);
    await tenant.kustomization("shop", spec());
    await tenant.says("shop", applied("one"));
    expect((await cluster.in(target).get("Secret", "db")).data.password).toBe(btoa("swordfish"));

    await tenant.kustomization("twin", { ...spec(), namePrefix: "twin-" });
    await tenant.says("twin", applied("one"));
    const records = () => Promise.all(["shop", "twin"].map(tenant.record));
    const before = await records();
    await tenant.reconcile("shop");
    await tenant.reconcile("twin");
    expect(await records()).toEqual(before);
  });

  test("with a kubeconfig has an app that no command reads or changes, because its objects are elsewhere", async () => {
    const tenant = await newTenant();
    const { client, namespace } = tenant;
    const app = `flux.${namespace}.shop`;
    await client.apply(secret("access", { value: kubeconfigText(sandbox) }));
    await tenant.publish("one", { "shop/a.yaml": [configMap("prices")] });
    await tenant.kustomization("shop");
    await tenant.says("shop", applied("one"));
    await tenant.kustomization("shop", { kubeConfig: { secretRef: { name: "access" } } });
    await tenant.says("shop", applied("one"));
    await client.patch(KIND, "shop", { spec: { suspend: true } });
    for (const args of [
      ["rollback", "-a", app, "--to", "1"],
      ["deploy", "-a", app, "-f", "-"],
      ["deploy", "-a", unique("heir"), "-f", "-", "--take-over", "--from", `davit:${app}`],
      ["delete", "-a", app],
      ["plan", "-a", app, "-f", "-"],
      ["status", "-a", app],
      ["logs", "-a", app],
    ]) {
      const consent = ["plan", "status", "logs"].includes(args[0]) ? [] : ["--yes"];
      const { code, stdout, stderr } = await davit([...args, "-n", home.namespace, ...consent], {
        stdin: args.includes("-f") ? [configMap("prices", {}, { namespace })] : "",
      });
      expect(stdout + stderr, args.join(" ")).toContain("The app's objects are in another cluster");
      expect(code).not.toBe(0);
    }
    expect((await client.get("ConfigMap", "prices")).data).toEqual(configMap("prices").data);
  });

  test("waits for its objects with wait, and prunes nothing that Flux gives to another meanwhile", async () => {
    const tenant = await newTenant();
    const { client, namespace } = tenant;
    const fluxApplies = (name: string, owner: string) => {
      const labels = { [`${GROUP}/name`]: owner, [`${GROUP}/namespace`]: namespace };
      return client.apply(configMap(name, {}, { labels }), { manager: "kustomize-controller" });
    };
    await tenant.publish("one", {
      "shop/a.yaml": [deployment("web", { script: { hold: "go" } })],
      "plain/a.yaml": [deployment("api", { script: { hold: "go" } })],
    });
    await tenant.kustomization("plain", { wait: true });
    await tenant.kustomization("shop", {}, {});
    await Promise.all(["moving", "stale"].map((name) => fluxApplies(name, "shop")));
    const entries = ["moving", "stale"].map((name) => ({ id: `${namespace}_${name}__ConfigMap`, v: "v1" }));
    await client.setStatus(KIND, "shop", { inventory: { entries } }, { manager: "gotk-kustomize-controller" });
    await tenant.kustomization("shop");
    await tenant.says("shop", /^Progressing: .*waiting on .*Deployment\/web/);
    await tenant.says("plain", /^Progressing: .*waiting on .*Deployment\/api/);
    await fluxApplies("moving", "other");
    await tenant.signal("go");
    expect(conditions(await tenant.says("plain", applied("one")))).toContain("Healthy=True Succeeded");
    await tenant.says("shop", applied("one"));
    expect(await client.names("ConfigMap", `${GROUP}/name`)).toEqual(["moving"]);
  });

  test("replaces an object only with force, and never over a typo", async () => {
    const tenant = await newTenant();
    const web = (selected: string, labelled = selected) => ({
      "shop/a.yaml": [
        merge(deployment("web"), {
          spec: {
            selector: { matchLabels: { tier: selected } },
            template: { metadata: { labels: { tier: labelled } } },
          },
        }),
      ],
    });
    const uid = async () => (await tenant.client.get("Deployment", "web"))?.metadata.uid;
    const fails = (revision: string) =>
      until(async () => {
        const status = await tenant.says("shop", /^ReconciliationFailed: /);
        return status.lastAttemptedRevision === revision;
      });
    await tenant.publish("one", web("front"));
    await tenant.kustomization("shop");
    await tenant.says("shop", applied("one"));
    const first = await uid();
    await tenant.publish("unforced", web("back"));
    await fails("unforced");
    await tenant.publish("typo", web("bakc", "back"));
    await fails("typo");
    await tenant.kustomization("shop", { force: true });
    await fails("typo");
    expect(await uid()).toBe(first);
    await tenant.publish("two", web("back"));
    await tenant.says("shop", applied("two"));
    expect([first, undefined]).not.toContain(await uid());
  });

  test("applies nothing while it is suspended, and deletes nothing then or by an unknown policy", async () => {
    const tenant = await newTenant();
    const { client } = tenant;
    const files = (key: string) => ({
      "shop/a.yaml": [configMap("shop", { key })],
      "witness/a.yaml": [configMap("witness", { key })],
    });
    const bothApply = (revision: string) =>
      Promise.all(["shop", "witness"].map((name) => tenant.says(name, applied(revision))));
    await tenant.publish("one", files("1"));
    await Promise.all(["shop", "witness"].map((name) => tenant.kustomization(name)));
    await bothApply("one");
    await tenant.kustomization("shop", { suspend: true });
    await tenant.reconcile("witness");
    await tenant.publish("two", files("2"));
    await tenant.says("witness", applied("two"));
    expect((await client.get("ConfigMap", "shop")).data.key).toBe("1");
    await tenant.kustomization("shop");
    await bothApply("two");

    await tenant.kustomization("shop", { suspend: true });
    await tenant.kustomization("witness", { deletionPolicy: "Retain" });
    for (const name of ["shop", "witness"]) {
      await client.delete(KIND, name);
      await client.untilGone(KIND, name);
    }
    expect(await client.names("ConfigMap", `${GROUP}/name`)).toEqual(["shop", "witness"]);
  });

  test("that davit never deployed deletes Flux's inventory, except what another one still lists", async () => {
    const tenant = await newTenant();
    const { client, namespace } = tenant;
    await tenant.publish("one", { "other/a.yaml": [configMap("common")] });
    await tenant.kustomization("other");
    await tenant.says("other", applied("one"));
    await tenant.kustomization("other", { suspend: true });
    await tenant.kustomization("shop", {}, {});
    const labels = { [`${GROUP}/name`]: "shop", [`${GROUP}/namespace`]: namespace };
    await client.apply(configMap("own", {}, { labels }), { manager: "kustomize-controller" });
    await client.patch("ConfigMap", "common", { metadata: { labels } });
    const entries = ["common", "own"].map((name) => ({ id: `${namespace}_${name}__ConfigMap`, v: "v1" }));
    await client.setStatus(KIND, "shop", { inventory: { entries } }, { manager: "gotk-kustomize-controller" });
    await client.patch(KIND, "shop", {
      metadata: { finalizers: ["finalizers.fluxcd.io"], labels: { [SHARD]: shard } },
    });
    await tenant.says("shop", /^ArtifactFailed: /);
    await client.delete(KIND, "shop");
    await client.untilGone(KIND, "shop");
    expect(await client.names("ConfigMap", `${GROUP}/name`)).toEqual(["common"]);
  });

  test("does not collide with an App of its name", async () => {
    const tenant = await newTenant();
    const { client } = tenant;
    await allowEdits(client, "tenant");
    const apps = new Tenant(client, await serveRepository(), shard);
    const commit = await apps.commit({ "shop/a.yaml": [configMap("of-app")] });
    await apps.app("shop", { serviceAccountName: "tenant" });
    await client.patch(APP, "shop", { metadata: { labels: { [SHARD]: shard } } });
    await tenant.publish("one", { "shop/a.yaml": [configMap("of-flux")] });
    await tenant.kustomization("shop");
    await Promise.all([apps.ready("shop", commit), tenant.says("shop", applied("one"))]);
    await client.delete(KIND, "shop");
    await client.untilGone(KIND, "shop");
    expect(await client.names("ConfigMap", "applyset.kubernetes.io/part-of")).toEqual(["of-app"]);
    expect((await apps.reconcile("shop")).conditions).toMatchObject([{ type: "Ready", status: "True" }]);
  });
});

test.concurrent("a first deploy lists nothing, and knows a kind that arrived while its source was fetched", async () => {
  const [late, other] = await Promise.all([newTenant(), newTenant()]);
  const { client, namespace } = late;
  const definition = crd("Widget");
  const { group } = definition.spec;
  await client.applyAll([
    manifest(`${RBAC}/v1`, "Role", "more", { rules: [{ apiGroups: [group, ""], resources: ["*"], verbs: ["*"] }] }),
    manifest(`${RBAC}/v1`, "RoleBinding", "more", {
      roleRef: { apiGroup: RBAC, kind: "Role", name: "more" },
      subjects: [{ kind: "ServiceAccount", name: "tenant", namespace }],
    }),
  ]);
  const user = `system:serviceaccount:${namespace}:tenant`;
  await untilAllowed(cluster, user, { verb: "create", resource: "services", namespace });
  const objects = [
    manifest(`${group}/v1`, "Widget", "first"),
    manifest("v1", "Service", "web", { spec: { selector: { app: "web" }, ports: [{ port: 80 }] } }),
  ];
  const bytes = archive([{ path: "shop/a.yaml", text: toYaml(objects) }]);
  const downloads = [];
  const { port } = await listen(createServer((_, response) => downloads.push(response)));
  const artifact = { ...(await serveArtifact(bytes, "one")), url: `http://127.0.0.1:${port}/` };
  await client.apply(manifest("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "repo", { status: { artifact } }));
  await late.kustomization("shop");
  const download = await until(async () => downloads[0]);

  // This deploy leaves a discovery result that is recent enough for the other one, but lacks its kind.
  await other.publish("one", { "shop/a.yaml": [configMap("prices")] });
  await other.kustomization("shop");
  await other.says("shop", applied("one"));
  await cluster.apply(definition);
  const connection = await connectTo();
  await until(async () => (await connection.discover()).find({ group, kind: "Widget" }));
  download.end(bytes);
  await late.says("shop", applied("one"));

  const paths = controller.log().flatMap(({ path }) => (path?.includes(namespace) ? [path] : []));
  expect(paths.filter((path) => path.includes("/services/web"))).not.toEqual([]);
  expect(paths.filter((path) => /\/(pods|deployments|secrets)\?.*labelSelector/.test(path))).toEqual([]);
});
