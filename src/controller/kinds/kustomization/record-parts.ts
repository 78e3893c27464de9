import { hasOtherWriter } from "../../../history/record-checks.js";
import type { KubeClient } from "../../../kube/client.js";
import { listParts } from "../../../state/blobs.js";
import { SingleFlightCache } from "../../../util/single-flight.js";

const MAX_AGE_MS = 300_000;

/**
 * Every check for drift also checks that no part of its record is missing. All records are in one Namespace, which the
 * server would scan once for each of them, so the checks share one list.
 */
export class RecordParts {
  readonly #cache = new SingleFlightCache<ReadonlySet<string> | undefined>(MAX_AGE_MS);

  constructor(private readonly home: KubeClient) {}

  /** Returns the names of the parts that only davit had written a quarter of the interval ago, or later. */
  async recent(intervalMs: number): Promise<ReadonlySet<string> | undefined> {
    const notBefore = performance.now() - Math.min(intervalMs / 4, MAX_AGE_MS);
    return (await this.#cache.get("", notBefore, () => this.#list())).value;
  }

  /** After a failure, each run lists its own parts, and reports its own error. */
  async #list(): Promise<ReadonlySet<string> | undefined> {
    const parts = await listParts(this.home, { namespace: this.home.target.namespace }).catch(() => undefined);
    return parts && new Set(parts.flatMap((part) => (hasOtherWriter(part) ? [] : part.metadata.name)));
  }
}
