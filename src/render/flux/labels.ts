// If one label of an object is not a string, Flux applies the object without any of its labels, and says nothing.
// Repositories hold such labels unnoticed. To apply them after all could turn on a policy, so davit does as Flux does.
import { type Document, problem } from "../../model/diagnostic.js";
import { dig, isMap } from "../../model/json.js";
import { type KubeObject, refOf } from "../../model/object.js";
import type { Rendered } from "../result.js";
import { QUOTE_VARIABLE } from "./post-build.js";

/** `written` is the object before its variables were substituted. */
export function withoutMistypedLabels(
  document: Document,
  written: KubeObject,
): { document: Document } & Pick<Rendered, "diagnostics"> {
  const { object, source } = document;
  const fault = faultIn(object, written);
  if (!fault) return { document, diagnostics: [] };
  const { labels: _, ...metadata } = object.metadata;
  const found = problem("invalid-manifest", "A field of the manifest has the wrong form", {
    detail: `${fault.detail}, so the object loses all its labels, as under Flux.`,
    remedy: `${fault.remedy} All the labels then take effect.`,
    ref: refOf(object),
    source,
  });
  return {
    document: { object: { ...object, metadata } as KubeObject, source },
    diagnostics: [{ ...found, severity: "warning" }],
  };
}

function faultIn(object: KubeObject, written: KubeObject): { detail: string; remedy: string } | undefined {
  const labels = dig(object, "metadata", "labels") ?? {};
  if (!isMap(labels)) return { detail: "metadata.labels is not a map", remedy: "Write it as `key: value` lines." };
  const key = Object.keys(labels).find((each) => typeof labels[each] !== "string");
  if (key === undefined) return undefined;
  const isSubstituted = typeof dig(written, "metadata", "labels", key) === "string";
  return {
    detail: `metadata.labels[${JSON.stringify(key)}] is not a string`,
    remedy: `Put the value in quotes.${isSubstituted ? ` ${QUOTE_VARIABLE}` : ""}`,
  };
}
