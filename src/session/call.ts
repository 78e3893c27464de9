import { setMaxListeners } from "node:events";
import type { KubeClient } from "../kube/client.js";
import { KubeError } from "../kube/errors.js";
import { explain } from "../kube/explain.js";
import { DavitError, type Diagnostic, problem } from "../model/diagnostic.js";
import type { RunEventBody } from "../model/events.js";
import { withFields } from "../model/json.js";
import type { AppRef } from "../model/plan.js";
import { Redactor } from "../model/redact.js";
import type { RestMapper } from "../model/rest-mapper.js";
import type { UnattendedJobs } from "../plan/core/decision.js";
import type { ExecutablePlan } from "../plan/core/executable-plan.js";
import type { HealthCheck } from "../run/core/context.js";
import { serverWarning } from "../run/create-context.js";
import type { RecordOwner } from "../state/format.js";
import type { AppRecord } from "../state/record.js";
import type { RecordWriter } from "../state/record-writer.js";
import { linkedController } from "../util/abort.js";
import { formatDuration } from "../util/duration.js";
import { after } from "../util/timers.js";
import type { AppOptions, ChangeOptions, RunOptions } from "./api.js";

/** Uses a run's lock to write while that run waits. */
export interface RunCompanion {
  onEvent(event: RunEventBody): void;
  /** Ends what it is doing. The run awaits this before each of its own writes, and before it ends. */
  giveWay(): Promise<void> | undefined;
  close(): Promise<void>;
}

/** What a session is opened with. All but `cluster` are internal options, which the library does not offer. */
export interface SessionConfig {
  readonly cluster: KubeClient;
  /** Is stored as the record's owner. Sessions with another owner, or none, may then not change the app. */
  readonly owner?: RecordOwner;
  /** Replaces discovery, so that many sessions can share one cached result. */
  readonly kinds?: () => Promise<RestMapper>;
  /** Returns the parts that a recent list, which many sessions share, found intact. See `existingParts`. */
  readonly recentParts?: () => Promise<ReadonlySet<string> | undefined>;
  /** Plans a run that follows an unsuccessful one as a retry of it. See `PlanSettings.retry`. */
  readonly retryAfterFailure?: boolean;
  readonly unattended?: UnattendedJobs;
  readonly healthCheck?: HealthCheck;
  /** Is called when a deploy that holds the lock begins to run, with the record that it was planned against. */
  readonly companion?: (
    plan: ExecutablePlan,
    before: AppRecord | undefined,
    recordWriter: RecordWriter,
  ) => RunCompanion;
  /** Saves the request for the cluster's identity, which only a saved plan needs. */
  readonly skipClusterIdentity?: boolean;
}

/** One call of a session's method. Calls share nothing but the connection. */
export interface CallContext extends SessionConfig {
  /** Aborts on the caller's signal, the deadline, a listener that throws, or `abort`. `cluster` is bound to it. */
  readonly signal: AbortSignal;
  abort(reason: unknown): void;
  /** Explains the abort. The list is empty unless something other than the caller's own signal ended the call. */
  whyAborted(): readonly Diagnostic[];
  readonly redactor: Redactor;
  /** Rendering found these values to hide, and the record is to remember them. */
  readonly hidden: string[];
  readonly warnings: Diagnostic[];
  emit(event: RunEventBody): void;
  discover(): Promise<RestMapper>;
  /** With this, a record that the user may not read counts as absent, and is no error. */
  onRecordDenied?(): void;
  /** Stops whatever the call still has under way. Whoever began the call must end it. */
  end(): void;
}

export type CallOptions = Pick<AppOptions, "signal"> &
  Pick<RunOptions, "deadlineMs" | "onEvent"> &
  Pick<ChangeOptions, "validate">;

export function beginCall(config: SessionConfig, { signal, deadlineMs, onEvent, validate }: CallOptions): CallContext {
  const scope = linkedController(signal);
  setMaxListeners(0, scope.signal);
  const abort = (reason: unknown): void => scope.abort(reason);
  const timer = deadlineMs === undefined ? undefined : after(deadlineMs, () => abort(pastDeadline(deadlineMs)));
  const warnings: Diagnostic[] = [];
  const cluster = config.cluster.with({
    signal: scope.signal,
    fieldValidation: validate,
    onWarning: (text, about) => warnings.push(serverWarning(text, about)),
  });
  return {
    ...config,
    cluster,
    signal: scope.signal,
    abort,
    whyAborted() {
      const { aborted, reason } = scope.signal;
      if (!aborted || (signal?.aborted && reason === signal.reason)) return [];
      return diagnosticsOf(reason) ?? [listenerFailed(reason)];
    },
    redactor: new Redactor(),
    hidden: [],
    warnings,
    discover: () => config.kinds?.() ?? cluster.discover(),
    emit(event) {
      try {
        onEvent?.(withFields(event, { at: Date.now() }));
      } catch (error) {
        abort(error);
      }
    },
    end() {
      clearTimeout(timer);
      scope.unlink();
      abort(new Error("The call has ended"));
    },
  };
}

/** Runs the work as one call. An error that the server or the input caused is thrown as a redacted `DavitError`. */
export async function withCall<T>(
  config: SessionConfig,
  options: CallOptions,
  work: (call: CallContext) => Promise<T>,
): Promise<T> {
  const call = beginCall(config, options);
  try {
    call.signal.throwIfAborted();
    return await work(call);
  } catch (error) {
    throw redactedError(call.signal.aborted ? call.signal.reason : error, call);
  } finally {
    call.end();
  }
}

export function redactedError(error: unknown, { redactor }: CallContext): unknown {
  const diagnostics = diagnosticsOf(error);
  return diagnostics ? new DavitError(diagnostics.map((diagnostic) => redactor.diagnostic(diagnostic))) : error;
}

export function diagnosticsOf(error: unknown): readonly Diagnostic[] | undefined {
  if (error instanceof KubeError) return [explain(error)];
  return error instanceof DavitError ? error.diagnostics : undefined;
}

function listenerFailed(error: unknown): Diagnostic {
  return problem("listener-failed", "The event listener threw, so the run was stopped", {
    detail: error instanceof Error ? error.message : String(error),
    remedy: "Catch errors inside onEvent.",
  });
}

function pastDeadline(deadlineMs: number): DavitError {
  return new DavitError(
    problem("deadline", "The run reached its deadline", {
      detail: `It was stopped after ${formatDuration(deadlineMs)}.`,
      remedy: "Run it again to go on from here, or raise --deadline.",
    }),
  );
}

const APP_NAME = /^(?=.{1,200}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

export function appOf({ app, namespace, appNamespace }: AppOptions, { cluster }: SessionConfig): AppRef {
  if (typeof app === "string" && APP_NAME.test(app)) {
    return { name: app, namespace: appNamespace ?? namespace ?? cluster.target.namespace };
  }
  throw new DavitError(
    problem("bad-app-name", "The app's name is not valid", {
      detail: JSON.stringify(app),
      remedy: "Use up to 200 lower-case letters, digits, '-' and '.', with a letter or digit at each end.",
    }),
  );
}

export function noSuchApp({ name, namespace }: AppRef): DavitError {
  return new DavitError(
    problem("no-such-app", "There is no such app", {
      detail: `Namespace ${namespace} has no app ${name}.`,
      remedy: "davit list -A shows the apps there are. -n or --app-namespace says where to look.",
    }),
  );
}
