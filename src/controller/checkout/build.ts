// Renders one Kustomization or App with the controller's code, and finds out what the checkout cannot tell about it.
import { DavitError, type Diagnostic, type Document, isError, warning } from "../../model/diagnostic.js";
import { mapAt, stringifyJson } from "../../model/json.js";
import { formatRef, isSecret, type KubeObject, type ObjectRef, refOf } from "../../model/object.js";
import { renderApp } from "../../render/app.js";
import type { RenderEnvironment, Variable } from "../../render/environment.js";
import type { ChartEnvironment } from "../../render/helm/target.js";
import type { RenderedApp, RenderedPart } from "../../render/result.js";
import { CIPHERTEXT } from "../../render/sops/plain-file.js";
import { isFluxKustomization, readKustomization } from "../../spec/flux/kustomization.js";
import type { FluxBuild } from "../../spec/flux/types.js";
import { readSpec } from "../kinds/app/spec.js";
import { keysIn, variablesIn } from "../reconcile/references.js";
import type { ReconcileSpec } from "../reconcile/spec.js";
import { templatesKustomizations } from "./deployer.js";
import type { KnownObject, KnownObjects } from "./known-objects.js";
import { type MayChange, withoutRemoteBases } from "./remote-bases.js";
import { secretsInNames } from "./secret-names.js";
import type { CheckoutSources } from "./sources.js";

export type DeployerSpec = Pick<ReconcileSpec, "source" | "namespace" | "app" | "varsFrom" | "decryptionSecret">;

export interface BuildContext {
  readonly sources: CheckoutSources;
  readonly known: KnownObjects;
  readonly environment: RenderEnvironment;
  readonly signal: AbortSignal;
  readonly strictSubstitution?: boolean;
  /** Reads from the cluster, if there is one. */
  readLive?(ref: ObjectRef): Promise<KubeObject | "forbidden" | undefined>;
}

export interface DeployerBuild extends KnownObject {
  readonly spec?: DeployerSpec;
  /** This is absent if nothing could be rendered. */
  readonly rendered?: RenderedApp;
  /** A chart is rendered again for its plan, which knows the release. */
  render?(env: Pick<ChartEnvironment, "release">): Promise<RenderedApp>;
  /** These objects are still encrypted, and so are not in `rendered`. */
  readonly encrypted?: readonly ObjectRef[];
  /** The controller would render something else, so a diff would not be true. */
  readonly isApproximate?: boolean;
  /** Tells whether the controller might render this one of its objects differently. */
  readonly mayDiffer?: MayChange;
  /** These hidden values were put into a name or a key. */
  readonly secretNames?: readonly string[];
  readonly diagnostics: readonly Diagnostic[];
}

export function unresolved({ object, source }: Document, detail: string, remedy?: string): Diagnostic {
  return warning("unresolved", "Something that the build needs is not in the checkout", {
    ...{ detail, remedy, ref: refOf(object) },
    source: source.line > 0 ? source : undefined,
  });
}

/** Throws `DavitError`. What the controller's switches allow is not known here, so all of it counts as allowed. */
export function specOf({ object, source }: Document, strictSubstitution?: boolean): DeployerSpec {
  if (!isFluxKustomization(object)) return readSpec(object, { allowFileUrls: true, allowCrossNamespaceRefs: true });
  const { spec, source: from, namespace, app } = readKustomization(object, { source, strictSubstitution });
  const [varsFrom, decryptionSecret] = [spec.postBuild?.substituteFrom ?? [], spec.decryption?.secretRef?.name];
  return { source: { type: "artifact", ...from }, namespace, app, varsFrom, decryptionSecret };
}

export const variableRefs = ({ varsFrom, namespace }: DeployerSpec): (ObjectRef & { optional?: boolean })[] =>
  varsFrom.map((each) => ({ ...each, group: "", namespace }));

/** Bad input gives diagnostics, so that one deployer costs no other. */
export async function buildDeployer(deployer: KnownObject, context: BuildContext): Promise<DeployerBuild> {
  const built = await build(deployer, context).catch((error: unknown): DeployerBuild => {
    if (!(error instanceof DavitError)) throw error;
    return { ...deployer, diagnostics: error.diagnostics };
  });
  const place = { ref: refOf(deployer.object), ...(deployer.source.line > 0 && { source: deployer.source }) };
  return { ...built, diagnostics: built.diagnostics.map((each) => ({ ...place, ...each })) };
}

