import { EventEmitter } from "node:events";
import { DavitError, problem } from "../../../model/diagnostic.js";
import type { ControllerContext } from "../../reconcile/context.js";
import type { WatchedKind } from "../../reconcile/worker-pool.js";
import { kustomizationAdapter } from "./adapter.js";
import { KustomizationDelegate } from "./delegate.js";
import { HeirFinder } from "./heirs.js";
import { RecordParts } from "./record-parts.js";
import type { FluxOptions } from "./resource.js";

/** Kustomizations share the Apps' sources, builds and slots. Their names are kept apart. */
export function watchedKustomizations(apps: ControllerContext, flux: FluxOptions, appSelector?: string): WatchedKind {
  const selector = (flux.fluxSelector ?? appSelector) || undefined;
  const context: ControllerContext = {
    ...apps,
    adapter: kustomizationAdapter(flux),
    apps: new Map(),
    sharded: selector !== undefined,
    appChanges: new EventEmitter().setMaxListeners(0),
    readyGauge: apps.metrics.kustomizationReady,
    log: (level, message, fields) => apps.log(level, message, { kind: "Kustomization", ...fields }),
    newDelegate: (app) => new KustomizationDelegate(context, flux, shared, app),
  };
  const shared = { parts: new RecordParts(apps.cluster), heirs: new HeirFinder(context, flux, selector) };
  apps.metrics.observe("davit_kustomizations", "Kustomizations that this replica reconciles.", () => context.apps.size);
  const remedy = "Install Flux first, or run the controller without --flux.";
  const crdMissing = () =>
    new DavitError(
      problem("kustomization-crd-missing", "The cluster does not serve Flux's Kustomizations", { remedy }),
    );
  return { context, selector, crdMissing };
}
