import { expect, test } from "vitest";
import { kustomizationAdapter } from "../../../src/controller/kinds/kustomization/adapter.js";
import { HeirFinder } from "../../../src/controller/kinds/kustomization/heirs.js";
import { KubeError } from "../../../src/kube/errors.js";
import { configMap, manifest } from "../../support/manifests.js";

const idOf = (name: string) => `shop_${name}__ConfigMap`;

function kustomization(name: string, inventory: string[] = []) {
  const sourceRef = { kind: "GitRepository", name: "repo" };
  const postBuild = { substituteFrom: [{ kind: "ConfigMap", name: "vars" }] };
  return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, {
    metadata: { namespace: "shop" },
    spec: { sourceRef, postBuild, interval: "1h", prune: true },
    status: { inventory: { entries: inventory.map((each) => ({ id: idOf(each), v: "v1" })) } },
  });
}

/** Returns a search for what passes to one peer, which builds the ConfigMap `prices` once it has read its variables. */
function searchWith(inventory: string[], readVariables = async () => configMap("vars")) {
  const flux = { crossNamespaceRefs: true };
  const context = {
    adapter: kustomizationAdapter(flux),
    apps: new Map([["shop/new", kustomization("new", inventory)]]),
    cluster: { with: () => ({ get: readVariables }) },
    snapshots: { hold: async () => ({}), release() {} },
    renderer: { render: async () => [{ documents: [{ object: configMap("prices") }] }] },
  };
  const finder = new HeirFinder(context, flux, undefined);
  return async (...names: string[]) => [
    ...(await finder.find(kustomization("old"), names.map(idOf), { source: { key: "one" } })).keys(),
  ];
}

test("an outage of the API server does not pass for a peer that lists nothing, and is not remembered", async () => {
  let isDown = true;
  const find = searchWith([], async () => {
    if (isDown) throw new KubeError({ type: "unavailable" }, "It is overloaded.");
    return configMap("vars");
  });
  await expect(find("prices")).rejects.toThrow("It is overloaded.");
  isDown = false;
  expect(await find("prices", "other")).toEqual([idOf("prices")]);
});

test.each([
  [[], ["prices-ver-1", "prices-ver-2"]],
  [["prices-ver-1"], ["prices-ver-1"]],
])("a peer that has applied the versions %j gets %j", async (inventory, expected) => {
  expect(await searchWith(inventory)("prices-ver-1", "prices-ver-2", "other-ver-1")).toEqual(expected.map(idOf));
});
