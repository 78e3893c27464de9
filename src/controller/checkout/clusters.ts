// Finds the directories that Flux syncs, so that a command can be given the root of a repository.
import { realpathSync } from "node:fs";
import { posix, relative, sep } from "node:path";
import { parseDocuments } from "../../manifests/parse.js";
import { type Json, mapAt, textAt } from "../../model/json.js";
import type { KubeObject } from "../../model/object.js";
import { LOCAL_FILES } from "../../source/local.js";
import { isFluxKustomization } from "../../spec/flux/kustomization.js";
import { append, reachable } from "../../util/collections.js";
import { isDeployer } from "./deployer.js";
import { asArtifact, directoryAt, findGitRoot, listFiles, type SourceFiles, yamlIn } from "./files.js";
import { type KustomizationGraph, readKustomizationGraph } from "./kustomization-graph.js";
import { type ClusterDirectory, FLUX_SYSTEM } from "./sources.js";

/** Makes a path of a spec comparable. As in Flux, it cannot climb above the root. */
const cleanPath = (path = ""): string => posix.resolve("/", path).slice(1) || ".";

const isWithin = (path: string, directory: string): boolean =>
  directory === "." || `${path}/`.startsWith(`${directory}/`);

/** Returns the directories from the root down to the one that holds the path. */
const ancestorsOf = (path: string): string[] =>
  path === "." ? [] : [...ancestorsOf(posix.dirname(path)), posix.dirname(path)];

/** Returns the cluster directories under the given one, or that directory itself if it is one or has none. */
export async function findClusters(given: string, signal: AbortSignal): Promise<ClusterDirectory[]> {
  const directory = directoryAt(given);
  const here = realpathSync(".");
  const root = findGitRoot(directory) ?? (relative(here, directory).startsWith("..") ? directory : here);
  const start = relative(root, directory).replaceAll(sep, "/") || ".";
  const listed = asArtifact(await listFiles(root, signal), undefined);
  const files = new Map([...listed].filter(([path]) => /\.ya?ml$/.test(path) && !/(^|\/)\./.test(path)));
  const graph = await readKustomizationGraph(files);
  const { declared, deployers } = await scan(files, graph);
  const found = new Map(declared.filter(({ path }) => isWithin(path, start)).map((each) => [each.path, each]));
  // Below the root, directories of Kustomizations are as likely to be the parts of one cluster.
  const isSearched = start === "." || posix.basename(start) === "clusters" || found.size > 0;
  const guessed = isSearched ? topDirectories(deployers, graph).filter((path) => isWithin(path, start)) : [];
  // A Kustomization that is only switched off looks like a top one, so a guess must lie beside a known cluster.
  const homes = [...found.keys(), ...guessed.filter(conventionalAround)].map(homeOf);
  for (const path of guessed) {
    const isLikely = homes.length === 0 || homes.includes(homeOf(path));
    if (isLikely && ![...found.keys()].some((known) => isWithin(known, path))) found.set(path, usual(path));
  }
  const paths = outermost([...found.keys()]);
  return (paths.length > 0 ? paths : [start]).map((path) => ({ root, ...(found.get(path) ?? usual(path)) }));
}

const usual = (path: string) => ({ path, source: FLUX_SYSTEM, sourcePath: "." });

const isConventional = (path: string): boolean => posix.basename(posix.dirname(path)) === "clusters";

const outermost = (paths: readonly string[]): string[] =>
  [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other))).sort();

interface FoundDeployer {
  readonly file: string;
  /** This is the directory that it deploys, if its source is this repository. */
  readonly path: string;
  readonly isFluxSystem: boolean;
}

/** Only a file with one of these is worth parsing. */
const OF_INTEREST = /kustomize\.toolkit\.fluxcd\.io\/v|davit\.dev\/v|\bsync:/;

/**
 * A bootstrap, the Kustomization `flux-system`, a FluxInstance and the values of Flux Operator's chart each declare a
 * cluster's directory.
 */
