import { DavitError, type Diagnostic, problem } from "../model/diagnostic.js";

const withDetail = (diagnostic: Diagnostic) => (detail: string) => new DavitError({ ...diagnostic, detail });

export const fetchFailed = withDetail(
  problem("source-unavailable", "The source could not be fetched", {
    remedy: "Check the source's address, ref and credentials. Nothing is applied or pruned until it can be fetched.",
  }),
);

export const outsideSource = withDetail(
  problem("outside-source", "The source refers to something outside itself", {
    remedy: "Copy what it needs into the repository, and refer to that by a relative path.",
  }),
);

export const sourceTooLarge = withDetail(
  problem("source-too-large", "The source is larger than the controller accepts", {
    remedy: "Split it up, or raise the controller's --max-source-size or --max-manifest-size.",
  }),
);

export const buildFailed = withDetail(
  problem("source-build-failed", "The source's manifests could not be built", {
    remedy: "Correct the source, or the paths that point into it. Nothing is applied or pruned until it builds.",
  }),
);

export const artifactUnverified = withDetail(
  problem("artifact-unverified", "The artifact does not match its digest", {
    remedy: "Have the source's controller publish the artifact again.",
  }),
);

export const unusableSecret = withDetail(
  problem("source-credentials", "The source's credentials cannot be used", {
    remedy:
      "In the App's Namespace, give the Secret username and password, or bearerToken; for SSH, identity and known_hosts.",
  }),
);
