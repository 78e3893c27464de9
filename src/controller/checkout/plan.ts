// Plans every deployer of a checkout against the cluster. It only reads and dry-runs.
import { type ConnectOptions, connectCluster } from "../../kube/connect.js";
import { tolerate } from "../../kube/errors.js";
import { DavitError, type Diagnostic, problem, warning } from "../../model/diagnostic.js";
import { fieldsOf } from "../../model/fieldset.js";
import { dig, mapAt } from "../../model/json.js";
import { type KubeObject, keyOf, type ObjectRef, refOf } from "../../model/object.js";
import type { Decision } from "../../plan/core/decision.js";
import { hasField } from "../../plan/core/ownership.js";
import type { ProjectPlan } from "../../project/api.js";
import { kindsDefinedBy } from "../../project/inputs.js";
import { isDirective } from "../../render/flux/directives.js";
import { withCall } from "../../session/call.js";
import { isFluxKustomization } from "../../spec/flux/kustomization.js";
import { KUSTOMIZATIONS } from "../kinds/kustomization/resource.js";
import { Slots } from "../runtime/slots.js";
import type { DeployerBuild } from "./build.js";
import { findClusters, syncsDirectory } from "./clusters.js";
import { dependenciesOf, isDeployer, isDeployerKind } from "./deployer.js";
import { type DeployerPlan, moveWarnings, withMoves } from "./moves.js";
import { readLiveVariables } from "./old-secrets.js";
import { type DeployerPlanContext, planDeletion, planDeployer } from "./plan-deployer.js";
import { pruneWarnings } from "./prune-waits.js";
import { withoutSecretNames } from "./secret-names.js";
import type { ClusterDirectory } from "./sources.js";
import { UnplannedMoves } from "./unplanned-moves.js";
import { type Checkout, type CheckoutOptions, idOf, objectsOf, unusedSource, walkCheckout } from "./walk.js";

const PLANS_AT_ONCE = 4;

export async function planCheckout(
  options: CheckoutOptions & { readonly controllerNamespace?: string },
  connection: ConnectOptions,
): Promise<ProjectPlan> {
  const client = await connectCluster(connection);
  const planning = withCall({ cluster: client }, options, async ({ cluster, signal }): Promise<ProjectPlan> => {
    const kinds = await cluster.discover();
    const get = async (ref: ObjectRef) => {
      const resource = kinds.find(ref);
      return resource && cluster.get(resource, ref);
    };
    const resource = kinds.find(KUSTOMIZATIONS);
    const running = (resource && (await cluster.list(resource, {}).catch(tolerate("forbidden")))) ?? [];
    const readLive = (ref: ObjectRef) =>
      get(ref).catch((error) => tolerate("forbidden")(error) ?? ("forbidden" as const));
    const directory = syncedBy(running, await findClusters(options.path, signal));
    const checkout = await walkCheckout(directory, options, { readLive, kustomizations: running });
    const listed = new Map(running.map((object) => [idOf({ object }), object]));
    const found = await Promise.all(
      checkout.builds.map((build) => listed.get(idOf(build)) ?? readLive(refOf(build.object))),
    );
    const live = new Map(checkout.builds.map((build, index) => [idOf(build), found[index]]));
    const liveVariables = await readLiveVariables(
      found.filter((each) => typeof each === "object"),
      readLive,
    );
    const { controllerNamespace = "davit-system" } = options;
    const { apps, diagnostics } = await planAll(checkout, live, {
      cluster,
      kinds,
      signal,
      controllerNamespace,
      liveVariables,
      get,
    });
    const { server, context } = cluster.target;
    const plan: ProjectPlan = {
      kind: "ProjectPlan",
      formatVersion: 1,
      operation: "deploy",
      project: "flux",
      // The name goes into a Markdown title.
      environment: checkout.path.replace(/[^\w./-]/g, "_"),
      clusters: [{ cluster: { server, context }, stage: 1, apps, dropped: [] }],
      diagnostics: [...checkout.unusedSources.map(unusedSource), ...diagnostics],
    };
    const secretNames = checkout.builds.flatMap((build) => build.secretNames ?? []);
    return withoutSecretNames(plan, secretNames, liveVariables.values);
  });
  return planning.finally(() => client.close());
}

/** A plan is for one cluster, so of several directories it takes the one that this cluster syncs. */
function syncedBy(running: readonly KubeObject[], found: readonly ClusterDirectory[]): ClusterDirectory {
  const isSynced = (directory: ClusterDirectory) => running.some((each) => syncsDirectory(each, directory));
  const [only, other] = found.length > 1 ? found.filter(isSynced) : found;
  if (only && !other) return only;
  throw new DavitError(
    problem("which-cluster", "davit cannot tell which directory belongs to this cluster", {
      detail: found.map(({ path }) => path).join(", "),
      remedy: "Check the context, and give this cluster's directory to --flux.",
    }),
  );
}

