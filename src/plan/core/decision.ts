import type { KubeClient } from "../../kube/client.js";
import type { KubeError } from "../../kube/errors.js";
import type { Diagnostic } from "../../model/diagnostic.js";
import type { Step } from "../../model/graph.js";
import type { JsonMap } from "../../model/json.js";
import type { KubeObject, ObjectRef } from "../../model/object.js";
import type { FieldPath } from "../../model/paths.js";
import type { AppRef, Change } from "../../model/plan.js";
import type { ConflictMode } from "../../model/policy.js";
import type { Redactor } from "../../model/redact.js";
import type { Resource, RestMapper } from "../../model/rest-mapper.js";
import type { InventoryEntry } from "../../state/format.js";

/** A filter sees these fields of an object. `createdAt` is absent if the object does not exist yet. */
export interface FilterSubject extends ObjectRef {
  readonly labels: Readonly<Record<string, string>>;
  readonly createdAt?: string;
  /** These are the labels of the live object, if there is one. */
  readonly liveLabels?: Readonly<Record<string, string>>;
  /** The object has no manifest, and is to be deleted. */
  readonly leaving?: boolean;
}

/** A controller deploys again and again with nobody watching, so it limits a Job's retries and replaces one that hangs. */
export interface UnattendedJobs {
  /** How often a Job that has failed runs again for one content. Default: 2, or 0 if its `backoffLimit` is 0. */
  readonly retries?: number;
}

/** The user's options for planning, with the defaults filled in. */
export interface PlanSettings {
  readonly onConflict: ConflictMode;
  readonly force: boolean;
  readonly prune: "auto" | "always" | "never";
  readonly takeOver: boolean;
  readonly refresh: boolean;
  /** Fields that people have added with kubectl are removed. */
  readonly removeEdits?: boolean;
  readonly runHooks: boolean;
  /** A controller is trying again after a failure, which is no new cause for the `on-failure` hooks. */
  readonly retry?: boolean;
  readonly unattended?: UnattendedJobs;
  readonly wait: boolean;
  /** Planning also dry-runs creates and checks rights. Otherwise the write itself is the check. */
  readonly validate: boolean;
  readonly dropsUnknownFields?: boolean;
  readonly showSecrets?: boolean;
  readonly maxDeletes?: number;
  allowsDelete(ref: ObjectRef): boolean;
  /** The user has named the object as one that may be changed although others rely on it. */
  allowsAdoption?(ref: ObjectRef): boolean;
  /** The manifests were moved to other Namespaces, as those of a preview are. */
  readonly relocated?: boolean;
  readonly only?: (subject: FilterSubject) => boolean;
}

/** All decisions of one run share this context. */
export interface PlanContext {
  readonly cluster: KubeClient;
  readonly app: AppRef;
  /** The value of the members' `part-of` label. */
  readonly appId: string;
  readonly settings: PlanSettings;
  readonly redactor: Redactor;
  /** The cluster serves these kinds now. */
  readonly kinds: RestMapper;
  /** The cluster will serve these kinds once the app's own CRDs are established. */
  readonly expectedKinds: RestMapper;
  /** The run has yet to create these Namespaces. */
  readonly pendingNamespaces: ReadonlySet<string>;
  /** This digest of the whole input covers Secret values, so it is kept in the record and never shown. */
  readonly input: string;
  /** Tells whether a HorizontalPodAutoscaler scales the object. With `atZero`, it must also scale to and from zero. */
  isAutoscaled(live: KubeObject, atZero?: boolean): Promise<boolean>;
  /** Tells whether an admission webhook or policy may act on the kind. It is absent if the plan has not asked. */
  readonly hasAdmission?: (resource: Resource) => Promise<boolean>;
  /** Returns the Services that are pruned before this one, as it needs their nodePort or address. Only a plan has it. */
  readonly holdersFor?: (step: Step) => KubeObject[];
}

/** A function that takes only this part of the context cannot ask the server, so its tests need no cluster. */
export type OfflineContext = Omit<PlanContext, "cluster" | "redactor" | "isAutoscaled" | "hasAdmission">;

