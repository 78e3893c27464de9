import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { memberSelector, type PlanInput } from "../plan/core/executable-plan.js";
import { LiveState } from "../plan/core/live-state.js";
import { withInventory } from "../state/record.js";
import type { CallContext } from "./call.js";
import { type InitialState, isTerminating } from "./initial-state.js";

/** State older than this is read again. Parsing takes less time, but a pipe or a URL can take any time. */
export const FRESH_MS = 5_000;

/** Lists an app's live members while its manifests are parsed, because the two take about equally long. */
export class LiveStatePrefetch {
  #sending: Promise<void> | undefined;
  #prefetched: { stamp: string; at: number; liveState: LiveState } | undefined;

  constructor(
    private readonly initialState: Promise<InitialState>,
    private readonly call: CallContext,
  ) {}

  /** It ignores errors, because planning meets them again and reports them. */
  readonly begin = (): void => {
    this.#sending ??= this.#send().catch(() => undefined);
  };

  /** Resolves once the requests are sent. Planning blocks the thread, so it starts only then. */
  async sent(): Promise<void> {
    await this.#sending;
  }

  /** Returns the live state once, and only if it is still fresh and the record has not changed since. */
  take({ record }: PlanInput): LiveState | undefined {
    const prefetched = this.#prefetched;
    this.#prefetched = undefined;
    if (!prefetched || prefetched.stamp !== record?.head.stamp) return undefined;
    return performance.now() - prefetched.at < FRESH_MS ? prefetched.liveState : undefined;
  }

  async #send(): Promise<void> {
    const { cluster } = this.call;
    const { app, head, appNamespace, kinds } = await this.initialState;
    // A run that has to wait for the lock or the Namespace would plan from stale live state.
    const record = head?.head.lock || isTerminating(appNamespace) ? undefined : await withInventory(cluster, head);
    if (!record) return;
    const liveState = new LiveState(cluster, kinds, memberSelector(app));
    liveState.load([...record.entries.values()].map((ref) => ({ ref }))).catch(() => undefined);
    this.#prefetched = { stamp: record.head.stamp, at: performance.now(), liveState };
    await yieldToEventLoop();
    await yieldToEventLoop();
  }
}
