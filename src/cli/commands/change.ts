import { readFileSync } from "node:fs";
import type { Command } from "commander";
import { parsePlan } from "../../index.js";
import { DavitError, problem } from "../../model/diagnostic.js";
import type { RunEvent } from "../../model/events.js";
import { stringifyJson } from "../../model/json.js";
import type { Plan } from "../../model/plan.js";
import type { Session } from "../../session/api.js";
import { addCommand, type CommandContext } from "../command.js";
import { systemMessage } from "../errors.js";
import { checkWritable, writeOutput } from "../files.js";
import { appOf, changesOf, type Flags, inputOf, type SelectionFlags } from "../flags.js";
import { checkPlaces } from "../kapp/allowed.js";
import { appMetadata } from "../kapp/metadata.js";
import { planExitStatus, preview, runOperation } from "../operation.js";
import {
  appOptions,
  changeOptions,
  createNamespaceOption,
  guardOptions,
  inputOptions,
  labelOption,
  option,
  runOptions,
  runOutputOptions,
  selectionOptions,
  takeOverOptions,
  validateOption,
  wholeNumber,
} from "../options.js";

const onlyOption = () =>
  option(
    "--only <kind/name|file>",
    "change just these objects, and leave the rest of the app alone; repeatable",
    (target: string, earlier: string[] = []) => [...earlier, target],
  ).helpGroup("Manifests:");

type ManifestFlags = Flags & { readonly prevApp?: string; only?: string[] };

type DeployFlags = ManifestFlags & { plan?: string; rollbackOnFailure?: boolean; touch?: boolean };

type DeleteFlags = Flags & SelectionFlags & { hooks?: boolean; dryRun?: boolean };

const requestOf = (flags: ManifestFlags) => ({
  ...appOf(flags),
  ...inputOf(flags),
  ...changesOf(flags),
  previousApp: flags.prevApp,
  targets: flags.only,
  showSecrets: flags.kapp?.showSecrets,
});

const manifestOptions = () => [
  ...inputOptions(),
  createNamespaceOption(),
  onlyOption(),
  ...changeOptions(),
  ...takeOverOptions(),
  option("--prev-app <name>", "if the app does not exist yet, take over the app that had this name").helpGroup(
    "Changes:",
  ),
  ...guardOptions(),
];

const deployOptions = () => [
  appOptions(),
  labelOption(),
  manifestOptions(),
  runOptions(),
  option("--plan <file>", "deploy this saved plan without asking; fails if the deploy would now differ").helpGroup(
    "Run:",
  ),
  option("--rollback-on-failure", "go back to the last successful revision if the deploy fails").helpGroup("Run:"),
  option("--touch", "reset the app's age for --older-than, even if the deploy changes nothing").helpGroup("Run:"),
  runOutputOptions(),
];

const COMMON_INPUT = ["--app", "--file", "--kustomize", "--chart", "--values", "--env", "--namespace", "--context"];

export function addDeploy(program: Command): void {
  addCommand<DeployFlags>(program, {
    usage: "deploy",
    summary: "Install or update an app, and wait until it is ready",
    description:
      "It shows the plan and asks first. Objects are applied in dependency order, and those that have left the manifests are deleted. A failure stops only what depends on the failed object.",
    options: deployOptions(),
    common: [...COMMON_INPUT, "--yes", "--timeout", "--rollback-on-failure"],
    examples: [
      "davit deploy -a shop -f manifests/",
      "# Deploy a Helm chart from CI, without being asked.",
      "davit deploy -a shop -n prod --chart ./chart --values prod.yaml --yes",
      "# Deploy every app of davit.yaml to one environment.",
      "davit deploy -e staging",
      "# Deploy a preview into a Namespace of its own.",
      "davit deploy -a pr-12 -k overlay --into-ns pr-12 --label env=preview",
      "# Change one object, and leave the others alone.",
      "davit deploy -a shop -f manifests/ --only Deployment/web",
      "# Deploy only what davit plan --out saved.",
      "davit deploy -a shop -f manifests/ --plan shop.plan",
    ],
    run: (flags, context) => forEachApp(flags, context, deploy),
  });
}

async function forEachApp<F extends Flags>(
  flags: F,
  context: CommandContext,
  run: (flags: F, context: CommandContext) => Promise<number>,
): Promise<number> {
  if (!flags.kapp?.group) return run(flags, context);
  return (await import("../app-group.js")).runAppGroup(flags.kapp.group, flags, context, { deploy, remove });
}

async function deploy(flags: DeployFlags, context: CommandContext): Promise<number> {
  const { planOnly, allowed, metadataFile } = flags.kapp ?? {};
  if (planOnly) return planExitStatus(await previewDeploy(flags, context), flags);
  const request = requestOf(flags);
  const plan = flags.plan === undefined ? undefined : await readPlan(flags.plan);
  const { label: labels, rollbackOnFailure, touch } = flags;
  if (metadataFile) checkWritable(metadataFile);
  return runOperation({ ...flags, yes: flags.yes || plan !== undefined }, context, async (session, options) => {
    const onEvent = (event: RunEvent): void => {
      // A listener that throws ends the call, and a plan is announced before anything is written.
      if (event.type === "planned") checkPlaces(event.plan, allowed);
      options.onEvent?.(event);
    };
    const result = await session.deploy({ ...request, ...options, onEvent, plan, labels, rollbackOnFailure, touch });
    if (metadataFile) writeOutput(metadataFile, appMetadata(result));
    return result;
  });
}

