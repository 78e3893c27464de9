// Every deploy and delete of the controller goes through this file.
import type { RunEvent, RunResult } from "../../model/events.js";
import { type KubeObject, refOf } from "../../model/object.js";
import type { AppOptions, GuardOptions, RunOptions, Session } from "../../session/api.js";
import type { SessionConfig } from "../../session/call.js";
import { openSession } from "../../session/session.js";
import type { ControllerContext } from "./context.js";
import type { EngineTarget, ResourceDelegate } from "./delegate.js";
import { ProgressReporter } from "./progress.js";
import type { ReconcileOptions } from "./spec.js";
import type { ReconcileState } from "./status.js";

export interface EngineRun {
  readonly app: KubeObject;
  readonly spec: ReconcileOptions;
  readonly delegate?: ResourceDelegate;
  readonly signal: AbortSignal;
  /** A check for drift lets other work go first. */
  readonly isDriftCheck: boolean;
  /** The run accepts a discovery result that was asked for at this time or later. The default is now. */
  readonly kindsNotBefore?: number;
  /** Each progress message starts with this text. */
  readonly title: string;
  onProgress(outcome: ReconcileState): void;
  /** Is called once, when the run first has to wait. */
  onWait?(): void;
}

type CommonOptions = AppOptions & GuardOptions & RunOptions & { readonly wait: boolean };

/** Runs the engine as the App's ServiceAccount. The run gives up its slot as soon as it begins to wait. */
export function runEngine<Result>(
  context: ControllerContext,
  {
    app,
    spec,
    delegate,
    signal,
    isDriftCheck,
    kindsNotBefore = performance.now(),
    title,
    onProgress,
    onWait,
  }: EngineRun,
  operate: (session: Session, options: CommonOptions, target: EngineTarget, config: SessionConfig) => Promise<Result>,
): Promise<Result> {
  return context.slots.run({ signal, lowPriority: isDriftCheck, tenant: spec.namespace }, async (release) => {
    const own = (await delegate?.connect(spec, signal)) ?? {
      cluster: context.cluster.with({ as: spec.user }),
      app: { app: app.metadata.name },
      owner: { ...refOf(app), uid: app.metadata.uid },
      close: async () => {},
    };
    const target: EngineTarget = { kinds: () => context.kinds(kindsNotBefore), ...own };
    const config: SessionConfig = {
      cluster: target.cluster,
      unattended: { retries: spec.jobRetries },
      owner: target.owner,
      retryAfterFailure: true,
      skipClusterIdentity: true,
      kinds: target.kinds,
      // A new revision may build on the parts of earlier ones, so it has to know that they exist now.
      recentParts: isDriftCheck ? target.recentParts : undefined,
    };
    const session = openSession(target.cluster, config);
    const progress = new ProgressReporter(title, onProgress, delegate?.spelling);
    let waited = false;
    const onEvent = (event: RunEvent): void => {
      progress.onEvent(event);
      if (waited || (event.type !== "waiting" && event.type !== "paused")) return;
      waited = true;
      release();
      onWait?.();
    };
    try {
      const options: CommonOptions = {
        ...target.app,
        // An App's record is kept in this Namespace too, so that no two tenants can share one.
        namespace: spec.namespace,
        allowDelete: spec.allowDelete,
        timeoutMs: spec.timeoutMs,
        wait: spec.wait,
        logs: "none",
        by: `controller ${context.identity}`,
        signal,
        onEvent,
      };
      return await operate(session, options, target, config);
    } finally {
      progress.close();
      await session.close();
      await target.close();
    }
  });
}

/** Returns a summary such as `2 create, 1 update`, or undefined if the run changed nothing. */
export function summarize({ steps }: Pick<RunResult, "steps">): string | undefined {
  const counts = new Map<string, number>();
  for (const { action } of steps) {
    if (!["unchanged", "await", "hold"].includes(action)) counts.set(action, (counts.get(action) ?? 0) + 1);
  }
  return [...counts].map(([action, count]) => `${count} ${action}`).join(", ") || undefined;
}
