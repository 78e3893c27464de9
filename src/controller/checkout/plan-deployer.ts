import { withLeaving } from "../../dialects/flux/owner.js";
import type { KubeClient } from "../../kube/client.js";
import { tolerate } from "../../kube/errors.js";
import { mapAt, textAt } from "../../model/json.js";
import { isNamespace, type KubeObject, keyOf, type ObjectRef, refOf } from "../../model/object.js";
import type { AppRef, Change, Plan } from "../../model/plan.js";
import { Redactor } from "../../model/redact.js";
import type { Resource, RestMapper } from "../../model/rest-mapper.js";
import type { Decision } from "../../plan/core/decision.js";
import type { PlanInput } from "../../plan/core/executable-plan.js";
import { hasPendingWork } from "../../plan/decide/defer.js";
import { withoutRecord } from "../../plan/output/without-record.js";
import { completeKustomization } from "../../render/flux/app.js";
import type { RenderedApp } from "../../render/result.js";
import type { PlanOptions } from "../../session/api.js";
import { diagnosticsOf, withCall } from "../../session/call.js";
import { readChartInput } from "../../session/chart/input.js";
import { planManifests } from "../../session/deploy.js";
import { readInitialState } from "../../session/initial-state.js";
import { prepareInput, readInputFiles, renderedInput } from "../../session/input.js";
import { previewOperation } from "../../session/operation.js";
import { openSession } from "../../session/session.js";
import { settingsOf } from "../../session/settings.js";
import { deployOptionsOf } from "../../session/spec.js";
import { appNameOf, isFluxKustomization } from "../../spec/flux/kustomization.js";
import { readHead } from "../../state/record.js";
import { deletesObjects } from "../kinds/kustomization/deletion.js";
import { idOf, inventoryOf, leavingEntries } from "../kinds/kustomization/inventory.js";
import { isDavitShard } from "../kinds/kustomization/resource.js";
import { addressOf } from "../reconcile/adapter.js";
import { type DeployerBuild, specOf, withoutIdleRules } from "./build.js";
import type { DeployerPlan } from "./moves.js";
import { type LiveVariables, withoutOldSecrets } from "./old-secrets.js";
import { objectsOf } from "./walk.js";

export interface DeployerPlanContext {
  readonly cluster: KubeClient;
  readonly kinds: RestMapper;
  readonly signal: AbortSignal;
  /** The records of Kustomizations are in this Namespace. */
  readonly controllerNamespace: string;
  readonly liveVariables: LiveVariables;
  get(ref: ObjectRef): Promise<KubeObject | undefined>;
}

/** A plan may count on this work of other deployers, and on the kinds that the checkout defines. */
interface EarlierWork {
  readonly decisions: readonly Decision[];
  readonly kinds: readonly Resource[];
}

const recordOf = (object: KubeObject, { controllerNamespace }: DeployerPlanContext): AppRef =>
  isFluxKustomization(object)
    ? { name: appNameOf(addressOf(object)), namespace: controllerNamespace }
    : addressOf(object);

/** If it cannot be planned, the plan has only the errors, so that they cost no other deployer. */
export async function planDeployer(
  build: DeployerBuild,
  live: KubeObject | undefined,
  earlier: EarlierWork,
  context: DeployerPlanContext,
): Promise<DeployerPlan & { decisions: Decision[] }> {
  const { object: merged } = build;
  const planned = await preview(build, live, earlier, context).catch((error: unknown) => ({
    plan: failedPlan(merged, context)(error),
    decisions: [],
  }));
  return { id: keyOf(refOf(merged)), live, merged, ...planned };
}

const failedPlan =
  (object: KubeObject, context: DeployerPlanContext) =>
  (error: unknown): Plan => {
    context.signal.throwIfAborted();
    const diagnostics = diagnosticsOf(error);
    if (!diagnostics) throw error;
    const { server, context: name } = context.cluster.target;
    const nothing = { revision: 1, input: "", changes: [], graph: { nodes: [], edges: [] } };
    const app = recordOf(object, context);
    return { formatVersion: 1, operation: "deploy", app, cluster: { server, context: name }, ...nothing, diagnostics };
  };

