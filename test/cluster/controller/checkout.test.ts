// biome-ignore-all lint/suspicious/noTemplateCurlyInString: The manifests hold variables.
import { beforeAll, expect, test } from "vitest";
import { archive, serveArtifact } from "../../support/artifact.js";
import {
  cluster,
  configMap,
  crd,
  davit,
  deployment,
  job,
  manifest,
  merge,
  namespace as namespaceObject,
  newNamespace,
  sandbox,
  secret,
  tempDirectory,
  toYaml,
  unique,
  until,
} from "../../support/index.js";
import { startProxy } from "../../support/proxy.js";
import { ageKey, encrypt } from "../../support/sops.js";
import { install, startController, Tenant } from "./harness.js";

const GROUP = "kustomize.toolkit.fluxcd.io";
const KIND = `Kustomization.${GROUP}`;
const shard = { "sharding.fluxcd.io/key": unique("davit") };
let home: string;

beforeAll(async () => {
  await install();
  await until(() => cluster.apply(crd("Kustomization", { group: GROUP, status: true })));
  await until(() => cluster.apply(crd("ExternalArtifact", { group: "source.toolkit.fluxcd.io" })));
  await until(() => cluster.list(KIND));
  home = (await newNamespace("home")).namespace;
  await startController(sandbox, "--flux", "-n", home, "--selector", Object.entries(shard).flat().join("="));
});

/** Plans the files as a checkout, through a proxy that proves that nothing is written. */
async function plan(files, ...flags: string[]) {
  const proxy = await startProxy();
  const args = ["plan", "--flux", "cluster", "--controller-namespace", home, ...flags];
  const result = await davit(args, { cwd: tempDirectory(files), kubeconfig: proxy.kubeconfig });
  expect(proxy.writes()).toEqual([]);
  return result;
}

async function changesOf(files, ...flags: string[]) {
  const { stdout, stderr, code } = await plan(files, "-o", "json", ...flags);
  expect(code, stderr).toBe(0);
  const changes = JSON.parse(stdout).clusters[0].apps.flatMap(({ plan }) => plan.changes);
  return changes
    .filter(({ action, joins }) => action !== "unchanged" || joins)
    .map(({ action, ref, diff = [] }) => [action, `${ref.kind}/${ref.name}`, ...diff.map(({ path }) => path)].join(" "))
    .sort();
}

const kustomization = (namespace: string, name: string, spec = {}, labels = {}) =>
  manifest(`${GROUP}/v1`, "Kustomization", name, {
    labels,
    metadata: { namespace },
    spec: {
      ...{ interval: "1h", prune: true, path: name, targetNamespace: namespace },
      sourceRef: { kind: "ExternalArtifact", name: "repo" },
      ...spec,
    },
  });

const before = [configMap("prices", { tea: "1", coffee: "2" }), configMap("old"), deployment("web")];
const after = [configMap("prices", { tea: "3" }), configMap("fresh"), deployment("web")];
const OWNER = `metadata.labels["${GROUP}/name"]`;
const DIFF = ["create ConfigMap/fresh", "delete ConfigMap/old", "update ConfigMap/prices data.coffee data.tea"];

async function applyAsFlux(client, owner, objects) {
  const { name, namespace } = owner.metadata;
  const labels = { [`${GROUP}/name`]: name, [`${GROUP}/namespace`]: namespace };
  const labelled = objects.map((object) => merge(object, { metadata: { labels } }));
  await client.applyAll(labelled, { manager: "kustomize-controller" });
  const entries = objects.map(({ apiVersion, kind, metadata }) => ({
    id: [namespace, metadata.name, apiVersion.split("/").at(-2) ?? "", kind].join("_"),
    v: "v1",
  }));
  await client.setStatus(KIND, name, { inventory: { entries } });
}

test.concurrent("the plan is the merge's diff while kustomize-controller manages the objects", async () => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const top = kustomization(namespace, "top");
  const shop = kustomization(namespace, "shop", { decryption: { provider: "sops" } });
  const gone = kustomization(namespace, "gone");
  await client.apply(top);
  await applyAsFlux(client, top, [shop, gone]);
  await applyAsFlux(client, shop, [...before, secret("sealed")]);
  await applyAsFlux(client, gone, [configMap("leftover")]);
  const text = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: sealed\nstringData:\n  a: b\n";
  const files = {
    "cluster/top.yaml": [top],
    "top/all.yaml": [shop, gone],
    "shop/all.yaml": before,
    "shop/sealed.yaml": encrypt(ageKey(), "a.yaml", text, "--encrypted-regex", "^stringData$"),
    "gone/all.yaml": [configMap("leftover")],
  };
  const quiet = await plan(files, "--source", "repo=.", "--exit-code", "-o", "markdown");
  expect(quiet, quiet.stdout + quiet.stderr).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("**6 unchanged**"),
  });
  expect(quiet.stdout).toMatch(/Secret\/sealed.*<!-- davit:cluster -->/s);

  const fresh = unique("fresh");
  const added = kustomization(namespace, "added", { targetNamespace: fresh });
  const merged = {
    ...files,
    "top/all.yaml": [shop, added],
    "shop/all.yaml": after,
    "added/all.yaml": [namespaceObject(fresh), configMap("first")],
  };
  expect(await changesOf(merged, "--source", "repo=.")).toEqual(
    [
      ...DIFF,
      ...["create Kustomization/added", `create Namespace/${fresh}`, "create ConfigMap/first"],
      ...["delete Kustomization/gone", "delete ConfigMap/leftover"],
    ].sort(),
  );
});

