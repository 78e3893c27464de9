// Builds davit as one executable, which is a copy of Node with the command inside. It goes into release/, or into the
// directory given as the argument, with its licences and checksums.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { licenseSection } from "./licenses.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const outdir = resolve(process.argv[2] ?? join(root, "release"));

const run = (program, args) => execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** The builds of conda, Homebrew and most distributions load parts of Node from libraries, which a user would lack. */
function isSelfContained(node) {
  const variables = JSON.parse(run(node, ["--print", "JSON.stringify(process.config.variables)"]));
  const shares = Object.entries(variables).some(([name, value]) => name.startsWith("node_shared") && value === true);
  return variables.single_executable_application && !shares;
}

function findNode() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "node"));
  const node = [process.execPath, ...onPath].filter(existsSync).find(isSelfContained);
  return node
    ? realpathSync(node)
    : fail("No Node on PATH can be made into one file. Put an official build from nodejs.org there.");
}

function licenseOf(node) {
  const places = ["../LICENSE", "../share/doc/nodejs/LICENSE"].map((path) => join(dirname(node), path));
  const texts = places.filter(existsSync).map((path) => readFileSync(path, "utf8"));
  return (
    texts.find((text) => text.startsWith("Node.js is licensed")) ??
    fail(`The executable must carry Node's licence, which is not in ${places.join(" or ")}.`)
  );
}

/** Returns the path of what goes into Node. Bytecode suits only the Node that made it, so `node` builds it. */
async function buildBlob(node, work) {
  run(node, [join(root, "scripts/build.mjs"), work]);
  const main = join(work, "executable.cjs");
  await build({
    input: join(root, "src/cli/bundle/executable.ts"),
    platform: "node",
    transform: { define: { DAVIT_VERSION: JSON.stringify(version) } },
    output: { file: main, format: "cjs" },
  });
  const assets = Object.fromEntries(
    readdirSync(join(work, "command")).map((file) => [
      file.endsWith(".bytecode") ? "main.bytecode" : file,
      join(work, "command", file),
    ]),
  );
  const [config, output] = [join(work, "sea.json"), join(work, "sea.blob")];
  writeFileSync(config, JSON.stringify({ main, output, assets, disableExperimentalSEAWarning: true }));
  run(node, ["--experimental-sea-config", config]);
  return output;
}

function writeExecutable(node, blob, path) {
  const isMac = process.platform === "darwin";
  copyFileSync(node, path);
  chmodSync(path, 0o755);
  if (isMac) run("codesign", ["--remove-signature", path]);
  const postject = join(root, "node_modules/postject/dist/cli.js");
  const flags = [
    "--sentinel-fuse",
    "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2",
    "--macho-segment-name",
    "NODE_SEA",
  ];
  run(process.execPath, [postject, path, "NODE_SEA_BLOB", blob, ...flags]);
  // macOS on arm64 runs no unsigned code. This signature is ad hoc, so it needs no certificate.
  if (isMac) run("codesign", ["--sign", "-", path]);
}

if (process.platform === "win32") fail("There is no executable for Windows. Build and run the Linux one in WSL.");

const node = findNode();
const nodeVersion = run(node, ["--version"]);
const nodeLicense = licenseSection(`Node.js ${nodeVersion}`, licenseOf(node));
const work = mkdtempSync(join(tmpdir(), "davit-package-"));
process.on("exit", () => rmSync(work, { recursive: true, force: true }));

const blob = await buildBlob(node, work);
writeExecutable(node, blob, join(work, "davit"));
const files = {
  davit: readFileSync(join(work, "davit")),
  LICENSE: readFileSync(join(root, "LICENSE")),
  "THIRD-PARTY-LICENSES": readFileSync(join(work, "THIRD-PARTY-LICENSES"), "utf8") + nodeLicense,
};
const sha256 = (content) => createHash("sha256").update(content).digest("hex");
files.SHA256SUMS = Object.entries(files)
  .map(([name, content]) => `${sha256(content)}  ${name}\n`)
  .join("");

mkdirSync(outdir, { recursive: true });
for (const [name, content] of Object.entries(files)) {
  // An executable that is running can be removed, but not overwritten.
  rmSync(join(outdir, name), { force: true });
  writeFileSync(join(outdir, name), content, { mode: name === "davit" ? 0o755 : 0o644 });
}
console.log(`Built ${join(outdir, "davit")}, which holds davit ${version} and Node ${nodeVersion}.`);
