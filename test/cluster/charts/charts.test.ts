import { delimiter, join } from "node:path";
import { beforeAll, describe, expect, inject, test } from "vitest";
import type { Plan } from "../../../src/model/plan.js";
import { configMap, crd, helm, newApp, pod, secret, startProxy, tempFile, unique, until } from "../../support/index.js";
import { chartDirectory, chartFiles, packaged, serveChart, template } from "./charts.js";

const writes = (changes: Record<string, string>) => Object.keys(changes).filter((key) => changes[key] !== "unchanged");

const FACTS = template("ConfigMap", "facts", {
  revision: ".Release.Revision",
  upgrade: ".Release.IsUpgrade",
  kube: ".Capabilities.KubeVersion.Version",
  budget: '.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget"',
  scale: '.Capabilities.APIVersions.Has "apps/v1/Scale"',
  removed: '.Capabilities.APIVersions.Has "policy/v1beta1"',
  found: '(lookup "v1" "ConfigMap" .Release.Namespace "outside").data | toJson',
  values: "toJson .Values",
  big: ".Values.big",
});

const GENERATED = template("Secret", "login", { password: "randAlphaNum 16", at: "now | unixEpoch" });

describe.each(["3", "4"])("with Helm %s", (major) => {
  beforeAll(() => {
    const { PATH } = process.env;
    if (major === "3") process.env.PATH = [join(inject("directories").tools, "helm-3"), PATH].join(delimiter);
    return () => {
      process.env.PATH = PATH;
    };
  });

  test.concurrent("a chart sees what it sees under helm upgrade --install", async () => {
    const path = chartDirectory({ "templates/facts.yaml": FACTS, "values.yaml": "a: {b: 1, c: 2, gone: 3}" });
    const [ours, theirs] = [await newApp(), await newApp()];
    for (const { cluster } of [ours, theirs]) await cluster.apply(configMap("outside", { k: "v" }));
    const [values, text] = [tempFile("a: {b: yes, gone: null}\nlist: [1, 2]"), tempFile("two\nlines")];
    for (const big of ["1000000", "2000000"]) {
      const chart = {
        path,
        values: [values],
        set: [`big=${big},list[0]=x`],
        setString: ["s=1"],
        setFile: [`f=${text}`],
      };
      await ours.deploy([], { chart });
      const flags = ["-f", values, "--set", `big=${big},list[0]=x`, "--set-string", "s=1", "--set-file", `f=${text}`];
      await helm(["upgrade", "--install", "shop", path, "-n", theirs.namespace, ...flags]);
      const [got, wanted] = await Promise.all([ours, theirs].map(({ cluster }) => cluster.get("ConfigMap", "facts")));
      expect(got?.data).toEqual(wanted?.data);
    }
    expect((await ours.cluster.get("ConfigMap", "facts"))?.data).toMatchObject({ revision: "2", upgrade: "true" });
  });

  test.concurrent("a take-over keeps Helm's revision and generated values, and goes on from them", async () => {
    const path = chartDirectory({ "templates/facts.yaml": FACTS, "templates/login.yaml": GENERATED });
    const shop = await newApp();
    for (const tag of [1, 2]) await helm(["upgrade", "-i", "old", path, "-n", shop.namespace, "--set", `tag=${tag}`]);
    const login = await shop.cluster.get("Secret", "login");
    const chart = { path, releaseName: "old" };
    const warned = await shop.plan([], { chart, takeOver: true });
    expect(warned.plan.diagnostics.find(({ code }) => code === "values-differ")?.detail).toMatch(
      /tag is no longer set/,
    );

    const options = { chart: { ...chart, reuseValues: true }, takeOver: true };
    expect(await shop.deploy([], options)).toMatchObject({ outcome: "succeeded", codes: ["retires-record"] });
    expect((await shop.cluster.get("Secret", "login"))?.data).toEqual(login?.data);
    expect(await shop.cluster.names("Secret", "owner=helm")).toEqual([]);
    expect(await shop.deploy([], options)).toMatchObject({ revision: 1 });
    await shop.deploy([], { chart: { ...options.chart, set: ["more=1"] } });
    const facts = await shop.cluster.get("ConfigMap", "facts");
    expect(facts?.data).toMatchObject({ revision: "3", values: '{"more":1,"tag":2}' });
  });

  test.concurrent("a chart comes from a repository or a registry, with Helm's own credentials", async () => {
    const version = (number: string) =>
      packaged(chartFiles({ "templates/a.yaml": template("ConfigMap", "a", { v: ".Chart.Version" }) }, number));
    const versions = { "1.0.0": version("1.0.0"), "1.1.0": version("1.1.0") };
    const [open, closed] = [await serveChart(versions), await serveChart(versions, `Basic ${btoa("me:horse")}`)];
    const alias = unique("repo");
    await helm(["repo", "add", alias, closed.repo, "--username", "me", "--password", "horse"]);
    const shop = await newApp();
    await shop.deploy([], { chart: { name: "demo", repo: open.repo, version: "1.0.0" } });
    await shop.deploy([], { chart: { name: `${open.registry}/demo`, plainHttp: true } });
    // The same chart from another place is the same input.
    await shop.deploy([], { chart: { name: `${alias}/demo`, version: "^1" } });
    const history = await (await shop.session()).history(shop.id);
    expect(history.map(({ chart }) => chart)).toEqual([
      { name: "demo", version: "1.0.0", revision: 1 },
      { name: "demo", version: "1.1.0", revision: 2 },
    ]);
  });
});

