import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

/*
 * No child may outlive this process, even after a SIGKILL. Each child therefore gets a pipe from us, which the kernel
 * closes however we end, and a shell that kills the child when the pipe closes. Each has its own process group, so that
 * Ctrl-C reaches only us and the shell's `kill 0` reaches only its program.
 */
const KILL_WHEN_ORPHANED = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null';
// The pause lets the programs that write to the directory die first. `command -p` does without the user's PATH.
const REMOVE_WHEN_ORPHANED = 'read -r _; command -p sleep 1; command -p rm -rf -- "$1"';

export interface Daemon {
  readonly name: string;
  readonly pid: number | undefined;
  /** Resolves when the program has ended, for whatever reason. */
  readonly ended: Promise<void>;
  /** Returns the last lines of the program's log. */
  logTail(): string;
  /** Sends SIGKILL, because a sandbox holds no data that needs a graceful shutdown. */
  kill(): Promise<void>;
}

/** Runs a program in `directory`, where its output goes to `<name>.log`. It sees none of our environment. */
export function startDaemon(path: string, args: readonly string[], directory: string): Daemon {
  const name = basename(path);
  const logFile = join(directory, `${name}.log`);
  const log = openSync(logFile, "w");
  const child = spawn("/bin/sh", ["-c", KILL_WHEN_ORPHANED, "sh", path, ...args], {
    cwd: directory,
    env: { PATH: process.env.PATH, HOME: directory },
    detached: true,
    stdio: ["pipe", log, log],
  });
  closeSync(log);
  const logTail = () => readFileSync(logFile, "utf8").trimEnd().split("\n").slice(-8).join("\n");
  return { name, pid: child.pid, logTail, ...supervise(child) };
}

/** Removes the directory if this process dies. Returns a function that cancels that. */
export function removeWhenOrphaned(directory: string): () => Promise<void> {
  const child = spawn("/bin/sh", ["-c", REMOVE_WHEN_ORPHANED, "sh", directory], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  return supervise(child).kill;
}

function supervise(child: ChildProcess): Pick<Daemon, "ended" | "kill"> {
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()).once("error", () => resolve()));
  const kill = (): Promise<void> => {
    child.kill("SIGKILL");
    return ended;
  };
  return { ended, kill };
}
