import type { KubeClient } from "../../kube/client.js";
import type { RunResult } from "../../model/events.js";
import type { KubeObject } from "../../model/object.js";
import type { OptionSpelling } from "../../model/remedy.js";
import type { RenderedApp } from "../../render/result.js";
import type { AppOptions, DeployOptions } from "../../session/api.js";
import type { SessionConfig } from "../../session/call.js";
import type { LogLevel } from "../runtime/log.js";
import type { ResolvedSource } from "./sources.js";
import type { ReconcileOptions } from "./spec.js";
import type { AppResourceStatus, Attempt, ReconcileState } from "./status.js";

/** Says where and as whom the engine acts for one run, and where the record is. */
export interface EngineTarget extends Partial<Pick<SessionConfig, "kinds" | "owner" | "recentParts">> {
  readonly cluster: KubeClient;
  readonly app: Pick<AppOptions, "app" | "appNamespace">;
  close(): Promise<void>;
}

export interface ResourceEvent {
  readonly level: LogLevel;
  readonly reason: string;
  readonly message: string;
  readonly annotations?: Readonly<Record<string, string>>;
}

/** A delegate may use this much of its resource's `StatusReporter`. */
export interface ResourceReporter {
  event(level: LogLevel, reason: string, message: string): Promise<void>;
  report(attempt: Attempt, outcome: ReconcileState): Promise<void>;
  reset(app: KubeObject): void;
}

export interface DeployCall {
  /** The delegate opens its session with this. */
  readonly config: SessionConfig;
  readonly target: EngineTarget;
  readonly options: DeployOptions;
  readonly signal: AbortSignal;
}

/**
 * Adapts the reconciles of one resource to a protocol that another project defines, as Flux does for a Kustomization.
 * An App has no delegate. The reconciler goes on thinking in an App's terms, and the delegate translates.
 */
export interface ResourceDelegate {
  /** Words remedies with the fields that this kind has. */
  readonly spelling: OptionSpelling;
  /** Is true if another controller has deployed the resource since davit did, so that no revision is one to return to. */
  readonly isRecordStale: boolean;
  /** Takes the resource's latest state. Returns true if the running reconcile has to stop. */
  update(app: KubeObject): boolean;
  /** Returns for how many milliseconds to leave the resource alone, because another controller is writing it. */
  standAside(reporter: ResourceReporter): Promise<number>;
  connect(spec: ReconcileOptions, signal: AbortSignal): Promise<EngineTarget>;
  /**
   * Returns what takes the place of `session.deploy` for the source's current revision. It holds no slot yet, so it may
   * wait for the builds of other resources.
   */
  prepareDeploy(rendered: RenderedApp, source: ResolvedSource): Promise<(call: DeployCall) => Promise<RunResult>>;
  /** Carries out the deletion policy. Returns undefined if the finalizer may go. */
  finalize(reporter: ResourceReporter, signal: AbortSignal): Promise<ReconcileState | undefined>;
  /** Returns the status as the resource has it. The same input gives the same result until a deploy changes something. */
  publishedStatus(status: AppResourceStatus): AppResourceStatus;
  /** Sends the event to whoever else wants it, and returns it as the cluster is to store it. */
  publishEvent(event: ResourceEvent, status: AppResourceStatus): ResourceEvent;
  /** Is called once the last reconcile has ended. `left` says that the resource is gone from this shard. */
  close(left: boolean): Promise<void>;
}
