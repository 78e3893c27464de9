import type { Command } from "commander";
import { render } from "../../index.js";
import { diagnosticLines } from "../../views/diagnostics.js";
import { jsonLine } from "../../views/json.js";
import { addCommand } from "../command.js";
import { type Flags, inputOf } from "../flags.js";
import { defaultNamespace } from "../offline.js";
import { formatOption, inputOptions, option } from "../options.js";
import { stderr, stdout } from "../terminal/output.js";

export function addRender(program: Command): void {
  addCommand<Flags & { showSecrets?: boolean }>(program, {
    usage: "render",
    summary: "Print the objects that would be deployed",
    description: "It needs no cluster.",
    options: [
      option("-a, --app <name>", "the app's name, which is also a chart's release name").helpGroup("App:"),
      inputOptions(),
      formatOption("yaml", "json"),
      option("--show-secrets", "print Secret values and all that was decrypted").helpGroup("Output:"),
    ],
    common: ["--file", "--kustomize", "--chart", "--values", "--env", "--namespace", "--app"],
    examples: [
      "davit render -k overlays/prod --image registry.example/shop=registry.example/shop:1.4",
      "davit render -f manifests/ --vars prod.env --show-secrets | kubeconform",
    ],
    async run(flags, context) {
      const request = { ...inputOf(flags), app: flags.app, showSecrets: flags.showSecrets, signal: context.signal };
      const { objects, diagnostics } = await render({ ...request, namespace: await defaultNamespace(flags) });
      stderr.print(diagnosticLines(diagnostics));
      if (flags.output === "json") stdout.write(jsonLine({ apiVersion: "v1", kind: "List", items: objects }));
      else stdout.write((await import("../../views/manifests.js")).manifestStream(objects));
      return 0;
    },
  });
}
