// biome-ignore-all lint/suspicious/noTemplateCurlyInString: The manifests hold variables.
import { mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { copyArtifact } from "../../../src/controller/checkout/artifact-generator.js";
import { findClusters } from "../../../src/controller/checkout/clusters.js";
import { asArtifact, listFiles } from "../../../src/controller/checkout/files.js";
import { pruneWarnings } from "../../../src/controller/checkout/prune-waits.js";
import { renderCheckout } from "../../../src/controller/checkout/render.js";
import { keyOf, refOf } from "../../../src/model/object.js";
import { tempDirectory, tempFile } from "../../support/files.js";
import { listen } from "../../support/loopback.js";
import { ageKey, encrypt } from "../../support/sops.js";

const key = ageKey();
process.env.SOPS_AGE_KEY = key.identity;

const kustomization = (name: string, spec = {}) => ({
  apiVersion: "kustomize.toolkit.fluxcd.io/v1",
  kind: "Kustomization",
  metadata: { name, namespace: "flux-system" },
  spec: {
    interval: "10m",
    prune: true,
    path: name,
    sourceRef: { kind: "GitRepository", name: "flux-system" },
    ...spec,
  },
});
const map = (name: string, data = {}) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });
const secretText = (name: string) =>
  `apiVersion: v1\nkind: Secret\nmetadata:\n  name: ${name}\nstringData:\n  PIN: s3cr3t-pin\n`;
const from = (kind: string, name: string) => ({ postBuild: { substituteFrom: [{ kind, name }] } });

const signal = new AbortController().signal;

function checkout(files) {
  const root = tempDirectory(files);
  mkdirSync(join(root, ".git"));
  return root;
}

async function render(files, sources = {}, prepare = (_root: string) => {}) {
  const root = checkout(files);
  prepare(root);
  const options = { path: join(root, "cluster"), sources: new Map(Object.entries<string>(sources)) };
  const { groups, diagnostics } = await renderCheckout({ ...options, signal });
  return {
    objects: Object.fromEntries(groups.map(({ owner, objects }) => [owner?.name ?? "", objects])),
    found: diagnostics.map(({ severity, code, ref }) => `${severity} ${code} ${ref?.name ?? ""}`.trim()).sort(),
  };
}

test.concurrent("variables come from anywhere in the tree, and a secret one stays hidden below a child", async () => {
  const child = kustomization("child", { postBuild: { substitute: { INNER: "pin-${PIN}" } } });
  const { objects, found } = await render({
    "cluster/all.yaml": [
      kustomization("parent", from("Secret", "vars")),
      kustomization("vars", { decryption: { provider: "sops" } }),
    ],
    "vars/vars.yaml": encrypt(key, "a.yaml", secretText("vars")),
    "parent/child.yaml": [child],
    "child/map.yaml": [map("shop", { url: "db://${INNER}" })],
    "child/draft.yaml": "not: [a manifest",
    ".sourceignore": "draft.yaml",
  });
  expect(found).toEqual(["warning values-hidden"]);
  expect(objects.child[0].data.url).toMatch(/^db:\/\/pin-[^$]/);
  expect(JSON.stringify(objects)).not.toContain("s3cr3t-pin");
});

test.concurrent("what is missing is listed and not fetched, and one error costs no other Kustomization", async () => {
  let requests = 0;
  const server = createServer((_, response) => response.end(String(++requests)));
  const { port } = await listen(server);
  const other = (name: string) => kustomization(name, { path: ".", sourceRef: { kind: "OCIRepository", name } });
  const { objects, found } = await render(
    {
      "cluster/all.yaml": [
        ...["remote", "escape"].map((name) => kustomization(name)),
        ...["mapped", "elsewhere"].map(other),
        kustomization("locked", { decryption: { provider: "sops" } }),
        kustomization("open", from("ConfigMap", "absent")),
      ],
      "remote/kustomization.yaml": `resources: ["http://127.0.0.1:${port}/base.yaml", map.yaml]`,
      "remote/map.yaml": [map("local")],
      "locked/secret.yaml": encrypt(ageKey(), "a.yaml", secretText("sealed"), "--encrypted-regex", "^stringData$"),
      "locked/map.yaml": [map("plain")],
      "open/map.yaml": [map("shop", { host: "shop.${DOMAIN}", rewrite: "/${1}", size: "${SIZE:=small}" })],
      "escape/readme.txt": "",
    },
    { mapped: tempDirectory({ "map.yaml": [map("theirs")] }), typo: tempDirectory() },
    (root) => symlinkSync(tempFile([map("outside")]), join(root, "escape/link.yaml")),
  );
  expect(found).toEqual([
    "error outside-source escape",
    "warning empty-variable shop",
    "warning unresolved elsewhere",
    "warning unresolved open",
    "warning unresolved remote",
    "warning unresolved sealed",
    "warning unused-source",
  ]);
  expect(requests).toBe(0);
  expect(objects).toMatchObject({
    remote: [{ metadata: { name: "local" } }],
    mapped: [{ metadata: { name: "theirs" } }],
    locked: [{ metadata: { name: "plain" } }],
    open: [{ data: { host: "shop.${DOMAIN}", rewrite: "/", size: "small" } }],
  });
});