test.concurrent("nothing is planned from a spec or from variables that something unresolved may change", async () => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const url = "http://127.0.0.1:1/remote";
  const child = (name: string, spec = {}) => kustomization(namespace, name, { path: "shop", ...spec });
  const from = (name: string) => ({ postBuild: { substituteFrom: [{ kind: "ConfigMap", name }] } });
  const doubtful = [
    child("defaulted", { path: "${DIRECTORY:=shop}" }),
    child("patched"),
    child("grandchild"),
    child("half-filled", from("generated")),
    child("passed-on", from("derived")),
  ];
  const sound = [child("beside-variable", from("fixed")), child("beside-file", from("written"))];
  for (const each of [...doubtful, ...sound]) {
    await client.apply(each);
    await applyAsFlux(client, each, [configMap(each.metadata.name)]);
  }
  const [defaulted, patched, grandchild, ...readers] = doubtful;
  const files = {
    "cluster/all.yaml": [
      kustomization(namespace, "open", from("absent")),
      ...["patch", "file"].map((name) => kustomization(namespace, name)),
      ...readers,
    ],
    "open/all.yaml": [defaulted, sound[0], configMap("derived", { A: "${A:=a}" }), configMap("fixed")],
    "patch/kustomization.yaml": JSON.stringify({ resources: ["all.yaml"], patches: [{ path: url }] }),
    "patch/all.yaml": [patched, child("middle", { path: "middle" })],
    "middle/all.yaml": [grandchild],
    "file/kustomization.yaml": JSON.stringify({
      resources: ["all.yaml", url],
      configMapGenerator: [{ name: "generated", envs: [url], options: { disableNameSuffixHash: true } }],
    }),
    "file/all.yaml": [sound[1], configMap("written")],
    "shop/README": "",
  };
  expect(await changesOf(files, "--source", "repo=.")).toEqual([
    "delete ConfigMap/beside-file",
    "delete ConfigMap/beside-variable",
  ]);
});

test.concurrent("an object that moves to where it cannot be planned is listed, and not shown as deleted", async () => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const old = kustomization(namespace, "old");
  await client.apply(old);
  await applyAsFlux(client, old, [secret("sealed"), configMap("moved"), configMap("gone"), configMap("far")]);
  const postBuild = { substituteFrom: [{ kind: "ConfigMap", name: "absent" }] };
  const text = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: sealed\nstringData:\n  a: b\n";
  const files = {
    "cluster/all.yaml": [
      old,
      kustomization(namespace, "locked", { decryption: { provider: "sops" } }),
      kustomization(namespace, "open", { postBuild }),
      kustomization(namespace, "remote", { postBuild, kubeConfig: { secretRef: { name: "other" } } }),
    ],
    "old/README": "",
    "locked/sealed.yaml": encrypt(ageKey(), "a.yaml", text, "--encrypted-regex", "^stringData$"),
    "open/all.yaml": [configMap("moved")],
    "remote/all.yaml": [configMap("far")],
  };
  const { clusters, diagnostics } = JSON.parse((await plan(files, "--source", "repo=.", "-o", "json")).stdout);
  const changes = clusters[0].apps.flatMap(({ plan }) => plan.changes);
  expect(changes.map(({ action, ref }) => `${action} ${ref.name}`).sort()).toEqual(["delete far", "delete gone"]);
  const moves = diagnostics.filter(({ code }) => code === "unsafe-move");
  expect(moves.map(({ ref }) => ref.name).sort()).toEqual(["moved", "sealed"]);
});

