// Stages a kustomization and all that it refers to. kustomize has no switch against remote references, so each is
// checked here, and the files that hold references are written anew: kustomize reads exactly what was checked.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import { decodeText } from "../../manifests/encoding.js";
import { parseDocuments, parseYamlValue } from "../../manifests/parse.js";
import { DavitError, type Document, problem, throwIfErrors } from "../../model/diagnostic.js";
import { isMap, type JsonMap, listAt, stringifyJson } from "../../model/json.js";
import { buildFailed, outsideSource } from "../../source/errors.js";
import type { Tree } from "../../source/tree.js";
import type { AppSpec } from "../../spec/app-spec.js";
import { KUSTOMIZATION_FILES } from "../directory.js";
import type { ReadBudget, RenderEnvironment } from "../environment.js";
import { decryptIfEncrypted } from "../sops/detect.js";
import type { OriginalFile } from "./origins.js";
import {
  foldKey,
  GENERATOR,
  INERT_FIELDS,
  KUSTOMIZATION,
  locationOf,
  mapReferences,
  PLUGINS,
  type ReferenceUse,
} from "./references.js";

export const REMOTE = /^\s*([a-z][\w+.-]*:(\/|:)|https?:|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

function unsupported(file: string, what: string): DavitError {
  return new DavitError(
    problem("kustomize-feature-refused", "The controller does not run this part of kustomize", {
      detail: `${file} uses ${what}.`,
      remedy: "Render it before it is committed. Helm charts and plugins run programs, so they are not allowed here.",
    }),
  );
}

const isInline = (text: string): boolean => /\n|^\s*\{/.test(text);

/** Writes JSON in ASCII, because some YAML parsers would take a raw U+0085 or U+2028 for a line break. */
function toYaml(value: JsonMap): string {
  const escaped = (char: string): string => `\\U${(char.codePointAt(0) ?? 0).toString(16).padStart(8, "0")}`;
  return stringifyJson(value).replace(/[^ -~]/gu, escaped);
}

/** References are resolved in the directory of this kustomization. */
interface Origin {
  readonly directory: string;
  readonly file: string;
}

/** The paths of the components lead from the root of the tree. */
export type KustomizeOverlay = Pick<AppSpec, "patches" | "components">;

export class KustomizationStager {
  /** The values that were decrypted on the way. */
  readonly hidden: string[] = [];
  /** What each staged file was made from, by its staged path. */
  readonly originals = new Map<string, OriginalFile>();
  /** Is true if the kustomization itself asks for annotations of origin. */
  wantsOrigins = false;
  /** Is true if kustomize will have to fetch something. */
  hasRemote = false;
  readonly #tree: Tree;
  readonly #env: RenderEnvironment;
  /** Only a tenant has a budget. */
  readonly #budget: ReadBudget | undefined;
  readonly #files = new Map<string, Uint8Array | string>();
  readonly #seen = new Set<string>();
  /** Numbers each file that a kustomization names outside its own directory. */
  readonly #outsideFiles = new Map<string, number>();
  readonly #readsAnywhere: boolean;
  /** These files are staged as they are stored, although they may be encrypted. */
  readonly #verbatim = new Set<string>();

  /** With `readsAnywhere`, a kustomization may name a file outside its own directory. A tenant's always may. */
  constructor(tree: Tree, env: RenderEnvironment, { readsAnywhere = false } = {}) {
    this.#readsAnywhere = readsAnywhere || env.confinement !== undefined;
    this.#tree = tree;
    this.#env = env;
    this.#budget = env.confinement?.newBudget();
  }

  /** Adds the kustomization in `directory`, a real path, and all that it refers to. */
  addRoot(directory: string, overlay: KustomizeOverlay = {}): Promise<void> {
    return this.#add(directory, overlay);
  }

  /** Like `addRoot`, but stages what `edit` makes of the kustomization. It is given none if the directory has none. */
  async addEdited(directory: string, edit: (own: JsonMap | undefined) => Promise<JsonMap>): Promise<void> {
    this.#firstVisit(directory);
    const hasOwn = this.#tree.list(directory).some((name) => KUSTOMIZATION_FILES.includes(name));
    const own = hasOwn ? await this.#load(directory, {}) : undefined;
    const origin = own?.origin ?? { directory, file: posix.join(directory, "kustomization.yaml") };
    await this.#stage(origin, await edit(own?.content), {});
  }

  /** Adds a kustomization that lists the documents, and returns its directory. */
  async addDocuments(documents: readonly Document[], overlay: KustomizeOverlay): Promise<string> {
    const directory = this.#env.confinement ? "(overlay)" : "/(overlay)";
    const resources = documents.map(({ object, source }, index) => {
      const path = `${directory}/${index}.yaml`;
      this.#files.set(path, toYaml(object));
      this.originals.set(path, { name: source.file, line: source.line });
      return `${index}.yaml`;
    });
    const origin = { directory, file: `${directory}/kustomization.yaml` };
    const content = await this.#withOverlay(origin, { resources, sortOptions: { order: "fifo" } }, overlay);
    this.#rewrite(origin.file, toYaml(content));
    return directory;
  }

  /** Writes all that was added as plain files under `root`. The thread pool would cost more than these small writes. */
  async write(root: string): Promise<void> {
    for (const [path, content] of this.#files) {
      const target = join(root, path);
      if (!target.startsWith(`${root}/`)) throw new Error(`${path} would be written outside the staging directory.`);
      mkdirSync(dirname(target), { recursive: true });
      // Some file systems take two spellings for one file, and a copy must not overwrite a checked file there.
      writeFileSync(target, content, { flag: "wx" });
      await yieldToEvents();
    }
  }

  async #add(directory: string, overlay?: KustomizeOverlay): Promise<void> {
    if (!this.#firstVisit(directory)) return;
    const { origin, content } = await this.#load(directory);
    await this.#stage(origin, content, overlay);
  }

  async #stage(origin: Origin, content: JsonMap, overlay: KustomizeOverlay | undefined): Promise<void> {
    if (this.#env.decryption === "flux") {
      await mapReferences(content, { configmapgenerator: GENERATOR }, async (text) => {
        this.#verbatim.add(posix.join(origin.directory, text.slice(text.indexOf("=") + 1)));
        return text;
      });
    }
    const isAllowed = (key: string) => Object.hasOwn(KUSTOMIZATION, foldKey(key)) || INERT_FIELDS.has(foldKey(key));
    const refused = Object.keys(content).find((key) => !isAllowed(key));
    if (refused !== undefined && this.#env.confinement) throw unsupported(origin.file, `the field ${refused}`);
    const checked = await mapReferences(content, KUSTOMIZATION, (text, use) => this.#reference(origin, text, use));
    this.#rewrite(origin.file, toYaml(overlay ? await this.#withOverlay(origin, checked, overlay) : checked));
  }

  async #withOverlay(origin: Origin, content: JsonMap, overlay: KustomizeOverlay): Promise<JsonMap> {
    const patches = (overlay.patches ?? []).map(({ patch, target }) => ({ patch, target }));
    const components: string[] = [];
    for (const path of overlay.components ?? []) {
      if (this.#tree.stat(path)?.type !== "directory") throw buildFailed(`The component ${path} is not a directory.`);
      await this.#add(this.#tree.realPath(path));
      components.push(pathFrom(origin, this.#tree.realPath(path)));
    }
    const result = { ...content };
    const append = (field: string, items: JsonMap[] | string[]): void => {
      const key = Object.keys(content).find((each) => foldKey(each) === foldKey(field)) ?? field;
      if (items.length > 0) result[key] = [...listAt(content, key), ...items];
    };
    this.wantsOrigins = listAt(content, "buildMetadata").includes("originAnnotations");
    append("patches", patches);
    append("components", components);
    append("buildMetadata", this.wantsOrigins ? [] : ["originAnnotations"]);
    return result;
  }

  #firstVisit(...parts: readonly string[]): boolean {
    const key = parts.join("\0");
    return !this.#seen.has(key) && Boolean(this.#seen.add(key));
  }

  async #load(directory: string, ifEmpty?: JsonMap): Promise<{ origin: Origin; content: JsonMap }> {
    const names = this.#tree.list(directory);
    const present = KUSTOMIZATION_FILES.flatMap((name) => (names.includes(name) ? posix.join(directory, name) : []));
    const [file] = present;
    if (!file || present.length > 1)
      throw buildFailed(`${directory} needs exactly one of ${KUSTOMIZATION_FILES.join(", ")}.`);
    const text = decodeText(await this.#read(file), file);
    try {
      const content = parseYamlValue(text) ?? ifEmpty;
      if (isMap(content)) return { origin: { directory, file }, content };
    } catch (error) {
      throw buildFailed(`${file}: ${(error as Error).message}`);
    }
    throw buildFailed(`${file} does not hold a mapping.`);
  }

  async #read(path: string, target = path): Promise<Uint8Array> {
    this.#budget?.spend(this.#tree.stat(path)?.size);
    const env: RenderEnvironment = this.#verbatim.has(path) ? { decryption: "none" } : this.#env;
    const { bytes, hidden, storedLine } = await decryptIfEncrypted(await this.#tree.read(path), path, env);
    for (const value of hidden) this.hidden.push(value);
    this.originals.set(target, { name: path, content: bytes, storedLine });
    return bytes;
  }

  /** A copy never replaces a rewritten file. */
  async #copy(path: string, target: string): Promise<void> {
    if (!this.#files.has(target)) this.#files.set(target, await this.#read(path, target));
  }

  #rewrite(target: string, text: string): void {
    this.#budget?.spend(text.length);
    this.#files.set(target, text);
  }

  async #reference(origin: Origin, text: string, use: ReferenceUse): Promise<string> {
    if (this.#mayFetch(locationOf(text, use), use)) {
      this.hasRemote = true;
      return text;
    }
    if (use === "plugin") return this.#plugin(origin, origin, text);
    if (use === "base") {
      const { path, isDirectory } = this.#locate(origin, text);
      const place = isDirectory ? path : this.#stagedPath(origin, path);
      if (isDirectory) await this.#add(path);
      else await this.#copy(path, place);
      return pathFrom(origin, place);
    }
    // An inline patch that kustomize cannot parse is tried as a path, so it must not look like a URL either.
    if (use === "file-or-inline" && isInline(text) && !REMOTE.test(text)) return text;
    const location = locationOf(text, use);
    const key = text.slice(0, text.length - location.length);
    const { path, isDirectory } = this.#locate(origin, location);
    if (isDirectory) throw buildFailed(`${origin.file} names ${text}, which is not a file.`);
    const place = this.#stagedPath(origin, path);
    await this.#copy(path, place);
    return place === path ? text : key + pathFrom(origin, place);
  }

  /** A tenant's remote plugin configuration could not be checked, and a file URL would lead to the controller's files. */
  #mayFetch(text: string, use: ReferenceUse): boolean {
    const { confinement, remoteBases = !confinement } = this.#env;
    if (!confinement) return remoteBases && REMOTE.test(text);
    // kustomize tries a URL that it cannot fetch as a path.
    return (
      remoteBases && use !== "plugin" && !text.includes("..") && /^((git::)?https?:\/\/|github\.com\/)/i.test(text)
    );
  }

  /** kustomize reads no file outside a kustomization's directory, so one from elsewhere in the source is put inside. */
  #stagedPath({ directory }: Origin, file: string): string {
    if (!this.#readsAnywhere || directory === "." || file.startsWith(`${directory}/`)) return file;
    if (!this.#outsideFiles.has(file)) this.#outsideFiles.set(file, this.#outsideFiles.size);
    return posix.join(directory, `(copy ${this.#outsideFiles.get(file)})`, posix.basename(file));
  }

  /** A directory is staged where it really is. A file is staged where it is named, as its name may become a key. */
  #locate({ directory, file }: Origin, text: string): { path: string; isDirectory: boolean } {
    // The message does not quote the URL, which may hold a token.
    if (REMOTE.test(text)) throw outsideSource(`${file} names a remote base or file.`);
    if (text.startsWith("/")) throw outsideSource(`${file} names an absolute path.`);
    const path = posix.join(directory, text);
    const found = this.#tree.stat(path);
    if (!found) throw buildFailed(`${file} names ${text.split(/[?\n]/)[0]}, which is not in the source.`);
    const isDirectory = found.type === "directory";
    return { path: isDirectory ? this.#tree.realPath(path) : path, isDirectory };
  }

  /** `user` is the kustomization that runs the plugin; `origin` is the one that names its configuration. */
  async #plugin(user: Origin, origin: Origin, text: string): Promise<string> {
    if (isInline(text)) return this.#configurations(user, origin.file, text);
    const { path, isDirectory } = this.#locate(origin, text);
    const place = isDirectory ? path : this.#stagedPath(origin, path);
    if (this.#firstVisit(user.directory, place)) {
      if (isDirectory) await this.#pluginDirectory(user, path);
      else
        this.#rewrite(place, await this.#configurations(user, path, decodeText(await this.#read(path, place), path)));
    }
    return pathFrom(origin, place);
  }

  /** The directory may only list configurations, because any other field could change them after they were checked. */
  async #pluginDirectory(user: Origin, directory: string): Promise<void> {
    const { origin, content } = await this.#load(directory);
    const more = Object.keys(content).find((key) => !["apiVersion", "kind", "resources"].includes(key));
    if (more !== undefined) throw unsupported(origin.file, `${more} on the configuration of plugins`);
    const checked = await mapReferences(content, { resources: "plugin" }, (text) => this.#plugin(user, origin, text));
    this.#rewrite(origin.file, toYaml(checked));
  }

  async #configurations(user: Origin, file: string, text: string): Promise<string> {
    const { documents, diagnostics } = parseDocuments(text, file);
    throwIfErrors(diagnostics);
    let checked = "";
    for (const { object } of documents) {
      const fields = object.apiVersion === "builtin" ? PLUGINS.get(object.kind) : undefined;
      if (!fields) throw unsupported(file, `the plugin ${object.kind}`);
      const configuration = await mapReferences(object, fields, (path, use) => this.#reference(user, path, use));
      checked += `---\n${toYaml(configuration)}\n`;
    }
    return checked;
  }
}

/** The result starts with `./`, so that kustomize never takes it for a repository. */
function pathFrom({ directory }: Origin, path: string): string {
  return `./${posix.relative(`/${directory}`, `/${path}`)}`;
}
