import { asChartHook, hooksAsObjects } from "../dialects/hook-marks.js";
import { parseForeignApp } from "../dialects/index.js";
import { revisionManifests } from "../history/app-manifests.js";
import { DavitError, problem, throwIfErrors } from "../model/diagnostic.js";
import type { RunResult } from "../model/events.js";
import type { Plan } from "../model/plan.js";
import type { PlanSettings } from "../plan/core/decision.js";
import type { DeployRequest, PlanInput } from "../plan/core/executable-plan.js";
import { planDeploy } from "../plan/deploy.js";
import { prepare } from "../prepare/prepare.js";
import { isReservedLabel } from "../state/record.js";
import type { DeployOptions, PlanOptions } from "./api.js";
import { addedNamespaces } from "./app-namespace.js";
import { appOf, type CallContext } from "./call.js";
import { beginPlanning, readInitialState } from "./initial-state.js";
import { crdReader, type Input, prepareInput, readInputFiles, toStored } from "./input.js";
import { type Operation, previewOperation, runOperation } from "./operation.js";
import { FRESH_MS, LiveStatePrefetch } from "./prefetch.js";
import type { PlannedRevision } from "./revision.js";
import { settingsOf } from "./settings.js";
import { withTargets } from "./targets.js";

const loadSecretBinding = () => import("../plan/output/secret-binding.js");

export async function plan(options: PlanOptions, call: CallContext): Promise<Plan> {
  let hasRecordAccess = true;
  const onRecordDenied = (): void => {
    hasRecordAccess = false;
  };
  checkLabels(options.labels);
  const operation = await beginDeploy(options, settingsOf(options, true), { ...call, onRecordDenied }, options.plan);
  const planAndBind = async (planInput: PlanInput) => {
    const planned = await operation.plan(planInput);
    const plan = hasRecordAccess
      ? await (await loadSecretBinding()).bindSecrets(planned.executablePlan, planInput, planned.chartDigest?.())
      : (await import("../plan/output/without-record.js")).withoutRecord(planned.executablePlan.plan);
    return { ...planned, executablePlan: { ...planned.executablePlan, plan } };
  };
  return previewOperation({ ...operation, plan: planAndBind }, call);
}

export async function deploy(options: DeployOptions, call: CallContext): Promise<RunResult> {
  const isReviewed = options.approve !== undefined || options.plan !== undefined;
  const settings = settingsOf(options, isReviewed || options.onError === "stop");
  checkLabels(options.labels);
  const operation = await beginDeploy(options, settings, call, options.plan);
  return runOperation({ ...operation, labels: options.labels, rollsBack: options.rollbackOnFailure }, options, call);
}

/** Reads the manifests and the cluster's initial state at the same time. Each plan must match `saved`, if given. */
async function beginDeploy(options: PlanOptions, settings: PlanSettings, call: CallContext, saved?: Plan) {
  const reading = beginPlanning(options, call);
  const since = performance.now();
  const prefetch = new LiveStatePrefetch(reading, call);
  const given = options.chart
    ? await (await import("./chart/input.js")).readChartInput(options, reading, call, prefetch.begin)
    : await readInputFiles(options, call, prefetch.begin);
  // A run with nothing to do takes no lock, so only a fresh read can tell it that the record has changed.
  const fresh = performance.now() - since < FRESH_MS ? reading : readInitialState(appOf(options, call), call);
  const initialState = await fresh.catch((error: unknown) => {
    throwIfErrors(given.diagnostics ?? []);
    throw error;
  });
  await prefetch.sent();
  const plan = async (planInput: PlanInput) => {
    const input = (await given.forRecord?.(planInput)) ?? given;
    const planned = await planManifests("deploy", input, { ...options, prefetch }, planInput, call);
    const { chartDigest } = input;
    if (saved) await (await loadSecretBinding()).checkSavedPlan(planned.executablePlan, saved, chartDigest?.());
    return { ...planned, chartDigest };
  };
  return { initialState, settings, plan } satisfies Operation;
}

export async function planManifests(
  operation: DeployRequest["operation"],
  input: Input,
  {
    takeOver,
    previousApp: previous,
    targets,
    prefetch,
  }: Pick<PlanOptions, "takeOver" | "previousApp" | "targets"> & { prefetch?: Pick<LiveStatePrefetch, "take"> },
  planInput: PlanInput,
  call: CallContext,
): Promise<PlannedRevision> {
  const from = typeof takeOver === "object" ? parseForeignApp(takeOver.from) : undefined;
  const { desired: declared, kinds, predecessor } = await prepareInput(input, planInput.kinds, call);
  const manifested = input.release ? declared.map(asChartHook) : declared;
  const desired = [...(await addedNamespaces(input, declared, planInput)), ...manifested];
  const liveState = prefetch?.take(planInput);
  const targeted = targets ? withTargets(planInput, targets, desired) : planInput;
  const placing = { ...input, kinds: planInput.kinds, readCrd: crdReader(call.cluster) };
  const unhook = async () => {
    const objects = await hooksAsObjects(input.documents, (documents) => prepare(documents, placing));
    for (const { object, policy } of objects) call.redactor.learn(object, policy.maskFields);
    return objects;
  };
  const old = { from, previous, hint: predecessor ?? input.helmRelease, hooksAsObjects: unhook };
  const request = { operation, desired, expectedKinds: kinds, ...old, liveState };
  const executablePlan = await planDeploy(request, targeted);
  const manifests = await revisionManifests(toStored(input), executablePlan, targeted, crdReader(call.cluster));
  return { executablePlan, manifests };
}

const LABEL_PART = "[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL_KEY = new RegExp(`^([a-z0-9][a-z0-9.-]{0,252}/)?${LABEL_PART}$`);
const LABEL_VALUE = new RegExp(`^(${LABEL_PART})?$`);

export function checkLabels(labels: DeployOptions["labels"] = {}): void {
  const bad = Object.entries(labels).filter(
    ([key, value]) => isReservedLabel(key) || !LABEL_KEY.test(key) || !LABEL_VALUE.test(value),
  );
  if (bad.length === 0) return;
  throw new DavitError(
    problem("bad-app-label", "A label cannot be put on the app", {
      detail: bad.map(([key, value]) => `${key}=${value}`).join(", "),
      remedy: "Use Kubernetes label syntax, and a key outside davit.dev/ and applyset.kubernetes.io/.",
    }),
  );
}
