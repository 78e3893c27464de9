// Checks a Flux Kustomization and translates it into an `AppSpec`, for the controller and the command alike.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import * as v from "valibot";
import { DavitError, type Diagnostic, problem, type Source } from "../../model/diagnostic.js";
import { isMap, type Json, textAt } from "../../model/json.js";
import { type KubeObject, refOf } from "../../model/object.js";
import { formatPath } from "../../model/paths.js";
import { parseDuration } from "../../util/duration.js";
import type { AppSpec } from "../app-spec.js";
import { KUSTOMIZATION_SCHEMA } from "./schema.js";
import type { FluxInput, KustomizationSpec } from "./types.js";

export const KUSTOMIZE_GROUP = "kustomize.toolkit.fluxcd.io";

type KustomizationAddress = FluxInput["owner"];

export interface Kustomization extends KustomizationAddress {
  readonly spec: KustomizationSpec;
  readonly source: KustomizationAddress & { readonly kind: string };
  readonly app: AppSpec & { readonly flux: FluxInput };
}

export interface KustomizationOptions {
  /** Errors name this place. */
  readonly source?: Source;
  /** The source's root is this directory of the tree. Default: the tree's own root. */
  readonly root?: string;
  readonly strictSubstitution?: boolean;
}

/** `prune: true` is consent to delete these, as it is to Flux. What is marked to be kept still holds a delete back. */
export const UNGUARDED = [
  "Namespace",
  "PersistentVolumeClaim",
  "PersistentVolume",
  "CustomResourceDefinition.apiextensions.k8s.io",
];

/** kustomize's own files have the same kind in another group. */
export const isFluxKustomization = (object: KubeObject): boolean =>
  object.kind === "Kustomization" && refOf(object).group === KUSTOMIZE_GROUP;

/** Flux's labels say which Kustomization has applied an object. */
export const ownerLabels = ({ namespace, name }: KustomizationAddress): Record<string, string> => ({
  [`${KUSTOMIZE_GROUP}/name`]: name,
  [`${KUSTOMIZE_GROUP}/namespace`]: namespace,
});

/** Throws every error of the spec at once. A field that davit does not know is one. */
export function readKustomization(object: KubeObject, options: KustomizationOptions = {}): Kustomization {
  const result = v.safeParse(KUSTOMIZATION_SCHEMA, withoutNulls(object.spec ?? {}));
  if (!result.success) {
    const at = options.source && { source: options.source, ref: refOf(object) };
    throw new DavitError(result.issues.map((issue) => ({ ...explainIssue(issue), ...at })));
  }
  const spec = result.output;
  const { namespace = "default", name } = object.metadata;
  const { sourceRef, postBuild } = spec;
  const build = {
    // As in Flux, a path cannot climb above the root, and an absolute one starts there.
    path: posix.join(options.root ?? ".", `.${posix.resolve("/", spec.path ?? "")}`).replace(/(?<=.)\/$/, ""),
    targetNamespace: spec.targetNamespace,
    namePrefix: spec.namePrefix,
    nameSuffix: spec.nameSuffix,
    patches: spec.patches,
    images: spec.images,
    components: spec.components,
    ignoreMissingComponents: spec.ignoreMissingComponents,
    buildMetadata: spec.buildMetadata,
    decrypts: spec.decryption !== undefined,
    postBuild: postBuild && {
      substitute: postBuild.substitute ?? {},
      always: postBuild.substituteStrategy === "Always",
      strict: options.strictSubstitution ?? false,
    },
  };
  return {
    namespace,
    name,
    spec,
    source: { kind: sourceRef.kind, namespace: sourceRef.namespace || namespace, name: sourceRef.name },
    app: {
      flux: { owner: { namespace, name }, build, ignore: spec.ignore, healthCheckExprs: spec.healthCheckExprs },
      commonMetadata: spec.commonMetadata,
      namespace,
      allowEmpty: true,
      takeOver: true,
      prune: spec.prune ? "auto" : "never",
      force: spec.force,
      allowDelete: UNGUARDED,
      wait: spec.wait ?? false,
      timeout: `${timeoutOf(object)}ms`,
    },
  };
}

const HALF_MINUTE_MS = 30_000;

/** Returns milliseconds. Flux's default ends half a minute before the interval, and it never waits for less than that. */
export function timeoutOf(object: KubeObject): number {
  const [timeout, interval = 0] = ["timeout", "interval"].map((key) =>
    parseDuration(textAt(object, "spec", key) ?? ""),
  );
  return Math.round(Math.max(timeout ?? interval - HALF_MINUTE_MS, HALF_MINUTE_MS));
}

const MAX_APP_NAME = 63;

/** Names the app that stands for a Kustomization. Its record is in the controller's Namespace. */
export function appNameOf({ namespace, name }: KustomizationAddress): string {
  const whole = `flux.${namespace}.${name}`;
  if (whole.length <= MAX_APP_NAME) return whole;
  const hash = createHash("sha256").update(whole).digest("hex").slice(0, 16);
  return `${whole.slice(0, MAX_APP_NAME - hash.length - 1).replace(/[.-]+$/, "")}-${hash}`;
}

export const unsupportedField = (field: string, remedy: string): Diagnostic =>
  problem("unsupported-field", "The Kustomization has a field that davit does not support", { detail: field, remedy });

export const invalidKustomization = (detail: string): Diagnostic =>
  problem("invalid-kustomization", "The Kustomization's spec is not valid", { detail });

function explainIssue({ path, type, expected, received, message, kind }: v.BaseIssue<unknown>): Diagnostic {
  const field = formatPath(["spec", ...(path ?? []).map(({ key }) => (typeof key === "number" ? key : String(key)))]);
  if (expected === "never") return unsupportedField(field, "Correct or remove it, or leave this one to Flux.");
  if (received === "undefined") return invalidKustomization(`${field} is required.`);
  const hasOwnMessage = kind === "validation" || type === "union";
  return invalidKustomization(`${field} ${hasOwnMessage ? message : `must be ${expected}`}.`);
}

/** The API server drops a field whose value is null, and a manifest in a checkout has not passed through it. */
function withoutNulls(value: Json): Json {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isMap(value)) return value;
  const entries = Object.entries(value).flatMap(([key, item]) => (item == null ? [] : [[key, withoutNulls(item)]]));
  return Object.fromEntries(entries);
}