describe.concurrent("the same chart and values", () => {
  test("write nothing, and a change that replaces a generated value says so", async () => {
    const ca = template("Secret", "ca", { crt: '(genCA "ca" 1).Cert' });
    const path = chartDirectory({
      "templates/login.yaml": GENERATED,
      "templates/facts.yaml": FACTS,
      "templates/ca.yaml": ca,
    });
    const shop = await newApp();
    await shop.deploy([], { chart: { path } });
    const login = await shop.cluster.get("Secret", "login");
    const again = await shop.deploy([], { chart: { path } });
    expect([writes(again.changes), again.revision]).toEqual([[], 1]);

    const changed = await shop.deploy([], { chart: { path, set: ["a=1"] } });
    const warnings = changed.plan.diagnostics.filter(({ code }) => code === "generated-value-replaced");
    expect(warnings.map(({ detail }) => detail).join()).toMatch(/password of Secret\/login/);
    await shop.rollback();
    expect((await shop.cluster.get("Secret", "login"))?.data).toEqual(login?.data);
    expect(await shop.deploy([], { chart: { path } })).toMatchObject({ revision: 3 });
  });

  test("deploy a saved plan, although they generate other values than it saw", async () => {
    const stamp = template("ConfigMap", "stamp", { id: "uuidv4" });
    const path = chartDirectory({ "templates/login.yaml": GENERATED, "templates/stamp.yaml": stamp });
    const shop = await newApp();
    const extra = [secret("extra", { k: "v" })];
    for (const set of ["a=1", "a=2"]) {
      const chart = { path, set: [set] };
      const plan = JSON.parse(JSON.stringify((await shop.plan(extra, { chart })).plan));
      const others = [
        shop.deploy(extra, { chart: { path, set: ["a=3"] }, plan }),
        shop.deploy([secret("extra", { k: "other" })], { chart, plan }),
        shop.deploy(extra, { chart, plan, commonMetadata: { labels: { a: "b" } } }),
      ];
      await Promise.all(others.map((other) => expect(other).rejects.toThrow("out of date")));
      expect(await shop.deploy(extra, { chart, plan })).toMatchObject({ outcome: "succeeded" });
    }
  });

  test("follow a lookup that changes the output, and no other", async () => {
    const kept = `{{- $old := (lookup "v1" "Secret" .Release.Namespace "kept").data | default dict }}\n${template(
      "Secret",
      "kept",
      { key: "$old.key | default (randAlphaNum 16 | b64enc) | b64dec" },
    )}`;
    const templates = { "templates/kept.yaml": kept, "templates/login.yaml": GENERATED, "templates/facts.yaml": FACTS };
    const chart = { path: chartDirectory(templates) };
    const shop = await newApp();
    await shop.deploy([], { chart });
    const again = await shop.deploy([], { chart });
    expect([writes(again.changes), again.revision]).toEqual([[], 1]);

    await shop.cluster.apply(configMap("outside", { k: "v" }));
    const found = await shop.deploy([], { chart });
    expect(writes(found.changes).sort()).toEqual(["ConfigMap/facts", "Secret/login"]);
    expect(found.codes).toEqual(expect.arrayContaining(["chart-rendered-again", "generated-value-replaced"]));
  });

  test("follow a kind that the cluster gains", async () => {
    const group = `${unique("caps")}.test`;
    const has = template("ConfigMap", "has", { has: `.Capabilities.APIVersions.Has "${group}/v1/Widget"` });
    const chart = { path: chartDirectory({ "templates/has.yaml": has }) };
    const shop = await newApp();
    await shop.deploy([], { chart });
    await (await newApp("operator")).deploy([crd("Widget", { group })]);
    await until(async () => (await shop.plan([], { chart })).changes["ConfigMap/has"] === "update");
    await shop.deploy([], { chart });
    expect((await shop.cluster.get("ConfigMap", "has"))?.data).toEqual({ has: "true" });
  });
});

