import type { Document } from "../../model/diagnostic.js";
import { type KubeObject, keyOf, type ObjectRef, refOf } from "../../model/object.js";

/** A rendered object, with the secret values that may have been put into it. */
export interface KnownObject extends Document {
  readonly hidden: readonly string[];
  /** Something unresolved may change the object, so nothing that is built from it can be planned. */
  readonly isUncertain?: boolean;
}

/** Holds what the checkout has rendered so far, which later builds take their sources and variables from. */
export class KnownObjects {
  readonly #objects = new Map<string, KnownObject>();

  add(objects: readonly KnownObject[]): void {
    for (const each of objects) this.#objects.set(keyOf(refOf(each.object)), each);
  }

  get(ref: ObjectRef): KnownObject | undefined {
    return this.#objects.get(keyOf(ref));
  }

  ofKind(kind: string, namespace: string): KubeObject[] {
    const all = [...this.#objects.values()].map(({ object }) => object);
    return all.filter((object) => object.kind === kind && object.metadata.namespace === namespace);
  }
}
