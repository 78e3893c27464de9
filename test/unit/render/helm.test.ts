import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterEach, describe, expect, test, vi } from "vitest";
import { renderApp } from "../../../src/render/app.js";
import { CachedRenderer } from "../../../src/render/cached-renderer.js";
import { confine } from "../../../src/render/environment.js";
import { withGateway } from "../../../src/render/helm/gateway.js";
import { compareRenders } from "../../../src/render/helm/generated.js";
import { differingKeys } from "../../../src/render/helm/values.js";
import { LOCAL_FILES } from "../../../src/source/local.js";
import type { ChartSpec } from "../../../src/spec/app-spec.js";
import { archive } from "../../support/artifact.js";
import { tempDirectory, tempFile } from "../../support/files.js";
import { configMap } from "../../support/manifests.js";

afterEach(() => vi.unstubAllEnvs());

const CHART = { "Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0}" };

async function rendered(chart: ChartSpec, confined = false) {
  const limits = { maxBytes: 1 << 20, maxManifestBytes: 1 << 20, timeoutMs: 60_000 };
  const confinement = confined ? confine(limits, tempDirectory()) : undefined;
  const [result] = await renderApp(LOCAL_FILES, { chart }, { confinement });
  return { ...result, said: result.diagnostics.map(({ code, detail }) => `${code}: ${detail}`).join("\n") };
}

describe("telling a change from a generated value", () => {
  const output = (value?: string) =>
    value === undefined ? undefined : [{ object: configMap("a", { value }), source: { file: "a.yaml", line: 1 } }];
  test.each([
    ["the same", "none", "a", "a", "a", "a"],
    ["a random value", "generated", "r1", "r2", "r3", "r4"],
    ["today's date", "generated", "monday", "friday", "friday", "friday"],
    ["a looked-up value", "changed", "old", "new", "new", "old"],
    ["a looked-up value, without a replay", "changed", "old", "new", "new", undefined],
    ["a random value that a lookup now replaces", "changed", "r1", "found", "found", "r2"],
    ["a looked-up word beside a random one", "changed", "old r1", "new r2", "new r3", "old r4"],
    ["a new line beside a random one", "changed", "r1\n", "r2\nnew\n", "r3\nnew\n", "r4\n"],
    ["random text with spaces", "generated", "r1", "r 2", "s 3", "r4"],
  ])("%s is %s", (_, expected, deployed, first, second, replayed) => {
    const [a = [], b = [], c = []] = [deployed, first, second].map(output);
    expect(compareRenders({ deployed: a, first: b, second: c, replayed: output(replayed) })).toBe(expected);
  });
});

test("values are compared by key, and never quoted", () => {
  expect(differingKeys({ a: { b: "x", same: 1 }, gone: { c: 1 } }, { a: { b: "y", same: 1 }, added: [1] })).toEqual([
    "a.b is different",
    "added is new",
    "gone.c is no longer set",
  ]);
});

test("the gateway only reads objects, and only for who knows its path", async () => {
  const kinds = [{ group: "", version: "v1", kind: "Pod", plural: "pods", namespaced: true }];
  const lookup = vi.fn(async () => ({ status: 200, body: {} }));
  const view = { capabilities: { version: {}, kinds }, discovery: async () => new Map(), lookup };
  const pod = "/api/v1/namespaces/a/pods/b";
  await withGateway(view, async (url) => {
    const status = async (at: string, method = "GET") => (await fetch(at, { method })).status;
    expect(await status(url + pod, "DELETE")).toBe(403);
    expect(await status(new URL(url).origin + pod)).toBe(403);
    expect(await status(`${url + pod}/log`)).toBe(404);
    expect(await status(url + pod)).toBe(200);
  });
  expect(lookup.mock.calls).toEqual([[pod]]);
});

test("without a cluster, a chart that would ask one says so", async () => {
  const text =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.a }}{{ .Values.b }}{{ .Release.Revision }} }}";
  const values = [tempFile("\uFEFFa: x\r\nb: x\r\n---\r\nb: z\r\n")];
  const { documents, said } = await rendered({ path: tempDirectory({ ...CHART, "templates/a.yaml": text }), values });
  expect(documents.map(({ object }) => object.metadata.name)).toEqual(["xz1"]);
  expect(said).toMatch(/^chart-needs-cluster: It uses \.Release\.Revision/);
});

test.each<[string, () => ChartSpec, RegExp]>([
  ["a directory that is no chart", () => ({ path: tempDirectory() }), /has no Chart\.yaml/],
  ["a file that is no archive", () => ({ path: tempFile("text") }), /not a packaged chart/],
  ["an archive that leads out", () => ({ path: tempFile(archive([{ path: "a/../../b" }])) }), /leads out of it/],
  ["an archive that unpacks to too much", () => ({ path: tempFile(gzipSync(Buffer.alloc(2 << 20))) }), /too much/],
  ["a version of a local chart", () => ({ path: tempDirectory(CHART), version: "1" }), /takes no version/],
  ["values that are a list", () => ({ path: tempDirectory(CHART), values: [tempFile("- a")] }), /not a map/],
  ["one of the controller's repositories", () => ({ name: "private/chart" }), /must be an https/],
  [
    "a schema that refers to a file",
    () => ({ path: tempDirectory({ ...CHART, "values.schema.json": '{"allOf": [{"$ref": "other.json"}]}' }) }),
    /^outside-source/,
  ],
])("%s is refused", async (_, chart, pattern) => {
  expect((await rendered(chart(), true)).said).toMatch(pattern);
});

test("variables are substituted in values files, and in no template", async () => {
  const text =
    '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ toJson .Values.a }}, b: "$\u007bA}"}}';
  const chart = { path: tempDirectory({ ...CHART, "templates/a.yaml": text }), values: [tempFile("a: $\u007bA}")] };
  const [{ documents }] = await renderApp(LOCAL_FILES, { chart, vars: { A: "x\nb: y" } }, {});
  expect(documents[0]?.object.data).toEqual({ a: "x\nb: y", b: "$\u007bA}" });
});

test("the controller patches a chart's output in one of its slots, and only once", async () => {
  const chart = { path: tempDirectory({ ...CHART, "templates/a.yaml": [configMap("a")] }) };
  const patches = [{ patch: JSON.stringify(configMap("a", { patched: "yes" })) }];
  const enqueue = vi.fn((work) => work());
  const [renderer, holder] = [new CachedRenderer({}, enqueue), {}];
  for (let run = 0; run < 2; run++) {
    const [{ documents }] = await renderer.render(LOCAL_FILES, { chart, patches }, holder);
    expect(documents[0]?.object.data).toMatchObject({ patched: "yes" });
  }
  expect(enqueue).toHaveBeenCalledOnce();
});

test("a missing helm says how to install it", async () => {
  vi.stubEnv("PATH", "");
  expect((await rendered({ path: tempDirectory(CHART) })).said).toMatch(/^helm-missing/);
});

test("a tenant's helm inherits no variable, and no helm has values in its arguments", async () => {
  const log = tempFile("");
  const bin = tempDirectory({ helm: `#!/bin/sh\n{ export -p; echo "$@"; } > ${log}\n` });
  vi.stubEnv("PATH", [bin, process.env.PATH].join(delimiter));
  vi.stubEnv("HELM_PLUGINS", join(bin, "plugins"));
  await rendered({ path: tempDirectory(CHART), values: [tempFile("password: correct-horse")] }, true);
  expect(readFileSync(log, "utf8")).toContain("--values=-");
  expect(readFileSync(log, "utf8")).not.toMatch(/HELM_PLUGINS|correct-horse/);
});
