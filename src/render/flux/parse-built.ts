// Flux checks the form of a built object later than davit's parser does, and it never checks the labels.
import { collect, type Manifests } from "../../manifests/documents.js";
import type { ParseBudget } from "../../manifests/limits.js";
import { parseDocuments, parseYamlValue } from "../../manifests/parse.js";
import type { Document } from "../../model/diagnostic.js";
import { dig, isMap, type Json, mapAt } from "../../model/json.js";
import type { KubeObject } from "../../model/object.js";

interface BuiltObject extends Manifests {
  /** This is the object as it stands, if only its form is wrong. A variable may yet put that right. */
  readonly malformed?: Document;
}

/** Parses one built object, and lets its labels have any type until `withoutMistypedLabels` has seen it. */
export function parseBuilt(text: string, file: string, budget: ParseBudget | undefined): BuiltObject {
  const parsed = parseDocuments(text, file, budget);
  const value = parsed.diagnostics.some(({ code }) => code === "invalid-manifest") ? onlyValueOf(text) : null;
  const metadata = mapAt(value, "metadata");
  if (!metadata || !isMap(value)) return parsed;
  const source = { file, line: 1 };
  const rest: Manifests = { documents: [], diagnostics: [] };
  collect(rest, { ...value, metadata: { ...metadata, labels: null } }, source);
  const written = dig(metadata, "labels") ?? null;
  const labels = isMap(written)
    ? Object.fromEntries(Object.entries(written).map(([key, label]) => [key, label ?? ""]))
    : written;
  const documents = rest.documents.map(({ object }) => ({
    object: { ...object, metadata: { ...object.metadata, labels } } as KubeObject,
    source,
  }));
  const hasRef = typeof metadata.name === "string" && typeof (metadata.namespace ?? "") === "string";
  return {
    ...rest,
    documents,
    ...(hasRef && documents.length === 0 && { malformed: { object: value as KubeObject, source } }),
  };
}

function onlyValueOf(text: string): Json {
  try {
    return parseYamlValue(text);
  } catch {
    return null;
  }
}
