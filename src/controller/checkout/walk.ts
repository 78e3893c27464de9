// Follows the tree of Kustomizations and Apps from a cluster's directory.
import { realpathSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { posix } from "node:path";
import { DIRECTORY_RULES } from "../../dialects/index.js";
import { LIMITS } from "../../manifests/limits.js";
import { DavitError, type Diagnostic, isError, problem, warning } from "../../model/diagnostic.js";
import { stringifyJson, textAt } from "../../model/json.js";
import { type KubeObject, keyOf, refOf } from "../../model/object.js";
import { Redactor } from "../../model/redact.js";
import { confine } from "../../render/environment.js";
import { KUSTOMIZE_GROUP } from "../../spec/flux/kustomization.js";
import { Slots } from "../runtime/slots.js";
import { type BuildContext, buildDeployer, type DeployerBuild, namespaceIn, variableRefs } from "./build.js";
import { syncsDirectory } from "./clusters.js";
import { isDeployer } from "./deployer.js";
import { directoryAt } from "./files.js";
import { ownAgeKeys } from "./keys.js";
import { type KnownObject, KnownObjects } from "./known-objects.js";
import { CheckoutSources, type ClusterDirectory } from "./sources.js";

export interface CheckoutOptions {
  /** This is a cluster's directory, or one that holds such directories. */
  readonly path: string;
  /** Maps the names or URLs of other sources to directories. */
  readonly sources?: ReadonlyMap<string, string>;
  readonly strictSubstitution?: boolean;
  readonly signal: AbortSignal;
}

export interface CheckoutCluster extends Required<Pick<BuildContext, "readLive">> {
  readonly kustomizations: readonly KubeObject[];
}

export interface Checkout {
  /** This is the cluster's directory, from the root of the checkout. */
  readonly path: string;
  /** The first is that of the cluster's directory. Each comes after the one that renders it. */
  readonly builds: readonly DeployerBuild[];
  /** No Kustomization is known to deploy the cluster's directory, so the first build is for a stand-in. */
  readonly hasStandIn: boolean;
  /** These keys of `sources` stood for nothing. */
  readonly unusedSources: readonly string[];
}

const BUILD_LIMITS = { maxBytes: LIMITS.sourceBytes, maxManifestBytes: LIMITS.sourceBytes, timeoutMs: 5 * 60_000 };

export const idOf = ({ object }: { readonly object: KubeObject }): string => keyOf(refOf(object));

/** Throws `DavitError` only if the cluster's directory itself cannot be built. */
export async function walkCheckout(
  directory: ClusterDirectory,
  options: CheckoutOptions,
  cluster?: CheckoutCluster,
): Promise<Checkout> {
  const { signal, strictSubstitution } = options;
  const mapped = new Map([...(options.sources ?? [])].map(([name, given]) => [name, directoryAt(given)]));
  const known = new KnownObjects();
  const sources = new CheckoutSources(directory, mapped, known, signal);
  const confinement = confine(BUILD_LIMITS, realpathSync(tmpdir()));
  const environment = { signal, confinement, directories: DIRECTORY_RULES, keys: { age: ownAgeKeys(), pgp: [] } };
  const context = { sources, known, environment, signal, strictSubstitution, readLive: cluster?.readLive };

  const { build: first, hasStandIn } = await buildRoot(directory, context, cluster);
  const builds = await buildDescendants(first, hasStandIn, context);
  return { path: directory.path, builds: builds.map(redacted), hasStandIn, unusedSources: sources.unusedNames };
}

export const unusedSource = (detail: string): Diagnostic =>
  warning("unused-source", "No Kustomization or App uses a source that was given", {
    detail,
    remedy: "Use the name that the warning about the missing source shows.",
  });

/** The directory is first built as a bootstrap would, and then by the Kustomization that deploys it, if there is one. */
async function buildRoot(directory: ClusterDirectory, context: BuildContext, cluster: CheckoutCluster | undefined) {
  const { path, source, sourcePath } = directory;
  const metadata = { name: source.name, namespace: source.namespace };
  const from = { path: posix.relative(sourcePath, path), sourceRef: { ...source } };
  const spec = { interval: "10m", prune: true, ...from, decryption: { provider: "sops" } };
  const place = { source: { file: path, line: 0 }, hidden: [] };
  const object = { apiVersion: `${KUSTOMIZE_GROUP}/v1`, kind: "Kustomization", metadata, spec };
  const standIn = await buildDeployer({ ...place, object }, context);
  const rendered = objectsOf(standIn);
  const deploysPath = ({ object }: KnownObject) => syncsDirectory(object, directory);
  const running = cluster?.kustomizations.map((each) => ({ ...place, object: each })) ?? [];
  const own = [...rendered, ...running].find(deploysPath);
  if (!own) {
    const errors = redacted(standIn).diagnostics.filter(isError);
    if (errors.length === 0) return { build: standIn, hasStandIn: true };
    const remedy = "Name the directory that Flux syncs for one cluster, such as clusters/production.";
    const hint = problem("bad-cluster-directory", "The cluster's directory cannot be built", { detail: path, remedy });
    throw new DavitError([...errors, hint]);
  }
  const sourceField = (key: string) => textAt(own.object, "spec", "sourceRef", key) ?? "";
  const namespace = sourceField("namespace") || (own.object.metadata.namespace ?? "");
  context.sources.own = { kind: sourceField("kind"), name: sourceField("name"), namespace };
  context.known.add(rendered);
  return { build: await buildDeployer(own, context), hasStandIn: false };
}

/** Returns the objects that a deployer applies, each with its Namespace. */
export function objectsOf({ rendered, spec, hidden, mayDiffer }: DeployerBuild): KnownObject[] {
  if (!rendered || !spec) return [];
  return rendered[0].documents.map(({ object, source }) => ({
    object: { ...object, metadata: { ...object.metadata, namespace: namespaceIn(spec, object) } },
    source,
    hidden,
    isUncertain: mayDiffer?.(object),
  }));
}

/** Variables that feed on each other, or a tree that renders ever new deployers, might never settle. */
const MAX_ROUNDS = 50;

/**
 * Builds one level of the tree in each round. Any deployer may render the source or the variables of any other, so a
 * build is made again if a later one has changed what it was made from.
 */
async function buildDescendants(first: DeployerBuild, hasStandIn: boolean, context: BuildContext) {
  const { known, sources, signal } = context;
  const slots = new Slots(availableParallelism());
  const inputsOf = async ({ spec }: DeployerBuild, { object, isUncertain }: KnownObject): Promise<string> => {
    const source = spec && (await sources.resolve(spec).catch(String));
    const variables = (spec ? variableRefs(spec) : []).map((ref) => known.get(ref));
    const used = [{ object, isUncertain }, ...variables].map((each) => [each?.object ?? null, !each?.isUncertain]);
    return stringifyJson([typeof source, used]);
  };
  const rootId = hasStandIn ? "" : idOf(first);
  const made = new Map([[rootId, { build: first, inputs: await inputsOf(first, first) }]]);
  known.add(objectsOf(first));
  for (let round = 0; round < MAX_ROUNDS; round++) {
    // Where two render the same deployer, the one nearer to the root counts.
    const tree = new Map<string, KnownObject>([[rootId, first]]);
    for (const id of tree.keys()) {
      const parent = made.get(id)?.build;
      for (const deployer of parent ? objectsOf(parent) : []) {
        if (isDeployer(deployer.object) && !tree.has(idOf(deployer))) tree.set(idOf(deployer), deployer);
      }
    }
    const fresh = await Promise.all(
      [...tree].map(async ([id, deployer]) => {
        const last = made.get(id);
        if (last && last.inputs === (await inputsOf(last.build, deployer))) return [];
        const { object, source, hidden, isUncertain } = deployer;
        const build = await slots.run({ signal }, () =>
          buildDeployer({ object, source, hidden, isUncertain }, context),
        );
        made.set(id, { build, inputs: await inputsOf(build, deployer) });
        return [build];
      }),
    );
    if (fresh.flat().length === 0) return [...tree.keys()].flatMap((id) => made.get(id)?.build ?? []);
    known.add(fresh.flat().flatMap(objectsOf));
  }
  throw new DavitError(
    problem("endless-tree", "The Kustomizations keep generating new Kustomizations", {
      detail: `It still changes after ${MAX_ROUNDS} rounds of builds.`,
      remedy: "Look for one that renders itself under a new name, or that changes its own variables.",
    }),
  );
}

function redacted(build: DeployerBuild): DeployerBuild {
  const redactor = new Redactor();
  redactor.conceal(build.hidden);
  return { ...build, diagnostics: build.diagnostics.map((each) => redactor.diagnostic(each)) };
}
