// davit waits only so long for the quota controller, so these tests have one that no other test's CRDs hold up.
import { expect, test } from "vitest";
import { dig } from "../../../src/model/json.js";
import {
  claim,
  configMap,
  enforceQuota,
  newApp,
  ownSandbox,
  quota,
  secret,
  service,
  startProxy,
  untilQuotaEnforced,
} from "../../support/index.js";
import { partProblems, storedHead } from "../resilience/stored-record.js";
import { deployOk } from "./helpers.js";

const on = await ownSandbox({ node: false });
const prices = (v: number) => configMap("prices", { v: `${v}` });
const headless = service("web", { spec: { clusterIP: "None" } });

async function shopUnder(hard: Record<string, string>) {
  const shop = await newApp("shop", { on });
  await enforceQuota(shop.cluster, hard);
  return shop;
}

test.concurrent("a raised quota comes before what it lets in", async () => {
  const shop = await newApp("shop", { on });
  const hard = (count: number) => quota({ persistentvolumeclaims: `${count}`, services: `${count}` });
  await deployOk(shop, [hard(1)]);
  await untilQuotaEnforced(shop.cluster);
  await deployOk(shop, [hard(1), claim("a"), service("a")]);
  await expect(shop.cluster.create(service("b"))).rejects.toThrow("exceeded quota");
  const raised = [hard(2), claim("a"), service("a"), claim("b"), service("b")];
  expect((await shop.plan(raised)).codes).toEqual([]);
  await deployOk(shop, raised);
});

test.concurrent("a full quota is no obstacle to a replacement when the original's share is enough", async () => {
  const shop = await shopUnder({ services: "1" });
  await shop.deploy([service("web")]);
  await expect(shop.cluster.create(service("other"))).rejects.toThrow("exceeded quota");
  const run = await shop.deploy([headless], { force: true });
  expect([run.changes, run.codes]).toEqual([{ "Service/web": "replace" }, []]);
});

test.concurrent("a replacement outwaits a quota controller that is slow to free the original's share", async () => {
  const shop = await newApp("shop", { on });
  await shop.deploy([service("web")]);
  const full = { status: 403, reason: "Forbidden", message: 'services "web" is forbidden: exceeded quota: limits' };
  let refusals = 24;
  const proxy = await startProxy({
    to: on,
    hook: ({ write, method, resource }) =>
      write && resource === "services" && method !== "DELETE" && refusals-- > 0 ? full : undefined,
  });
  const run = await shop.via(proxy).deploy([headless], { force: true });
  expect([run.changes, run.codes]).toEqual([{ "Service/web": "replace" }, []]);
  expect(refusals).toBeLessThan(0);
});

test.concurrent("a quota of one Secret leaves no room for the record", async () => {
  const shop = await shopUnder({ secrets: "1" });
  await expect(shop.plan([prices(1)])).rejects.toMatchObject({ diagnostics: [{ code: "record-over-quota" }] });
});

test.concurrent("under a quota of Secrets, old revisions make room for a new one and for the app's own", async () => {
  const shop = await shopUnder({ secrets: "4" });
  for (const v of [1, 2, 3]) await shop.deploy([prices(v)]);
  expect((await shop.plan([prices(4)])).codes).toEqual(["history-dropped"]);
  expect(await shop.deploy([prices(4)])).toMatchObject({ outcome: "succeeded", codes: ["history-dropped"] });
  expect((await shop.deploy([prices(5), secret("key")])).outcome).toBe("succeeded");
  const kept = (await storedHead(shop))?.revisions.filter(({ manifests }) => manifests);
  expect(kept?.map(({ number }) => number)).toEqual([4, 5]);
  expect(await partProblems(shop)).toEqual([]);
});

test.concurrent("the record outwaits a quota controller that is slow to see its deleted parts", async () => {
  const shop = await shopUnder({ secrets: "2" });
  await shop.deploy([prices(1)]);
  const full = await shop.cluster.until(
    "ResourceQuota",
    "limits",
    (live) => dig(live, "status", "used", "secrets") === "2",
  );
  let staleReads = 44;
  const proxy = await startProxy({
    to: on,
    hook: ({ resource }) =>
      resource === "resourcequotas" && staleReads-- > 0
        ? { status: 200, body: { kind: "List", items: [full] } }
        : undefined,
  });
  expect(await shop.via(proxy).deploy([prices(2)])).toMatchObject({ outcome: "succeeded", codes: ["history-dropped"] });
  expect(staleReads).toBeLessThan(0);
});
