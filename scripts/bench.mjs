// Compiles the benchmark, which shares the sandbox's code, and runs it.
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

const root = fileURLToPath(new URL("..", import.meta.url));
const outfile = new URL("../node_modules/.cache/davit-bench/main.mjs", import.meta.url);
await build({
  cwd: root,
  input: "./bench/main.ts",
  platform: "node",
  external: /^[\w@]/,
  output: { file: fileURLToPath(outfile), format: "esm", codeSplitting: false },
});
process.chdir(root);
await import(outfile);
