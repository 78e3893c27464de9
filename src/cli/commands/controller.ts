import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError } from "commander";
import type { ListenAddress } from "../../controller/runtime/http-server.js";
import { parseQuantity } from "../../model/quantity.js";
import { parseLabelSelector } from "../../util/label-selector.js";
import { VERSION } from "../../util/version.js";
import type { Flags } from "../flags.js";
import { withExamples } from "../help.js";
import { duration, option, wholeNumber } from "../options.js";
import { stderr, stdout } from "../terminal/output.js";
import { addFluxOptions, type FluxFlags } from "./controller-flux.js";

interface ManifestsFlags extends FluxFlags {
  readonly fluxNamespace: string;
  readonly crdOnly?: boolean;
  readonly image: string;
  readonly namespace: string;
  readonly selector?: string[];
  readonly webhook?: boolean;
  readonly allowCrossNamespaceRefs?: boolean;
}

interface RunFlags extends FluxFlags, Pick<Flags, "kubeconfig" | "context" | "namespace" | "debug"> {
  readonly selector?: string;
  readonly listen?: ListenAddress;
  readonly concurrency: number;
  readonly webhookListen?: ListenAddress;
  readonly allowFileUrls?: boolean;
  readonly allowCrossNamespaceRefs?: boolean;
  readonly maxSourceSize: number;
  readonly maxManifestSize: number;
  readonly fetchTimeout: number;
  readonly leaseDuration: number;
}

const CROSS_NAMESPACE = "let Apps name sources and dependencies in other Namespaces";

export function addControllerCommand(program: Command): void {
  const controller = program.command("controller").description("Keep Apps deployed from Git, in the cluster");
  withExamples(controller, ["davit controller manifests --crd-only | kubectl apply -f -", "davit controller run"]);
  addManifests(controller);
  addRun(controller);
}

function addManifests(controller: Command): void {
  const command = controller
    .command("manifests")
    .description("Print the controller's CRD, RBAC and Deployment")
    .addOption(
      option("--crd-only", "print only the App CRD").conflicts([
        "image",
        "namespace",
        "selector",
        "webhook",
        "allowCrossNamespaceRefs",
      ]),
    )
    .addOption(option("--image <image>", "an image built from the Containerfile").default(`davit:${VERSION}`))
    .addOption(option("-n, --namespace <name>", "where the controller runs", namespaceName).default("davit-system"))
    .addOption(option("-l, --selector <labels>", "make a Deployment for this shard; repeatable", selectors))
    .addOption(option("--webhook", "serve the Apps' webhooks, and add a Service for them"))
    .addOption(option("--allow-cross-namespace-refs", CROSS_NAMESPACE))
    .action(printManifests);
  const fluxNamespace = option("--flux-namespace <name>", "where Flux's controllers run", namespaceName);
  addFluxOptions(command, selector, fluxNamespace.default("flux-system"));
  withExamples(command, [
    "davit controller manifests --image registry.example/davit:1 | davit deploy -a davit -n davit-system -f -",
  ]);
}

function addRun(controller: Command): void {
  const command = controller.command("run").description("Reconcile Apps until stopped, logging JSON to stderr");
  for (const flag of [
    option("--kubeconfig <file>", "instead of KUBECONFIG, ~/.kube/config or the Pod's own account"),
    option("--context <name>", "instead of the kubeconfig's current context"),
    option("-n, --namespace <name>", "where the Lease lives; Apps are found in every Namespace"),
    option("-l, --selector <labels>", "reconcile only the Apps with these labels, as one shard", selector),
    option("--listen <address>", "serve /healthz, /readyz and /metrics on [HOST]:PORT", listenAddress),
    option("--webhook-listen <address>", "serve the Apps' webhooks on [HOST]:PORT", listenAddress),
    option("--concurrency <n>", "Apps to plan and apply at once; waiting does not count", positive).default(8),
    option("--allow-file-urls", "let Apps name repositories on this machine's disk"),
    option("--allow-cross-namespace-refs", CROSS_NAMESPACE),
    option("--max-source-size <size>", "for a download, and for its files", size).default(100 * 2 ** 20, "100Mi"),
    option("--max-manifest-size <size>", "for what one path renders", size).default(20 * 2 ** 20, "20Mi"),
    option("--fetch-timeout <duration>", "for one fetch or build", period).default(60_000, "1m"),
    option("--lease-duration <duration>", "how long a silent leader stays leader", period).default(15_000, "15s"),
    option("--debug", "also log every reconcile and request, without headers or bodies"),
  ]) {
    command.addOption(flag);
  }
  addFluxOptions(command, selector);
  withExamples(command, ["davit controller run --listen 127.0.0.1:8080", "davit controller run --flux"]).action(run);
}

