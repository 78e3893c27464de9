// Makes a directory look as the controller would see it once it is committed and fetched.
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { dirname, join, posix, sep } from "node:path";
import ignore from "ignore";
import { decodeText } from "../../manifests/encoding.js";
import { LIMITS, tooLarge } from "../../manifests/limits.js";
import { parseYamlValue } from "../../manifests/parse.js";
import { DavitError } from "../../model/diagnostic.js";
import type { Json } from "../../model/json.js";
import { buildFailed } from "../../source/errors.js";
import { fileError, LOCAL_FILES, unreadable } from "../../source/local.js";
import { PackedTree } from "../../source/packed-tree.js";
import { runProcess } from "../../util/program.js";

/** Maps each path of a source to the file or link on this machine that stands for it. */
export type SourceFiles = ReadonlyMap<string, string>;

/** Only the listed files exist in it, so no path or link of a pull request can lead to the machine's other files. */
export class ListedTree extends PackedTree {
  constructor(private readonly files: SourceFiles) {
    super("");
    for (const [path, file] of files) {
      const stats = lstatSync(file);
      if (stats.isSymbolicLink()) this.add(path, { type: "link", target: readlinkSync(file) });
      else this.add(path, { type: "file", offset: 0, size: stats.size });
    }
  }

  override async read(path: string): Promise<Buffer> {
    const file = this.files.get(this.realPath(path));
    if (file === undefined) throw buildFailed(`${path} is not a file.`);
    return LOCAL_FILES.read(file);
  }
}

export function directoryAt(given: string): string {
  try {
    if (LOCAL_FILES.stat(given)?.type === "directory") return LOCAL_FILES.realPath(given);
  } catch (error) {
    throw fileError(given, error);
  }
  throw unreadable(given, "it is not a directory", "Name a directory, such as clusters/production.");
}

/** Returns undefined for a file that does not parse, which the build reports. */
export function yamlIn(bytes: Buffer, path: string): Json | undefined {
  try {
    return parseYamlValue(decodeText(bytes, path));
  } catch {
    return undefined;
  }
}

const isRepository = (directory: string): boolean => existsSync(join(directory, ".git"));

export function findGitRoot(directory: string): string | undefined {
  if (isRepository(directory)) return directory;
  return dirname(directory) === directory ? undefined : findGitRoot(dirname(directory));
}

/** Returns undefined if git fails or is missing. */
export async function askGit(cwd: string, args: string[], signal: AbortSignal): Promise<string | undefined> {
  const output = { maxBytes: LIMITS.sourceBytes, overflow: () => new DavitError(tooLarge(cwd)) };
  const exit = await runProcess("git", args, { cwd, signal, output }).catch(() => signal.throwIfAborted());
  return exit?.ok ? String(exit.stdout) : undefined;
}

/** Lists the files as they are on disk, committed or not, without those that Git ignores. */
export async function listFiles(
  directory: string,
  signal: AbortSignal,
  isInGit = findGitRoot(directory) !== undefined,
): Promise<SourceFiles> {
  const args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  // Git lists nothing in a directory that it ignores, and such a one may be given as a source.
  const listed = (isInGit && (await askGit(directory, args, signal))) || undefined;
  const files = new Map<string, string>();
  try {
    for (const name of listed?.split("\0").filter(Boolean) ??
      readdirSync(directory).filter((each) => each !== ".git")) {
      const [path, file] = [name.replaceAll(sep, "/"), join(directory, name)];
      const stats = lstatSync(file, { throwIfNoEntry: false });
      if (stats?.isFile() || stats?.isSymbolicLink()) files.set(path, file);
      if (!stats?.isDirectory()) continue;
      for (const [inner, each] of await listFiles(file, signal, isRepository(file)))
        files.set(posix.join(path, inner), each);
    }
  } catch (error) {
    signal.throwIfAborted();
    throw fileError(directory, error);
  }
  return files;
}

/** Flux's source-controller leaves these out of an artifact, unless the source has any rule of its own. */
const EXCLUDED_BY_DEFAULT = `*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml
  .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml
  .sops.yaml .flux.yaml`.split(/\s+/);

/**
 * Leaves out what Flux would: each `.sourceignore` from the root down and then the source's `ignore`, or its defaults.
 * The last rule that matches a file or a directory above it decides. So, unlike in Git, a rule can bring back a part of
 * an excluded directory.
 */
export function asArtifact(files: SourceFiles, own: string | undefined): SourceFiles {
  const written = [...files]
    .filter(([path, file]) => posix.basename(path) === ".sourceignore" && lstatSync(file).isFile())
    .sort(([a], [b]) => a.length - b.length)
    .flatMap(([path, file]) => rulesIn(readFileSync(file, "utf8"), path.slice(0, path.lastIndexOf("/") + 1)));
  const given = [...written, ...rulesIn(own ?? "", "")];
  const rules = given.length > 0 ? given : rulesIn(EXCLUDED_BY_DEFAULT.join("\n"), "");
  return new Map([...files].filter(([path]) => rules.findLast(({ matches }) => matches(path))?.keeps ?? true));
}

/** The rules count only for the paths that start with `under`. */
function rulesIn(text: string, under: string) {
  const lines = text.split(/\r?\n/).filter((line) => /^(?!#).*\S/.test(line));
  return lines.map((line) => {
    const pattern = ignore({ ignorecase: false }).add(line.replace(/^!/, ""));
    return {
      keeps: line.startsWith("!"),
      matches: (path: string) => path.startsWith(under) && pattern.ignores(path.slice(under.length)),
    };
  });
}