test.each([
  ["no rule", "# nothing yet\n", ["notes.md"]],
  ["any rule", "*.md\n", ["icon.png"]],
])("Flux's default exclusions, with %s in .sourceignore", async (_, rules, expected) => {
  const files = await listFiles(tempDirectory({ ".sourceignore": rules, "icon.png": "", "notes.md": "" }), signal);
  expect([...asArtifact(files, undefined).keys()].sort()).toEqual([".sourceignore", ...expected]);
});

test.each([
  ["a file in an excluded directory", "/a/\n!/a/b/keep.yaml", ["a/b/keep.yaml", "top.yaml"]],
  ["a directory in an excluded one", "/*\n!/a/b/", ["a/b/keep.yaml", "a/b/other.yaml"]],
  ["a directory, after a rule for its files", "*.yaml\n.*\n!b", ["a/b/keep.yaml", "a/b/other.yaml"]],
  ["only what no later rule excludes", "/*\r\n!/a\r\n# note\r\n\r\nb/", ["a/c.yaml"]],
])("spec.ignore can bring back %s", async (_, rules, expected) => {
  const directory = tempDirectory({ "a/b/keep.yaml": "", "a/b/other.yaml": "", "a/c.yaml": "", "top.yaml": "" });
  expect([...asArtifact(await listFiles(directory, signal), rules).keys()].sort()).toEqual(expected);
});

test.concurrent("a remote file costs only itself, and a ResourceSet's Kustomizations are listed", async () => {
  const url = "http://127.0.0.1:1/remote";
  const set = (name: string, spec) => ({
    ...{ apiVersion: "fluxcd.controlplane.io/v1", kind: "ResourceSet" },
    ...{ metadata: { name }, spec },
  });
  const { objects, found } = await render({
    "cluster/all.yaml": [
      kustomization("boards"),
      set("listed", { resources: [kustomization("inner")] }),
      set("templated", { resourcesTemplate: "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n" }),
      set("plain", { resources: [map("inner")] }),
    ],
    "boards/kustomization.yaml": JSON.stringify({
      configMapGenerator: [{ name: "boards", files: [`far=${url}`, url, "near"] }],
      patches: [{ path: url }],
    }),
    "boards/near": "text",
  });
  expect(found).toEqual(["warning unresolved boards", "warning unresolved listed", "warning unresolved templated"]);
  expect(objects.boards.map(({ data }) => data)).toEqual([{ near: "text" }]);
});

test.concurrent("a rule for an object that stays encrypted is not called idle", async () => {
  const namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n";
  const { found } = await render({
    "cluster/all.yaml": [kustomization("locked", { decryption: { provider: "sops" } })],
    "locked/all.yaml": encrypt(ageKey(), "a.yaml", namespace, "--encrypted-regex", "^stringData$"),
  });
  expect(found).toEqual(["warning unresolved shop"]);
});

const top = (path: string) => [kustomization("apps", { path })];
const instance = (sync) => `instance:\n  sync: ${JSON.stringify(sync)}`;

test.each([
  [
    "bootstrapped clusters, and one beside them",
    { "envs/a/flux-system/gotk-sync.yaml": "", "envs/b/apps.yaml": top("apps"), "old/off/ks.yaml": top("apps") },
    ["envs/a", "envs/b"],
  ],
  [
    "the path in the values of Flux Operator's chart",
    { "apps/flux/values.yaml": instance({ path: "./k/flux" }), "k/flux/ks.yaml": top("x"), "off/ks.yaml": top("x") },
    ["k/flux"],
  ],
  [
    "the directories under clusters, with all that they hold",
    { "clusters/a/x/ks.yaml": top("x"), "clusters/a/y/ks.yaml": top("y"), "tenants/ks.yaml": top(".") },
    ["clusters/a"],
  ],
  [
    "the Kustomizations that nothing deploys",
    {
      "setup/ks.yaml": top("./overlay/"),
      "overlay/kustomization.yaml": "resources: [../base/]",
      "base/shop/ks.yaml": top("shop"),
      ".archive/ks.yaml": top("shop"),
    },
    ["setup"],
  ],
  [
    "the clusters, when the chart's values leave the path to the installer",
    { "terraform/values.yaml": instance({ kind: "GitRepository" }), "clusters/a/ks.yaml": top("apps") },
    ["clusters/a"],
  ],
  [
    "the overlays of a shared base, and neither that base nor a patch",
    {
      "clusters/a/kustomization.yaml": "resources: [../base]\npatches: [{ path: ../patches/ks.yaml }]",
      "clusters/b/east/kustomization.yaml": "resources: [../../base/ks.yaml]",
      "clusters/b/west/kustomization.yaml": "resources: [../../base]",
      "clusters/base/kustomization.yaml": "resources: [ks.yaml]",
      "clusters/base/ks.yaml": top("apps"),
      "clusters/patches/ks.yaml": top("other"),
      "kustomization.yaml": "resources: [clusters/a]",
    },
    ["clusters/a", "clusters/b/east", "clusters/b/west"],
  ],
  [
    "the paths that the Kustomization flux-system is given elsewhere",
    {
      "sync/one.yaml": [kustomization("flux-system", { path: "./envs/one" })],
      "envs/one/kustomization.yaml": "resources: [../../sync/one.yaml]",
      "teams/shop/ks.yaml": top("teams/shop/${ENV}"),
    },
    ["envs/one"],
  ],
  [
    "no cluster in the path of a child that is only named flux-system",
    {
      "setup/ks.yaml": top("apps"),
      "apps/ks.yaml": [kustomization("flux-system", { path: "addons/flux-system" })],
      "addons/flux-system/map.yaml": [map("alerts")],
    },
    ["setup"],
  ],
  ["a Kustomization that deploys itself", { "flux/config/ks.yaml": top("flux") }, ["flux"]],
  ["the root itself", { "ks.yaml": top("apps"), "more/ks.yaml": top("apps") }, ["."]],
])("from the root, it finds %s", async (_, files, expected) => {
  expect((await findClusters(checkout(files), signal)).map(({ path }) => path)).toEqual(expected);
});

