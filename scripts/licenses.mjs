// Collects the licences of the packages that are in a bundle.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";

const LICENSE_FILE = /^(licen[cs]e|copying|notice)/i;
/** The bundler heads the code of each module with its path. */
const MODULE_HEADING = /^\/\/ (.*node_modules\/(?:@[^/\n]+\/)?[^/\n]+)\//gm;

const manifestOf = (directory) => JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));

/** Returns the directories of the packages whose code is in the scripts under `built`. */
function bundledPackages(root, built) {
  const directories = readdirSync(built, { recursive: true })
    .filter((file) => /\.c?js$/.test(file))
    .flatMap((file) => [...readFileSync(join(built, file), "utf8").matchAll(MODULE_HEADING)]);
  if (directories.length === 0) throw new Error(`The scripts in ${built} name no package. Were they minified?`);
  const packages = new Set(directories.map(([, directory]) => resolve(root, directory)));
  // Some packages, such as tar, are bundles themselves, in which the bundler cannot see their dependencies.
  for (const directory of packages) {
    const { paths } = createRequire(join(directory, "package.json")).resolve;
    for (const name of Object.keys(manifestOf(directory).dependencies ?? {})) {
      const candidates = paths(`${name}/package.json`).map((folder) => join(folder, name));
      packages.add(candidates.find(existsSync));
    }
  }
  return [...packages];
}

export function licenseSection(title, text) {
  return `${"=".repeat(80)}\n${title}\n${"=".repeat(80)}\n\n${text.trim()}\n\n`;
}

function sectionOf(directory) {
  const { name, version, license } = manifestOf(directory);
  const files = readdirSync(directory).filter((file) => LICENSE_FILE.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, but ${directory} has no licence file.`);
  const texts = files.sort().map((file) => readFileSync(join(directory, file), "utf8").trim());
  return licenseSection(`${name} ${version} (${license})`, texts.join("\n\n"));
}

export function thirdPartyLicenses(root, built) {
  return [...new Set(bundledPackages(root, built).map(sectionOf))].sort().join("");
}
