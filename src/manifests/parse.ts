import { setImmediate as yieldToEvents } from "node:timers/promises";
import { type Diagnostic, problem, type Source, warning } from "../model/diagnostic.js";
import type { Json } from "../model/json.js";
import { collect, type Manifests } from "./documents.js";
import { parseSlice, sliceJson } from "./json-stream.js";
import { isSpent, LIMITS, newParseBudget, overLimit, type ParseBudget, tooLarge } from "./limits.js";
import { lineFinder, namesObjectType, type ParsedValue, ParseError, type RepeatedKey } from "./syntax.js";
import { parseYaml } from "./yaml.js";

/** Documents are parsed in batches of about this size, because all the events of a batch are in memory at once. */
const BATCH_BYTES = 8 * 2 ** 10;
/** Matches a line that starts JSON, which has a faster parser, or a `---#`, which only kubectl takes for a separator. */
const NOT_FOR_ONE_PASS = /^(\{|---#)/m;

/** Parses YAML or JSON. After a bad document it goes on, so that the problems of the others are reported too. */
export function parseDocuments(raw: string, file: string, budget = newParseBudget()): Manifests {
  const steps = parseInSteps(raw, file, budget);
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

/** Is like `parseDocuments`, but lets other work run between batches of documents, and an abort end it there. */
export async function parseGradually(
  raw: string,
  file: string,
  budget = newParseBudget(),
  signal?: AbortSignal,
): Promise<Manifests> {
  const steps = parseInSteps(raw, file, budget);
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    await yieldToEvents();
    signal?.throwIfAborted();
  }
}

function* parseInSteps(raw: string, file: string, budget: ParseBudget): Generator<void, Manifests> {
  if (raw.length > LIMITS.sourceBytes) return { documents: [], diagnostics: [tooLarge(file)] };
  const text = normalize(raw);
  const result: Manifests = { documents: [], diagnostics: [] };
  const add = (firstLine: number, parse: () => ParsedValue[]): void => {
    try {
      for (const { value, line, itemLines, repeatedKeys = [] } of parse()) {
        // Two objects that have run together repeat many keys, and one error explains them all.
        const joined = repeatedKeys.filter(namesObjectType);
        for (const repeat of joined.length > 0 ? joined : repeatedKeys) {
          result.diagnostics.push(explainRepeat(repeat, file, firstLine));
        }
        const absolute = itemLines.map((item) => firstLine + item);
        collect(result, value, { file, line: firstLine + line }, absolute);
      }
    } catch (error) {
      if (!(error instanceof ParseError)) throw error;
      result.diagnostics.push(explain(error, { file, line: firstLine + error.line }));
    }
  };

  const isOver = () => isSpent(budget) || result.diagnostics.length >= LIMITS.errors;
  const addOneByOne = (batch: Chunk): void => {
    for (const chunk of splitDocuments(batch)) {
      const slices = sliceJson(chunk.text);
      if (!slices) add(chunk.line, () => parseYaml(chunk.text, budget));
      for (const slice of slices ?? []) {
        add(chunk.line + slice.line, () => {
          const parsed = parseSlice(slice, budget);
          return parsed ? [parsed] : parseYaml(slice.text, budget);
        });
        if (isOver()) return;
      }
      if (isOver()) return;
    }
  };

  for (const batch of splitBatches(text)) {
    if (batch.line > 1) yield;
    const all = parseInOnePass(batch.text, budget);
    if (all instanceof ParseError) result.diagnostics.push(explain(all, { file, line: batch.line + all.line }));
    else if (all) add(batch.line, () => all);
    else addOneByOne(batch);
    if (isOver()) break;
  }
  return result;
}

/**
 * One pass is about twice as fast as one for each document. Returns undefined, and spends nothing, unless the text is
 * standard YAML. Returns the error if a lone document uses the budget up, since a second attempt would only do so again.
 */
function parseInOnePass(text: string, budget: ParseBudget): ParsedValue[] | ParseError | undefined {
  if (NOT_FOR_ONE_PASS.test(text)) return undefined;
  const before = { ...budget };
  try {
    return parseYaml(text, budget, { lenient: false });
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    if (budget.values > LIMITS.values && !text.includes("\n---")) return error;
    Object.assign(budget, before);
    return undefined;
  }
}

/** Reads one YAML or JSON document of any shape, or null from an empty one. Errors never quote the text. */
export function parseYamlValue(text: string): Json {
  try {
    const [first, second] = parseYaml(normalize(text), newParseBudget()).filter(({ value }) => value !== null);
    if (second) throw new ParseError("there is more than one document", second.line);
    return first ? first.value : null;
  } catch (error) {
    throw error instanceof ParseError ? new Error(`line ${error.line + 1}: ${error.message}`) : error;
  }
}

/** Files that were joined with `cat` have byte order marks in the middle. */
function normalize(text: string): string {
  const clean = text.replace(/\r\n?/g, "\n").replace(/(?<![^\n])\uFEFF+/g, "");
  return clean.endsWith("\n") ? clean : `${clean}\n`;
}

/** A part of a file, and the line on which it starts. Lines count from 1. */
interface Chunk {
  readonly text: string;
  readonly line: number;
}

/** YAML allows `---` at the start of a line only between documents. */
const SEPARATOR = /(?<![^\n])---(?=[ \t\n#])[ \t]*/g;

/** Matches a separator, the line that ends a document, or a directive. */
const MARKER = /(?<![^\n])(?:---(?=[ \t\n#])|\.\.\.(?:[ \t]+(?:#.*)?)?\n|%(?:YAML|TAG) )/g;

/** Finds where each document ends. Directives belong to the document after them, so their `---` ends nothing. */
function* documentEnds(text: string): Generator<number> {
  let [mayHaveDirectives, hasDirectives] = [true, false];
  for (const { 0: marker, index } of text.matchAll(MARKER)) {
    if (marker.startsWith("%")) {
      hasDirectives = mayHaveDirectives;
      continue;
    }
    const isEnd = marker !== "---";
    if (isEnd) yield index + marker.length;
    else if (!hasDirectives) yield index;
    [mayHaveDirectives, hasDirectives] = [isEnd, false];
  }
  yield text.length;
}

/** A long document gets a batch of its own, because a batch that passes a limit is parsed again unless it has only one. */
function* splitBatches(text: string): Generator<Chunk> {
  const lineAt = lineFinder(text);
  let [start, end] = [0, 0];
  const batch = (): Chunk => ({ text: text.slice(start, end), line: lineAt(start) + 1 });
  for (const next of documentEnds(text)) {
    if (end > start && next - start > BATCH_BYTES) {
      yield batch();
      start = end;
    }
    end = next;
  }
  yield batch();
}

function* splitDocuments({ text, line }: Chunk): Generator<Chunk> {
  const lineAt = lineFinder(text);
  const cut = (start: number, end: number) => ({
    text: withoutDirectives(text.slice(start, end)),
    line: line + lineAt(start),
  });
  let start = 0;
  for (const marker of text.matchAll(SEPARATOR)) {
    yield cut(start, marker.index);
    start = marker.index + marker[0].length;
  }
  yield cut(start, text.length);
}

/** A `%YAML` line belongs to the `---` after it, and changes nothing here. */
function withoutDirectives(text: string): string {
  return text.includes("%YAML") ? text.replace(/(?<![^\n])%YAML +1\.[12] *(#.*)?\n$/, "") : text;
}

function explainRepeat(repeat: RepeatedKey, file: string, start: number): Diagnostic {
  const source = { file, line: start + repeat.line };
  // A key with other characters may be a Secret's value that was typed in the wrong place.
  const key = /^[\w./-]{1,100}$/.test(repeat.key) ? `The key ${repeat.key}` : "A key";
  const detail = `${key} is on line ${start + repeat.firstLine}, and again on line ${source.line}.`;
  if (namesObjectType(repeat)) {
    const remedy =
      repeat.within === "item"
        ? "Start each item of the list with a dash."
        : "Put a line with --- between the objects.";
    return problem("repeated-kind", "A document has a second kind or apiVersion", { detail, source, remedy });
  }
  if (repeat.within === "document") {
    const remedy = "Merge the two. If a second object starts here, put a line with --- before it.";
    return warning("missing-separator", "A top-level key is repeated, so only its last value counts", {
      detail,
      source,
      remedy,
    });
  }
  const remedy = "Remove one of the two, or merge them.";
  return warning("repeated-key", "A key is repeated, so only its last value counts", { detail, source, remedy });
}

function explain(error: ParseError, source: Source): Diagnostic {
  if (error.overLimit) return overLimit(error.message, source);
  return problem("invalid-syntax", "Not valid YAML or JSON", {
    detail: error.message,
    source,
    remedy: "Correct this line, or the one before it. The text is not shown, as it may hold a secret.",
  });
}
