import { posix } from "node:path";
import { isMap, type Json, type JsonMap, mapsAt, stringifyJson, textAt } from "../../model/json.js";
import type { KubeObject } from "../../model/object.js";
import { KUSTOMIZATION_FILES } from "../../render/directory.js";
import { foldKey, KUSTOMIZATION, locationOf, mapReferences } from "../../render/kustomize/references.js";
import { REMOTE } from "../../render/kustomize/stage.js";
import type { Tree } from "../../source/tree.js";
import { yamlIn } from "./files.js";

/** Stands for a remote reference until it is taken out. No path holds this character. */
const MARK = "\0";

/** Tells whether what was taken out of a kustomization could have changed an object that is still built. */
export type MayChange = (object: KubeObject) => boolean;

/** Takes the remote bases and files out of each kustomization that is read, so that the rest can be built. */
export function withoutRemoteBases(tree: Tree, onRemoved: (file: string, mayChange: MayChange) => void): Tree {
  return {
    stat: (path) => tree.stat(path),
    realPath: (path) => tree.realPath(path),
    list: (directory) => tree.list(directory),
    async read(path, signal) {
      const bytes = await tree.read(path, signal);
      const content = KUSTOMIZATION_FILES.includes(posix.basename(path)) ? yamlIn(bytes, path) : undefined;
      if (!isMap(content)) return bytes;
      let hasRemote = false;
      const marked = await mapReferences(content, KUSTOMIZATION, async (text, use) => {
        if (!REMOTE.test(locationOf(text, use))) return text;
        hasRemote = true;
        return MARK;
      });
      if (!hasRemote) return bytes;
      onRemoved(path, effectOf(marked));
      return Buffer.from(stringifyJson(withoutMarked(marked)));
    },
  };
}

const GENERATED_KINDS = new Map([
  ["configmapgenerator", "ConfigMap"],
  ["secretgenerator", "Secret"],
]);

/** A base only adds objects, and a generator's file fills one. Anything else, such as a patch, may change them all. */
function effectOf(marked: JsonMap): MayChange {
  const effects = Object.keys(marked).flatMap((key): MayChange[] => {
    if (["resources", "bases"].includes(foldKey(key)) || !holdsMark(marked[key])) return [];
    const kind = GENERATED_KINDS.get(foldKey(key));
    if (!kind) return [() => true];
    const names = mapsAt(marked, key).flatMap((each) => (holdsMark(each) ? (textAt(each, "name") ?? "") : []));
    // A build may add a prefix, a suffix and a hash to the name.
    return [(object) => object.kind === kind && names.some((name) => object.metadata.name.includes(name))];
  });
  return (object) => effects.some((mayChange) => mayChange(object));
}

const holdsMark = (value: Json | undefined): boolean =>
  value === MARK || (typeof value === "object" && value !== null && Object.values(value).some(holdsMark));

/** An entry such as a patch goes as a whole if its path is marked. */
const isMarked = (value: Json | undefined): boolean =>
  value === MARK || (isMap(value) && Object.values(value).includes(MARK));

function withoutMarked(value: Json): Json {
  if (Array.isArray(value)) return value.filter((item) => !isMarked(item)).map(withoutMarked);
  if (!isMap(value)) return value;
  const kept = Object.entries(value).filter(([, item]) => !isMarked(item));
  return Object.fromEntries(kept.map(([key, item]) => [key, withoutMarked(item ?? null)]));
}
