import { expect, test } from "vitest";
import {
  type App,
  configMap,
  crd,
  customResource,
  daemonSet,
  deployment,
  kindOf,
  manifest,
  merge,
  newApp,
  secret,
  serveWebhook,
  service,
  startProxy,
  startWebhook,
  statefulSet,
  unique,
  until,
} from "../../support/index.js";
import {
  at,
  autoscaler,
  deployOk,
  diffOf,
  editMain,
  KUBECTL_WAYS,
  leftToDo,
  liveField,
  MAIN,
  scale,
  viaKubectl,
} from "./helpers.js";

const WEB = "Deployment/web";
const web = (extra = {}) => deployment("web", { replicas: 0, ...extra });

const CREATORS = ["davit", ...KUBECTL_WAYS];
const create = (app: App, creator: string, objects) =>
  creator === "davit" ? deployOk(app, objects) : viaKubectl(app, creator, objects);

test.concurrent.each(CREATORS)("fields dropped from the manifest go (made by %s)", async (creator) => {
  const shop = await newApp();
  const container = { env: [{ name: "OLD", value: "1" }], args: ["--old"] };
  await create(shop, creator, [web({ labels: { old: "1" }, container }), secret("login", { old: "1", kept: "2" })]);
  await shop.cluster.patch("Deployment", "web", { metadata: { labels: { theirs: "1" } } });

  const run = await deployOk(shop, [web(), secret("login", { kept: "2" })]);

  expect(Object.keys(diffOf(run, WEB)).sort()).toEqual(["metadata.labels.old", `${MAIN}.args`, `${MAIN}.env`]);
  expect(Object.keys(diffOf(run, "Secret/login"))).toEqual(["data.old"]);
  const live = await shop.cluster.get("Deployment", "web");
  expect([at(live, "metadata.labels.old"), at(live, `${MAIN}.env`), at(live, `${MAIN}.args`)].join("")).toBe("");
  expect(live.metadata.labels.theirs).toBe("1");
  const login = await shop.cluster.get("Secret", "login");
  expect([login.data, login.metadata.annotations]).toEqual([{ kept: btoa("2") }, undefined]);
});

test.concurrent("a field dropped after the adoption goes too, and one that another manager shares is named", async () => {
  const shop = await newApp();
  const full = configMap("prices", { a: "1", b: "1", shared: "1" });
  await viaKubectl(shop, "apply", [full]);
  await deployOk(shop, [full]);
  await shop.cluster.apply(configMap("prices", { shared: "1" }), { manager: "operator" });

  const run = await deployOk(shop, [configMap("prices", { a: "1" })]);

  expect(run.change("ConfigMap/prices").notes).toEqual([expect.stringMatching(/data.shared .* operator/)]);
  expect(await liveField(shop, "ConfigMap/prices", "data")).toEqual({ a: "1", shared: "1" });
});

test.concurrent.each(CREATORS)(
  "bundlesRef gives way to version under a webhook that wants one (%s)",
  async (creator) => {
    const shop = await newApp();
    const definition = await shop.cluster.apply(crd());
    await create(shop, creator, [customResource(definition, "w", { spec: { bundlesRef: { name: "b-1" } } })]);
    await startWebhook(shop.cluster, {
      resources: ["widgets"],
      review: ({ object: { spec } }) => (!spec.bundlesRef === !spec.version ? { deny: "exactly one" } : undefined),
    });

    const run = await deployOk(shop, [customResource(definition, "w", { spec: { version: "v2" } })]);

    expect(diffOf(run, "Widget/w")).toEqual({
      "spec.bundlesRef": [{ name: "b-1" }, undefined],
      "spec.version": [undefined, "v2"],
    });
    expect(await liveField(shop, `${kindOf(definition)}/w`, "spec")).toEqual({ size: 1, version: "v2" });
  },
);

test.concurrent("an object is adopted although a newer rule forbids its present state", async () => {
  const shop = await newApp();
  await viaKubectl(shop, "apply", [web({ replicas: 2, image: "app:latest", labels: { old: "1" } })]);
  await startWebhook(shop.cluster, {
    resources: ["deployments"],
    review: ({ object }) => (at(object, `${MAIN}.image`) === "app:latest" ? { deny: "pin it" } : undefined),
  });
  await deployOk(shop, [deployment("web", { image: "app:2" })]);
  const live = await shop.cluster.get("Deployment", "web");
  expect([at(live, `${MAIN}.image`), live.spec.replicas, live.metadata.labels.old]).toEqual(["app:2", 2, undefined]);
});

