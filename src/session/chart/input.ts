import { digestOf } from "../../model/digest.js";
import { stringifyJson } from "../../model/json.js";
import type { PlanInput } from "../../plan/core/executable-plan.js";
import type { PartRenderer } from "../../render/app.js";
import type { ChartRelease } from "../../render/helm/target.js";
import { render } from "../../render/render.js";
import type { Rendered } from "../../render/result.js";
import { LOCAL_FILES } from "../../source/local.js";
import type { PlanOptions } from "../api.js";
import { appOf, type CallContext } from "../call.js";
import type { InitialState } from "../initial-state.js";
import { type Input, readInputFiles } from "../input.js";
import { type ChartState, releaseTarget } from "./release-target.js";

/** Reads the input of an app with a chart, whose output depends on the app's record. */
export async function readChartInput(
  options: PlanOptions,
  reading: Promise<InitialState>,
  call: CallContext,
  onInput: () => void,
): Promise<Input> {
  // Standard input can be read only once, so the other manifests are kept for a second render.
  const parts = new Map<string, Promise<Rendered>>();
  const renderPart: PartRenderer = (inputs, env) => {
    const key = stringifyJson(inputs);
    const part = parts.get(key) ?? render(LOCAL_FILES, inputs, env);
    parts.set(key, part);
    return part;
  };
  const read = async (state: Promise<ChartState>): Promise<Input> => {
    const release = releaseTarget(appOf(options, call), options, state, call);
    const helmRelease = { tool: "helm", name: options.chart?.releaseName ?? release.app, namespace: release.namespace };
    const input = { ...(await readInputFiles(options, call, onInput, { release, renderPart })), helmRelease };
    const { release: rendered } = input;
    const isNew = rendered && rendered.chart.revision > (await release.history()).revision;
    // Patches and components have inputs of their own, which the digest would miss.
    if (!isNew || options.patches?.length || options.components?.length) return input;
    return { ...input, chartDigest: () => digestOfInputs(rendered, input, options) };
  };
  const input = await read(reading);
  // Another run may have deployed a release while this one waited for the lock.
  const forRecord = async ({ kinds, record }: PlanInput): Promise<Input> =>
    record?.head.stamp === (await reading).head?.head.stamp ? input : read(Promise.resolve({ kinds, head: record }));
  return { ...input, forRecord };
}

/** Is equal for two renders that can differ only in the values that the chart generates. */
function digestOfInputs(release: ChartRelease, input: Input, { images, commonMetadata }: PlanOptions): string {
  const { documents, namespace, intoNamespace, mapNamespaces } = input;
  const { capabilities, lookups } = release;
  const fromChart = new Set(release.documents.map(({ source }) => source));
  const inAnyOrder = (items: readonly object[]) => items.map((item) => digestOf(item)).sort();
  return digestOf({
    chart: [release.input, release.chart, release.values],
    cluster: [
      capabilities.version,
      inAnyOrder(release.ignoresKinds ? [] : capabilities.kinds),
      lookups.map(({ path, digest }) => path + digest).sort(),
    ],
    others: inAnyOrder(documents.flatMap(({ source, object }) => (fromChart.has(source) ? [] : [object]))),
    options: { images, commonMetadata, namespace, intoNamespace, mapNamespaces },
  });
}