test.concurrent("the plan is the same once davit manages the objects", async () => {
  const client = await newNamespace("flux");
  const artifact = await serveArtifact(archive([{ path: "shop/all.yaml", text: toYaml(before) }]), "one");
  await client.apply(manifest("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "repo", { status: { artifact } }));
  const shop = kustomization(client.namespace, "shop", {}, shard);
  await client.apply(shop);
  await client.until(KIND, "shop", ({ status }) => status?.lastAppliedRevision === "one");
  expect(await changesOf({ "cluster/shop.yaml": [shop], "shop/all.yaml": after }, "--source", "repo=.")).toEqual(DIFF);
});

test.concurrent.each([
  ["replace", "kustomize-controller", {}],
  ["update", "davit", { "sharding.fluxcd.io/key": "davit-elsewhere" }],
])("an object whose new Kustomization may come second is planned as %s under %s", async (action, _, labels) => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const base = kustomization(namespace, "base", {}, labels);
  const shop = kustomization(namespace, "shop", { dependsOn: [{ name: "base" }] }, labels);
  const paused = kustomization(namespace, "paused");
  await client.applyAll([base, shop, paused]);
  await client.patch(KIND, "paused", { spec: { suspend: true } });
  await applyAsFlux(client, base, [configMap("down"), configMap("both")]);
  await applyAsFlux(client, shop, [configMap("up"), configMap("both")]);
  const files = {
    "cluster/all.yaml": [base, shop, paused],
    "base/all.yaml": [configMap("up"), configMap("both")],
    "shop/all.yaml": [configMap("down"), configMap("both")],
    "paused/all.yaml": [configMap("later")],
  };
  expect(await changesOf(files, "--source", "repo=.")).toEqual([
    `${action} ConfigMap/down ${OWNER}`,
    `update ConfigMap/up ${OWNER}`,
  ]);
});

test.concurrent("an object with a mistyped label keeps its owners' labels, and is pruned like any other", async () => {
  const client = await newNamespace("flux");
  const shop = kustomization(client.namespace, "shop", {}, shard);
  const mistyped = merge(configMap("odd"), { metadata: { labels: { team: "shop", public: true } } });
  const files = { "cluster/shop.yaml": [shop], "shop/all.yaml": toYaml([mistyped, configMap("plain")]) };
  const artifact = await serveArtifact(archive([{ path: "shop/all.yaml", text: files["shop/all.yaml"] }]), "one");
  await client.apply(manifest("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "repo", { status: { artifact } }));
  await client.apply(shop);
  await client.until(KIND, "shop", ({ status }) => status?.lastAppliedRevision === "one");
  const [odd, plain] = await Promise.all(["odd", "plain"].map((name) => client.get("ConfigMap", name)));
  expect(odd.metadata.labels).toEqual(plain.metadata.labels);
  expect(Object.keys(odd.metadata.labels)).toEqual([
    "applyset.kubernetes.io/part-of",
    `${GROUP}/name`,
    `${GROUP}/namespace`,
  ]);
  expect(await changesOf(files, "--source", "repo=.")).toEqual([]);
  const without = { ...files, "shop/all.yaml": [configMap("plain")] };
  expect(await changesOf(without, "--source", "repo=.")).toEqual(["delete ConfigMap/odd"]);
});

test.concurrent("a renamed Kustomization keeps its objects under davit, and deletes them when it goes", async () => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const shared = unique("shared");
  const top = kustomization(namespace, "top", {}, shard);
  // The stand-in CRD lacks the default by which a new Kustomization is not ready.
  top.spec.healthCheckExprs = [{ apiVersion: `${GROUP}/v1`, current: "has(self.status.lastAppliedRevision)" }];
  const filesFor = (...names: string[]) => ({
    "cluster/top.yaml": toYaml([top]),
    "top/all.yaml": toYaml(names.map((name) => kustomization(namespace, name, { targetNamespace: shared }, shard))),
    [`${names[0]}/all.yaml`]: toYaml([namespaceObject(shared), configMap("prices")]),
  });
  const publish = async (revision: string, files) => {
    const artifact = await serveArtifact(
      archive(Object.entries<string>(files).map(([path, text]) => ({ path, text }))),
      revision,
    );
    await client.apply(manifest("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "repo", { status: { artifact } }));
    await client.apply(top);
    await client.until(KIND, "top", ({ status }) => status?.lastAppliedRevision === revision);
  };
  await publish("one", filesFor("old"));
  await client.until(KIND, "old", ({ status }) => status?.lastAppliedRevision === "one");
  const { uid } = (await cluster.in(shared).get("ConfigMap", "prices")).metadata;
  expect(await changesOf(filesFor("new"), "--source", "repo=.")).toEqual([
    "create Kustomization/new",
    "delete Kustomization/old",
    `update ConfigMap/prices ${OWNER}`,
    `update Namespace/${shared} ${OWNER}`,
  ]);
  await publish("two", filesFor("new"));
  await until(async () => !(await client.get(KIND, "old")));
  expect((await cluster.in(shared).get("ConfigMap", "prices")).metadata.uid).toBe(uid);
  expect(await changesOf(filesFor(), "--source", "repo=.")).toEqual([
    "delete ConfigMap/prices",
    "delete Kustomization/new",
    `delete Namespace/${shared}`,
  ]);
});

test.concurrent("what Flux once substituted or decrypted stays out of the comment, and so do names", async () => {
  const client = await newNamespace("flux");
  const { namespace } = client;
  const postBuild = { substituteFrom: [{ kind: "Secret", name: "vars" }] };
  const shop = kustomization(namespace, "shop", {
    postBuild,
    decryption: { provider: "sops", secretRef: { name: "keys" } },
  });
  const key = ageKey();
  await client.applyAll([
    shop,
    secret("vars", { DROPPED: "s3cr3t-dropped", HOST: "s3cr3t.example" }),
    secret("keys", { "a.agekey": key.identity }),
  ]);
  await applyAsFlux(client, shop, [
    configMap("plain", { url: "db://s3cr3t-dropped", image: "web:1" }),
    configMap("sealed", { pin: "s3cr3t-old", gone: "s3cr3t-gone" }),
    configMap("old.s3cr3t.example"),
  ]);
  const sealed = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: sealed\ndata:\n  pin: s3cr3t-new\n";
  const files = {
    "cluster/shop.yaml": [shop],
    "shop/all.yaml": [
      configMap("plain", { url: "db://", image: "web:2" }),
      configMap("tls-${HOST/./-}", { "${HOST}": "a" }),
    ],
    "shop/sealed.yaml": encrypt(key, "a.yaml", sealed, "--encrypted-regex", "^data$"),
  };
  const { stdout, stderr, code } = await plan(files, "--source", "repo=.", "-o", "json");
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("web:1");
  expect((stdout + stderr).match(/s3cr3t[\w.-]*/g)).toBeNull();
});

test.concurrent("an App is planned with its hooks and the cluster's variables", async () => {
  const tenant = await Tenant.create("unused");
  const { url } = tenant.repository;
  const spec = {
    ...{ source: { git: { url } }, path: "shop", prune: true, interval: "1h" },
    hooks: [{ type: "pre-apply", path: "migrate" }],
    varsFrom: [{ kind: "ConfigMap", name: "vars" }],
  };
  const metadata = { namespace: tenant.cluster.namespace };
  const app = manifest("davit.dev/v1alpha1", "App", "shop", { labels: shard, metadata, spec });
  const files = {
    "shop/all.yaml": toYaml([configMap("prices", { tea: "costs ${TEA}" })]),
    "migrate/job.yaml": toYaml([job("migrate")]),
  };
  await tenant.cluster.apply(configMap("vars", { TEA: "1" }));
  const revision = await tenant.commit(files);
  await tenant.cluster.apply(app);
  await tenant.until("shop", ({ lastAppliedRevision }) => lastAppliedRevision?.endsWith(revision.slice(-40)));
  const checkout = { ...files, "cluster/app.yaml": [app] };
  expect(await changesOf(checkout, "--source", `${url}=.`)).toEqual([]);
  const merged = { ...checkout, "shop/all.yaml": [configMap("prices", { tea: "only ${TEA}" })] };
  expect(await changesOf(merged, "--source", `${url}=.`)).toEqual([
    "rerun Job/migrate",
    "update ConfigMap/prices data.tea",
  ]);
});

test.concurrent("an App's chart is planned with what it looks up, and no secret value is shown", async () => {
  const client = await newNamespace("chart");
  await client.applyAll([secret("vars", { PIN: "s3cr3t-pin" }), secret("db", { password: "s3cr3t-db" })]);
  const spec = {
    source: { git: { url: "https://git.example.invalid/shop.git" } },
    chart: { path: "chart", values: ["values.yaml"] },
    varsFrom: [{ kind: "Secret", name: "vars" }],
  };
  const files = {
    "cluster/app.yaml": [
      manifest("davit.dev/v1alpha1", "App", "shop", { metadata: { namespace: client.namespace }, spec }),
    ],
    "values.yaml": "pin: ${PIN}",
    "chart/Chart.yaml": "{ apiVersion: v2, name: shop, version: 1.0.0 }",
    "chart/templates/map.yaml": `{{- $db := required "no database" (lookup "v1" "Secret" .Release.Namespace "db").data }}
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ .Release.Name }} }
data: { url: "db://{{ $db.password | b64dec }}", pin: "pin={{ .Values.pin }}" }`,
  };
  const { stdout, stderr, code } = await plan(files, "--source", `${spec.source.git.url}=.`, "-o", "markdown");
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("db://(hidden)");
  expect(stdout).toContain("pin=(hidden)");
  expect(stdout + stderr).not.toContain("s3cr3t");
});
