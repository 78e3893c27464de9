// Collects the licences of the packages that are in a bundle.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const LICENSE_FILE = /^(licen[cs]e|copying|notice)/i;
const PACKAGE_DIRECTORY = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;

const manifestOf = (directory) => JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));

/** Returns the directories of the packages that these bundled files belong to. */
function bundledPackages(modules) {
  const packages = new Set(modules.flatMap((path) => PACKAGE_DIRECTORY.exec(path) ?? []));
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

export function thirdPartyLicenses(modules) {
  return [...new Set(bundledPackages(modules).map(sectionOf))].sort().join("");
}