async function scan(files: SourceFiles, graph: KustomizationGraph) {
  const directories = new Set([...files.keys()].flatMap(ancestorsOf));
  const declared: Omit<ClusterDirectory, "root">[] = [];
  const deployers: FoundDeployer[] = [];
  for (const [file, local] of files) {
    if (`/${file}`.endsWith("/flux-system/gotk-sync.yaml"))
      declared.push({ path: posix.dirname(posix.dirname(file)), source: FLUX_SYSTEM, sourcePath: "." });
    const text = String(await LOCAL_FILES.read(local).catch(() => ""));
    if (!OF_INTEREST.test(text)) continue;
    const objects = parseDocuments(text, file).documents.map(({ object }) => object);
    deployers.push(
      ...objects
        .filter(isDeployer)
        .map((each) => ({ file, path: deployedPath(each), isFluxSystem: isFluxSystem(each) })),
    );
    for (const sync of (objects.length > 0 ? objects : [yamlIn(Buffer.from(text), file)]).flatMap(syncOf)) {
      const path = cleanPath(textAt(sync, "path"));
      const sourcePath = ancestorsOf(file).find((each) => directories.has(posix.join(each, path)));
      const [kind = FLUX_SYSTEM.kind, name = FLUX_SYSTEM.name] = [textAt(sync, "kind"), textAt(sync, "name")];
      if (sourcePath === undefined) continue;
      declared.push({ path: posix.join(sourcePath, path), source: { ...FLUX_SYSTEM, kind, name }, sourcePath });
    }
  }
  // A child may be named after the Namespace flux-system, and its path is then no cluster's.
  const isChild = deployedBy(
    deployers.filter((each) => !each.isFluxSystem),
    graph,
  );
  // One that lies in its own path is found by the other rules, which may know of a directory further up.
  const synced = deployers.filter(
    ({ file, path, isFluxSystem }) => isFluxSystem && directories.has(path) && !isWithin(file, path) && !isChild(file),
  );
  return { declared: [...synced.map(({ path }) => usual(path)), ...declared], deployers };
}

/** Returns a test of whether one of the deployers deploys a file. */
function deployedBy(deployers: readonly FoundDeployer[], { entries }: KustomizationGraph): (file: string) => boolean {
  // A tenant's Kustomization has the path `.` in a repository of its own.
  const deployed = deployers.flatMap(({ file, path }) => (isWithin(file, path) ? [] : path));
  const reached = reachable(deployed, (path) => entries.get(path));
  return (file) => [file, ...ancestorsOf(file)].some((each) => reached.has(each));
}

const deployedPath = (object: KubeObject): string => cleanPath(textAt(object, "spec", "path"));

const isFluxSystem = (object: KubeObject): boolean =>
  isFluxKustomization(object) && object.metadata.name === FLUX_SYSTEM.name;

/** The values of a chart often leave the path to whatever installs it, and then they declare nothing. */
function syncOf(value: Json | undefined): Json[] {
  const isInstance = textAt(value, "kind") === "FluxInstance";
  const values = mapAt(value, "spec", "values") ?? value;
  const sync = isInstance ? mapAt(value, "spec", "sync") : mapAt(values, "instance", "sync");
  return sync && textAt(sync, "path") ? [sync] : [];
}

/** Returns the directories of the Kustomizations and Apps that no other one deploys. */
function topDirectories(deployers: readonly FoundDeployer[], graph: KustomizationGraph): string[] {
  const { entries, patches } = graph;
  const isChild = deployedBy(deployers, graph);
  const listers = new Map<string, string[]>();
  for (const [directory, listed] of entries) {
    // A kustomization above `clusters/NAME` only gathers the clusters, as for a linter.
    const isGathered = (path: string) => [path, ...ancestorsOf(path)].some((each) => isAbove(directory, each));
    for (const path of listed) if (!isGathered(path)) append(listers, path, directory);
  }
  const tops = deployers.filter(({ file }) => (listers.has(file) || !patches.has(file)) && !isChild(file));
  return outermost(
    tops.flatMap(({ file, path }) => {
      if (path !== "." && isWithin(file, path)) return conventionalAround(posix.dirname(file)) ?? path;
      // The overlays of a shared base are the clusters, and the base is none.
      const above = reachable(listers.get(file) ?? [], (each) => listers.get(each));
      const overlays = [...above].filter((each) => !listers.has(each));
      const homes = overlays.length > 0 ? overlays : [posix.dirname(file)];
      // Two overlays that hold the same object cannot be the parts of one cluster.
      const isAlone = (home: string) =>
        homes.every((other) => other === home || conventionalAround(other) !== conventionalAround(home));
      return homes.map((home) => (isAlone(home) && conventionalAround(home)) || home);
    }),
  );
}

const conventionalAround = (directory: string): string | undefined =>
  [...ancestorsOf(directory), directory].find(isConventional);

const homeOf = (cluster: string): string => posix.dirname(conventionalAround(cluster) ?? cluster);

const isAbove = (directory: string, cluster: string): boolean =>
  isConventional(cluster) && isWithin(posix.dirname(cluster), directory);

/** Tells whether the Kustomization is the one that Flux starts from in this cluster's directory. */
export function syncsDirectory(object: KubeObject, { path, sourcePath, source }: ClusterDirectory): boolean {
  const { name, namespace } = object.metadata;
  const own = posix.relative(sourcePath, path) || ".";
  return (
    isFluxKustomization(object) &&
    deployedPath(object) === own &&
    // A tenant's Kustomization may well have the path `.`, in a repository of its own.
    (namespace === source.namespace || name === source.name) &&
    (own !== "." || name === textAt(object, "spec", "sourceRef", "name"))
  );
}
