// biome-ignore-all lint/suspicious/noTemplateCurlyInString: The manifests hold variables.
import { realpathSync } from "node:fs";
import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { readSpec } from "../../../src/controller/kinds/kustomization/spec.js";
import { renderApp } from "../../../src/render/app.js";
import { confine } from "../../../src/render/environment.js";
import { isDirective } from "../../../src/render/flux/directives.js";
import { envsubst } from "../../../src/render/flux/envsubst.js";
import { LOCAL_FILES } from "../../../src/source/local.js";
import { appNameOf, readKustomization } from "../../../src/spec/flux/kustomization.js";
import { tempDirectory, toYaml } from "../../support/files.js";
import { listen } from "../../support/loopback.js";
import { ageKey, encrypt } from "../../support/sops.js";

const key = ageKey();
process.env.SOPS_AGE_KEY = key.identity;

const kustomization = (spec = {}) => ({
  apiVersion: "kustomize.toolkit.fluxcd.io/v1",
  kind: "Kustomization",
  metadata: { name: "shop", namespace: "flux-system" },
  spec: { interval: "10m", prune: true, sourceRef: { kind: "GitRepository", name: "repo" }, ...spec },
});
const map = (name: string, data = "key: v") =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  ${data}\n`;

async function build(files, spec = {}, env = {}, options = {}) {
  const root = tempDirectory(files);
  const [main] = await renderApp(LOCAL_FILES, readKustomization(kustomization(spec), { root, ...options }).app, env);
  const objects = main.documents.filter((each) => !isDirective(each)).map(({ object }) => object);
  return {
    ...main,
    objects: Object.fromEntries(objects.map((object) => [object.metadata.name, object])),
    problems: main.diagnostics.map(({ code, source }) => `${code} ${source?.file.split("/").at(-1)}:${source?.line}`),
  };
}

describe("the spec", () => {
  test.each([
    [{ postBuild: { substitutes: {} } }, "spec.postBuild.substitutes"],
    [{ interval: "soon" }, "spec.interval is not a duration such as 10m."],
    [{ prune: null }, "spec.prune is required."],
    [{ patches: [{ patch: 1 }] }, "spec.patches[0].patch must be string."],
  ])("%j is refused by name", (spec, detail) => {
    expect(() => readKustomization(kustomization(spec))).toThrow(
      expect.objectContaining({ diagnostics: [expect.objectContaining({ detail })] }),
    );
  });

  test("a source in another Namespace is refused only under --no-cross-namespace-refs", () => {
    const object = kustomization({ sourceRef: { kind: "Bucket", name: "repo", namespace: "other" } });
    expect(readSpec(object, { crossNamespaceRefs: true }).source.namespace).toBe("other");
    expect(() => readSpec(object, { crossNamespaceRefs: false })).toThrow(/no source in another Namespace/);
  });

  test("has Flux's defaults, and a path that stays inside the source", () => {
    const { app, source } = readKustomization(kustomization({ path: "/../apps/", patches: null }));
    expect(app).toMatchObject({ wait: false, timeout: "570000ms", flux: { build: { path: "apps" } } });
    expect(source).toEqual({ kind: "GitRepository", namespace: "flux-system", name: "repo" });
  });

  test("long names give distinct app names that fit a label", () => {
    const names = ["a", "b"].map((end) => appNameOf({ namespace: "n".repeat(60), name: end }));
    expect(new Set(names).size).toBe(2);
    expect(names.map((name) => name.length)).toEqual([63, 63]);
  });
});

describe("envsubst", () => {
  const values = { host: "eu.shop.example.com", path: "/srv/www/", empty: "" };
  const expand = (text: string) => envsubst(text, { get: (name) => values[name] ?? "" });

  test.each([
    ["$host $$host $${host} $$${empty}. ${none}", "$host $host ${host} $. "],
    ["${none:=a} ${empty:-b} ${none=c${host:0:2}d} ${none:+e} ${path:?f}", "a b ceud e /srv/www/"],
    ["${#host} ${host^} ${host^^} ${none:=AB}", "19 Eu.shop.example.com EU.SHOP.EXAMPLE.COM AB"],
    ["${host:8} ${host:3:4} ${host:x} ${host:99}", "example.com shop eu.shop.example.com "],
    [
      "${host#*.} ${host##*.} ${host%.*} ${host%%.*} ${host#[a-f]?.}",
      "shop.example.com com eu.shop.example eu shop.example.com",
    ],
    ["${host/./-} ${host//./} ${path//\\//_}", "eu-shop.example.com eushopexamplecom _srv_www_"],
    ["${host/#eu/us} ${host/%com/org} ${host/#com/x}", "us.shop.example.com eu.shop.example.org eu.shop.example.com"],
  ])("%s", (text, expected) => expect(expand(text)).toBe(expected));

  test.each(["${", "${}", "${a b}", "${a/b}", "${a-b}", `${"${host//./".repeat(30)}x${"}".repeat(30)}`])(
    "%s is an error",
    (text) => expect(() => expand(text)).toThrow(/reference|\$\{|replacement/),
  );
});

describe.concurrent("a build", () => {
  test("generates a kustomization, with nested ones, and applies the whole spec to it", async () => {
    const pod = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "pod" },
      spec: { containers: [{ name: "c", image: "web:1" }] },
    };
    const { objects, problems } = await build(
      {
        "app/pod.yml": toYaml([pod]),
        "app/notes.json": "{}",
        "app/deep/er/plain.yaml": map("plain"),
        "app/nested/kustomization.yaml": "resources: [../../shared/outside.yaml]",
        "app/nested/unlisted.yaml": map("unlisted"),
        "shared/outside.yaml": map("outside"),
        "extra/kustomization.yaml":
          "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\nresources: [a.yaml]",
        "extra/a.yaml": map("extra"),
      },
      {
        path: "./app",
        targetNamespace: "prod",
        namePrefix: "p-",
        nameSuffix: "-s",
        components: ["../extra", "../absent"],
        ignoreMissingComponents: true,
        images: [
          { name: "web", newTag: "2" },
          { name: "unused", newTag: "2" },
        ],
        patches: [{ target: { name: "plain" }, patch: "- {op: add, path: /data/more, value: x}" }],
        commonMetadata: { labels: { team: "a" } },
      },
    );
    expect(problems).toEqual([]);
    expect(Object.keys(objects).sort()).toEqual(["p-extra-s", "p-outside-s", "p-plain-s", "p-pod-s"]);
    expect(objects["p-plain-s"].data).toEqual({ key: "v", more: "x" });
    expect(objects["p-pod-s"].spec.containers[0].image).toBe("web:2");
    expect(objects["p-pod-s"].metadata).toEqual({
      name: "p-pod-s",
      namespace: "prod",
      labels: {
        team: "a",
        "kustomize.toolkit.fluxcd.io/name": "shop",
        "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
      },
    });
  });

  test("an empty directory builds to nothing, and a missing one is an error", async () => {
    expect(await build({ "app/README.md": "" }, { path: "app" })).toMatchObject({ objects: {}, problems: [] });
    expect((await build({}, { path: "app" })).diagnostics).toMatchObject([{ code: "path-not-found" }]);
  });

  test("substitutes in the text, so a value has YAML's type, and hides what came from a Secret", async () => {
    const files = {
      "a.yaml": map("a", "count: ${count}\n  text: ${q}${count}${q}\n  token: ${token^^}\n  gone: x${gone}"),
      "b.yaml": map("b", "key: ${count}").replace(
        "name: b",
        "name: b\n  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}",
      ),
    };
    const variables = new Map([
      ["token", { value: "hunter\n2", isSecret: true }],
      ["count", { value: "1" }],
    ]);
    const spec = { postBuild: { substitute: { count: "3", q: '"' } } };
    const { objects, problems, hidden } = await build(files, spec, { variables });
    expect(objects.a.data).toEqual({ count: 3, text: "3", token: "HUNTER2", gone: "x" });
    expect(objects.b.data).toEqual({ key: "${count}" });
    expect({ problems, hidden }).toEqual({ problems: ["empty-variable a.yaml:9"], hidden: ["HUNTER2"] });
    const strict = await build(files, spec, { variables }, { strictSubstitution: true });
    expect(strict.problems).toEqual(["undefined-variable a.yaml:9"]);
  });

  test("without variables it substitutes only if the strategy is Always", async () => {
    const keyWith = async (postBuild) =>
      (await build({ "a.yaml": map("a", "key: ${x:=z}") }, { postBuild })).objects.a.data.key;
    expect([await keyWith({}), await keyWith({ substituteStrategy: "Always" })]).toEqual(["${x:=z}", "z"]);
  });

  test("decrypts Secrets only if asked, and never a ConfigMap's file", async () => {
    const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: old\nstringData:\n  password: swordfish\n";
    const file = encrypt(key, "token.txt", "open sesame");
    const files = {
      "kustomization.yaml":
        "resources: [s.yaml, t.yaml]\nconfigMapGenerator: [{name: c, files: [token.txt], options: {disableNameSuffixHash: true}}]",
      "s.yaml": encrypt(key, "s.yaml", secret, "--encrypted-regex", "^stringData$").replace("name: old", "name: s"),
      "t.yaml": `apiVersion: v1\nkind: Secret\nmetadata: {name: t}\ndata: {file: ${btoa(file)}}`,
      "token.txt": file,
    };
    const { objects } = await build(files, { decryption: { provider: "sops" } });
    expect([objects.s.stringData.password, atob(objects.t.data.file)]).toEqual(["swordfish", "open sesame"]);
    expect(objects.c.data["token.txt"]).toBe(file);
    expect((await build(files)).objects.s.stringData.password).toMatch(/^ENC\[/);
  });

  test("decrypts each document of a file by itself, as Flux does", async () => {
    const secret = (name: string, annotations = "{}") =>
      `apiVersion: v1\nkind: Secret\nmetadata:\n  name: ${name}\n  annotations: ${annotations}\nstringData:\n  password: of-${name}\n`;
    const sealed = (text: string) => encrypt(key, "s.yaml", text, "--encrypted-regex", "^stringData$");
    const documents = [
      map("plain"),
      sealed(`${secret("a")}---\n${secret("b")}`),
      sealed(secret("c")),
      sealed(secret("kept", "{kustomize.toolkit.fluxcd.io/decrypt: disabled}")),
    ];
    const { objects } = await build(
      { "all.yaml": documents.join("\n--- # next\n") },
      { decryption: { provider: "sops" } },
    );
    expect(["a", "b", "c"].map((name) => objects[name].stringData.password)).toEqual(["of-a", "of-b", "of-c"]);
    expect(objects.kept.stringData.password).toMatch(/^ENC\[/);
    expect(objects.plain).toBeDefined();
  });

  test("fetches a remote file unless that is turned off", async () => {
    const { port } = await listen(createServer((_, response) => response.end(map("remote"))));
    const files = { "kustomization.yaml": `resources: ["http://127.0.0.1:${port}/a.yaml"]` };
    expect(Object.keys((await build(files)).objects)).toEqual(["remote"]);
    const limits = { maxBytes: 1 << 20, maxManifestBytes: 1 << 20, timeoutMs: 60_000 };
    const confinement = confine(limits, realpathSync(tempDirectory()));
    expect(Object.keys((await build(files, {}, { confinement, remoteBases: true })).objects)).toEqual(["remote"]);
    expect((await build(files, {}, { remoteBases: false })).diagnostics).toMatchObject([{ code: "outside-source" }]);
  });

  test("ignore becomes a rule for each object that its target selects", async () => {
    const ignore = [
      { paths: ["/data/0", "/metadata/annotations/a.io~1b"], target: { name: "a|c", labelSelector: "!x" } },
    ];
    const { documents } = await build(
      { "a.yaml": map("a", "'0': v"), "b.yaml": map("ab") },
      { ignore, targetNamespace: "prod" },
    );
    expect(documents.find(isDirective).object.rules).toEqual([
      {
        match: { kind: "ConfigMap", name: "a" },
        set: { "ignore-fields": ["data.0", 'metadata.annotations["a.io/b"]'] },
      },
    ]);
  });
});

describe("what Flux lets pass", () => {
  const labelled = (name: string, value: string) =>
    map(name).replace("\ndata:", `\n  labels:\n    team: shop\n    tier: ${value}\ndata:`);

  test.concurrent("a label that is no string costs the object its labels, with a warning", async () => {
    const files = {
      "a.yaml": labelled("written", "true"),
      "b.yaml": labelled("filled", "${N}"),
      "c.yaml": labelled("fine", "web"),
    };
    const { objects, problems, diagnostics } = await build(files, { postBuild: { substitute: { N: "1" } } });
    const own = Object.values(objects).map(({ metadata }) => [metadata.name, metadata.labels?.team]);
    expect(Object.fromEntries(own)).toEqual({ written: undefined, filled: undefined, fine: "shop" });
    expect(objects.written.metadata.labels).toHaveProperty(["kustomize.toolkit.fluxcd.io/name"], "shop");
    expect(problems.sort()).toEqual(["invalid-manifest a.yaml:1", "invalid-manifest b.yaml:1"]);
    expect(diagnostics.map(({ severity }) => severity)).toEqual(["warning", "warning"]);
  });

  test.concurrent("labels that are no map are lost in the same way", async () => {
    const files = { "a.yaml": map("listed").replace("\ndata:", "\n  labels:\n  - team: shop\ndata:") };
    const { objects, diagnostics } = await build(files);
    expect(Object.keys(objects.listed.metadata.labels ?? {})).toHaveLength(2);
    expect(diagnostics).toMatchObject([{ code: "invalid-manifest", severity: "warning" }]);
  });

  test.concurrent("an object needs its form only once its variables are substituted", async () => {
    const workload = (name: string, metadata: string) =>
      `apiVersion: apps/\${V}\nkind: Deployment\nmetadata:\n  name: ${name}\n  ${metadata}\n` +
      "spec:\n  template:\n    metadata:\n      annotations: ${MAP}\n";
    const files = {
      "a.yaml": workload("filled", "labels: ${MAP}"),
      "b.yaml": workload("exempt", "labels: { kustomize.toolkit.fluxcd.io/substitute: disabled }"),
    };
    const { objects, diagnostics } = await build(files, { postBuild: { substitute: { V: "v1", MAP: "{a: b}" } } });
    expect(objects).toEqual({ filled: expect.objectContaining({ apiVersion: "apps/v1" }) });
    expect(objects.filled).toMatchObject({
      metadata: { labels: { a: "b" } },
      spec: { template: { metadata: { annotations: { a: "b" } } } },
    });
    expect(diagnostics).toMatchObject([{ code: "invalid-manifest", severity: "error" }]);
  });

  test.concurrent("the advice for a variable that becomes a number works, because kustomize drops quotes", async () => {
    const annotated = (name: string, value: string) => labelled(name, value).replace("labels:", "annotations:");
    const files = {
      "a.yaml": labelled("label", '"${N}"'),
      "b.yaml": annotated("annotation", '"${N}"'),
      "c.yaml": labelled("advised", "${quote}${N}${quote}"),
    };
    const { objects, diagnostics } = await build(files, { postBuild: { substitute: { N: "1", quote: '"' } } });
    const advice = { remedy: expect.stringContaining("${quote}${NAME}${quote}") };
    expect(diagnostics).toMatchObject([advice, advice]);
    expect(objects.advised.metadata.labels?.tier).toBe("1");
  });

  test.concurrent("nobody is told to define a name that cannot be a variable", async () => {
    const { diagnostics } = await build({ "a.yaml": map("a", "to: /${1}") }, { postBuild: { substitute: { N: "1" } } });
    expect(diagnostics).toMatchObject([{ code: "empty-variable", remedy: "Write $${1} to keep the text." }]);
  });

  test.concurrent("a generator may give a key to a file from a URL", async () => {
    const { port } = await listen(createServer((_, response) => response.end("far")));
    const generator = { name: "boards", files: [`board=http://127.0.0.1:${port}/board.json`] };
    const files = { "kustomization.yaml": JSON.stringify({ configMapGenerator: [generator] }) };
    const limits = { maxBytes: 1 << 20, maxManifestBytes: 1 << 20, timeoutMs: 60_000 };
    const confinement = confine(limits, realpathSync(tempDirectory()));
    expect((await build(files, {}, { confinement })).diagnostics).toMatchObject([{ code: "outside-source" }]);
    const { objects } = await build(files, {}, { confinement, remoteBases: true });
    expect(Object.values(objects).map(({ data }) => data)).toEqual([{ board: "far" }]);
  });

  test.concurrent("a failure deep in the bases names only the last of them", async () => {
    const { diagnostics } = await build({
      "kustomization.yaml": "resources: [outer]",
      "outer/kustomization.yaml": "resources: [../inner]",
      "inner/kustomization.yaml": "patches: [{ path: patch.yaml }]",
      "inner/patch.yaml": map("absent"),
    });
    expect(diagnostics[0].detail).toMatch(/^Error: in \S*inner: no resource matches/);
  });
});
