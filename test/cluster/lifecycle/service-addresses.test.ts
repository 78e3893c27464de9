import { describe, expect, test } from "vitest";
import { dig, mapsAt, textAt } from "../../../src/model/json.js";
import type { KubeObject } from "../../../src/model/object.js";
import { type App, newApp, service, startProxy } from "../../support/index.js";
import { liveUid, words } from "./helpers.js";

const at = (name: string, clusterIP: string) => service(name, { spec: { clusterIP } });
const exposed = (name: string, nodePorts: readonly number[], clusterIP?: string) => {
  const ports = nodePorts.map((nodePort, index) => ({ name: `p${index}`, port: 80 + index, nodePort }));
  return service(name, { spec: { type: "NodePort", ports, ...(clusterIP && { clusterIP }) } });
};

/** The `kubernetes` Service has the first address. The server hands out those after it only when the rest is used up. */
const TAKEN = "127.96.0.1";
const FREE = "127.96.0.9";
const NOT_FOUND = { kind: "Status", code: 404, reason: "NotFound", details: { kind: "ipaddresses", name: TAKEN } };

/** Deploys a Service called `old` with a nodePort of the server's choice, beside these. */
async function withOldService(...others: KubeObject[]) {
  const shop = await newApp();
  await shop.deploy([service("old", { spec: { type: "NodePort" } }), ...others]);
  const old = await shop.cluster.get("Service", "old");
  const nodePort = Number(mapsAt(old, "spec", "ports")[0]?.nodePort);
  return { shop, nodePort, clusterIP: textAt(old, "spec", "clusterIP") ?? "" };
}

/** Expects the deploy to fail without deleting `old`, and returns what it said about the first manifest. */
async function refusal(shop: App, manifests: KubeObject[]): Promise<string> {
  const uid = await liveUid(shop.cluster, "Service", "old");
  const run = await shop.deploy(manifests, { force: true });
  expect(await liveUid(shop.cluster, "Service", "old")).toBe(uid);
  expect(run.outcome).toBe("failed");
  return words(run.step(`Service/${manifests[0]?.metadata.name}`).diagnostic);
}

describe.concurrent("a Service is not deleted for its replacement", () => {
  test("if another manifest asks for the same address", async () => {
    const { shop } = await withOldService(service("twin"));
    expect(await refusal(shop, [at("old", FREE), at("twin", FREE)])).toContain("Service/twin asks for");
  });

  test("if a taken address is spelt in another way", async () => {
    const { shop } = await withOldService();
    expect(await refusal(shop, [at("old", "127.96.0.01")])).toContain(`${TAKEN} is taken`);
  });

  test("if the server serves IPAddresses, but does not keep its allocations in them", async () => {
    const { shop } = await withOldService();
    const proxy = await startProxy({
      hook: ({ path }) => (path.includes("/ipaddresses/") ? { status: 404, body: NOT_FOUND } : undefined),
    });
    expect(await refusal(shop.via(proxy), [at("old", TAKEN)])).toContain(`${TAKEN} is taken`);
  });
});

describe.concurrent("a Service is not deleted for one that needs its nodePort", () => {
  test("and a taken address, or a nodePort out of range", async () => {
    const { shop, nodePort } = await withOldService();
    expect(await refusal(shop, [exposed("new", [nodePort], TAKEN)])).toContain(`${TAKEN} is taken`);
    expect(await refusal(shop, [exposed("new", [nodePort, 3001])])).toContain("3001 is outside");
  });

  test("if another manifest asks for that too", async () => {
    const { shop, nodePort } = await withOldService();
    const twins = [exposed("new", [nodePort]), exposed("twin", [nodePort])];
    expect(await refusal(shop, twins)).toContain("Service/twin asks for");
  });

  test("and a replacement that the plan cannot prove", async () => {
    const { shop, nodePort } = await withOldService(service("web"));
    expect(await refusal(shop, [exposed("web", [nodePort], FREE)])).toContain("in a second deploy");
  });
});

test.concurrent("a replacement may take the address of a Service that the run prunes", async () => {
  const { shop, clusterIP } = await withOldService(service("web"));
  expect((await shop.deploy([at("web", clusterIP)])).outcome).toBe("failed");
  expect(await shop.cluster.names("Service")).toEqual(["old", "web"]);

  const run = await shop.deploy([at("web", clusterIP)], { force: true });
  expect(run.changes).toEqual({ "Service/web": "replace", "Service/old": "delete" });
  expect(run.outcome).toBe("succeeded");
  expect(dig(await shop.cluster.get("Service", "web"), "spec", "clusterIP")).toBe(clusterIP);
});
