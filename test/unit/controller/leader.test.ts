import { EventEmitter } from "node:events";
import { expect, test } from "vitest";
import { announceArtifacts } from "../../../src/controller/leader.js";

const source = (name: string, artifact?: object) => ({
  apiVersion: "source.toolkit.fluxcd.io/v1",
  kind: "Bucket",
  metadata: { namespace: "apps", name },
  status: { artifact },
});
const published = source("repo", { url: "http://127.0.0.1/a.tar.gz", revision: "two" });

test.each([
  [{ type: "changed", object: published }, ["artifact apps Bucket repo: two"]],
  [{ type: "listed", objects: [source("empty"), published] }, ["artifact apps Bucket repo: two"]],
  [{ type: "deleted", object: published }, []],
])("an artifact is announced whether a watch or a list finds it: %#", (event, expected) => {
  const announced = [];
  const revisions = new EventEmitter().on("resolved", (id, { revision }) => announced.push(`${id}: ${revision}`));
  announceArtifacts({ revisions }, event);
  expect(announced).toEqual(expected);
});