test.concurrent.each(CREATORS)("handing replicas to an autoscaler never drops a pod (made by %s)", async (creator) => {
  const shop = await newApp();
  await create(shop, creator, [deployment("web", { replicas: 3 })]);
  const webhook = await startWebhook(shop.cluster, { resources: ["deployments"], review: () => undefined });

  await deployOk(shop, [deployment("web"), autoscaler("web")]);
  const run = await deployOk(shop, [deployment("web", { labels: { next: "1" } }), autoscaler("web")]);

  expect(Object.keys(diffOf(run, WEB))).toEqual(["metadata.labels.next"]);
  expect(new Set(webhook.reviews.map(({ object }) => object.spec.replicas))).toEqual(new Set([3]));
});

test.concurrent.each(["in", "outside"])("a deploy never fights an autoscaler %s the app", async (where) => {
  const shop = await newApp();
  const own = where === "in" ? [autoscaler("web")] : [];
  await deployOk(shop, [web({ replicas: 1 }), ...own]);
  if (where === "outside") await shop.cluster.create(autoscaler("web"));
  await scale(shop.cluster, "web", 2, "kube-controller-manager");
  expect(await leftToDo(shop, [web({ replicas: 1 }), ...own])).toEqual([]);

  const next = web({ replicas: 1, labels: { next: "1" } });
  const run = await deployOk(shop, [next, ...own], { onConflict: "fail" });
  expect(run.change(WEB).notes).toEqual(["spec.replicas is left to its autoscaler"]);
  expect(await liveField(shop, WEB, "spec.replicas")).toBe(2);

  if (where === "outside") await shop.cluster.delete("HorizontalPodAutoscaler", "web");
  await deployOk(shop, [next]);
  expect(await liveField(shop, WEB, "spec.replicas")).toBe(1);
});

test.concurrent.each(CREATORS.slice(0, 2))(
  "a dropped container or probe goes, though tuned by hand (%s)",
  async (creator) => {
    const shop = await newApp();
    const main = { name: "main", image: "app:1" };
    const running = (...containers: object[]) => [web({ podSpec: { containers } })];
    await create(
      shop,
      creator,
      running({ ...main, livenessProbe: { httpGet: { port: 80 } } }, { ...main, name: "proxy" }),
    );
    await editMain(shop.cluster, "web", { livenessProbe: { timeoutSeconds: 5 } });
    await editMain(shop.cluster, "web", { name: "proxy", image: "hotfix:1" });

    const run = await deployOk(shop, running(main));

    expect(Object.keys(diffOf(run, WEB))).toEqual([
      `${MAIN}.livenessProbe`,
      "spec.template.spec.containers[name=proxy]",
    ]);
    expect(await liveField(shop, WEB, "spec.template.spec.containers")).toHaveLength(1);
    expect(await liveField(shop, WEB, `${MAIN}.livenessProbe`)).toBeUndefined();
  },
);

const volume = (source: object) => ({ podSpec: { volumes: [{ name: "v", ...source }] } });
const variable = (source: object) => ({ container: { env: [{ name: "A", ...source }] } });
const probe = (handler: object) => ({ container: { livenessProbe: handler } });
const idle = { podSpec: { nodeSelector: { none: "none" } } };
const recreate = { spec: { strategy: { type: "Recreate" } } };
const onDelete = { spec: { updateStrategy: { type: "OnDelete" } } };
const typed = (name: string, spec: object) => service(name, { spec });

const SWITCHES = [
  [deployment("default-strategy", { replicas: 0 }), deployment("default-strategy", { replicas: 0, ...recreate })],
  ...[
    ["surge", { spec: { strategy: { rollingUpdate: { maxSurge: 1 } } } }, recreate],
    ["rolling", recreate, {}],
    ["probe", probe({ httpGet: { port: 80 } }), probe({ exec: { command: ["true"] } })],
    ["volume", volume({ configMap: { name: "c" } }), volume({ secret: { secretName: "s" } })],
    ["default-volume", volume({}), volume({ configMap: { name: "c" } })],
    ["env", variable({ value: "1" }), variable({ valueFrom: { fieldRef: { fieldPath: "metadata.name" } } })],
    ["env-back", variable({ valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }), variable({ value: "1" })],
  ].map(([name, ...states]) => states.map((state) => deployment(name, { replicas: 0, ...state }))),
  [statefulSet("set", { replicas: 0 }), statefulSet("set", { replicas: 0, ...onDelete })],
  [daemonSet("agent", idle), daemonSet("agent", { ...idle, ...onDelete })],
  [typed("node-port", { type: "NodePort" }), typed("node-port", {})],
  [typed("balancer", { type: "LoadBalancer" }), typed("balancer", { type: "ClusterIP" })],
  [typed("outward", {}), typed("outward", { type: "ExternalName", externalName: "db.invalid", selector: undefined })],
  [typed("inward", { type: "ExternalName", externalName: "db.invalid" }), typed("inward", {})],
  [service("renumbered"), typed("renumbered", { ports: [{ port: 81 }] })],
  [typed("sticky", { sessionAffinity: "ClientIP" }), typed("sticky", {})],
];

