import { LIMITS, tooLarge } from "../../manifests/limits.js";
import { DavitError, problem } from "../../model/diagnostic.js";
import { buildFailed, sourceTooLarge } from "../../source/errors.js";
import { fileError } from "../../source/local.js";
import { publicName } from "../../source/url.js";
import { withDeadline } from "../../util/abort.js";
import { formatDuration } from "../../util/duration.js";
import { launch } from "../../util/launcher.js";
import { findExecutable, runProcess } from "../../util/program.js";
import type { Confinement, RenderEnvironment } from "../environment.js";

/** A few lines of aliases or bases can expand without end, and must not take the controller's Pod down with them. */
const MEMORY_MIB = 512;
/** A confined kustomize inherits nothing, so it finds no git, no plugin and none of the controller's variables. */
const CONFINED_ENV = {
  PATH: "/dev/null",
  HOME: "/dev/null",
  GOMEMLIMIT: `${MEMORY_MIB / 2}MiB`,
  // A build is sequential, and idle threads spin.
  GOMAXPROCS: "1",
  GOTRACEBACK: "none",
};

/** For remote bases it finds git and the proxy, but none of the controller's Git settings, keys or local repositories. */
const fetchingEnvironment = (downloads: string): NodeJS.ProcessEnv => ({
  ...CONFINED_ENV,
  ...Object.fromEntries(
    Object.entries(process.env).filter(([key]) => /^(PATH|(https?|no)_proxy|SSL_CERT_\w+)$/i.test(key)),
  ),
  TMPDIR: downloads,
  GIT_ALLOW_PROTOCOL: "https:http",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_TERMINAL_PROMPT: "0",
});

export interface BuildTarget {
  /** kustomize builds this directory or URL. */
  readonly directory: string;
  /** Messages call the output this. */
  readonly name: string;
  /** The user can run kustomize on this to see the same failure. */
  readonly given?: string;
  /** A confined build may fetch remote bases only if this is set, and keeps them in this directory. */
  readonly downloads?: string;
  /** Takes the staging directory's random name and any decrypted value out of a message. */
  cleanMessage?(message: string): string;
}

/** Runs kustomize and returns its output. Throws `DavitError`. */
export async function runKustomize(target: BuildTarget, env: RenderEnvironment): Promise<Buffer> {
  const { confinement, signal = new AbortController().signal } = env;
  if (confinement) return runConfined(target, confinement, signal);
  const builder = findBuilder();
  if (!builder) {
    const remedy = "Install one of them, or pipe the built manifests to -f -.";
    throw new DavitError(problem("kustomize-missing", "Neither kustomize nor kubectl is on PATH", { remedy }));
  }
  const { program, file, verb } = builder;
  const output = { maxBytes: LIMITS.sourceBytes, overflow: () => new DavitError(tooLarge(target.name)) };
  // It runs in the foreground because git may ask for a passphrase when it fetches a remote base.
  const options = { signal, output, foreground: true };
  const exit = await runProcess(file, [verb, asOperand(target.directory)], options).catch((error) => {
    throw fileError(file, error);
  });
  if (exit.ok) return exit.stdout;
  throw new DavitError(
    problem("kustomize-failed", "kustomize could not build the directory", {
      detail: messageOf(exit.stderr, target) || `${program} ended with ${exit.status ?? exit.signal}`,
      remedy:
        target.given && `Run \`${program} ${verb} ${publicName(asOperand(target.given))}\` to see its whole message.`,
    }),
  );
}

const asOperand = (directory: string): string => (directory.startsWith("-") ? `./${directory}` : directory);

/** Builds within the limits of time, memory and output. */
async function runConfined(target: BuildTarget, limits: Confinement, parent: AbortSignal): Promise<Buffer> {
  const { timeoutMs, maxManifestBytes: maxBytes } = limits;
  const builder = findBuilder();
  if (!builder) throw buildFailed("Neither kustomize nor kubectl is on the controller's PATH.");
  const output = { maxBytes, overflow: () => sourceTooLarge(`Its manifests are over ${maxBytes} bytes.`) };
  const timedOut = () => buildFailed(`kustomize took longer than ${formatDuration(timeoutMs)}.`);
  const env = target.downloads ? fetchingEnvironment(target.downloads) : CONFINED_ENV;
  const { ok, stdout, stderr } = await withDeadline(parent, timeoutMs, timedOut, (signal) =>
    launch(builder.file, [builder.verb, "."], { cwd: target.directory, env, memoryMiB: MEMORY_MIB, signal, output }),
  );
  if (ok) return stdout;
  if (/^fatal error: .*memory/m.test(stderr)) throw buildFailed(`kustomize needs more than ${MEMORY_MIB} MiB.`);
  throw buildFailed(messageOf(stderr, target) || "kustomize was killed.");
}

/** kustomize tries each base as a file first, and reports that attempt for every base on the way to the real fault. */
const BASES_ON_THE_WAY =
  /(?:accumulating resources: accumulation err='accumulating resources from '[^'\n]*': (?:'[^'\n]*' must resolve to a file|read [^'\n]*: is a directory)': recursed accumulation of path '([^'\n]*)': )+/g;

function messageOf(stderr: string, target: BuildTarget): string {
  const message = stderr
    .replace(/^# Warning.*\n/gm, "")
    .replace(BASES_ON_THE_WAY, "in $1: ")
    .trim();
  return withoutValues(target.cleanMessage?.(message) ?? message);
}

/** Finds `kustomize` on PATH, or else `kubectl`. */
function findBuilder(): { program: string; file: string; verb: string } | undefined {
  for (const [program, verb] of Object.entries({ kustomize: "build", kubectl: "kustomize" })) {
    const file = findExecutable(process.platform === "win32" ? `${program}.exe` : program, process.env.PATH);
    if (file) return { program, file, verb };
  }
  return undefined;
}

/** kustomize's errors print whole objects, patches and a generator's literals, any of which may be secret. */
function withoutValues(message: string): string {
  return message
    .replace(/https?:\/\/[^\s'"]+/g, publicName)
    .replace(/ with config: `.*\n`(?=: )/s, "")
    .replace(/(literal sources?|map\[|\{|`|\[patch:|patch from|invalid utf8 bytes|invalid map key).*/s, "$1 …");
}
