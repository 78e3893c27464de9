import { posix } from "node:path";
import { isMap, type Json, stringifyJson } from "../../model/json.js";
import { KUSTOMIZATION_FILES } from "../../render/directory.js";
import { KUSTOMIZATION, locationOf, mapReferences } from "../../render/kustomize/references.js";
import { REMOTE } from "../../render/kustomize/stage.js";
import type { Tree } from "../../source/tree.js";
import { yamlIn } from "./files.js";

/** Stands for a remote reference until it is taken out. No path holds this character. */
const MARK = "\0";

/** Takes the remote bases and files out of each kustomization that is read, so that the rest can be built. */
export function withoutRemoteBases(tree: Tree, onRemoved: (file: string) => void): Tree {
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
      onRemoved(path);
      return Buffer.from(stringifyJson(withoutMarked(marked)));
    },
  };
}

/** An entry such as a patch goes as a whole if its path is marked. */
const isMarked = (value: Json | undefined): boolean =>
  value === MARK || (isMap(value) && Object.values(value).includes(MARK));

function withoutMarked(value: Json): Json {
  if (Array.isArray(value)) return value.filter((item) => !isMarked(item)).map(withoutMarked);
  if (!isMap(value)) return value;
  const kept = Object.entries(value).filter(([, item]) => !isMarked(item));
  return Object.fromEntries(kept.map(([key, item]) => [key, withoutMarked(item ?? null)]));
}