test.concurrent.each(CREATORS.slice(0, 3))("one-of fields switch in place (made by %s)", async (creator) => {
  const shop = await newApp();
  const [before, after] = [0, 1].map((side) => SWITCHES.map((pair) => pair[side]));
  await create(shop, creator, before);

  const run = await deployOk(shop, after);

  expect(new Set(Object.values(run.changes))).toEqual(new Set(["update"]));
  expect(diffOf(run, "Deployment/default-strategy")).toEqual({
    "spec.strategy.type": ["RollingUpdate", "Recreate"],
    "spec.strategy.rollingUpdate": [{ maxSurge: "25%", maxUnavailable: "25%" }, undefined],
  });
  for (const { kind, metadata, spec } of after) {
    expect((await shop.cluster.get(kind, metadata.name)).spec).toMatchObject(JSON.parse(JSON.stringify(spec)));
  }
  expect(await leftToDo(shop, after)).toEqual([]);
});

const ACCOUNTS = [
  ["dropped", { serviceAccountName: "admin" }, {}, undefined],
  ["emptied", { serviceAccountName: "admin" }, { serviceAccountName: "" }, undefined],
  ["changed", { serviceAccountName: "admin" }, { serviceAccountName: "viewer" }, "viewer"],
  ["alias-dropped", { serviceAccount: "admin" }, {}, undefined],
  ["alias-changed", { serviceAccount: "admin" }, { serviceAccount: "viewer" }, "viewer"],
  ["to-alias", { serviceAccountName: "admin" }, { serviceAccount: "viewer" }, "viewer"],
  ["from-alias", { serviceAccount: "admin" }, { serviceAccountName: "viewer" }, "viewer"],
] as const;

test.concurrent.each(CREATORS.slice(0, 3))(
  "a ServiceAccount does not come back through the field's other name (made by %s)",
  async (creator) => {
    const shop = await newApp();
    const [before, after] = [1, 2].map((side) =>
      ACCOUNTS.map((row) => deployment(row[0], { replicas: 0, podSpec: row[side] })),
    );
    await create(shop, creator, before);

    await deployOk(shop, after, { onConflict: "fail" });

    for (const [name, , , account] of ACCOUNTS) {
      expect(await liveField(shop, `Deployment/${name}`, "spec.template.spec.serviceAccountName"), name).toBe(account);
    }
    expect(await leftToDo(shop, after)).toEqual([]);
  },
);

test.concurrent("a ServiceAccount that someone else chose stays, if the manifest names none", async () => {
  const shop = await newApp();
  await deployOk(shop, [web({ replicas: 0 })]);
  await shop.cluster.patch("Deployment", "web", { spec: { template: { spec: { serviceAccountName: "theirs" } } } });
  await deployOk(shop, [web({ replicas: 0, image: "app:2" })], { onConflict: "fail" });
  expect(await liveField(shop, WEB, "spec.template.spec.serviceAccountName")).toBe("theirs");
});

test.concurrent("a Pod that names no ServiceAccount keeps the one that admission gave it", async () => {
  const shop = await newApp();
  const spec = { serviceAccountName: "", containers: [{ name: "main", image: "app:1" }] };
  await deployOk(shop, [manifest("v1", "Pod", "bare", { spec })]);
  expect(await leftToDo(shop, [manifest("v1", "Pod", "bare", { spec })])).toEqual([]);
});

test.concurrent("an aggregated ClusterRole keeps its rules, and a webhook its injected caBundle", async () => {
  const shop = await newApp();
  const name = unique("role");
  const role = (id: string, extra: object) => manifest("rbac.authorization.k8s.io/v1", "ClusterRole", id, extra);
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
  const { configuration } = await serveWebhook(shop.cluster, { resources: ["pods"], review: () => undefined });
  // Old servers refuse `matchConditions`, which this webhook does not need.
  const [{ matchConditions, ...hook }] = configuration.webhooks;
  const manifests = (release: string) => [
    role(name, {
      labels: { release },
      rules: [],
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { name } }] },
    }),
    role(`${name}-part`, { labels: { name }, rules }),
    merge(configuration, {
      metadata: { labels: { release } },
      webhooks: [merge(hook, { clientConfig: { caBundle: "Cg==" } })],
    }),
  ];
  await deployOk(shop, manifests("1"));
  const hookKey = `${configuration.kind}/${configuration.metadata.name}`;
  await shop.cluster.patch(...hookKey.split("/"), { webhooks: [hook] }, { manager: "cainjector" });
  await shop.cluster.until("ClusterRole", name, (live) => live.rules?.length);

  const run = await deployOk(shop, manifests("2"), { onConflict: "fail" });

  for (const key of [hookKey, `ClusterRole/${name}`]) {
    expect(diffOf(run, key)).toEqual({ "metadata.labels.release": ["1", "2"] });
  }
  expect(await liveField(shop, hookKey, "webhooks[0].clientConfig.caBundle")).toBe(hook.clientConfig.caBundle);
});

