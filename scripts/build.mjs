// Bundles the command and the library into dist/, or into the directory given as the argument.
//
//     davit.js             starts the command (src/cli/main.ts)
//     command/main.cjs     is what a plain deploy needs, and command/main-*.bytecode is the same, compiled
//     command/*.cjs        are the rest of the command, which main.cjs loads when it needs them
//     index.js, chunks/    are the library
//     THIRD-PARTY-LICENSES has the licences of the bundled packages, which users get in no other way
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { build } from "rolldown";
import { thirdPartyLicenses } from "./licenses.mjs";
import { makeTypesSelfContained } from "./types.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const outdir = resolve(process.argv[2] ?? join(root, "dist"));

const bundledModules = [];

/** Each dynamic import becomes a chunk, so a program loads only what it uses. */
async function bundle(input, output, preserveEntrySignatures = "strict") {
  const built = await build({
    cwd: root,
    input,
    platform: "node",
    external: ["@kubernetes/client-node"],
    preserveEntrySignatures,
    transform: { target: "node20.19", define: { DAVIT_VERSION: JSON.stringify(version) } },
    // Unlike a `const`, a `var` is not checked for initialisation at each use.
    output: { dir: outdir, comments: { jsdoc: false }, topLevelVar: true, ...output },
  });
  bundledModules.push(...built.output.flatMap(({ moduleIds = [] }) => moduleIds));
}

/** Keeps all that the entry imports statically in one file, even what other chunks use too. */
const staticImports = (name) => ({ groups: [{ name, tags: ["$initial"] }] });

function buildLibrary() {
  const output = { format: "esm", chunkFileNames: "chunks/[name]-[hash].js", codeSplitting: staticImports("engine") };
  return bundle({ index: "src/index.ts" }, output);
}

async function buildCommand() {
  await bundle(
    { main: "src/cli/run.ts" },
    {
      dir: join(outdir, "command"),
      format: "cjs",
      entryFileNames: "[name].cjs",
      chunkFileNames: "[name]-[hash].cjs",
      codeSplitting: staticImports("main"),
      // A script that comes from bytecode cannot call import().
      dynamicImportInCjs: false,
      postBanner: '(function (module, exports, require) {"use strict";',
      postFooter: "})",
    },
    // The other scripts import from main.cjs itself, so that no further file has to be read at the start.
    "allow-extension",
  );
  await bundle({ davit: "src/cli/main.ts" }, { format: "esm" });
  chmodSync(join(outdir, "davit.js"), 0o755);
}

/** Compiles every function now. V8 would otherwise leave each until its first call. */
function compileCommand() {
  setFlagsFromString("--no-lazy");
  const source = readFileSync(join(outdir, "command/main.cjs"), "utf8");
  const script = new Script(source, { filename: "davit/main.cjs" });
  // V8 accepts bytecode only under the flags that were set when it was saved.
  setFlagsFromString("--lazy");
  const node = [process.version, process.platform, process.arch, statSync(process.execPath).size].join("-");
  writeFileSync(join(outdir, `command/main-${node}.bytecode`), script.createCachedData());
}

if (!process.argv[2]) rmSync(outdir, { recursive: true, force: true });
await Promise.all([buildLibrary(), buildCommand()]);
compileCommand();
writeFileSync(join(outdir, "THIRD-PARTY-LICENSES"), thirdPartyLicenses(bundledModules));

if (!process.argv[2]) {
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const flags = ["--noEmit", "false", "--emitDeclarationOnly", "--outDir", join(outdir, "types")];
  execFileSync(process.execPath, [tsc, ...flags], { cwd: root, stdio: "inherit" });
  makeTypesSelfContained(root, join(outdir, "types"));
}
