import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LIMITS, newParseBudget } from "../../../src/manifests/limits.js";
import { parseDocuments, parseGradually, parseYamlValue } from "../../../src/manifests/parse.js";

const map = (name: string, rest = "") => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const json = (name: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });

function outline(text: string) {
  const { documents, diagnostics } = parseDocuments(text, "app.yaml");
  return [
    ...documents.map(({ object, source }) => `${source.line} ${object.kind}/${object.metadata.name}`),
    ...diagnostics.map(({ code, source }) => `${source?.line} ${code}`),
  ];
}

describe("documents and their lines", () => {
  const pretty = (value: unknown) => JSON.stringify(value, null, "\t");
  test.for([
    ["nothing", "", []],
    ["comments and empty documents", `# a\n---\n---\n# b\n${map("a")}--- # c\nnull\n---`, ["5 ConfigMap/a"]],
    ["end markers and directives", `%YAML 1.2\n---\n${map("a")}...\n${map("b")}`, ["3 ConfigMap/a", "8 ConfigMap/b"]],
    ["files joined with their marks", `\uFEFF${map("a")}\uFEFF---\n${map("b")}`, ["1 ConfigMap/a", "6 ConfigMap/b"]],
    ["a flow map after the marker", "--- {apiVersion: v1, kind: Pod, metadata: {name: '}'}}", ["1 Pod/}"]],
    ["JSON in a row", `${pretty(json("a"))}\n${pretty(json("b"))}`, ["1 ConfigMap/a", "8 ConfigMap/b"]],
    ["JSON among YAML", `${JSON.stringify(json("a"))}\n---\n${map("b")}`, ["1 ConfigMap/a", "3 ConfigMap/b"]],
    ["a JSON list", pretty({ items: [json("a"), json('\\"}')], kind: "List" }), ["3 ConfigMap/a", '10 ConfigMap/\\"}']],
    [
      "a typed list",
      "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n- metadata: {name: a}\n\n- metadata: {name: b}",
      ["4 Role/a", "6 Role/b"],
    ],
    ["a list in a list", pretty({ kind: "List", items: [{ kind: "List", items: [json("a")] }] }), ["4 ConfigMap/a"]],
    ["empty lists", "kind: List\nitems: []\n---\nkind: PodList\nitems:\n", []],
    ["a kind that only ends in List", "apiVersion: a.io/v1\nkind: AllowList\nmetadata: {name: a}", ["1 AllowList/a"]],
    ["no metadata", "apiVersion: a.io/v1\nkind: Config", ["1 Config/"]],
  ] as const)("%s", ([, text, expected]) => expect(outline(text)).toEqual(expected));

  test.for(["%YAML 1.2\n# Generated.\n", "%YAML 1.1\n%TAG !e! tag:example.com,2000:\n"])(
    "a directive stays with its document, however long the one before it is (%#)",
    (directives) => {
      const text = `${map("a", `# ${"x".repeat(100_000)}\n`)}...\n${directives}---\n${map("b")}`;
      expect(outline(text)).toEqual(["1 ConfigMap/a", "10 ConfigMap/b"]);
    },
  );

  test("an abort ends a gradual parse", async () => {
    const text = `---\n${map("a")}`.repeat(1000);
    const [budget, control] = [newParseBudget(), new AbortController()];
    const parsing = parseGradually(text, "app.yaml", budget, control.signal);
    const { values } = budget;
    control.abort(new Error("stopped"));
    await expect(parsing).rejects.toThrow("stopped");
    expect(budget.values).toBe(values);
  });

  test("a very long document shares no batch, so a refusal does not parse it twice", () => {
    let counted = 0;
    const budget = new Proxy(
      { ...newParseBudget(), values: LIMITS.values - 1000 },
      {
        set(target, key, value) {
          counted++;
          return Reflect.set(target, key, value);
        },
      },
    );
    const text = `${map("a")}---\n${`- ${"x".repeat(100)}\n`.repeat(5000)}`;
    expect(parseDocuments(text, "app.yaml", budget).diagnostics).toMatchObject([{ code: "input-limit" }]);
    expect(counted).toBeLessThan(1500);
  });

  test("JSON keeps long integers", () => {
    const text = '{"apiVersion":"v1","kind":"A","size":9007199254740993}';
    expect(parseDocuments(text, "a.json").documents[0]?.object.size).toBe(9007199254740993n);
  });

  test("empty metadata fields are dropped, and a label without a value is empty", () => {
    const text = map("a", "  namespace:\n  annotations:\n  labels:\n    tier:\n");
    expect(parseDocuments(text, "a").documents[0]?.object.metadata).toEqual({ name: "a", labels: { tier: "" } });
  });

  test("a __proto__ key is an ordinary entry", () => {
    const value = parseYamlValue("a: &a {__proto__: {admin: true}}\nb: {<<: *a}") as { b: object };
    expect(Object.keys(value.b)).toEqual(["__proto__"]);
    expect(value.b).not.toHaveProperty("admin");
  });
});

