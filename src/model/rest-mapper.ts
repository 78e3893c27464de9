import { dig, mapAt, mapsAt, textAt } from "./json.js";
import { type GroupKind, groupKindOf, type KubeObject } from "./object.js";

export const AGGREGATED_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/** This `Accept` header for `/api` and `/apis` names a format that each supported server has, with the best first. */
export const DISCOVERY_FORMATS = [
  AGGREGATED_DISCOVERY,
  "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList",
  "application/json",
].join(",");

/** A kind at one API version. */
export interface Resource extends GroupKind {
  readonly version: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
  readonly subresources: readonly string[];
}

/** Maps each kind that a cluster serves to its resources, one for each API version. */
export class RestMapper {
  readonly #versions = new Map<string, Resource[]>();
  /** API groups whose discovery failed, with the reason. Their kinds may exist although they are not listed. */
  readonly failedGroups: ReadonlyMap<string, string>;

  /** Within one kind, the preferred version comes first. */
  constructor(resources: Iterable<Resource>, failedGroups: ReadonlyMap<string, string> = new Map()) {
    this.failedGroups = failedGroups;
    for (const resource of resources) {
      const key = groupKindOf(resource);
      const versions = this.#versions.get(key) ?? [];
      if (!versions.some(({ version }) => version === resource.version)) versions.push(resource);
      this.#versions.set(key, versions);
    }
  }

  /** Finds the kind at the given version, or at its preferred one. */
  find(kind: GroupKind, version?: string): Resource | undefined {
    const versions = this.versions(kind);
    return version === undefined ? versions[0] : versions.find((resource) => resource.version === version);
  }

  versions(kind: GroupKind): readonly Resource[] {
    return this.#versions.get(groupKindOf(kind)) ?? [];
  }

  /** Returns every kind at its preferred version. */
  all(): Resource[] {
    return [...this.#versions.values()].flatMap((versions) => versions.slice(0, 1));
  }

  /** Returns the mapper as it will be once these resources are served too. */
  with(resources: readonly Resource[]): RestMapper {
    if (resources.length === 0) return this;
    return new RestMapper([...this.#versions.values(), resources].flat(), this.failedGroups);
  }
}

const STORAGE_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"];

/** The kind that a CustomResourceDefinition defines. */
export function definedKind(crd: KubeObject): GroupKind {
  return { group: textAt(crd, "spec", "group") ?? "", kind: textAt(crd, "spec", "names", "kind") ?? "" };
}

/** The resources that a CustomResourceDefinition serves. */
export function definedResources(crd: KubeObject): Resource[] {
  return mapsAt(crd, "spec", "versions")
    .filter((version) => version.served === true)
    .map((version) => ({
      ...definedKind(crd),
      version: textAt(version, "name") ?? "",
      plural: textAt(crd, "spec", "names", "plural") ?? "",
      namespaced: dig(crd, "spec", "scope") !== "Cluster",
      verbs: STORAGE_VERBS,
      subresources: Object.keys(mapAt(version, "subresources") ?? {}),
    }));
}

const BUILT_IN_GROUPS = new Set([
  ...["", "apps", "autoscaling", "batch", "extensions", "policy"],
  ...[
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
  ].map((name) => `${name}.k8s.io`),
]);

/** Tells whether Kubernetes itself defines the kind, as opposed to a CRD or an aggregated server. */
export function isBuiltIn({ group }: Pick<GroupKind, "group">): boolean {
  return BUILT_IN_GROUPS.has(group);
}

/** Describes a kind that davit itself reads or writes. Every cluster serves it, so it needs no discovery. */
function wellKnown(group: string, kind: string, namespaced = true): Resource {
  const plural = `${kind.toLowerCase()}s`;
  return { group, version: "v1", kind, plural, namespaced, verbs: STORAGE_VERBS, subresources: [] };
}

export const SECRETS = wellKnown("", "Secret");
export const PODS = wellKnown("", "Pod");
export const EVENTS = wellKnown("", "Event");
export const NAMESPACES = wellKnown("", "Namespace", false);
export const CRDS = wellKnown("apiextensions.k8s.io", "CustomResourceDefinition", false);