async function printManifests({ crdOnly, selector = [], flux, ...options }: ManifestsFlags): Promise<void> {
  const { CRD_MANIFEST, controllerManifests } = await import("../../controller/install/manifests.js");
  const { dump } = await import("js-yaml");
  const objects = crdOnly
    ? [CRD_MANIFEST]
    : controllerManifests({ ...options, selectors: selector, flux: flux ? options : undefined });
  stdout.write(objects.map((object) => `---\n${dump(object, { noRefs: true, lineWidth: -1 })}`).join(""));
}

async function run(flags: RunFlags): Promise<void> {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) {
    process.on(name, () => (stop.signal.aborted ? process.exit(1) : stop.abort()));
  }
  process.on("SIGHUP", () => stop.abort());
  const { runController } = await import("../../controller/controller.js");
  const { jsonLog } = await import("../../controller/runtime/log.js");
  // V8 would let garbage pile up to three times what is in use, and a Pod is charged for its peak.
  setFlagsFromString("--heap-growing-percent=100");
  const { kubeconfig, context, namespace, selector, listen, concurrency } = flags;
  const stopped = await runController({
    connection: { kubeconfig, context, namespace },
    selector,
    listen,
    concurrency,
    flux: flags.flux ? flags : undefined,
    webhookListen: flags.webhookListen,
    allowCrossNamespaceRefs: flags.allowCrossNamespaceRefs,
    allowFileUrls: flags.allowFileUrls ?? false,
    limits: { maxBytes: flags.maxSourceSize, maxManifestBytes: flags.maxManifestSize, timeoutMs: flags.fetchTimeout },
    leaseDurationMs: flags.leaseDuration,
    log: jsonLog((line) => stderr.write(line), flags.debug ?? false),
    signal: stop.signal,
  });
  process.exitCode = stopped ? 0 : 1;
}

function namespaceName(text: string): string {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError(
    "Use up to 63 lower-case letters, digits and '-', with a letter or digit at each end.",
  );
}

function selectors(text: string, earlier: string[] = []): string[] {
  if (text === "" || earlier.includes(text)) throw new InvalidArgumentError("Give each shard a selector of its own.");
  return [...earlier, selector(text)];
}

const LABEL_PART = "[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL_WORD = new RegExp(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?${LABEL_PART}$`);

function selector(text: string): string {
  const words = text.match(/[\w./-]+/g) ?? [];
  if (parseLabelSelector(text) && words.every((word) => LABEL_WORD.test(word))) return text;
  throw new InvalidArgumentError("Give a label selector, such as shard=big, '!shard' or 'shard in (a,b)'.");
}

function listenAddress(text: string): ListenAddress {
  const [, bracketed, host, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  if (!port || Number(port) > 65_535) throw new InvalidArgumentError("Give it as HOST:PORT or :PORT.");
  return { host: bracketed || host || undefined, port: Number(port) };
}

function positive(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError("It must be at least 1.");
  return Number(text);
}

function size(text: string): number {
  const bytes = parseQuantity(text) ?? 0;
  if (bytes < 1) throw new InvalidArgumentError("Give a size, such as 100Mi.");
  return Math.floor(bytes);
}

function period(text: string): number {
  const ms = duration(text);
  if (ms < 1000 || ms > 86_400_000) throw new InvalidArgumentError("Give a duration from 1s to 24h.");
  return ms;
}
