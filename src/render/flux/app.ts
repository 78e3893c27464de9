import { DavitError } from "../../model/diagnostic.js";
import type { AppSpec } from "../../spec/app-spec.js";
import { ownerLabels } from "../../spec/flux/kustomization.js";
import type { FluxInput } from "../../spec/flux/types.js";
import { applyOverlay } from "../overlay.js";
import { concat, type Rendered, type RenderedApp } from "../result.js";
import { directivesFor, isDirective } from "./directives.js";

/** Adds what is a Kustomization's own to a build that several may share: its metadata, its labels and its directives. */
export function completeKustomization(built: Rendered, flux: FluxInput, { commonMetadata }: AppSpec): RenderedApp {
  const labels = { ...ownerLabels(flux.owner), ...commonMetadata?.labels };
  const objects = { ...built, documents: built.documents.filter((each) => !isDirective(each)) };
  const [labelled] = applyOverlay([objects], { commonMetadata: { ...commonMetadata, labels } });
  const configs = built.documents.filter(({ object }) => object.kind === "Config").filter(isDirective);
  try {
    return [concat([labelled, { documents: [...configs, ...directivesFor(labelled.documents, flux)] }])];
  } catch (error) {
    if (!(error instanceof DavitError)) throw error;
    return [concat([labelled, { diagnostics: [...error.diagnostics] }])];
  }
}
