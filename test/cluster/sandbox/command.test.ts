import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, inject, test } from "vitest";
import {
  childrenOf,
  cleanUp,
  davit,
  isRunning,
  kubectl,
  startDavit,
  succeed,
  tempDirectory,
  until,
} from "../../support/index.js";

/** A user with a kubeconfig of their own, and the programs installed. */
function user() {
  const HOME = tempDirectory({ ".kube/config": "# mine\n" });
  const KUBEBUILDER_ASSETS = Object.values(inject("binaries")).map(dirname).join(":");
  return { env: { HOME, KUBEBUILDER_ASSETS, KUBECONFIG: undefined }, config: join(HOME, ".kube/config") };
}

test("up leaves one sandbox in the background, and down removes it", async () => {
  const { env, config } = user();
  cleanUp(() => davit(["sandbox", "down"], { env }));
  const version = /\d+\.\d+/.exec(await succeed(inject("binaries").apiServer, ["--version"]))[0];
  const args = ["sandbox", "up", "--kubernetes-version", version];
  const [up, rival] = await Promise.all([1, 2].map(() => davit(args, { env })));
  expect(up).toMatchObject({ code: 0, stderr: expect.stringContaining("No container runs") });
  expect(rival).toMatchObject({ code: 0, stdout: up.stdout });
  const kubeconfig = /^export KUBECONFIG='(.*)'\n$/.exec(up.stdout)?.[1] ?? "";
  expect(await kubectl(["get", "nodes"], { kubeconfig })).toMatch(/sandbox +Ready/);

  const other = await davit(["sandbox", "up", "--webhooks"], { env });
  expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining("without --webhooks") });
  const older = await davit(["sandbox", "up", "--kubernetes-version", "1.1"], { env });
  expect(older).toMatchObject({ code: 1, stderr: expect.stringContaining(`with --kubernetes-version ${version}`) });

  const keeper = Number(/process (\d+)/.exec(up.stderr)?.[1]);
  const programs = childrenOf(keeper);
  expect(programs.length).toBeGreaterThanOrEqual(3);
  expect(await davit(["sandbox", "down"], { env })).toMatchObject({ code: 0, stderr: "The sandbox is gone.\n" });
  expect(programs.filter(isRunning)).toEqual([]);
  expect(existsSync(dirname(kubeconfig))).toBe(false);
  await until(() => !isRunning(keeper));
  expect(await davit(["sandbox", "down"], { env })).toMatchObject({ code: 0, stderr: "No sandbox is up.\n" });
  expect(readFileSync(config, "utf8")).toBe("# mine\n");
});

test("run passes a signal on, and the command's exit status back", async () => {
  const script = 'trap "exit 7" TERM; kubectl get nodes -o name; echo "$KUBECONFIG"; while :; do sleep 0.1; done';
  const running = await startDavit(["sandbox", "run", "--", "sh", "-c", script], user());
  await running.printed("kubeconfig\n");
  running.kill("SIGTERM");
  const { code, stdout } = await running.result;
  const [node, kubeconfig] = stdout.split("\n");
  expect({ code, node }).toEqual({ code: 7, node: "node/sandbox" });
  expect(existsSync(kubeconfig)).toBe(false);
});

test("nothing is left when davit is killed outright, even with an empty PATH", async () => {
  const script = 'echo "$KUBECONFIG"; read -r _';
  const env = { ...user().env, PATH: "" };
  const running = await startDavit(["sandbox", "run", "--", "/bin/sh", "-c", script], { env, stdin: null });
  await running.printed("kubeconfig\n");
  const children = childrenOf(running.child.pid);
  expect(children.length).toBeGreaterThanOrEqual(4);
  running.kill("SIGKILL");
  await until(() => !children.some(isRunning));
  expect(existsSync(dirname(running.output.stdout.trim()))).toBe(false);
});

test("a signal during the start ends it, and the command never runs", async () => {
  const running = await startDavit(["sandbox", "run", "--", "echo", "ran"], user());
  const children = await until(() => childrenOf(running.child.pid).length >= 3 && childrenOf(running.child.pid));
  running.kill("SIGTERM");
  expect(await running.result).toMatchObject({ code: 143, stdout: "" });
  expect(children.filter(isRunning)).toEqual([]);
});

test("the help says that no container runs", async () => {
  expect((await davit(["sandbox", "run", "--help"])).stdout).toContain("No container runs");
});
