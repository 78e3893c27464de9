import { type Command, Option } from "commander";
import { connect as connectSession } from "../index.js";
import type { ConnectOptions } from "../kube/connect.js";
import type { OptionSpelling } from "../model/remedy.js";
import type { Session } from "../session/api.js";
import { diagnosticLines } from "../views/diagnostics.js";
import { muted } from "../views/lines.js";
import { addCheckoutOptions, concernsCheckout } from "./checkout/options.js";
import { diagnosticsOf } from "./errors.js";
import type { Flags } from "./flags.js";
import { commonFlagsFirst, withExamples } from "./help.js";
import { commonOptions } from "./options.js";
import { addProjectOptions, concernsProject } from "./project/options.js";
import { respelled, spellingOf } from "./remedies.js";
import { writeError } from "./results.js";
import { trapSignals } from "./signals.js";
import { stderr, stdout } from "./terminal/output.js";
import { tuneForShortRun } from "./tuning.js";

export interface CommandContext {
  readonly signal: AbortSignal;
  readonly operands: readonly string[];
  /** Remedies are worded with this, so that none names an option that the command lacks. */
  readonly spelling: OptionSpelling;
  /** The session is closed when the command ends. `onReply` is called for each answer of the server. */
  connect(onReply?: () => void): Promise<Session>;
}

export interface CommandDefinition<F extends Flags> {
  /** This holds the command's name and any operands. */
  readonly usage: string;
  readonly summary: string;
  readonly description?: string;
  readonly options: readonly (Option | readonly Option[])[];
  /** The help lists these flags first, by their long names. */
  readonly common?: readonly string[];
  readonly examples: readonly string[];
  /** Resolves with the exit status. */
  run(flags: F, context: CommandContext): Promise<number>;
}

/** Adds a command that works on a cluster. */
export function addCommand<F extends Flags>(program: Command, definition: CommandDefinition<F>): void {
  const { usage, summary, description, options, examples } = definition;
  const command = program.command(usage).summary(summary);
  command.description(`${summary}.${description ? ` ${description}` : ""}`);
  for (const option of [...options.flat(), ...commonOptions()]) command.addOption(option);
  // Scripts pass -y to every command, so a command that never asks for confirmation accepts it too.
  if (!command.options.some(({ long }) => long === "--yes")) command.addOption(new Option("-y, --yes").hideHelp());
  addProjectOptions(command);
  addCheckoutOptions(command);
  if (definition.common) commonFlagsFirst(command, definition.common);
  const runCheckout = async (flags: F, context: CommandContext) =>
    (await import("./checkout/commands.js")).runCheckoutCommand(command, {
      ...context,
      connection: connectOptionsOf(flags),
    });
  const runProject = async (flags: F, context: CommandContext) =>
    (await import("./project/commands.js")).runProjectCommand(command, {
      ...context,
      connection: connectOptionsOf(flags),
    });
  withExamples(command, examples).action(async () => {
    const run = concernsCheckout(command) ? runCheckout : concernsProject(command) ? runProject : definition.run;
    const chosen = { ...definition, run };
    process.exitCode = await execute(chosen, command.opts() as F, command.args, spellingOf(command));
  });
}

async function execute<F extends Flags>(
  definition: CommandDefinition<F>,
  flags: F,
  operands: readonly string[],
  spelling: OptionSpelling,
): Promise<number> {
  stdout.color = stderr.color = flags.color;
  stderr.print(diagnosticLines(flags.notices ?? []));
  const { signal, exitCode } = trapSignals();
  let session: Session | undefined;
  const connect = async (onReply?: () => void): Promise<Session> => {
    session = await open(flags, onReply);
    return session;
  };
  try {
    const status = await definition.run(flags, { signal, operands, spelling, connect });
    return exitCode() ?? status;
  } catch (error) {
    if (!signal.aborted) {
      const { diagnostics } = respelled({ diagnostics: diagnosticsOf(error) }, spelling);
      await writeError((await flags.explain?.(diagnostics)) ?? diagnostics, flags);
    }
    return exitCode() ?? 1;
  } finally {
    await session?.close();
  }
}

export function open(flags: Flags, onReply?: () => void): Promise<Session> {
  tuneForShortRun();
  return connectSession(connectOptionsOf(flags, onReply));
}

function connectOptionsOf(flags: Flags, onReply?: () => void): ConnectOptions {
  const { kubeconfig, context, namespace, as, asGroup, debug } = flags;
  return {
    kubeconfig,
    kubeconfigYaml: flags.kapp?.kubeconfigYaml,
    context,
    namespace,
    as,
    asGroups: asGroup,
    onRequest({ method, path, status, ms, attempt }) {
      onReply?.();
      if (!debug) return;
      const again = attempt > 1 ? ` (attempt ${attempt})` : "";
      stderr.print([[muted(`debug: ${method} ${path} ${status ?? "no answer"} ${Math.round(ms)}ms${again}`)]]);
    },
  };
}