async function preview(
  build: DeployerBuild,
  live: KubeObject | undefined,
  earlier: EarlierWork,
  context: DeployerPlanContext,
) {
  const { object, spec, rendered, render, encrypted = [] } = build;
  if (!spec || !rendered) throw new Error("Only what has been rendered can be planned.");
  const isFlux = isFluxKustomization(object);
  const withLiveValues = ([first, ...hooks]: RenderedApp): RenderedApp => [
    { ...first, hidden: [...(first.hidden ?? []), ...context.liveVariables.values] },
    ...hooks,
  ];
  const [main, ...hooks] = withLiveValues(rendered);
  const inventory = (isFlux && live && spec.app.prune !== "never" && inventoryOf(live)) || [];
  const withheld = new Set(encrypted.map(idOf));
  const leaving = leavingEntries(inventory, main.documents, spec.namespace).flatMap(({ id }) =>
    withheld.has(id) ? [] : id,
  );
  const { chart } = spec.app;
  const app = recordOf(object, context);
  const options: PlanOptions = {
    ...deployOptionsOf(spec.app),
    ...{ app: app.name, appNamespace: app.namespace, signal: context.signal },
    ...renderedInput(
      chart && render
        ? { chart, render: (env) => render(env).then(withLiveValues) }
        : [{ ...main, documents: withLeaving(main.documents, leaving) }, ...hooks],
    ),
  };
  const config = { cluster: context.cluster, kinds: async () => context.kinds, skipClusterIdentity: true };
  return withCall(config, options, async (call) => {
    let isRecordDenied = false;
    const onRecordDenied = (): void => {
      isRecordDenied = true;
    };
    const reading = readInitialState(app, { ...call, onRecordDenied });
    const given = chart
      ? await readChartInput(options, reading, call, async () => {})
      : await readInputFiles(options, call);
    const initialState = await reading;
    const created = earlier.decisions.filter(({ step, change }) => isNamespace(step.ref) && change.action === "create");
    const upstream = { decisions: earlier.decisions, namespaces: new Set(created.map(({ step }) => step.ref.name)) };
    const decisions: Decision[] = [];
    const planWith = async (planInput: PlanInput) => {
      const input = (await given.forRecord?.(planInput)) ?? given;
      const prepared = await prepareInput(input, planInput.kinds.with(earlier.kinds), call);
      const { executablePlan } = await planManifests(
        "deploy",
        { ...input, prepared },
        options,
        { ...planInput, upstream },
        call,
      );
      decisions.push(...[...executablePlan.decisions.values()].filter(hasPendingWork));
      // Without the manifests, nothing checks that a record could be stored. Under Flux there is none.
      return { executablePlan };
    };
    const plan = await previewOperation({ initialState, settings: settingsOf(options, true), plan: planWith }, call);
    const unseen = new Set(encrypted.map(keyOf));
    const visible = plan.changes.filter(({ ref }) => !unseen.has(keyOf(ref)));
    const seen = initialState.head ? visible : visible.map(oldSecretsHider(build, live, context));
    // Flux forgets what it does not prune.
    const changes = isFlux
      ? seen.filter(({ action }) => action !== "hold" || spec.app.prune !== "never").map(withoutJoining)
      : seen;
    const diagnostics = withoutIdleRules(build, plan.diagnostics);
    const shown = { ...plan, changes, diagnostics, revision: plan.revision || (isFlux && live ? 1 : 0) };
    const isDavits = !isFlux || initialState.head !== undefined || isDavitShard(live?.metadata.labels);
    const prunesLast = isDavits && (isFlux || spec.app.wait !== false);
    return { plan: isRecordDenied && isDavits ? withoutRecord(shown) : shown, decisions, prunesLast };
  });
}

function oldSecretsHider(build: DeployerBuild, live: KubeObject | undefined, { liveVariables }: DeployerPlanContext) {
  if (live && liveVariables.isUnreadable(live)) return (change: Change) => withoutOldSecrets(change, "all");
  const redactor = new Redactor();
  redactor.conceal(build.hidden);
  const holders = objectsOf(build).flatMap(({ object }) => (redactor.json(object) === object ? [] : [refOf(object)]));
  const withSecrets = new Set(holders.map(({ kind, name }) => `${kind}/${name}`));
  return (change: Change) =>
    withoutOldSecrets(change, withSecrets.has(`${change.ref.kind}/${change.ref.name}`) ? "removed" : "none");
}

/** davit's controller would put its label on an object that it takes up from Flux, but that is not the merge's doing. */
function withoutJoining({ joins, ...change }: Change): Change {
  const { id, ref, source, uid, action, diff = [] } = change;
  const onlyJoins = joins && (action === "unchanged" || (action === "update" && diff.length === 0));
  return onlyJoins ? { id, ref, source, uid, action: "unchanged" } : change;
}

/** Plans what deleting a Kustomization or an App does to its objects. Returns undefined if they stay. */
export async function planDeletion(ref: ObjectRef, context: DeployerPlanContext): Promise<DeployerPlan | undefined> {
  const object = await context.get(ref);
  if (!object) return undefined;
  const plan = async (): Promise<Plan | undefined> => {
    const deployer = { object, source: { file: "<cluster>", line: 0 }, hidden: [], diagnostics: [] };
    const spec = specOf(deployer);
    const { flux } = spec.app;
    const deletes = flux ? deletesObjects(object) : textAt(object, "spec", "deletionPolicy") === "Delete";
    if (!deletes || mapAt(object, "spec", "kubeConfig")) return undefined;
    const record = recordOf(object, context);
    if (!flux || (await readHead(context.cluster, record).catch(tolerate("forbidden")))) {
      const app = { app: record.name, appNamespace: record.namespace, namespace: spec.namespace };
      return openSession(context.cluster).planRemove({
        ...app,
        allowDelete: spec.app.allowDelete,
        signal: context.signal,
      });
    }
    const rendered = completeKustomization({ documents: [], diagnostics: [] }, flux, spec.app);
    const emptied = { ...deployer, spec: { ...spec, app: { ...spec.app, prune: "auto" as const } }, rendered };
    return { ...(await preview(emptied, object, { decisions: [], kinds: [] }, context)).plan, operation: "delete" };
  };
  const planned = await plan().catch(failedPlan(object, context));
  return planned && { id: keyOf(ref), live: object, plan: planned };
}