async function remove(flags: DeleteFlags, context: CommandContext): Promise<number> {
  if (flags.allNamespaces || flags.selector !== undefined || flags.olderThan !== undefined)
    return (await import("./delete-selected.js")).deleteSelected(
      { ...flags, dryRun: flags.dryRun || flags.kapp?.planOnly },
      context,
    );
  const request = { ...appOf(flags), ...changesOf(flags), hooks: flags.hooks };
  const named = async (session: Session) => {
    const app = flags.kapp?.previousApp;
    if (!app) return request;
    const apps = await session.list({ namespace: flags.appNamespace ?? flags.namespace, signal: context.signal });
    return apps.some(({ name }) => name === request.app) ? request : { ...request, app };
  };
  if (!flags.dryRun && !flags.kapp?.planOnly)
    return runOperation(flags, context, async (session, options) =>
      session.remove({ ...(await named(session)), ...options }),
    );
  const plan = await preview(flags, context, async (session, options) =>
    session.planRemove({ ...(await named(session)), ...options }),
  );
  return planExitStatus(plan, flags);
}

async function readPlan(path: string): Promise<Plan> {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    const details = { detail: `${path}: ${systemMessage(error)}`, remedy: "Save one with davit plan --out FILE." };
    throw new DavitError(problem("plan-file-unreadable", "Cannot read the saved plan", details));
  }
  return parsePlan(text);
}

async function previewDeploy(flags: DeployFlags, context: CommandContext): Promise<Plan> {
  const saved = flags.plan === undefined ? undefined : await readPlan(flags.plan);
  const request = { ...requestOf(flags), labels: flags.label, plan: saved };
  return preview(flags, context, async (session, options) => {
    const plan = await session.plan({ ...request, ...options });
    checkPlaces(plan, flags.kapp?.allowed);
    return plan;
  });
}

export function addPlan(program: Command): void {
  addCommand<DeployFlags & { out?: string; exitCode?: boolean }>(program, {
    usage: "plan",
    summary: "Show what a deploy would change",
    description: "Writes nothing to the cluster. Exits 1 if the deploy would fail. It takes every flag of deploy.",
    options: [
      ...deployOptions(),
      option("--out <file>", "save the plan, for davit deploy --plan").helpGroup("Output:"),
      option("--exit-code", "exit 2 when there are changes").helpGroup("Output:"),
    ],
    common: [...COMMON_INPUT, "--output", "--out", "--exit-code"],
    examples: [
      "davit plan -a shop -f manifests/",
      "davit plan -a shop -n prod --chart ./chart --values prod.yaml",
      "# Save the plan for a later deploy, and write it as a pull request's comment.",
      "davit plan -a shop -f manifests/ --out shop.plan -o markdown > comment.md",
      "# Check for drift: exit with 2 if the cluster differs from the manifests.",
      "davit plan -a shop -f manifests/ --exit-code --quiet",
    ],
    async run(flags, context) {
      if (flags.out) checkWritable(flags.out);
      const plan = await previewDeploy(flags, context);
      if (flags.out) writeOutput(flags.out, `${stringifyJson(plan)}\n`, 0o600);
      return planExitStatus(plan, flags, flags.exitCode ? 2 : 0);
    },
  });
}

export function addDelete(program: Command): void {
  addCommand<DeleteFlags>(program, {
    usage: "delete",
    summary: "Delete an app, or the selected apps",
    description: "Objects go in reverse order. Deleting an app that does not exist is a success.",
    options: [
      appOptions(),
      selectionOptions(),
      guardOptions(),
      validateOption(),
      option("--dry-run", "only show the plan").helpGroup("Changes:"),
      option("--no-hooks", "run no delete hooks").helpGroup("Changes:"),
      runOptions(),
      runOutputOptions(),
    ],
    common: ["--app", "--env", "--namespace", "--context", "--dry-run", "--yes"],
    examples: [
      "davit delete -a shop",
      "davit delete -a pr-12 -n pr-12 --yes --allow-delete Namespace/pr-12",
      "# Delete the previews that nobody has deployed for a week.",
      "davit delete -A -l env=preview --older-than 7d --yes",
    ],
    run: (flags, context) => forEachApp(flags, context, remove),
  });
}

export function addRollback(program: Command): void {
  addCommand<Flags & { to?: number }>(program, {
    usage: "rollback",
    summary: "Deploy an earlier revision again",
    description: "It is planned and confirmed like a deploy.",
    options: [
      appOptions(),
      option(
        "--to <revision>",
        "the revision to go back to (default: the last successful one with other manifests)",
        wholeNumber,
      ).helpGroup("App:"),
      changeOptions(),
      guardOptions(),
      runOptions(),
      runOutputOptions(),
    ],
    common: ["--app", "--to", "--namespace", "--context", "--yes"],
    examples: ["davit rollback -a shop", "davit rollback -a shop --to 7 --yes"],
    run(flags, context) {
      const request = { ...appOf(flags), ...changesOf(flags), to: flags.to };
      return runOperation(flags, context, (session, options) => session.rollback({ ...request, ...options }));
    },
  });
}
