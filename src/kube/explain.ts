import { type Diagnostic, problem, type Source } from "../model/diagnostic.js";
import type { ObjectRef } from "../model/object.js";
import type { KubeError, KubeFailure } from "./errors.js";

/** Says what a failed request means and what to do about it. The detail holds the server's own words, unredacted. */
export function explain(error: KubeError, { ref, source }: { ref?: ObjectRef; source?: Source } = {}): Diagnostic {
  const { code, severity, summary, ...remedy } = listKeyProblem(error) ?? describe(error.failure);
  const detail = error.message ? { detail: error.message } : {};
  return { code, severity, summary, ...detail, ...remedy, ...(source && { source }), ...(ref && { ref }) };
}

/** `kubectl create` and client-side apply accept these lists, so the usual advice about spelling would mislead. */
function listKeyProblem({ failure, message }: KubeError): Diagnostic | undefined {
  if (/^failed to create manager for existing fields: .*(duplicate entries|associative list)/s.test(message)) {
    return problem("unmergeable-object", "The live object has a list that this server cannot merge", {
      remedy:
        "An item of the live object's list repeats or lacks its key, which old servers refuse in every server-side apply. Correct that item with `kubectl edit`, and deploy again.",
    });
  }
  if (failure.type !== "malformed") return undefined;
  if (message.includes("duplicate entries for key")) {
    return problem("repeated-list-key", "Two items of a list have the same key", {
      remedy:
        "Server-side apply tells items apart by that key. Merge the two, or change the key of one. A port can have only one name, so point all that use it at that name or at its number.",
    });
  }
  if (!/associative list .*(omits (all )?key field|null element|null entry|explicit null)/.test(message))
    return undefined;
  return problem("missing-list-key", "An item of a list is empty, or lacks its key", {
    remedy: "Server-side apply tells items apart by their key. Fill the item in, or remove it.",
  });
}

function describe(failure: KubeFailure): Diagnostic {
  if (failure.type === "forbidden") return FORBIDDEN[failure.by];
  if (failure.type === "not-found") return NOT_FOUND[failure.what];
  if (failure.type !== "denied") return BY_TYPE[failure.type];
  return problem("denied", "An admission rule denied the request", {
    remedy: `Change the manifest to satisfy the ${failure.by} ${failure.name}, or ask whoever runs it.`,
  });
}

const BY_TYPE = {
  unreachable: problem("cluster-unreachable", "The cluster cannot be reached", {
    remedy: "Check that it is running, that the context is the one you mean, and any VPN or proxy.",
  }),
  certificate: problem("bad-certificate", "The server's certificate is not trusted", {
    remedy:
      "Fetch the kubeconfig again, or correct its certificate-authority or tls-server-name. If only the system trusts the authority, set NODE_EXTRA_CA_CERTS to its file.",
  }),
  unauthorized: problem("unauthorized", "Not logged in to the cluster", {
    remedy: "Log in again, or renew the credentials in the kubeconfig.",
  }),
  "webhook-unreachable": problem("webhook-unreachable", "The cluster cannot call a webhook", {
    remedy: "Get the webhook's Service and pods running, or remove its configuration if it is left over.",
  }),
  "namespace-terminating": problem("namespace-terminating", "The Namespace is being deleted", {
    remedy: "Deploy again once it is gone. If it stays, its conditions say what holds it.",
  }),
  "already-exists": problem("already-exists", "The object exists already", {
    remedy: [{ name: "runAgain" }, ", to plan against it."],
  }),
  conflict: problem("write-conflict", "The object changed while it was being written", {
    remedy: [{ name: "runAgain" }, "."],
  }),
  "field-conflict": problem("field-conflict", "Another field manager owns fields that the manifest sets", {
    remedy: ["Drop the field from the manifest", [", or set ", { name: "onConflict" }, " to take or yield"], "."],
  }),
  invalid: problem("invalid-object", "The server rejected the object", { remedy: "Correct the fields it names." }),
  malformed: problem("schema-mismatch", "The object does not fit its schema", {
    remedy: [
      "Check the field's spelling, type and indentation. `kubectl explain` lists a kind's fields.",
      [" To have unknown fields dropped, ", { set: { validate: "warn" } }, "."],
    ],
  }),
  "too-large": problem("object-too-large", "The object is too large for the cluster", {
    remedy: "Split it, or keep the data outside the cluster. The usual limit is 1.5 MiB.",
  }),
  expired: problem("read-expired", "The server no longer has the version being read", {
    remedy: [{ name: "runAgain" }, "."],
  }),
  unavailable: problem("server-unavailable", "The server is overloaded or failing", {
    remedy: "Try again later. If only one API group fails, check its APIService.",
  }),
  other: problem("request-failed", "The request failed", {
    remedy: [{ name: "debug" }, " to see which request it was."],
  }),
};

const FORBIDDEN = {
  rbac: problem("forbidden", "A permission is missing", {
    remedy: "Ask for a role that grants it. `kubectl auth can-i --list` shows what you may do.",
  }),
  quota: problem("quota-exceeded", "A resource quota does not allow the object", {
    remedy: "Set or lower what the object asks for, or have the Namespace's ResourceQuota raised.",
  }),
  admission: problem("not-admitted", "The server does not admit the request", {
    remedy: "Change the manifest, or the setting of the cluster that the message names.",
  }),
};

const NOT_FOUND = {
  object: problem("object-not-found", "The object does not exist", {
    remedy: "Check its name. If it was deleted meanwhile, run the command again.",
  }),
  namespace: problem("namespace-not-found", "The Namespace does not exist", {
    remedy: "Add it to the manifests, or create it first.",
  }),
  kind: problem("not-served", "The server does not serve this API", {
    remedy: "Check the apiVersion and that its CRD is installed. If every request fails, check the server's URL.",
  }),
};