async function build(deployer: KnownObject, context: BuildContext): Promise<DeployerBuild> {
  const spec = specOf(deployer, context.strictSubstitution);
  const giveUp = (detail: string, remedy?: string) => ({
    ...deployer,
    spec,
    diagnostics: [unresolved(deployer, detail, remedy)],
  });
  if (spec.app.chart && !spec.app.chart.path) return giveUp("Its chart is in a repository, and is not fetched.");
  const files = await context.sources.resolve(spec);
  if (typeof files === "string") return giveUp(files, "To render it, put its files in DIR and pass --source NAME=DIR.");
  const remotes = new Map<string, MayChange>();
  // A URL may hold a token, so only the file is named. To an App, a remote base is an error.
  const tree = spec.app.flux ? withoutRemoteBases(files, (file, mayChange) => remotes.set(file, mayChange)) : files;

  const { env, missing, inherited, hasUncertain } = await readReferences(spec, context);
  const appName = deployer.object.metadata.name;
  let settings: ChartEnvironment = { ...context.environment, ...env, appName };
  const app = missing.length > 0 ? alwaysSubstituting(spec.app) : spec.app;
  const render = (more: Partial<ChartEnvironment> = {}) => renderApp(tree, app, { ...settings, ...more });
  let parts = await render();
  const withCode = (pattern: RegExp) =>
    parts.flatMap((part) => part.diagnostics).filter(({ code }) => pattern.test(code));

  const [locked] = withCode(/^(decryption-failed|sops-missing)$/);
  if (locked) {
    settings = { ...settings, decryption: "none" };
    parts = await render();
  }
  const unknown = missing.length > 0 ? withCode(/^(empty|undefined)-variable$/) : [];
  // Nothing can define a name such as the 1 of a rewrite rule, so it is empty in the cluster too.
  const names = [...new Set(unknown.flatMap(({ detail }) => /^[A-Za-z_]\w*/.exec(detail ?? "") ?? []))];
  if (names.length > 0) {
    const kept = names.map((name): [string, Variable] => [name, { value: `\${${name}}` }]);
    settings = { ...settings, variables: new Map([...kept, ...(env.variables ?? [])]) };
    parts = await render();
  }

  const remote = withCode(/^outside-source$/).find(({ detail }) => detail?.includes("names a remote base"));
  if (remote && spec.app.flux) return giveUp(`${remote.detail} It is not fetched.`, COPY_REMOTE);
  const hidden = [...new Set([...deployer.hidden, ...inherited, ...parts.flatMap((part) => part.hidden ?? [])])];
  const encrypted = locked ? parts.flatMap((part) => part.documents).filter(isEncrypted) : [];
  const where = context.readLive ? "does not render and davit cannot read in the cluster" : "does not render";
  const variablesRemedy = context.readLive
    ? "If it is in an encrypted file, give sops the key. Otherwise create it, or get the right to read it."
    : "If it is in an encrypted file, give sops the key. If it is only in the cluster, `davit plan --flux` reads it there.";
  const [why, keys] =
    locked?.code === "sops-missing" ? ["sops is not on PATH", INSTALL_SOPS] : ["no key opens it", KEYS];
  const notices = [
    ...[...remotes.keys()].map((file) =>
      unresolved(deployer, `${file} names a remote base or file, which is not fetched.`, COPY_REMOTE),
    ),
    ...missing.map((ref) =>
      unresolved(deployer, `Its variables come from ${formatRef(ref)}, which the checkout ${where}.`, variablesRemedy),
    ),
    ...(locked && encrypted.length === 0 ? [unresolved(deployer, `A file is encrypted, and ${why}.`, keys)] : []),
    ...encrypted.map((each) => unresolved(each, `It is left out because it is encrypted, and ${why}.`, keys)),
  ];
  const errors = withCode(/./).filter(isError);
  // A chart may fail only for want of a cluster. The plan renders it again, and reports what fails then.
  const getsSecondChance = spec.app.chart && context.readLive && notices.length === 0;
  if (errors.length > 0 && !getsSecondChance) {
    // What is missing may be the cause, so the controller need not fail in the same way.
    const severity = notices.length > 0 || deployer.isUncertain || hasUncertain ? "warning" : "error";
    const failures = errors.map((each): Diagnostic => ({ ...each, severity }));
    return { ...deployer, spec, hidden, diagnostics: [...notices, ...failures] };
  }
  const complete = ([main, ...hooks]: RenderedApp): RenderedApp => {
    const open = (part: RenderedPart): RenderedPart => ({
      ...part,
      documents: part.documents.filter((each) => !(locked && isEncrypted(each))),
      hidden: [...hidden, ...(part.hidden ?? [])],
    });
    return [open(main), ...hooks.map(open)];
  };
  const unexpanded = parts
    .flatMap((part) => part.documents.filter(({ object }) => templatesKustomizations(object)))
    .map((each) => unresolved(each, "Flux Operator makes Kustomizations from its templates, and those are left out."));
  // A chart may derive anything from its values, such as a checksum.
  const isAllUncertain = deployer.isUncertain || Boolean(locked && spec.app.chart);
  const lacksVariables = missing.length > 0 || hasUncertain;
  const usesVariables = async (): Promise<MayChange> => {
    // A default hides that a variable was used, and only a second build shows it. That is worth its time only for a plan.
    if (!context.readLive) return (object) => names.some((name) => stringifyJson(object).includes(`\${${name}}`));
    const bare = app.flux ? await renderApp(tree, withPostBuild(app, undefined), settings) : [];
    const texts = new Set(bare.flatMap((part) => part.documents).map(({ object }) => stringifyJson(object)));
    return (object) => !texts.has(stringifyJson(object));
  };
  const doubts = [...remotes.values(), ...(lacksVariables ? [await usesVariables()] : [])];
  return {
    ...{ ...deployer, spec, hidden, rendered: complete(parts), diagnostics: [...notices, ...unexpanded] },
    render: async (more) => complete(await render(more)),
    encrypted: encrypted.map(({ object }) => ({ ...refOf(object), namespace: namespaceIn(spec, object) })),
    secretNames: await secretsInNames(
      parts.flatMap((part) => part.documents),
      hidden,
      files,
    ),
    mayDiffer: (object) => isAllUncertain || doubts.some((mayChange) => mayChange(object)),
    // A generated object's name ends in a hash of its plain text, and other objects refer to that name.
    isApproximate:
      isAllUncertain || doubts.length > 0 || encrypted.some(({ object }) => HASH_SUFFIX.test(object.metadata.name)),
  };
}

