import { controllerManifests } from "../../../src/controller/install/manifests.js";
import { type AppResourceStatus, conditionOf, statusOf } from "../../../src/controller/reconcile/status.js";
import { type JsonMap, textAt } from "../../../src/model/json.js";
import type { Access } from "../../../src/sandbox/kubeconfig.js";
import { type Files, type Repository, serveRepository } from "../../support/git.js";
import {
  manifest,
  newNamespace,
  type Running,
  sandbox,
  startDavit,
  type Target,
  TestClient,
  targetFor,
  tempDirectory,
  unique,
  untilAllowed,
} from "../../support/index.js";

export const APP = "App.davit.dev";
export const CONTROLLER_NAMESPACE = "davit-system";
const RBAC = "rbac.authorization.k8s.io";

export { untilAllowed };

/** The controller's own ServiceAccount, once the rights of its manifests are in effect. */
export async function controllerAccount(on: Access): Promise<Target> {
  const admin = new TestClient(on, CONTROLLER_NAMESPACE);
  const user = `system:serviceaccount:${CONTROLLER_NAMESPACE}:davit-controller`;
  await untilAllowed(admin, user, { verb: "impersonate", resource: "serviceaccounts" });
  await untilAllowed(admin, user, {
    verb: "get",
    group: "coordination.k8s.io",
    resource: "leases",
    namespace: CONTROLLER_NAMESPACE,
  });
  const path = `/api/v1/namespaces/${CONTROLLER_NAMESPACE}/serviceaccounts/davit-controller/token`;
  const token = textAt(await admin.request("POST", path, { spec: {} }), "status", "token") ?? "";
  return targetFor({ server: on.server, ca: on.ca, token, user, namespace: CONTROLLER_NAMESPACE });
}

/** Puts the CRD and the RBAC on the shared sandbox. Every controller of these tests has exactly those rights. */
export async function install(): Promise<Target> {
  const admin = new TestClient(sandbox);
  const objects = controllerManifests({ namespace: CONTROLLER_NAMESPACE, image: "unused", selectors: [] });
  await admin.applyAll(objects.filter(({ kind }) => kind !== "Deployment"));
  return controllerAccount(sandbox);
}

export interface Controller extends Running {
  /** Returns every log line so far, and throws if one is not JSON. */
  log(): Record<string, string>[];
  get(path: string): Promise<Response>;
  /** The value of one sample, such as `davit_leader`; 0 if there is none. */
  metric(sample: string): Promise<number>;
}

export async function startController(
  as: Pick<Target, "kubeconfig"> & { scratch?: string },
  ...flags: string[]
): Promise<Controller> {
  // The Lease is long, so that a busy machine cannot cost the controller its leadership.
  const usual = ["--listen", "127.0.0.1:0", "--lease-duration", "5m", "--debug"];
  const running = await startDavit(["controller", "run", ...usual, ...flags], {
    kubeconfig: as.kubeconfig,
    env: { TMPDIR: as.scratch ?? tempDirectory() },
  });
  await running.printed(/"msg":"(Leading|Standing by)"/);
  const log = () =>
    running.output.stderr
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const port = log().find(({ msg }) => msg === "Started").port;
  // The controller closes an idle connection after five seconds, which could cross with the next request.
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`, { headers: { connection: "close" } });
  const metric = async (sample: string) => {
    const lines = (await (await get("/metrics")).text()).split("\n");
    return Number(lines.find((line) => line.startsWith(`${sample} `))?.slice(sample.length) ?? 0);
  };
  return { ...running, log, get, metric };
}

/** Lets a ServiceAccount edit the client's Namespace, and waits until that is in effect. */
export async function allowEdits(client: TestClient, account: string): Promise<void> {
  const { namespace } = client;
  await client.create(
    manifest(`${RBAC}/v1`, "RoleBinding", "deploy", {
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "edit" },
      subjects: [{ kind: "ServiceAccount", name: account, namespace }],
    }),
  );
  const user = `system:serviceaccount:${namespace}:${account}`;
  await untilAllowed(client, user, { verb: "create", resource: "secrets", namespace });
}

/** A Namespace whose default ServiceAccount may edit it, and a repository. */
export class Tenant {
  constructor(
    readonly cluster: TestClient,
    readonly repository: Repository,
    /** The value of its Apps' `shard` label, which keeps other files' controllers off them. */
    readonly shard: string,
  ) {}

  static async create(shard: string, on: Access = sandbox): Promise<Tenant> {
    const [cluster, repository] = await Promise.all([newNamespace("tenant", on), serveRepository()]);
    await allowEdits(cluster, "default");
    return new Tenant(cluster, repository, shard);
  }

  commit(files: Files): Promise<string> {
    return this.repository.commit(files);
  }

  /** By default it follows the directory of its own name, prunes, and waits an hour between polls. */
  async app(name: string, spec: JsonMap = {}): Promise<void> {
    const source = { git: { url: this.repository.url, ref: { branch: "main" } } };
    const all = { source, path: `./${name}`, interval: "1h", prune: true, ...spec };
    await this.cluster.apply(manifest("davit.dev/v1alpha1", "App", name, { labels: { shard: this.shard }, spec: all }));
  }

  /** Asks for a reconcile, and returns the request's token. */
  async request(name: string): Promise<string> {
    const token = unique("request");
    await this.cluster.patch(APP, name, { metadata: { annotations: { "davit.dev/reconcile-requested-at": token } } });
    return token;
  }

  /** Asks for a reconcile, and waits for its end. */
  async reconcile(name: string): Promise<AppResourceStatus> {
    const token = await this.request(name);
    return this.until(name, ({ lastHandledReconcileAt }) => lastHandledReconcileAt === token);
  }

  /** Waits for a status about the App's current spec. */
  async until(name: string, condition: (status: AppResourceStatus) => unknown): Promise<AppResourceStatus> {
    const app = await this.cluster.until(
      APP,
      name,
      (app) => statusOf(app).observedGeneration === app.metadata.generation && condition(statusOf(app)),
    );
    return statusOf(app);
  }

  ready(name: string, revision: string): Promise<AppResourceStatus> {
    return this.until(name, (status) => ready(status)?.status === "True" && status.lastAppliedRevision === revision);
  }

  /** Waits until `Reason: message` of the Ready condition matches. */
  says(name: string, pattern: RegExp): Promise<AppResourceStatus> {
    return this.until(name, (status) => pattern.test(`${ready(status)?.reason}: ${ready(status)?.message}`));
  }

  /** Lists the Events, each as `Type Reason: message`. */
  async events(name: string): Promise<string[]> {
    const about = (await this.cluster.list("Event")).filter(
      (event) => textAt(event, "involvedObject", "kind") === "App" && textAt(event, "involvedObject", "name") === name,
    );
    return about.map(({ type, reason, message }) => `${type} ${reason}: ${message}`);
  }

  /** Releases the pods that are scripted with `hold: name`. */
  async signal(name: string): Promise<void> {
    const annotations = { [`signal.sandbox.davit.dev/${name}`]: "true" };
    await this.cluster.patch("Namespace", this.cluster.namespace, { metadata: { annotations } });
  }

  async value(configMap: string): Promise<string | undefined> {
    return textAt(await this.cluster.get("ConfigMap", configMap), "data", "key");
  }

  async uid(kind: string, name: string): Promise<string | undefined> {
    return (await this.cluster.get(kind, name))?.metadata.uid;
  }
}

export const ready = (status: AppResourceStatus) => conditionOf(status, "Ready");