async function planAll(
  { builds, hasStandIn, path }: Checkout,
  liveById: ReadonlyMap<string, KubeObject | "forbidden" | undefined>,
  context: DeployerPlanContext,
) {
  const diagnostics = builds.flatMap((build) => build.diagnostics);
  if (
    hasStandIn &&
    builds
      .slice(0, 1)
      .flatMap(objectsOf)
      .some((each) => !isDirective(each) && !isDeployer(each.object))
  ) {
    const detail = `No Kustomization in the checkout or the cluster has the path ${path}. What those in it deploy is planned.`;
    diagnostics.push(warning("unplanned-directory", "The directory's own objects are not planned", { detail }));
  }
  const deployers = builds.slice(hasStandIn ? 1 : 0);
  const parents = new Map(
    deployers.toReversed().flatMap((build) => objectsOf(build).map((each) => [idOf(each), idOf(build)])),
  );
  const byId = new Map(deployers.map((build) => [idOf(build), build]));
  const liveOf = (id: string) => {
    const found = liveById.get(id);
    return found === "forbidden" ? undefined : found;
  };
  const slots = new Slots(PLANS_AT_ONCE);
  const planning = new Map<string, Promise<Outcome>>();

  /** What a parent or a dependency creates first, such as a Namespace or a CRD, counts as there. */
  const planInTurn = (build: DeployerBuild, waiting: readonly string[]): Promise<Outcome> => {
    const id = idOf(build);
    const before = [parents.get(id), ...dependenciesOf(build.object)].flatMap((each) =>
      each === undefined || each === id || waiting.includes(each) ? [] : (byId.get(each) ?? []),
    );
    const outcome =
      planning.get(id) ??
      Promise.all(before.map((each) => planInTurn(each, [...waiting, id]))).then(async (earlier): Promise<Outcome> => {
        const decisions = [...new Set(earlier.flatMap((each) => each.decisions))];
        const live = liveOf(id);
        const skipped = whyNotPlanned(build, liveById.get(id));
        if (skipped) return { decisions, notices: skipped };
        const planned = await slots.run(context, () =>
          planDeployer(build, live, { decisions, kinds: newKinds }, context),
        );
        return { planned, decisions: [...decisions, ...planned.decisions] };
      });
    planning.set(id, outcome);
    return outcome;
  };
  const newKinds = kindsDefinedBy({ documents: deployers.flatMap(objectsOf) });
  const outcomes = await Promise.all(deployers.map((build) => planInTurn(build, [])));
  diagnostics.push(...outcomes.flatMap(({ notices = [] }) => notices));

  const appliesHere = (build: DeployerBuild) =>
    !mapAt(build.object, "spec", "kubeConfig") && !staysSuspended(build.object, liveOf(idOf(build)));
  const unplanned = new UnplannedMoves(deployers.filter(appliesHere));
  // A deployer that is deleted may take its objects along, and some of those are deployers too.
  const plans = outcomes.flatMap(({ planned }) => (planned ? unplanned.takeOut(planned) : []));
  const seen = new Set(byId.keys());
  for (const { plan } of plans) {
    for (const { action, ref } of plan.changes) {
      if (action !== "delete" || !isDeployerKind(ref) || seen.has(keyOf(ref))) continue;
      seen.add(keyOf(ref));
      const deletion = await planDeletion(ref, context);
      if (deletion) plans.push(unplanned.takeOut(deletion));
    }
  }
  const apps = withMoves(plans);
  const warnings = [...moveWarnings(apps), ...unplanned.warnings, ...pruneWarnings(plans, liveOf)];
  return { apps, diagnostics: [...diagnostics, ...warnings] };
}

interface Outcome {
  readonly planned?: DeployerPlan;
  /** These include the decisions of all that come before it. */
  readonly decisions: readonly Decision[];
  readonly notices?: readonly Diagnostic[];
}

/** `flux suspend` sets the field in the cluster, where only a manifest that has it too, or had it, can change it. */
function staysSuspended(merged: KubeObject, live: KubeObject | undefined): boolean {
  const written = dig(merged, "spec", "suspend");
  if (typeof written === "boolean" || !live) return written === true;
  const byHand = fieldsOf(live, ({ operation }) => operation === "Update");
  return dig(live, "spec", "suspend") === true && hasField(byHand, ["spec", "suspend"]);
}

/** Returns undefined if it can be planned. The list is empty if the build has given the reason already. */
function whyNotPlanned(build: DeployerBuild, live: KubeObject | "forbidden" | undefined): Diagnostic[] | undefined {
  const { object, rendered, isApproximate } = build;
  const skip = (detail: string) => [
    warning("not-planned", "A Kustomization or App is left out of the plan", { detail, ref: refOf(object) }),
  ];
  if (!rendered) return [];
  if (isApproximate) return skip("Its objects depend on values that are unresolved.");
  if (live === "forbidden" && isFluxKustomization(object)) return skip("You may not read it in the cluster.");
  if (staysSuspended(object, live === "forbidden" ? undefined : live))
    return skip("It is suspended, so the merge does not change its objects.");
  return mapAt(object, "spec", "kubeConfig") && skip("It deploys to another cluster.");
}