describe.concurrent("charts", () => {
  test("crds/ are seen by the templates, shared, updated and never deleted", async () => {
    const group = `${unique("crds")}.test`;
    const [widgets, gadgets] = [crd("Widget", { group }), crd("Gadget", { group })];
    const files = {
      "Chart.yaml":
        "{apiVersion: v2, name: demo, version: 1.0.0, dependencies: [{name: off1, condition: off1.enabled}]}",
      "values.yaml": "off1: {enabled: false}",
      "charts/off1/Chart.yaml": "{apiVersion: v2, name: off1, version: 1.0.0}",
      "charts/off1/crds/gadgets.yaml": [gadgets],
      "crds/widgets.yaml": [widgets],
      "templates/w.yaml": `{{ if .Capabilities.APIVersions.Has "${group}/v1" }}{apiVersion: ${group}/v1, kind: Widget, metadata: {name: w}}{{ end }}`,
    };
    const options = { chart: { path: chartDirectory(files) }, wait: false };
    const [first, second] = [await newApp("first"), await newApp("second")];
    const key = `CustomResourceDefinition/${widgets.metadata.name}`;
    expect((await first.deploy([], options)).changes).toEqual({ [key]: "create", "Widget/w": "create" });
    expect(await second.deploy([], options)).toMatchObject({ outcome: "succeeded" });
    const labelled = { ...widgets, metadata: { ...widgets.metadata, labels: { newer: "yes" } } };
    const newer = { chart: { path: chartDirectory({ ...files, "crds/widgets.yaml": [labelled] }) }, wait: false };
    expect((await second.deploy([], newer)).changes[key]).toBe("update");
    expect(writes((await first.deploy([], options)).changes)).toEqual([]);
    for (const app of [first, second]) expect(await app.remove()).toMatchObject({ outcome: "succeeded" });
    const left = await first.cluster.get("CustomResourceDefinition", widgets.metadata.name);
    expect(left?.metadata.labels).toEqual({ newer: "yes" });
  });

  test("two releases with the same crds/ are taken over, and run no hook", async () => {
    const hook = configMap("hook");
    const annotations = { "helm.sh/hook": "post-upgrade" };
    const path = chartDirectory({
      "crds/widgets.yaml": [crd("Widget", { group: `${unique("taken")}.test` })],
      "templates/a.yaml": [configMap("a")],
      "templates/hook.yaml": [{ ...hook, metadata: { ...hook.metadata, annotations } }],
    });
    const apps = [await newApp(), await newApp()];
    for (const { namespace } of apps) await helm(["install", "shop", path, "-n", namespace]);
    for (const app of apps) {
      const { codes } = await app.deploy([], { chart: { path }, takeOver: true });
      expect(codes).toEqual(["retires-record", "nothing-runs"]);
    }
  });

  test("the command combines a chart with files, and shows its notes redacted and its version", async () => {
    const notes =
      'Hello {{ .Release.Name }}: {{ .Values.pw }} {{ (lookup "v1" "Secret" .Release.Namespace "s").data.k }}';
    const login = template("Secret", "login", { password: ".Values.pw" });
    const path = chartDirectory({ "templates/login.yaml": `# The login.\n${login}`, "templates/NOTES.txt": notes });
    const shop = await newApp();
    await shop.cluster.apply(secret("s", { k: "looked-up-horse" }));
    const args = ["deploy", "--chart", path, "--set", "pw=correct-horse", "-f", "-", "--yes"];
    const { stdout } = await shop.davit(args, { stdin: [configMap("extra")] });
    expect(stdout).toContain(`${path}/templates/login.yaml:3`);
    expect(stdout).toContain("ConfigMap/extra");
    expect(stdout).toContain("Hello shop: (hidden) (hidden)");
    expect((await shop.davit(["history"])).stdout).toMatch(/CHART.*\n.*demo-1\.0\.0/);
  });

  test("a template's error names its file and line", async () => {
    const path = chartDirectory({ "templates/a.yaml": '\n\n{{ required "x is needed" .Values.x }}' });
    const source = { file: join(path, "templates/a.yaml"), line: 3 };
    await expect((await newApp()).plan([], { chart: { path } })).rejects.toMatchObject({
      diagnostics: [{ code: "chart-failed", source, detail: expect.stringContaining("x is needed") }],
    });
  });
});

