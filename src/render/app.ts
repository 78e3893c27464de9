// The pipeline of one app: its spec names inputs, each input renders to documents, and the results are joined.
import { join } from "node:path";
import type { Tree } from "../source/tree.js";
import type { AppSpec } from "../spec/app-spec.js";
import { KUSTOMIZATION_FILES } from "./directory.js";
import type { RenderEnvironment } from "./environment.js";
import type { ChartEnvironment } from "./helm/target.js";
import type { KustomizeOverlay } from "./kustomize/stage.js";
import { applyOverlay } from "./overlay.js";
import { type RenderInput, render } from "./render.js";
import { concat, type Rendered, type RenderedApp } from "./result.js";

/** Renders the inputs of one part of an app. The controller passes one that caches. */
export type PartRenderer = (inputs: readonly RenderInput[], env: RenderEnvironment) => Promise<Rendered>;

/** Renders an app's manifests and hooks. Bad input gives diagnostics. */
export async function renderApp(
  tree: Tree,
  spec: AppSpec,
  given: ChartEnvironment,
  renderPart: PartRenderer = (inputs, environment) => render(tree, inputs, environment),
): Promise<RenderedApp> {
  if (spec.flux) {
    const built = await renderPart([{ flux: spec.flux.build }], given);
    return (await import("./flux/app.js")).completeKustomization(built, spec.flux, spec);
  }
  const substitutes = spec.substitute ?? Boolean(spec.vars ?? spec.varsFrom ?? given.variables);
  const variables = substitutes
    ? await (await import("./variables/load.js")).loadVariables(tree, spec, given)
    : undefined;
  const env = { ...given, variables };
  // A patch without a target must find its object, which a hook's part lacks.
  const hookOverlay = { patches: spec.patches?.filter(({ target }) => target) };
  const hooks = (spec.hooks ?? []).map((hook) => ({
    phase: hook.type,
    inputs: overlaid("files" in hook ? hook.files : [inputAt(tree, hook.path)], hookOverlay),
  }));
  const [main, ...rest] = await Promise.all([
    renderMain(tree, spec, env, renderPart),
    ...hooks.map(async ({ phase, inputs }) => ({ phase, ...(await renderPart(inputs, env)) })),
  ]);
  if (!spec.images?.length && !spec.commonMetadata) return [main, ...rest];
  return applyOverlay([main, ...rest], spec);
}

async function renderMain(tree: Tree, spec: AppSpec, env: ChartEnvironment, renderPart: PartRenderer) {
  const { chart } = spec;
  const overlay = { patches: spec.patches, components: spec.components?.map((path) => componentPath(spec, path)) };
  const inputs = inputsOf(tree, spec, overlay);
  if (!chart) return renderPart(overlaid(inputs, overlay), env);
  const fromChart = async () => (await import("./helm/render-chart.js")).renderChart(tree, { ...spec, chart }, env);
  const rendered = concat(await Promise.all([fromChart(), inputs.length > 0 ? renderPart(inputs, env) : {}]));
  return isEmpty(overlay) ? rendered : renderPart([{ inputs: [{ rendered }], overlay }], env);
}

const componentPath = ({ path }: AppSpec, component: string): string => (path ? join(path, component) : component);

const isEmpty = ({ patches, components }: KustomizeOverlay): boolean => !patches?.length && !components?.length;

const overlaid = (inputs: readonly RenderInput[], overlay: KustomizeOverlay): readonly RenderInput[] =>
  isEmpty(overlay) ? inputs : [{ inputs, overlay }];

function inputsOf(
  tree: Tree,
  { path, files = [], kustomize = [], hooks = [] }: AppSpec,
  { components = [] }: KustomizeOverlay,
): RenderInput[] {
  // Hooks and components that lie under the app's path are not also ordinary manifests.
  const apart = [...hooks.flatMap((hook) => ("path" in hook ? hook.path : [])), ...components];
  const exclude = path === undefined ? [] : apart.map((each) => tree.realPath(each));
  return [
    ...(path === undefined ? [] : [inputAt(tree, path, exclude)]),
    ...files,
    ...[kustomize].flat().map((directory) => ({ kustomize: directory })),
  ];
}

/** A path is built if it holds a kustomization, and otherwise read as plain manifests. */
function inputAt(tree: Tree, given: string, exclude?: readonly string[]): RenderInput {
  const path = tree.realPath(given);
  const built =
    tree.stat(path)?.type === "directory" && tree.list(path).some((name) => KUSTOMIZATION_FILES.includes(name));
  return built ? { kustomize: path } : { path, exclude };
}
