import { decodeText } from "../manifests/encoding.js";
import { LIMITS, tooLarge } from "../manifests/limits.js";
import { parseGradually } from "../manifests/parse.js";
import { DavitError, type Source } from "../model/diagnostic.js";
import type { RenderEnvironment } from "./environment.js";
import { concat, type Rendered } from "./result.js";
import { decryptIfEncrypted } from "./sops/detect.js";
import type { ReferenceLocator } from "./variables/template.js";

/** Turns the bytes of a file or a stream into documents. It decrypts them first, if SOPS encrypted them. */
export async function parseBytes(stored: Uint8Array, name: string, env: RenderEnvironment): Promise<Rendered> {
  if (stored.length > LIMITS.sourceBytes) throw new DavitError(tooLarge(name));
  const { bytes, hidden, storedLine } = await decryptIfEncrypted(stored, name, env);
  const parsed = await parseText(decodeText(bytes, name), name, env);
  if (!storedLine) return parsed;
  const move = <T extends { source?: Source }>(each: T): T =>
    each.source ? { ...each, source: { file: name, line: storedLine(each.source.line) } } : each;
  return concat([
    { ...parsed, documents: parsed.documents.map(move), diagnostics: parsed.diagnostics.map(move) },
    { hidden },
  ]);
}

/** Parses manifests, and substitutes the environment's variables if it has any. */
export async function parseText(
  text: string,
  name: string,
  env: RenderEnvironment,
  locate: ReferenceLocator = (_, parsed) => parsed,
): Promise<Rendered> {
  env.onInput?.();
  const parse = (source: string) => parseGradually(source, name, env.parseBudget, env.signal);
  if (!env.variables) return parse(text);
  const template = new (await import("./variables/template.js")).Template(text);
  return template.fill(await parse(template.text), env.variables, locate);
}
