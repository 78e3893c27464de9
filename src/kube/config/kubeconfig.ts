import { readFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from "js-yaml";
import { DavitError, problem } from "../../model/diagnostic.js";
import { isMap, type JsonMap, mapAt, mapsAt, textAt } from "../../model/json.js";

/** A cluster, user or context, with the file format's own keys. */
export interface KubeconfigEntry {
  readonly fields: JsonMap;
  /** The entry's relative paths are resolved against this directory. */
  readonly directory: string;
  /** The file that defines the entry, if one does, and the entry's name there. */
  readonly origin?: { readonly path: string; readonly name: string };
}

export interface Kubeconfig {
  readonly currentContext: string | undefined;
  readonly clusters: ReadonlyMap<string, KubeconfigEntry>;
  readonly users: ReadonlyMap<string, KubeconfigEntry>;
  readonly contexts: ReadonlyMap<string, KubeconfigEntry>;
}

/** The detail must hold names only: any value in a kubeconfig may be a credential. */
export function invalidKubeconfig(detail: string, remedy = "Correct the kubeconfig."): DavitError {
  return new DavitError(problem("invalid-kubeconfig", "The kubeconfig cannot be used", { detail, remedy }));
}

/** Returns the files that kubectl would read when it is given none. */
export function defaultPaths(env: NodeJS.ProcessEnv): string[] {
  if (env.KUBECONFIG) return [...new Set(env.KUBECONFIG.split(delimiter).filter(Boolean))];
  const home = env.HOME || env.USERPROFILE;
  return home ? [join(home, ".kube", "config")] : [];
}

/** Merges files as kubectl does: the first to define a name, or the current context, wins. */
export function readKubeconfig(paths: readonly string[], options: { mustExist: boolean }): Kubeconfig {
  const read = (path: string) => parse(readKubeconfigText(path, options.mustExist), path);
  return merge(paths.map((path) => ({ path, isFile: true, content: read(path) })));
}

/** Reads a kubeconfig's text. Its relative paths start at the working directory. */
export function parseKubeconfig(text: string): Kubeconfig {
  const path = "The given text";
  return merge([{ path, isFile: false, content: parse(text, path) }]);
}

interface ParsedKubeconfig {
  readonly path: string;
  readonly isFile: boolean;
  readonly content: JsonMap;
}

function merge(files: readonly ParsedKubeconfig[]): Kubeconfig {
  return {
    currentContext: files.map(({ content }) => textAt(content, "current-context")).find(Boolean),
    clusters: mergeEntries(files, "cluster"),
    users: mergeEntries(files, "user"),
    contexts: mergeEntries(files, "context"),
  };
}

function mergeEntries(files: readonly ParsedKubeconfig[], key: string): Map<string, KubeconfigEntry> {
  const merged = new Map<string, KubeconfigEntry>();
  for (const { path, isFile, content } of files) {
    const seen = new Set<string>();
    for (const item of mapsAt(content, `${key}s`)) {
      const name = textAt(item, "name") ?? "";
      if (seen.has(name)) throw invalidKubeconfig(`${path} defines the ${key} "${name}" twice.`);
      seen.add(name);
      if (merged.has(name)) continue;
      const origin = isFile ? { path: resolve(path), name } : undefined;
      merged.set(name, { fields: mapAt(item, key) ?? {}, directory: dirname(resolve(path)), origin });
    }
  }
  return merged;
}

export function readKubeconfigText(path: string, mustExist: boolean): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" && !mustExist) return "";
    // A CI variable that holds a kubeconfig's content is easily mistaken for its path.
    const name = /[\n{]/.test(path) || path.length > 300 ? "The given path, which looks like a file's content," : path;
    throw invalidKubeconfig(`${name} cannot be read (${code}).`, "Check the path in --kubeconfig or KUBECONFIG.");
  }
  // A PowerShell redirect writes UTF-16.
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
}

function parse(text: string, path: string): JsonMap {
  let content: unknown;
  try {
    [content] = loadAll(text, { schema: CORE_SCHEMA.withTags(mergeTag), json: true });
  } catch (error) {
    // Even the parser's bare reason can quote the input, as with a password that looks like an alias.
    const place = error instanceof YAMLException && error.mark ? ` at line ${error.mark.line + 1}` : "";
    throw invalidKubeconfig(`${path} is not valid YAML${place}.`);
  }
  if (content === undefined || content === null) return {};
  if (!isMap(content) || (content.kind ?? "Config") !== "Config")
    throw invalidKubeconfig(`${path} is not a kubeconfig.`);
  return content;
}