describe("problems", () => {
  test("are all listed, and good documents are still read", () => {
    const parts = [map("a", "data:\n\tx: 1\n"), map("b"), "text\n", "kind: Pod\n", map("7"), "- a\n", map("c")];
    expect(outline(parts.join("---\n"))).toEqual([
      "8 ConfigMap/b",
      "24 ConfigMap/c",
      "6 invalid-syntax",
      "13 not-a-manifest",
      "15 not-a-manifest",
      "17 invalid-manifest",
      "22 not-a-manifest",
    ]);
  });

  test("a bad object among JSON objects hides no other", () => {
    const good = JSON.stringify(json("a"));
    expect(outline(`${good}\n{"a": 1 "b": 2}\n${good}\n{"cut":`)).toEqual([
      "1 ConfigMap/a",
      "3 ConfigMap/a",
      "2 invalid-syntax",
      "5 invalid-syntax",
    ]);
  });

  test("a quote that is never closed is reported where it opens", () => {
    expect(outline(map("a", 'data:\n  a: "x\n  b: y\n  c: |\n    z\n  d: w\n'))).toEqual(["6 invalid-syntax"]);
  });

  test.for([
    ["code fence", `\`\`\`yaml\n${map("a")}\`\`\`\n`, 1],
    ["no-break space", map("a").replace("kind: ", "kind:\u00a0"), 2],
  ] as const)("a pasted %s is named", ([cause, text, line]) => {
    const expected = { detail: expect.stringContaining(cause), source: { line } };
    expect(parseDocuments(text, "a").diagnostics).toMatchObject([expected]);
  });

  const item = (name: string) => map(name).replace(/^(?=.)/gm, "  ");
  test.for([
    ["a lost separator", map("a") + map("b"), "repeated-kind", 1, 5],
    ["a lost dash in a List", `kind: List\nitems:\n-${item("a").slice(1)}${item("b")}`, "repeated-kind", 3, 7],
    ["a second kind in JSON", `{\n\t"kind": "Secret",\n${JSON.stringify(json("a")).slice(1)}`, "repeated-kind", 2, 3],
    ["a second data", map("a", "data: {a: b}\ndata: {c: d}\n"), "missing-separator", 5, 6],
    ["a nested key", `---\n${map("a", "data:\n  kind: b\n  c: d\n  kind: e\n")}`, "repeated-key", 7, 9],
  ] as const)("%s is reported with both lines", ([, text, code, first, line]) => {
    const detail = expect.stringContaining(`line ${first}, and again on line ${line}`);
    const severity = code === "repeated-kind" ? "error" : "warning";
    expect(parseDocuments(text, "a").diagnostics).toMatchObject([{ code, severity, detail, source: { line } }]);
  });

  test("a repeat of the same value, or of a merged key, loses nothing", () => {
    expect(outline(map("a", "data:\n  <<: {a: x}\n  a: b\n  a: b\n"))).toEqual(["1 ConfigMap/a"]);
  });

  test.for([
    ["YAML", map("a", `list: [${"1,".repeat(2000)}1]`), ["1 input-limit"]],
    ["JSON", JSON.stringify({ ...json("a"), list: Array(2000).fill(1) }), ["1 input-limit"]],
    ["empty items", map("a", `list:\n${"-\n".repeat(2000)}`), ["1 input-limit"]],
    ["text, which is one value", map("a", `text: |\n  [${"1,".repeat(2000)}1]`), []],
  ] as const)("the limit on values counts %s", ([, text, expected]) => {
    const { diagnostics } = parseDocuments(text, "a", { ...newParseBudget(), values: LIMITS.values - 1000 });
    expect(diagnostics.map(({ code, source }) => `${source?.line} ${code}`)).toEqual(expected);
  });

  test("a label or annotation that is not a string is named", () => {
    const text = `apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, labels: {v: 1.10}}
spec: {template: {metadata: {annotations: {scrape: true}}}}`;
    expect(parseDocuments(text, "a").diagnostics.map(({ detail }) => detail)).toEqual([
      'metadata.labels["v"] is a number, and must be a string',
      'spec.template.metadata.annotations["scrape"] is a boolean, and must be a string',
    ]);
  });

  test("never quote the text", () => {
    const noise = fc.string({ unit: fc.constantFrom(..."!&*%@`'\"{}[]<>|:,#?-\\ \n\t"), maxLength: 4 });
    const property = fc.property(noise, noise, noise, (before, between, after) => {
      const text = map("a", `stringData:\n  password: ${before}hunter2${between}hunter2${after}\n`);
      expect(JSON.stringify(parseDocuments(text, "a").diagnostics)).not.toContain("hunter2");
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
    expect(() => parseYamlValue("a: *hunter2")).toThrow(/^line 1: (?!.*hunter2)/);
  });

  test("a single value must be a single document", () => {
    expect(parseYamlValue("")).toBeNull();
    expect(() => parseYamlValue("a: 1\n---\nb: 2")).toThrow("more than one document");
  });
});

describe("limits", () => {
  const nested = (depth: number) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
  const chain = (count: number, step: (previous: string) => string) =>
    Array.from({ length: count }, (_, n) => `k${n + 1}: &k${n + 1} ${step(`*k${n}`)}\n`).join("");

  test.for([
    ["nesting in YAML", map("a", `data: ${nested(50_000)}`)],
    ["nesting in JSON", `{"data": ${nested(50_000)}}`],
    ["nesting by aliases", `k0: &k0 []\n${chain(300, (alias) => `[${alias}]`)}`],
    ["aliases that multiply", `k0: &k0 []\n${chain(40, (alias) => `[${alias}, ${alias}]`)}`],
    ["aliases of a long string", `a: &a ${"x".repeat(2 ** 20)}\nb: [${"*a, ".repeat(40)}]`],
  ])("refuses %s", ([, text = ""]) => {
    expect(parseDocuments(text, "a").diagnostics.map(({ code }) => code)).toEqual(["input-limit"]);
  });

  test("leave room for real use", () => {
    const merges = Array.from({ length: 5000 }, () => "- <<: *base\n").join("");
    const text = map("a", `deep: ${nested(200)}\nbase: &base {a: 1, b: 2, c: 3}\nlist:\n${merges}`);
    expect(outline(text)).toEqual(["1 ConfigMap/a"]);
  });
});
