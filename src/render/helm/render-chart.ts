import { decodeText } from "../../manifests/encoding.js";
import { DavitError } from "../../model/diagnostic.js";
import { digestOf } from "../../model/digest.js";
import { Redactor } from "../../model/redact.js";
import { fileError } from "../../source/local.js";
import type { Tree } from "../../source/tree.js";
import type { AppSpec, ChartSpec } from "../../spec/app-spec.js";
import type { RenderEnvironment } from "../environment.js";
import type { Rendered } from "../result.js";
import { decryptIfEncrypted } from "../sops/detect.js";
import { type Chart, loadChart, mentions } from "./chart.js";
import { chartFailed } from "./errors.js";
import { ClusterObserver } from "./observer.js";
import { runHelm, withScratch } from "./program.js";
import { resolveRelease } from "./release.js";
import type { ChartEnvironment } from "./target.js";
import { type TemplateInput, templateOffline } from "./template.js";
import { loadValues, parseValues } from "./values.js";
import { renderedWithoutCluster } from "./warnings.js";

type SpecWithChart = AppSpec & { readonly chart: ChartSpec };

/** Renders an app's chart. Bad input gives diagnostics. Its output is never cached, because it belongs to one app. */
export async function renderChart(tree: Tree, spec: SpecWithChart, env: ChartEnvironment): Promise<Rendered> {
  const hidden = new Set<string>();
  const rendered = await renderOrThrow(tree, spec, env, hidden).catch((error: unknown) => {
    env.signal?.throwIfAborted();
    if (!(error instanceof DavitError)) throw error;
    // Helm's messages may quote a value.
    const redactor = new Redactor();
    redactor.conceal([...hidden]);
    return { documents: [], diagnostics: error.diagnostics.map((diagnostic) => redactor.diagnostic(diagnostic)) };
  });
  return { ...rendered, hidden: [...hidden] };
}

async function renderOrThrow(
  tree: Tree,
  { chart: spec, namespace, targetNamespace }: SpecWithChart,
  env: ChartEnvironment,
  hidden: Set<string>,
): Promise<Rendered> {
  const { release: target } = env;
  const observer = target && new ClusterObserver(target, env);
  // The requests are under way while the chart is read or downloaded.
  env.onInput?.();
  for (const early of [observer?.version(), target?.history()]) early?.catch(() => undefined);
  const [chart, values] = await Promise.all([loadChart(tree, spec, env), loadValues(spec, reader(tree, env, hidden))]);
  const defaultName = (await target?.history())?.release?.defaultName ?? target?.app ?? env.appName ?? "release-name";
  const input: TemplateInput = {
    chart,
    values,
    env,
    skipCrds: spec.skipCrds ?? false,
    releaseName: spec.releaseName ?? defaultName,
    namespace: targetNamespace ?? target?.namespace ?? namespace ?? "default",
  };
  if (!target || !observer) return withoutCluster(input, spec);

  const reuseValues = spec.reuseValues ?? false;
  const helm = await helmVersion(chart, env);
  const options = [input.releaseName, input.namespace, input.skipCrds, reuseValues];
  const digest = digestOf([chart.digest, values.digest, options, helm]);
  try {
    if (reuseValues) for (const value of (await target.history()).release?.hidden ?? []) hidden.add(value);
    const request = { ...input, digest, reuseValues, hidden: [...hidden] };
    const { release, warnings } = await resolveRelease(request, target, observer);
    const notes = release.notes === undefined ? [] : [release.notes];
    return {
      documents: [...release.documents],
      diagnostics: [...warnings],
      notes,
      release: { ...release, defaultName },
    };
  } finally {
    for (const value of observer.secretValues) hidden.add(value);
  }
}

function reader(tree: Tree, env: RenderEnvironment, hidden: Set<string>) {
  const budget = env.confinement?.newBudget();
  const stored = async (path: string): Promise<Buffer> => {
    try {
      budget?.spend(tree.stat(path)?.size);
      if (env.confinement || !/^https?:\/\//i.test(path)) return await tree.read(path, env.signal);
      return Buffer.from((await (await import("../../source/url.js")).readUrl(path, env.signal)).bytes);
    } catch (error) {
      throw fileError(path, error);
    }
  };
  const bytes = async (path: string): Promise<Buffer> => {
    const plain = await decryptIfEncrypted(await stored(path), path, env);
    for (const value of plain.hidden) hidden.add(value);
    return Buffer.from(plain.bytes);
  };
  const values = async (path: string) => {
    const parsed = await parseValues(decodeText(await bytes(path), path), path, env.variables);
    for (const value of parsed.hidden ?? []) hidden.add(value);
    return parsed.layers;
  };
  return { bytes, values };
}

/** Another helm is another input only for a chart that asks which one renders it. */
async function helmVersion(chart: Chart, env: RenderEnvironment): Promise<string> {
  if (!mentions(chart, ".HelmVersion")) return "";
  return withScratch(env, (scratch) => runHelm({ args: ["version", "--short"], scratch, fail: chartFailed }, env));
}

const NEED_A_CLUSTER = ["lookup ", ".Capabilities", ".Release.IsInstall", ".Release.IsUpgrade", ".Release.Revision"];

async function withoutCluster(input: TemplateInput, spec: ChartSpec): Promise<Rendered> {
  const { documents, diagnostics } = await templateOffline(input);
  const uses = NEED_A_CLUSTER.filter((text) => mentions(input.chart, text)).map((text) => text.trim());
  if (spec.reuseValues) uses.push("the last release's values");
  return { documents, diagnostics: uses.length > 0 ? [...diagnostics, renderedWithoutCluster(uses)] : diagnostics };
}
