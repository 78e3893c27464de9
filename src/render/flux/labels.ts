// If one label of an object is not a string, Flux applies the object without any of its labels, and says nothing.
// Repositories hold such labels unnoticed. To apply them after all could turn on a policy, so davit does as Flux does.
import { collect, type Manifests } from "../../manifests/documents.js";
import type { ParseBudget } from "../../manifests/limits.js";
import { parseDocuments, parseYamlValue } from "../../manifests/parse.js";
import { type Document, problem } from "../../model/diagnostic.js";
import { isMap, type Json, mapAt } from "../../model/json.js";
import { type KubeObject, refOf } from "../../model/object.js";
import type { Rendered } from "../result.js";

/** Parses one built object, and lets its labels have any type until `withoutMistypedLabels` has seen it. */
export function parseBuilt(text: string, file: string, budget: ParseBudget | undefined): Manifests {
  const parsed = parseDocuments(text, file, budget);
  const value = parsed.diagnostics.some(({ code }) => code === "invalid-manifest") ? onlyValueOf(text) : null;
  const labels = mapAt(value, "metadata", "labels");
  if (!labels || !isMap(value)) return parsed;
  const rest: Manifests = { documents: [], diagnostics: [] };
  collect(rest, { ...value, metadata: { ...mapAt(value, "metadata"), labels: null } }, { file, line: 1 });
  const documents = rest.documents.map(({ object, source }) => {
    const filled = Object.fromEntries(Object.entries(labels).map(([key, label]) => [key, label ?? ""]));
    return { object: { ...object, metadata: { ...object.metadata, labels: filled } } as KubeObject, source };
  });
  return { ...rest, documents };
}

function onlyValueOf(text: string): Json {
  try {
    return parseYamlValue(text);
  } catch {
    return null;
  }
}

export function withoutMistypedLabels(document: Document): { document: Document } & Pick<Rendered, "diagnostics"> {
  const { object, source } = document;
  const { labels = {}, ...metadata } = object.metadata;
  const key = Object.keys(labels).find((each) => typeof labels[each] !== "string");
  if (key === undefined) return { document, diagnostics: [] };
  const fault = problem("invalid-manifest", "A field of the manifest has the wrong form", {
    detail: `metadata.labels[${JSON.stringify(key)}] is not a string, so the object loses all its labels, as under Flux.`,
    remedy: "Put the value in quotes. All the labels then take effect.",
    ref: refOf(object),
    source,
  });
  return {
    document: { object: { ...object, metadata } as KubeObject, source },
    diagnostics: [{ ...fault, severity: "warning" }],
  };
}
