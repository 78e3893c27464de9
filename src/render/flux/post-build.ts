// Flux substitutes in the YAML text of each built object and parses that again, so a value may change a field's type.
import { DavitError, type Diagnostic, type Document, problem, warning } from "../../model/diagnostic.js";
import { refOf } from "../../model/object.js";
import type { FluxBuild } from "../../spec/flux/types.js";
import type { RenderEnvironment, Variable, Variables } from "../environment.js";
import type { Rendered } from "../result.js";
import type { ReferenceLocator } from "../variables/template.js";
import { envsubst, SubstitutionError } from "./envsubst.js";
import { parseBuilt } from "./parse-built.js";

const EXEMPTION = "kustomize.toolkit.fluxcd.io/substitute";
const VARIABLE_NAME = /^[A-Za-z_]\w*$/;

/** kustomize takes the quotes off `"${NAME}"` before the variable is substituted. */
export const QUOTE_VARIABLE = `If it is a variable, write \${quote}\${NAME}\${quote}, and define quote as '"' in postBuild.`;

/** Returns undefined if nothing is to be substituted, so that even `$$` stays. Throws `DavitError`. */
export function postBuildVariables({ postBuild }: FluxBuild, env: RenderEnvironment): Variables | undefined {
  if (!postBuild) return undefined;
  const inline = Object.entries(postBuild.substitute).map(([name, value]): [string, Variable] => [name, { value }]);
  const all = [...(env.variables ?? []), ...inline];
  const bad = all.find(([name]) => !VARIABLE_NAME.test(name));
  if (bad) {
    const detail = `${JSON.stringify(bad[0])} cannot be a variable of postBuild.`;
    const remedy = "Give it a name of letters, digits and _ that does not start with a digit.";
    throw new DavitError(problem("invalid-variable", "A variable is not valid", { detail, remedy }));
  }
  if (all.length === 0 && !postBuild.always) return undefined;
  return new Map(all.map(([name, variable]) => [name, { ...variable, value: variable.value.replaceAll("\n", "") }]));
}

export interface PostBuildContext {
  readonly variables: Variables;
  readonly strict: boolean;
  readonly env: RenderEnvironment;
  readonly locate: ReferenceLocator;
}

/** Tells whether `substitute` parses the object anew. `text` is the YAML that it was parsed from. */
export function takesVariables(text: string, { object: { metadata } }: Document): boolean {
  const isExempt = [metadata.labels, metadata.annotations].some((map) => map?.[EXEMPTION] === "disabled");
  return !isExempt && /\$[${]/.test(text);
}

/** `text` is the YAML that `document` was parsed from. */
export function substitute(text: string, document: Document, context: PostBuildContext): Rendered {
  const { variables, strict, env, locate } = context;
  const { object, source } = document;
  if (!takesVariables(text, document)) return { documents: [document], diagnostics: [] };
  const missing = new Set<string>();
  const hidden = new Set<string>();
  const ref = refOf(object);
  let filled: string;
  try {
    filled = envsubst(text, {
      get(name, hasDefault) {
        if (!variables.has(name) && !hasDefault) missing.add(name);
        return variables.get(name)?.value ?? "";
      },
      onResult(name, result) {
        const { isSecret, value } = variables.get(name) ?? {};
        // The parser takes the quotes and the space off a value, so what lands in the object may be shorter.
        if (isSecret && value) for (const each of [result, unquoted(result)]) if (each) hidden.add(each);
      },
    });
  } catch (error) {
    if (!(error instanceof SubstitutionError)) throw error;
    const remedy = `Double the dollar to keep the text, or annotate the object ${EXEMPTION}: disabled.`;
    const particulars = { detail: error.message, remedy, ref, source };
    return {
      documents: [],
      diagnostics: [problem("invalid-substitution", "A variable cannot be substituted", particulars)],
    };
  }
  const undefinedVariable = (name: string): Diagnostic => {
    const remedy = VARIABLE_NAME.test(name)
      ? `Define it in postBuild, give it a default as \${${name}:=value}, or write $\${${name}} to keep the text.`
      : `Write $\${${name}} to keep the text.`;
    const particulars = { detail: name, remedy, ref, source: locate(name, source, document) };
    return strict
      ? problem("undefined-variable", "A variable is not defined", particulars)
      : warning("empty-variable", "A variable is not defined, so it is empty", particulars);
  };
  const parsed = parseBuilt(filled, source.file, env.parseBudget);
  const afterwards = (each: Diagnostic): Diagnostic => ({
    ...each,
    ref,
    source,
    detail: `${each.detail}, once its variables are substituted`,
    ...(each.detail?.endsWith("must be a string") && {
      remedy: `${each.remedy} ${QUOTE_VARIABLE}`,
    }),
  });
  return {
    documents: parsed.documents.map((each) => ({ object: each.object, source })),
    diagnostics: [...[...missing].map(undefinedVariable), ...parsed.diagnostics.map(afterwards)],
    hidden: [...hidden],
  };
}

const unquoted = (text: string): string => text.trim().replace(/^(["'])(.*)\1$/s, "$2");
