import { DIRECTORY_RULES, type ForeignApp } from "../dialects/index.js";
import type { KubeClient } from "../kube/client.js";
import { tolerate } from "../kube/errors.js";
import { DavitError, type Diagnostic, type Document, isError, problem, throwIfErrors } from "../model/diagnostic.js";
import { setPath } from "../model/paths.js";
import { type HookPhase, withTwins } from "../model/policy.js";
import type { Redactor } from "../model/redact.js";
import { CRDS, type RestMapper } from "../model/rest-mapper.js";
import type { PlanInput } from "../plan/core/executable-plan.js";
import type { CrdReader } from "../prepare/nulls.js";
import { type PreparedInput, prepare } from "../prepare/prepare.js";
import { type PartRenderer, renderApp } from "../render/app.js";
import type { ReleaseTarget } from "../render/helm/target.js";
import type { DeferredApp, RenderedApp } from "../render/result.js";
import { LOCAL_FILES } from "../source/local.js";
import type { StoredInput } from "../state/format.js";
import type { InputOptions, PlanOptions } from "./api.js";
import type { CallContext } from "./call.js";
import { specOf } from "./spec.js";

export interface Input extends StoredInput {
  /** Rendering found these. They are reported together with what `prepare` finds. */
  readonly diagnostics?: readonly Diagnostic[];
  readonly allowEmpty?: boolean;
  /** A project has prepared the documents already, with the kinds that its other apps define. */
  readonly prepared?: PreparedInput;
  /** Returns the input as it is for the record that a plan starts from. Only a chart depends on that. */
  forRecord?(planInput: PlanInput): Promise<Input>;
  /** A take-over looks for this release, whose name need not be the app's. */
  readonly helmRelease?: ForeignApp;
  /** If a chart was rendered anew, this digests all that the documents were made from. It covers secret values. */
  chartDigest?(): string;
}

const RENDERED = Symbol("rendered");

/** Passes documents that are already rendered to a session's method. The library does not export this. */
export const renderedInput = (app: RenderedApp | DeferredApp) => ({
  manifests: [],
  ...("chart" in app && { chart: app.chart }),
  [RENDERED]: app,
});

export async function readInputFiles(
  options: InputOptions &
    Pick<PlanOptions, "namespace" | "createNamespace"> & { readonly [RENDERED]?: RenderedApp | DeferredApp },
  call: CallContext,
  onInput?: () => void,
  { release, renderPart }: { release?: ReleaseTarget; renderPart?: PartRenderer } = {},
): Promise<Input> {
  const environment = { signal: call.signal, directories: DIRECTORY_RULES, onInput, release };
  const app = options[RENDERED] ?? (await renderApp(LOCAL_FILES, specOf(options), environment, renderPart));
  const parts = "chart" in app ? await app.render(environment) : app;
  for (const value of parts.flatMap((part) => part.hidden ?? [])) call.hidden.push(value);
  const input = toInput(
    parts,
    { ...options, namespace: options.namespace ?? call.cluster.target.namespace },
    call.redactor,
  );
  return { ...input, createNamespace: options.createNamespace };
}

/** Joins the rendered parts, and teaches the redactor what they hold. */
export function toInput(parts: RenderedApp, options: InputOptions & { namespace: string }, redactor: Redactor): Input {
  const documents = parts.flatMap(({ phase, documents }) =>
    documents.map((document) => withHookPhase(document, phase)),
  );
  for (const { object } of documents) redactor.learn(object);
  redactor.conceal(parts.flatMap((part) => part.hidden ?? []));
  const diagnostics = parts.flatMap((part) => part.diagnostics);
  // An input with nothing but hooks counts as empty, because deploying it would prune the whole app.
  if (parts[0].documents.length === 0 && !options.allowEmpty && !diagnostics.some(isError)) throw emptyInput();
  const { intoNamespace, mapNamespaces, allowEmpty, namespace } = options;
  const placement = { namespace, intoNamespace, mapNamespaces };
  return { documents, diagnostics, ...placement, release: parts[0].release, allowEmpty: allowEmpty ?? false };
}

function withHookPhase({ object, source }: Document, phase: HookPhase | undefined): Document {
  return { source, object: phase ? setPath(object, ["metadata", "annotations", "davit.dev/hook"], phase) : object };
}

/** Throws every problem of the input at once. */
export async function prepareInput(input: Input, kinds: RestMapper, call: CallContext): ReturnType<typeof prepare> {
  if (input.prepared) return input.prepared;
  const { documents, namespace, intoNamespace, mapNamespaces } = input;
  const readCrd = crdReader(call.cluster);
  const prepared = await prepare(documents, { kinds, namespace, intoNamespace, mapNamespaces, readCrd });
  for (const { object, policy } of withTwins(prepared.desired)) call.redactor.learn(object, policy.maskFields);
  const diagnostics = [...(input.diagnostics ?? []), ...prepared.diagnostics];
  throwIfErrors(diagnostics);
  if (prepared.desired.length === 0 && input.allowEmpty === false) throw emptyInput();
  call.warnings.push(...diagnostics);
  return prepared;
}

export function crdReader(cluster: KubeClient): CrdReader {
  return (name) => cluster.get(CRDS, { namespace: "", name }).catch(tolerate("forbidden"));
}

export function toStored({
  documents,
  createNamespace,
  namespace,
  intoNamespace,
  mapNamespaces,
  release,
}: Input): StoredInput {
  return { documents, createNamespace, namespace, intoNamespace, mapNamespaces, release };
}

function emptyInput(): DavitError {
  return new DavitError(
    problem("empty-input", "The manifests hold no objects", {
      detail: "Deploying them would prune the whole app.",
      remedy: [
        "Check the paths, or the command that renders them.",
        [" If that is what you want, ", { set: { allowEmpty: true } }, "."],
      ],
    }),
  );
}
