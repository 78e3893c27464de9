// This file lists every field through which a kustomization, or a built-in plugin's configuration, can name a file or a URL.
import { isMap, type Json, type JsonMap } from "../../model/json.js";

/** A `base` names a file or another kustomization. A `plugin` names a generator's or transformer's configuration. */
export type ReferenceUse = "file" | "keyed-file" | "file-or-inline" | "base" | "plugin";

/** The rule for a list applies to each of its items. Keys are in lower case. */
export type ReferenceFields = { readonly [key: string]: ReferenceUse | ReferenceFields };

export const GENERATOR: ReferenceFields = { files: "keyed-file", envs: "file", env: "file" };
const WITH_PATH: ReferenceFields = { path: "file" };

export const KUSTOMIZATION: ReferenceFields = {
  resources: "base",
  bases: "base",
  components: "base",
  crds: "file",
  configurations: "file",
  openapi: WITH_PATH,
  patches: WITH_PATH,
  patchesjson6902: WITH_PATH,
  patchesstrategicmerge: "file-or-inline",
  replacements: WITH_PATH,
  configmapgenerator: GENERATOR,
  secretgenerator: GENERATOR,
  generators: "plugin",
  transformers: "plugin",
  validators: "plugin",
};

/** These fields name no file. A field that a later kustomize adds is refused until it is added to one of the lists. */
export const INERT_FIELDS: ReadonlySet<string> = new Set([
  ...["apiversion", "kind", "metadata", "buildmetadata", "sortoptions", "generatoroptions"],
  ...["namespace", "nameprefix", "namesuffix", "labels", "commonlabels", "commonannotations"],
  ...["images", "imagetags", "replicas", "vars"],
]);

/** These built-in plugins, listed by kind, run no program. */
export const PLUGINS: ReadonlyMap<string, ReferenceFields> = new Map([
  ["ConfigMapGenerator", GENERATOR],
  ["SecretGenerator", GENERATOR],
  ["PatchTransformer", WITH_PATH],
  ["PatchJson6902Transformer", WITH_PATH],
  ["PatchStrategicMergeTransformer", { paths: "file-or-inline" }],
  ["ReplacementTransformer", { replacements: WITH_PATH }],
  ["ValueAddTransformer", { targetfilepath: "file" }],
  ...["Annotations", "Hash", "ImageTag", "Label", "Namespace", "Prefix", "PrefixSuffix", "ReplicaCount", "Suffix"].map(
    (name): [string, ReferenceFields] => [`${name}Transformer`, {}],
  ),
]);

/** Returns the path or the URL of a reference, without the `KEY=` that a generator's file may start with. */
export const locationOf = (text: string, use: ReferenceUse): string =>
  use === "keyed-file" ? text.slice(text.indexOf("=") + 1) : text;

/** Go matches field names without regard to case, and takes `ſ` for `s`. */
export const foldKey = (key: string): string => key.normalize("NFKC").toLowerCase();

/** Returns a copy in which each reference is what `visit` returned for it. */
export async function mapReferences(
  map: JsonMap,
  fields: ReferenceFields,
  visit: (text: string, use: ReferenceUse) => Promise<string>,
): Promise<JsonMap> {
  const follow = async (value: Json, rule: ReferenceUse | ReferenceFields): Promise<Json> => {
    if (Array.isArray(value)) {
      const items: Json[] = [];
      for (const item of value) items.push(await follow(item, rule));
      return items;
    }
    // kustomize rejects a value of the wrong type.
    if (typeof rule !== "string") return isMap(value) ? mapReferences(value, rule, visit) : value;
    return typeof value === "string" && value !== "" ? visit(value, rule) : value;
  };
  const entries: [string, Json | undefined][] = [];
  for (const [key, value] of Object.entries(map)) {
    const rule = Object.hasOwn(fields, foldKey(key)) ? fields[foldKey(key)] : undefined;
    entries.push([key, rule && value !== undefined ? await follow(value, rule) : value]);
  }
  return Object.fromEntries(entries);
}