test.concurrent("the root renders each cluster, also from an artifact that is made of one directory", async () => {
  const sourceRef = { kind: "OCIRepository", name: "flux-system" };
  const path = checkout({
    "clusters/a/ks.yaml": top("apps"),
    "clusters/broken/ks.yaml": [...top("apps"), ...top("apps")],
    "clusters/broken/flux-system/gotk-sync.yaml": "",
    "clusters/a/flux-system/gotk-sync.yaml": "",
    "apps/map.yaml": [map("git")],
    "oci/flux/values.yaml": instance({ kind: sourceRef.kind, path: "b" }),
    "oci/b/ks.yaml": [kustomization("apps", { sourceRef })],
    "oci/apps/map.yaml": [map("oci")],
  });
  const { groups, diagnostics } = await renderCheckout({ path, signal });
  const deployed = groups.flatMap(({ cluster, owner, objects }) =>
    owner ? [[cluster, objects[0].metadata.name]] : [],
  );
  expect(Object.fromEntries(deployed)).toEqual({ "clusters/a": "git", "oci/b": "oci" });
  expect(diagnostics.map(({ code }) => code)).toEqual([
    "several-clusters",
    "source-build-failed",
    "bad-cluster-directory",
  ]);
});

test.each([
  ["cannot be applied", { action: "fail", ready: "True" }, ["child"]],
  ["is failing and does not change", { action: "unchanged", ready: "False" }, ["child"]],
  ["is failing, but changes", { action: "update", ready: "False" }, []],
  ["is ready", { action: "unchanged", ready: "True" }, []],
  ["is failing under kustomize-controller", { action: "fail", ready: "False", prunesLast: false }, []],
])("a parent's deletes, when a child %s", (_, { action, ready, prunesLast = true }, expected) => {
  const child = { ...kustomization("child"), status: { conditions: [{ type: "Ready", status: ready }] } };
  const id = keyOf(refOf(child));
  const plan = (...changes) => ({ app: { name: "app" }, changes, diagnostics: [] });
  const parent = plan({ action: "unchanged", ref: refOf(child) }, { action: "delete", ref: refOf(map("old")) });
  const deployers = [
    { id: "parent", plan: parent, prunesLast },
    { id, plan: plan({ action, ref: refOf(map("a")) }) },
  ];
  const warnings = pruneWarnings(deployers, (key) => (key === id ? child : undefined));
  expect(warnings.map(({ ref }) => ref.name)).toEqual(expected);
});

test.each([
  [{ from: "@repo/apps/**", to: "@artifact/base/" }, ["base/a.yaml", "base/sub/b.md"]],
  [{ from: "@repo/apps/**", to: "@artifact/", exclude: ["*.md"] }, ["a.yaml"]],
  [{ from: "@repo/apps/sub/", to: "@artifact/" }, ["sub/b.md"]],
  [{ from: "@repo/apps/a.yaml", to: "@artifact/c.yaml" }, ["c.yaml"]],
  [{ from: "@repo/**", to: "@artifact/" }, ["apps/a.yaml", "apps/sub/b.md", "apps2/c.yaml"]],
  [{ from: "@repo/apps/*.yaml", to: "@artifact/" }, "is made with the pattern apps/*.yaml"],
])("an ArtifactGenerator copies %j", async (copy, expected) => {
  const files = new Map(["apps/a.yaml", "apps/sub/b.md", "apps2/c.yaml"].map((path) => [path, path]));
  const copied = await copyArtifact({ copy: [copy] }, async () => files);
  expect(typeof copied === "string" ? copied : [...copied.keys()]).toEqual(expected);
});