/** Each removal of a run needs to know this about the app's other members. */
export interface RemovalScope {
  readonly cause: "prune" | "delete";
  /** The run deletes the objects with these UIDs, directly or by a cascade. */
  readonly deletingUids: Set<string>;
  /** The objects with these keys stay in the app. */
  readonly staying: ReadonlySet<string>;
  /** The members with these keys are marked to be kept, whether they stay in the app or leave it. */
  readonly kept: ReadonlySet<string>;
  /** Maps an owner's UID to the members that should remain, but that the garbage collector would delete with it. */
  readonly dependents: ReadonlyMap<string, readonly ObjectRef[]>;
}

/** A step that has a manifest. */
export type ApplyStep = Step & { readonly object: KubeObject };

/**
 * An apply removes only the fields that its manager owned before. To remove any other field, we first rewrite
 * `managedFields` to say that we own it. That changes no value, and the apply then makes the whole change in one step.
 */
export interface ManagedFieldsMigration {
  /** Take over every field that earlier deploy tools own. */
  readonly absorbManagers: boolean;
  /** Take over these fields, whoever owns them. */
  readonly paths: readonly FieldPath[];
  /** Entries name these versions, which are no longer served. The server would fail on such an entry, or drop it. */
  readonly deadVersions: readonly string[];
}

export interface PlannedWrite {
  readonly body: KubeObject;
  /** The apply takes fields from other managers. Without this, a conflict has the object decided again. */
  readonly force: boolean;
  /** These fields are moved to our field manager first, so that the apply removes them. */
  readonly migration?: ManagedFieldsMigration;
  /** A patch first empties these maps and lists, which the apply would make null, or removes those that the body lacks. */
  readonly emptied?: readonly FieldPath[];
  /** We give up ownership of `replicas`, and the field must keep its value. */
  readonly handOverReplicas?: boolean;
  /** This patch goes first, and marks the object as shared with this app. With `patchOnly`, nothing is applied. */
  readonly sharingPatch?: JsonMap;
  readonly patchOnly?: boolean;
  /** `matchesDigests` compares this digest later. It is absent when the body depends on what other managers own. */
  readonly sent?: string;
}

/** Says what happens to an object: what the plan shows, and what the run needs for it. It holds Secret values. */
export interface Decision {
  readonly step: Step;
  readonly change: Omit<Change, "id" | "ref" | "source" | "hook" | "uid">;
  readonly resource?: Resource;
  readonly live?: KubeObject;
  /** The run stores this entry before its first write. Without one, the inventory stays as it is. */
  readonly intent?: InventoryEntry;
  readonly write?: PlannedWrite;
  /** The outcome of a Job or hook is recorded under this digest. */
  readonly runFor?: string;
  /** The server rejected the object with this error, whose cause the run may yet remove. */
  readonly cause?: KubeError;
}

export function failedDecision(step: Step, diagnostic: Diagnostic, rest: Partial<Decision> = {}): Decision {
  const located = { ...diagnostic, ref: step.ref, source: step.source };
  return { step, ...rest, change: { ...rest.change, action: "fail", diagnostic: located } };
}

/** A write outdates what the entry says about the object's digests and readiness. */
export function beforeWrite(entry: InventoryEntry): InventoryEntry {
  return { ...entry, digests: undefined, settled: undefined };
}

export function withNote(decision: Decision, note: string): Decision {
  return { ...decision, change: { ...decision.change, notes: [...(decision.change.notes ?? []), note] } };
}

export function filterSubject(ref: ObjectRef, object: KubeObject, live: KubeObject | undefined): FilterSubject {
  const { group, kind, namespace, name } = ref;
  const labels = object.metadata.labels ?? {};
  const existing = live && { createdAt: live.metadata.creationTimestamp, liveLabels: live.metadata.labels ?? {} };
  return { group, kind, namespace, name, labels, ...existing, leaving: object === live };
}