test.concurrent.each(CREATORS.slice(0, 2))(
  "a repeated variable or port deploys, with a warning (%s)",
  async (creator) => {
    const shop = await newApp();
    const repeating = (last: string) => {
      const env = ["first", last].map((value) => ({ name: "A", value }));
      return [web({ container: { env, ports: [{ containerPort: 80 }, { containerPort: 80 }] } })];
    };
    await create(shop, creator, repeating("old"));
    const run = await deployOk(shop, repeating("new"));
    expect(run.diagnostics.map(({ severity }) => severity)).toContain("warning");
    expect(await liveField(shop, WEB, `${MAIN}.env`)).toEqual([{ name: "A", value: "new" }]);
    expect(await leftToDo(shop, repeating("new"))).toEqual([]);
  },
);

test.concurrent.each([
  '.spec.template.spec.containers[name="main"].env: duplicate entries for key [name="A"]',
  '.spec.template.spec.imagePullSecrets: element 0: associative list with keys has an element that omits key field "name"',
])("a live object that an old server cannot merge into fails with the way out (%#)", async (cause) => {
  const shop = await newApp();
  await deployOk(shop, [web()]);
  const message = `failed to create manager for existing fields: failed to convert new object (shop/web; apps/v1, Kind=Deployment) to smd typed: ${cause}`;
  const proxy = await startProxy({ hook: ({ dryRun }) => (dryRun ? { status: 500, message } : undefined) });
  const { diagnostic } = (await shop.via(proxy).plan([web({ image: "app:2" })])).change(WEB);
  expect(diagnostic).toMatchObject({ code: "unmergeable-object", detail: message });
  expect(diagnostic.remedy).toContain("kubectl edit");
});

test.concurrent("an apiVersion bump is an update of the same object", async () => {
  const shop = await newApp();
  const key = "HorizontalPodAutoscaler/web";
  await deployOk(shop, [autoscaler("web", {}, "v1")]);
  const uid = await liveField(shop, key, "metadata.uid");

  const run = await deployOk(shop, [autoscaler("web")]);

  expect(run.changes).toEqual({ [key]: "update" });
  expect(diffOf(run, key)).toEqual({ apiVersion: ["autoscaling/v1", "autoscaling/v2"] });
  expect(await liveField(shop, key, "metadata.uid")).toBe(uid);
  expect(await leftToDo(shop, [autoscaler("web")])).toEqual([]);
});

test.concurrent("a version that is no longer served names the one that is", async () => {
  const shop = await newApp();
  const old = [manifest("policy/v1beta1", "PodDisruptionBudget", "a"), manifest("extensions/v1beta1", "Ingress", "b")];
  const planned = await shop.plan(old);
  expect(planned.change("PodDisruptionBudget/a").diagnostic.remedy).toContain("policy/v1,");
  expect(planned.change("Ingress/b").diagnostic.remedy).toContain("networking.k8s.io/v1,");
});

test.concurrent.each(["before", "with"])("entries of a CRD version removed %s the deploy do no harm", async (when) => {
  const shop = await newApp();
  const base = crd();
  const [v1] = base.spec.versions;
  const defining = (...versions: object[]) => merge(base, { spec: { versions } });
  const widget = (version: string, spec: object) => ({
    ...customResource(base, "w", { spec }),
    apiVersion: `${base.spec.group}/${version}`,
  });
  const both = defining({ ...v1, storage: false }, { ...v1, name: "v2" });
  const onlyNew = defining({ ...v1, name: "v2" });
  await deployOk(shop, [both, widget("v1", { old: true })]);
  await shop.cluster.apply({ ...widget("v1", {}), spec: { theirs: true } }, { manager: "operator" });
  if (when === "before") {
    await shop.cluster.apply(onlyNew);
    await until(async () => (await shop.plan([onlyNew, widget("v1", {})])).codes.includes("version-not-served"));
  }

  await deployOk(shop, [onlyNew, widget("v2", { size: 2 })]);

  const path = `/apis/${base.spec.group}/v2/namespaces/${shop.namespace}/widgets/w`;
  expect((await shop.cluster.request("GET", path)).spec).toEqual({ size: 2, theirs: true });
  await deployOk(shop, [onlyNew, widget("v2", { size: 3 })]);
});
