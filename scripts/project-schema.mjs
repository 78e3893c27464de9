// Writes schemas/project.schema.json from the schema that davit checks projects with.
import { writeFileSync } from "node:fs";
import { toJsonSchema } from "@valibot/to-json-schema";
import { build } from "rolldown";

const { output } = await build({ input: "src/project/schema.ts", write: false, output: { codeSplitting: false } });
const { PROJECT_SCHEMA } = await import(`data:text/javascript,${encodeURIComponent(output[0].code)}`);
writeFileSync("schemas/project.schema.json", `${JSON.stringify(toJsonSchema(PROJECT_SCHEMA), null, 2)}\n`);