test.concurrent("a chart keeps its release name and generated values under a new app name", async () => {
  const login = template("Secret", "login", { password: "randAlphaNum 16", release: ".Release.Name" });
  const chart = { path: chartDirectory({ "templates/login.yaml": login }) };
  const shop = await newApp();
  const [store, market] = await Promise.all(
    ["store", "market"].map((name) => newApp(name, { namespace: shop.namespace })),
  );
  await shop.deploy([], { chart });
  const before = await shop.cluster.get("Secret", "login");
  await (await shop.session()).rename({ app: shop.name, namespace: shop.namespace, newName: store.name });
  expect(writes((await store.deploy([], { chart })).changes)).toEqual([]);
  expect((await market.deploy([], { chart, previousApp: store.name })).outcome).toBe("succeeded");
  expect(writes((await market.deploy([], { chart })).changes)).toEqual([]);
  expect((await shop.cluster.get("Secret", "login"))?.data).toEqual(before?.data);
});

test.concurrent("without waiting, a chart's post hook follows the writes, as under Helm", async () => {
  const annotations = { "helm.sh/hook": "post-install" };
  const objects = [pod("web", { script: { hold: "never" } }), configMap("done", {}, { annotations })];
  const path = chartDirectory({ "templates/all.yaml": objects });
  const [ours, theirs, piped] = [await newApp(), await newApp(), await newApp()];
  await helm(["install", "shop", path, "-n", theirs.namespace]);
  expect(await theirs.cluster.get("ConfigMap", "done")).toBeDefined();

  const waitsForWeb = ({ plan }: { plan: Plan }) => plan.graph.edges.some(({ from }) => /web.*ready/.test(from));
  expect(waitsForWeb(await ours.plan([], { chart: { path }, wait: false }))).toBe(false);
  expect(waitsForWeb(await ours.plan([], { chart: { path } }))).toBe(true);
  expect(waitsForWeb(await piped.plan(objects, { wait: false }))).toBe(true);
  expect((await ours.deploy([], { chart: { path }, wait: false })).outcome).toBe("succeeded");
  expect(await ours.cluster.get("ConfigMap", "done")).toBeDefined();
});

test.concurrent("a chart sees the same kinds on a server without aggregated discovery", async () => {
  const shop = await newApp();
  const proxy = await startProxy({
    async hook({ path, headers }) {
      if (path !== "/api" && path !== "/apis") return;
      if (!headers.accept?.split(",").includes("application/json")) return { status: 406 };
      return { status: 200, body: await shop.cluster.request("GET", path) };
    },
  });
  await shop.via(proxy).deploy([], { chart: { path: chartDirectory({ "templates/facts.yaml": FACTS }) } });
  const facts = await shop.cluster.get("ConfigMap", "facts");
  expect(facts?.data).toMatchObject({ budget: "true", scale: "true", removed: "false" });
});
