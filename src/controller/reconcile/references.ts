import { DavitError, problem } from "../../model/diagnostic.js";
import { mapAt } from "../../model/json.js";
import type { KubeObject } from "../../model/object.js";
import { type Resource, SECRETS } from "../../model/rest-mapper.js";
import type { RenderEnvironment, SopsKeys, Variable } from "../../render/environment.js";
import type { ControllerContext } from "./context.js";
import type { ObjectReference, ReconcileSpec } from "./spec.js";

const RESOURCES: Readonly<Record<ObjectReference["kind"], Resource>> = {
  Secret: SECRETS,
  ConfigMap: { ...SECRETS, kind: "ConfigMap", plural: "configmaps" },
};

interface ReferenceWatch {
  readonly stop: AbortController;
  /** The last reconcile read this version. It is undefined if the object did not exist. */
  version: string | undefined;
}

/**
 * Reads the ConfigMaps and Secrets that one App takes variables and keys from, and calls `onChange` when one changes.
 * Without `onChange` it watches nothing. It acts as the App's ServiceAccount, and shares nothing with other Apps.
 */
export class ReferenceTracker {
  readonly #watches = new Map<string, ReferenceWatch>();

  constructor(
    private readonly context: ControllerContext,
    private readonly onChange?: () => void,
  ) {}

  get isWatching(): boolean {
    return this.#watches.size > 0;
  }

  /** Throws `DavitError` if an object that is not optional is missing. */
  async read(spec: ReconcileSpec, signal: AbortSignal): Promise<Pick<RenderEnvironment, "variables" | "keys">> {
    const { varsFrom, decryptionSecret } = spec;
    const keySecret =
      decryptionSecret === undefined ? undefined : ({ kind: "Secret", name: decryptionSecret } as const);
    this.#unwatchExcept([...varsFrom, ...(keySecret ? [keySecret] : [])].map((each) => keyOf(spec, each)));
    const [keys, ...objects] = await Promise.all([
      keySecret && this.#get(spec, keySecret, signal),
      ...varsFrom.map((reference) => this.#get(spec, reference, signal)),
    ]);
    const variables = objects.flatMap((object) => (object ? variablesIn(object) : []));
    return { variables: varsFrom.length > 0 ? new Map(variables) : undefined, keys: keys && keysIn(keys) };
  }

  close(): void {
    this.#unwatchExcept([]);
  }

  async #get(spec: ReconcileSpec, reference: ObjectReference, signal: AbortSignal): Promise<KubeObject | undefined> {
    const { kind, name, optional } = reference;
    const [namespace, user] = [spec.namespace, readerOf(spec)];
    const object = await this.context.cluster.with({ as: user, signal }).get(RESOURCES[kind], { namespace, name });
    signal.throwIfAborted();
    if (this.onChange) this.#watch(spec, reference, object?.metadata.resourceVersion);
    if (object || optional) return object;
    throw new DavitError(
      problem("reference-missing", "An object that the App names does not exist", {
        ref: { group: "", kind, namespace, name },
        remedy: "Create it in the App's Namespace, or correct its name in the App.",
      }),
    );
  }

  #watch(spec: ReconcileSpec, reference: ObjectReference, version: string | undefined): void {
    const key = keyOf(spec, reference);
    const running = this.#watches.get(key);
    if (running) {
      running.version = version;
      return;
    }
    const watch: ReferenceWatch = { stop: new AbortController(), version };
    this.#watches.set(key, watch);
    const scope = { namespace: spec.namespace, fieldSelector: `metadata.name=${reference.name}` };
    this.context.cluster
      .with({ as: readerOf(spec), signal: watch.stop.signal })
      .watch(RESOURCES[reference.kind], scope, (event) => {
        const object = event.type === "listed" ? event.objects[0] : event.type === "changed" ? event.object : undefined;
        if (object?.metadata.resourceVersion !== watch.version) this.onChange?.();
      })
      .catch((error: unknown) => {
        if (watch.stop.signal.aborted) return;
        // The next reconcile reads the object and tries to watch again, so a change is still noticed at the interval.
        this.#watches.delete(key);
        const fields = { namespace: spec.namespace, error: String(error) };
        this.context.log("debug", `Cannot watch ${reference.kind} ${reference.name}`, fields);
      });
  }

  #unwatchExcept(kept: readonly string[]): void {
    for (const [key, { stop }] of this.#watches) {
      if (kept.includes(key)) continue;
      stop.abort();
      this.#watches.delete(key);
    }
  }
}

const readerOf = (spec: ReconcileSpec): string | undefined => (spec.readsAsController ? undefined : spec.user);

const keyOf = ({ user }: ReconcileSpec, { kind, name }: ObjectReference): string => `${user} ${kind} ${name}`;

function entriesOf(object: KubeObject): [string, string][] {
  const decode = (value: string) => (object.kind === "Secret" ? Buffer.from(value, "base64").toString() : value);
  const entries = (field: string, read: (value: string) => string) =>
    Object.entries(mapAt(object, field) ?? {}).map(([key, value]): [string, string] => [key, read(String(value))]);
  // Only a manifest in a checkout still has `stringData`.
  return [...entries("data", decode), ...entries("stringData", String)];
}

export function variablesIn(object: KubeObject): [string, Variable][] {
  return entriesOf(object).map(([name, value]) => [name, { value, isSecret: object.kind === "Secret" }]);
}

/** The entries are named as for Flux. */
export function keysIn(secret: KubeObject): SopsKeys {
  const ending = (suffix: string) => entriesOf(secret).flatMap(([key, text]) => (key.endsWith(suffix) ? text : []));
  return { age: ending(".agekey"), pgp: ending(".asc") };
}
