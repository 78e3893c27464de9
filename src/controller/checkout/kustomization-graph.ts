// Tells which kustomizations of a repository list which files and directories, without building any.
import { posix } from "node:path";
import { listAt, mapsAt, textAt } from "../../model/json.js";
import { KUSTOMIZATION_FILES } from "../../render/directory.js";
import { LOCAL_FILES } from "../../source/local.js";
import { type SourceFiles, yamlIn } from "./files.js";

export interface KustomizationGraph {
  /** Maps the directory of each kustomization to the files and directories that it lists. */
  readonly entries: ReadonlyMap<string, readonly string[]>;
  /** Some kustomization uses each of these files as a patch. */
  readonly patches: ReadonlySet<string>;
}

export async function readKustomizationGraph(files: SourceFiles): Promise<KustomizationGraph> {
  const entries = new Map<string, string[]>();
  const patches = new Set<string>();
  for (const [file, local] of files) {
    if (!KUSTOMIZATION_FILES.includes(posix.basename(file))) continue;
    const content = yamlIn(await LOCAL_FILES.read(local).catch(() => Buffer.alloc(0)), file);
    const directory = posix.dirname(file);
    const resolve = (entry: unknown) => posix.join(directory, String(entry), ".");
    entries.set(directory, ["resources", "bases", "components"].flatMap((key) => listAt(content, key)).map(resolve));
    const named = mapsAt(content, "patches").flatMap((patch) => textAt(patch, "path") ?? []);
    for (const entry of [...named, ...listAt(content, "patchesStrategicMerge")]) patches.add(resolve(entry));
  }
  return { entries, patches };
}