/** Flux substitutes nothing if it has no variable, but an object that is missing here will give it some. */
function alwaysSubstituting(app: DeployerSpec["app"]): DeployerSpec["app"] {
  const postBuild = app.flux?.build.postBuild;
  return postBuild ? withPostBuild(app, { ...postBuild, always: true }) : app;
}

function withPostBuild(app: DeployerSpec["app"], postBuild: FluxBuild["postBuild"]): DeployerSpec["app"] {
  const { flux } = app;
  return flux ? { ...app, flux: { ...flux, build: { ...flux.build, postBuild } } } : app;
}

/** A rule that matches nothing here may be meant for an object that is left out. */
export const withoutIdleRules = (build: DeployerBuild, diagnostics: readonly Diagnostic[]): Diagnostic[] =>
  diagnostics.filter(({ code }) => code !== "idle-config-rule" || !(build.encrypted?.length || build.isApproximate));

const INSTALL_SOPS = "Install sops, and give it an age key with SOPS_AGE_KEY or SOPS_AGE_KEY_FILE.";
const KEYS = "Give sops an age key with SOPS_AGE_KEY or SOPS_AGE_KEY_FILE.";
const COPY_REMOTE = "To preview all of it, copy what the URL holds into the repository.";
const HASH_SUFFIX = /-[245-9bcdfghkmt]{10}$/;

export const namespaceIn = ({ app, namespace }: DeployerSpec, { metadata }: KubeObject): string =>
  app.targetNamespace ?? (metadata.namespace || namespace);

function isEncrypted({ object }: Document): boolean {
  const stored = isSecret(refOf(object)) ? Object.values(mapAt(object, "data") ?? {}) : [];
  const texts = [stringifyJson(object), ...stored.map((value) => Buffer.from(String(value), "base64").toString())];
  return texts.some((text) => text.includes(CIPHERTEXT));
}

/** The checkout's own version of an object wins over the cluster's, because the merge may change it. */
async function readReferences(spec: DeployerSpec, { known, readLive, environment }: BuildContext) {
  const read = async (ref: ObjectRef) => known.get(ref)?.object ?? (await readLive?.(ref));
  const refs = variableRefs(spec);
  const objects = await Promise.all(refs.map(read));
  const { decryptionSecret: name, namespace } = spec;
  const keySecret = name === undefined ? undefined : await read({ group: "", kind: "Secret", namespace, name });
  const { age = [], pgp = [] } = typeof keySecret === "object" ? keysIn(keySecret) : {};
  const variables = objects.flatMap((object) => (typeof object === "object" ? variablesIn(object) : []));
  const env: RenderEnvironment = {
    variables: refs.length > 0 ? new Map(variables) : undefined,
    keys: { age: [...age, ...(environment.keys?.age ?? [])], pgp },
  };
  // Only the cluster can tell that an optional object does not exist.
  const missing = refs.filter(({ optional }, index) =>
    objects[index] ? objects[index] === "forbidden" : !(optional && readLive),
  );
  const hasUncertain = refs.some((ref) => known.get(ref)?.isUncertain);
  return { env, missing, hasUncertain, inherited: refs.flatMap((ref) => known.get(ref)?.hidden ?? []) };
}
