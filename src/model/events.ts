import type { Diagnostic } from "./diagnostic.js";
import type { ObjectRef } from "./object.js";
import type { Action, AppRef, ClusterRef, Plan } from "./plan.js";

/** `id` is the `Change.id` of the plan. */
interface StepIdentity {
  readonly id: string;
  readonly ref: ObjectRef;
}

export type StepOutcome =
  | "ready"
  /** The object's status shows neither a problem nor that it works. */
  | "unverified"
  /** The object was written or found unchanged, and the run did not wait for it. */
  | "applied"
  | "deleted"
  | "released"
  | "held"
  | "failed"
  | "skipped";

/** This is the `reason` of a step that deleted the original of a replacement, and ended before the create. */
export const NOT_RECREATED = "deleted, not yet recreated";

export interface StepResult extends StepIdentity {
  /** What was done or attempted. It differs from the plan's where the step was decided again. */
  readonly action: Action;
  readonly outcome: StepOutcome;
  /** Why it was held, skipped or unverified, or that a failed replacement left no object. */
  readonly reason?: string;
  /** If the step was skipped, this object's failure is the root cause. */
  readonly blockedBy?: ObjectRef;
  readonly diagnostic?: Diagnostic;
  /** The run ended while the step was still waiting for this. */
  readonly waitingFor?: string;
  /** Epoch milliseconds. Absent where the step never got that far. */
  readonly startedAt?: number;
  readonly appliedAt?: number;
  readonly finishedAt?: number;
}

export interface RunResult {
  /** `declined`: `approve` said no. `interrupted`: aborted, or past its deadline. */
  readonly outcome: "succeeded" | "failed" | "interrupted" | "declined";
  readonly plan: Plan;
  /** The app's latest revision after the run. */
  readonly revision: number;
  readonly steps: readonly StepResult[];
  /** Every error and warning of the run, once each. */
  readonly diagnostics: readonly Diagnostic[];
  /** Ids of the chain of steps that took longest, first to last. It may be empty if the run had nothing to do. */
  readonly criticalPath: readonly string[];
  /** Epoch milliseconds. They span the work, as in the history: not planning, approval or the wait for a lock. */
  readonly startedAt: number;
  readonly finishedAt: number;
  /** The chart's `NOTES.txt`, without secret values. Only a run that succeeded has it. */
  readonly notes?: string;
  /** The rollback that followed this failed run. */
  readonly rollback?: RunResult;
}

export interface LogLine {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  readonly line: string;
}

/** What happens during a run, in order. Nothing in an event holds a Secret value. */
export type RunEventBody =
  | { readonly type: "planning"; readonly app: AppRef; readonly cluster: ClusterRef }
  /** The whole run waits, for another run's lock or for the app's Namespace to finish terminating. */
  | { readonly type: "paused"; readonly reason: string }
  /** This is sent again if the record changed before the lock was taken, and for a rollback after a failure. */
  | { readonly type: "planned"; readonly plan: Plan }
  | { readonly type: "started"; readonly revision: number }
  /** A write or a delete begins. */
  | (StepIdentity & { readonly type: "acting"; readonly action: Action })
  | (StepIdentity & { readonly type: "applied"; readonly action: Action })
  /** Sent once per change of reason. `blocks` are the objects that wait directly on this one. */
  | (StepIdentity & { readonly type: "waiting"; readonly reason: string; readonly blocks: readonly ObjectRef[] })
  /** Sent exactly once for each change of the plan. */
  | (StepResult & { readonly type: "done" })
  | { readonly type: "warning"; readonly diagnostic: Diagnostic }
  | (LogLine & { readonly type: "log" })
  | { readonly type: "finished"; readonly result: Omit<RunResult, "plan" | "steps" | "rollback"> };

/** `at` is in epoch milliseconds. */
export type RunEvent = RunEventBody & { readonly at: number };
