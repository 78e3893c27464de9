import { BUILT_IN_KINDS } from "../../kube/built-in-kinds.js";
import { DavitError, type Diagnostic, distinct, warning } from "../../model/diagnostic.js";
import { groupKindOf, type KubeObject, type ObjectRef, refOf } from "../../model/object.js";
import { kindsDefinedBy } from "../../project/inputs.js";
import type { RenderedApp } from "../../render/result.js";
import { prepareOffline, shownObjects } from "../../session/offline/render.js";
import { deployOptionsOf } from "../../session/spec.js";
import { KUSTOMIZE_GROUP } from "../../spec/flux/kustomization.js";
import { withoutIdleRules } from "./build.js";
import { findClusters } from "./clusters.js";
import { type Checkout, type CheckoutOptions, objectsOf, unusedSource, walkCheckout } from "./walk.js";

interface ManifestGroup {
  /** This is the cluster's directory, from the root of the checkout. */
  readonly cluster: string;
  /** The objects of a cluster's directory that no known Kustomization deploys have no owner. */
  readonly owner?: ObjectRef;
  readonly objects: readonly KubeObject[];
}

export interface CheckoutManifests {
  readonly groups: readonly ManifestGroup[];
  /** These hold errors too, because one deployer that does not build costs no other. */
  readonly diagnostics: readonly Diagnostic[];
}

type CheckoutRenderOptions = CheckoutOptions & { readonly showSecrets?: boolean };

export async function renderCheckout(options: CheckoutRenderOptions): Promise<CheckoutManifests> {
  const clusters = await findClusters(options.path, options.signal);
  const groups: ManifestGroup[] = [];
  const diagnostics: Diagnostic[] = [];
  let unused = [...(options.sources?.keys() ?? [])];
  for (const directory of clusters) {
    try {
      const checkout = await walkCheckout(directory, options);
      const manifests = await renderCluster(checkout, options);
      groups.push(...manifests.groups);
      diagnostics.push(...manifests.diagnostics);
      unused = unused.filter((name) => checkout.unusedSources.includes(name));
    } catch (error) {
      if (!(error instanceof DavitError) || clusters.length === 1) throw error;
      diagnostics.push(...error.diagnostics);
    }
  }
  const several = warning("several-clusters", "The output holds the objects of several clusters", {
    detail: clusters.map(({ path }) => path).join(", "),
    remedy: "For one of them, give its directory to --flux.",
  });
  const notices = [...(clusters.length > 1 ? [several] : []), ...unused.map(unusedSource)];
  return { groups, diagnostics: distinct([...notices, ...diagnostics]) };
}

async function renderCluster(checkout: Checkout, options: CheckoutRenderOptions): Promise<CheckoutManifests> {
  const kinds = BUILT_IN_KINDS.with(kindsDefinedBy({ documents: checkout.builds.flatMap(objectsOf) }));
  const groups: ManifestGroup[] = [];
  const diagnostics: Diagnostic[] = [];
  for (const [index, build] of checkout.builds.entries()) {
    const { object, spec, rendered, isApproximate, diagnostics: found } = build;
    diagnostics.push(...found);
    if (!spec || !rendered) continue;
    const isStandIn = index === 0 && checkout.hasStandIn;
    try {
      const request = { ...deployOptionsOf(spec.app), manifests: [] };
      const shown = shownObjects(await prepareOffline(request, undefined, { parts: rendered, kinds }), options);
      // Without a cluster the scope of these is not known, so they are printed as they were built.
      const unplaced = new Set(
        withoutNamespace(rendered)
          .filter((each) => !kinds.find(refOf(each)))
          .map(nameOf),
      );
      const objects = shown.objects
        .map((each) => (unplaced.has(nameOf(each)) ? withoutMetadata(each, "namespace") : each))
        .map((each) => (isStandIn ? withoutOwnerLabels(each) : each));
      groups.push({ cluster: checkout.path, ...(!isStandIn && { owner: refOf(object) }), objects });
      diagnostics.push(...withoutIdleRules(build, shown.diagnostics).filter(({ code }) => code !== "scope-assumed"));
    } catch (error) {
      if (!(error instanceof DavitError)) throw error;
      // A variable that was left as it is may be the cause.
      diagnostics.push(...error.diagnostics.map((each) => (isApproximate ? asWarning(each) : each)));
    }
  }
  return { groups, diagnostics };
}

const asWarning = (diagnostic: Diagnostic): Diagnostic => ({ ...diagnostic, severity: "warning" });

const nameOf = (object: KubeObject): string => `${groupKindOf(refOf(object))}/${object.metadata.name}`;

const withoutNamespace = (app: RenderedApp): KubeObject[] =>
  app.flatMap(({ documents }) => documents.flatMap(({ object }) => (object.metadata.namespace ? [] : [object])));

function withoutMetadata(object: KubeObject, field: "namespace" | "labels"): KubeObject {
  const metadata = { ...object.metadata };
  delete metadata[field];
  return { ...object, metadata };
}

function withoutOwnerLabels(object: KubeObject): KubeObject {
  const {
    [`${KUSTOMIZE_GROUP}/name`]: _,
    [`${KUSTOMIZE_GROUP}/namespace`]: __,
    ...labels
  } = object.metadata.labels ?? {};
  if (Object.keys(labels).length === 0) return withoutMetadata(object, "labels");
  return { ...object, metadata: { ...object.metadata, labels } };
}
