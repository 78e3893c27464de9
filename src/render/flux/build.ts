// Builds a Flux Kustomization in Flux's order: generate, decrypt, run kustomize, and substitute.
import { posix } from "node:path";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import { isSpent } from "../../manifests/limits.js";
import { DavitError, type Document, problem } from "../../model/diagnostic.js";
import { type JsonMap, mapAt } from "../../model/json.js";
import { isSecret, refOf } from "../../model/object.js";
import { fileError } from "../../source/local.js";
import type { Tree } from "../../source/tree.js";
import type { FluxBuild } from "../../spec/flux/types.js";
import type { RenderEnvironment } from "../environment.js";
import { runStaged } from "../kustomize/build.js";
import { KustomizationStager } from "../kustomize/stage.js";
import { concat, type Rendered } from "../result.js";
import { decryptIfEncrypted } from "../sops/detect.js";
import { findResources, withSpec } from "./generate.js";
import { withoutMistypedLabels } from "./labels.js";
import { parseBuilt } from "./parse-built.js";
import { postBuildVariables, substitute, takesVariables } from "./post-build.js";

/** Throws `DavitError`. */
export async function buildKustomization(tree: Tree, build: FluxBuild, given: RenderEnvironment): Promise<Rendered> {
  const env: RenderEnvironment = { ...given, decryption: given.decryption ?? (build.decrypts ? "flux" : "none") };
  const variables = postBuildVariables(build, env);
  const stager = new KustomizationStager(tree, env, { readsAnywhere: true });
  const directory = await stage(tree, build, stager, env).catch((error) => {
    throw fileError(error.path ?? build.path, error);
  });
  const name = posix.join(build.path, "(kustomize output)");
  const shown = (path: string) => (posix.isAbsolute(path) ? posix.relative(".", path) : path);
  const { text, origins, hidden } = await runStaged(stager, { directory, name }, shown, [], env);
  const context = variables && {
    variables,
    strict: Boolean(build.postBuild?.strict),
    env,
    locate: origins.locateReference,
  };

  const parts: Partial<Rendered>[] = [{ hidden }];
  // kustomize indents every value, so only a separator stands at the start of a line.
  for (const yaml of text.split(/^---\n/m)) {
    const { documents, diagnostics, malformed } = parseBuilt(yaml, name, env.parseBudget);
    const isCheckedLater = context && malformed && takesVariables(yaml, malformed);
    const parsed = isCheckedLater ? malformed : documents[0];
    if (!isCheckedLater) parts.push({ diagnostics });
    if (env.parseBudget && isSpent(env.parseBudget)) break;
    if (!parsed) continue;
    const located = origins.relocate(parsed);
    const built = { ...parsed, source: located.source };
    const filled: Rendered = context ? substitute(yaml, built, context) : { documents: [built], diagnostics: [] };
    parts.push({ ...filled, documents: [] });
    for (const each of filled.documents) {
      const { object } = each === built ? located : origins.relocate(each);
      const labelled = withoutMistypedLabels({ object, source: built.source }, built.object);
      parts.push({ diagnostics: labelled.diagnostics }, await decryptValues(labelled.document, env));
    }
    await yieldToEvents();
  }
  return concat(parts);
}

/** Returns the real path of the directory to build. */
async function stage(tree: Tree, build: FluxBuild, stager: KustomizationStager, env: RenderEnvironment) {
  const typeAt = (path: string) => {
    try {
      return tree.stat(path)?.type;
    } catch (error) {
      if (error instanceof DavitError) throw error;
      return undefined;
    }
  };
  if (typeAt(build.path) !== "directory") {
    throw new DavitError(
      problem("path-not-found", "The Kustomization's path is not a directory of its source", {
        detail: build.path,
        remedy: "Correct spec.path. Nothing is applied or pruned until it exists.",
      }),
    );
  }
  const directory = tree.realPath(build.path);
  await stager.addEdited(directory, async (own) => {
    const content = own ?? { resources: await findResources(tree, directory, env) };
    return withSpec(content, build, (path) => typeAt(posix.join(directory, path)) !== undefined);
  });
  return directory;
}

/** A plain Secret may hold whole encrypted files as its values. */
async function decryptValues(document: Document, env: RenderEnvironment): Promise<Partial<Rendered>> {
  const { object, source } = document;
  const isExempt = object.metadata.annotations?.["kustomize.toolkit.fluxcd.io/decrypt"]?.toLowerCase() === "disabled";
  const stored = isSecret(refOf(object)) && !isExempt ? mapAt(object, "data") : undefined;
  if (!stored) return { documents: [document] };
  const data: JsonMap = { ...stored };
  const hidden: string[] = [];
  for (const [key, value] of Object.entries(stored)) {
    const plain = await decryptIfEncrypted(Buffer.from(String(value), "base64"), `${source.file}: ${key}`, env);
    if (plain.format) data[key] = Buffer.from(plain.bytes).toString("base64");
    hidden.push(...plain.hidden);
  }
  return { documents: [{ object: { ...object, data }, source }], hidden };
}
