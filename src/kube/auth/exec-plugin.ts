import { resolve, sep } from "node:path";
import { CORE_SCHEMA, loadAll } from "js-yaml";
import { dig, isMap, type JsonMap, listAt, mapsAt, stringifyJson, textAt } from "../../model/json.js";
import { abortable } from "../../util/abort.js";
import { findExecutable, runProcess } from "../../util/program.js";
import { serialQueue } from "../../util/single-flight.js";
import { flagField, textField } from "../config/fields.js";
import { invalidKubeconfig, type KubeconfigEntry } from "../config/kubeconfig.js";
import type { ConnectionSettings } from "../config/settings.js";
import { bearer, type Credential, isUsable, noCredential } from "./credential.js";

const API_VERSIONS = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const MODES = ["Never", "IfAvailable", "Always"];
const MAX_OUTPUT = 1 << 20;
/** A credential that arrives expired, as under clock skew, is used this long so not every request runs the plugin. */
const MIN_VALIDITY_MS = 1_000;

/** A project logs in to several clusters at once, but only one plugin at a time can prompt on the terminal. */
const withTerminal = serialQueue();

interface Plugin {
  readonly command: string;
  readonly args: string[];
  readonly apiVersion: string;
  readonly mode: string;
  readonly installHint: string | undefined;
}

/** Gets credentials from a program, by client-go's ExecCredential protocol. */
export function execPlugin(
  entry: KubeconfigEntry,
  settings: ConnectionSettings,
): (signal: AbortSignal) => Promise<Credential> {
  const plugin = readPlugin(entry);
  const variables = mapsAt(entry.fields, "env").map(({ name, value }) => [String(name), String(value ?? "")]);
  const cluster = flagField(entry.fields, "provideClusterInfo") ? clusterInfo(settings) : undefined;
  return async (signal) => {
    const interactive = plugin.mode !== "Never" && (await import("node:tty")).isatty(0);
    if (plugin.mode === "Always" && !interactive)
      throw failed(plugin, "needs a terminal, and standard input is not one.");
    const info = { kind: "ExecCredential", apiVersion: plugin.apiVersion, spec: { cluster, interactive } };
    const env = { ...settings.env, ...Object.fromEntries(variables), KUBERNETES_EXEC_INFO: stringifyJson(info) };
    // kubectl finds the command on its own PATH. Node would search only the PATH that the plugin is given.
    const program = findExecutable(plugin.command, settings.env.PATH) ?? plugin.command;
    const start = () => run(plugin, { program, env, interactive }, signal);
    return readCredential(plugin, await (interactive ? abortable(withTerminal(start), signal) : start()));
  };
}

function readPlugin(entry: KubeconfigEntry): Plugin {
  const command = textField(entry, "command");
  const apiVersion = textField(entry, "apiVersion") ?? "";
  const mode = textField(entry, "interactiveMode") ?? "IfAvailable";
  if (!command) throw invalidKubeconfig("The exec plugin has no command.");
  if (!API_VERSIONS.includes(apiVersion)) {
    throw invalidKubeconfig(
      `The exec plugin's apiVersion must be ${API_VERSIONS.join(" or ")}.`,
      "Update the plugin, and let it write the kubeconfig again.",
    );
  }
  if (!MODES.includes(mode)) throw invalidKubeconfig(`interactiveMode must be one of ${MODES.join(", ")}.`);
  return {
    command: command.includes("/") || command.includes(sep) ? resolve(entry.directory, command) : command,
    args: listAt(entry.fields, "args").map(String),
    apiVersion,
    mode,
    installHint: textField(entry, "installHint"),
  };
}

function clusterInfo({ cluster, endpoint }: ConnectionSettings): JsonMap {
  const extension = mapsAt(cluster.fields, "extensions").find(
    ({ name }) => name === "client.authentication.k8s.io/exec",
  );
  return {
    server: textField(cluster, "server"),
    "tls-server-name": endpoint.serverName,
    "insecure-skip-tls-verify": endpoint.insecure || undefined,
    "certificate-authority-data": endpoint.ca && Buffer.from(endpoint.ca).toString("base64"),
    "proxy-url": textField(cluster, "proxy-url"),
    "disable-compression": flagField(cluster.fields, "disable-compression") || undefined,
    config: dig(extension, "extension") ?? null,
  };
}

/** The error never quotes the plugin's arguments or output, because either may hold a credential. */
function failed(plugin: Plugin, what: string): Error {
  return noCredential(`The credential plugin ${plugin.command} ${what}`.trim());
}

/** The plugin writes to our standard error itself, so that its prompts and complaints reach the user. */
async function run(
  plugin: Plugin,
  { program, env, interactive }: { program: string; env: NodeJS.ProcessEnv; interactive: boolean },
  signal: AbortSignal,
): Promise<string> {
  const output = { maxBytes: MAX_OUTPUT, overflow: () => failed(plugin, "printed more than a credential.") };
  const options = { env, signal, output, foreground: true, inherit: { stdin: interactive, stderr: true } };
  const exit = await runProcess(program, plugin.args, options).catch((error: NodeJS.ErrnoException) => {
    if (!error?.syscall) throw error;
    const missing = `is not installed.\n${plugin.installHint ?? ""}`;
    throw failed(plugin, error.code === "ENOENT" ? missing : `cannot run (${error.code}).`);
  });
  if (exit.ok) return exit.stdout.toString();
  throw failed(plugin, exit.signal ? `was ended by ${exit.signal}.` : `exited with status ${exit.status}.`);
}

function readCredential(plugin: Plugin, output: string): Credential {
  let reply: unknown;
  try {
    [reply] = loadAll(output, { schema: CORE_SCHEMA, json: true });
  } catch {
    // The parser's message would quote the output.
  }
  if (!isMap(reply)) throw failed(plugin, "printed something other than JSON or YAML.");
  if (textAt(reply, "apiVersion") !== plugin.apiVersion) {
    throw failed(plugin, `did not answer in ${plugin.apiVersion}, as the kubeconfig says it does.`);
  }
  const authorization = bearer(textAt(reply, "status", "token") ?? "");
  const cert = textAt(reply, "status", "clientCertificateData");
  const key = textAt(reply, "status", "clientKeyData");
  const certificate = cert && key ? { cert, key } : undefined;
  if (!authorization && !certificate) throw failed(plugin, "gave neither a token nor a certificate with its key.");
  if (certificate && !isUsable(certificate)) throw failed(plugin, "gave a certificate and key that cannot be used.");
  const expiry = Date.parse(textAt(reply, "status", "expirationTimestamp") ?? "");
  return {
    authorization,
    certificate,
    expiresAt: Number.isNaN(expiry) ? undefined : Math.max(expiry, Date.now() + MIN_VALIDITY_MS),
  };
}
