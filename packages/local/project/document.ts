import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument as parseYaml } from "yaml";
import type * as z from "zod";
import { type Bounds, checkShape, parseDocument } from "../../core/schema/parse.ts";
import { formatPath, type Issue, messageOf, StepwellError } from "../../core/values/errors.ts";
import { parseAnswer } from "../../core/values/json.ts";
import { numberOrDigits } from "../../core/values/whole.ts";
import { checkFlood, checkTree, explainSyntax, type Mistake } from "./syntax.ts";
import { readText, shortPath } from "./text.ts";

/** A YAML or JSON file, and the way back from a field to the line that it was written on. */
export interface Source {
  file: string;
  value: unknown;
  /** Undefined for large data. */
  lineOf(path: Issue["path"]): number | undefined;
}

/** Says which file holds a field of a request or a host, and under what path. */
export type Origin = (path: Issue["path"]) => { source: Source; path: Issue["path"] } | undefined;

export const isDocumentName = (name: string): boolean => /\.(ya?ml|json)$/i.test(name);

/** Past this length, JSON is read by the native parser, which is far faster but knows no lines. */
const LARGE_JSON_LENGTH = 100_000;

export function readSource(file: string): Source {
  // YAML and JSON both take a lone CR for a line break, and the parser does not.
  const text = readText(file).replace(/\r\n?/g, "\n");
  const value = text.length > LARGE_JSON_LENGTH ? parseAnswer(text) : undefined;
  if (value === undefined) return parseText(file, text);
  const problem = checkShape(value, { maxNodes: Number.POSITIVE_INFINITY });
  if (problem) throw located("FILE_INVALID", [{ ...problem, file }]);
  let lined: Source | undefined;
  const lineOf = (path: Issue["path"]): number | undefined => {
    if (checkShape(value)) return undefined;
    lined ??= parseText(file, text);
    return lined.lineOf(path);
  };
  return { file, value, lineOf };
}

function parseText(file: string, text: string): Source {
  const isJson = /\.json$/i.test(file);
  const lines = new LineCounter();
  const lineAt = (offset: number): number => Math.max(1, lines.linePos(offset).line);
  const refuse = ({ offset, message }: Mistake): StepwellError =>
    located("FILE_INVALID", [{ file, line: lineAt(offset), path: [], message }]);

  const flood = checkFlood(text);
  if (flood) throw refuse(flood);
  const tree = parseYaml(text, {
    lineCounter: lines,
    schema: isJson ? "json" : "core",
    merge: true,
    intAsBigInt: true,
    prettyErrors: false,
    resolveKnownTags: false,
    // checkTree finds repeated keys in linear time.
    uniqueKeys: false,
  });
  const complaint = tree.errors[0] ?? tree.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  const mistake = complaint ? explainSyntax(complaint, text, isJson) : checkTree(tree.contents);
  if (mistake) throw refuse(mistake);
  try {
    const reviver = (_: unknown, value: unknown): unknown =>
      typeof value === "bigint" ? numberOrDigits(String(value)) : value;
    return { file, value: tree.toJS({ maxAliasCount: -1, reviver }), lineOf: (path) => lineAt(offsetOf(tree, path)) };
  } catch (error) {
    throw refuse({ offset: Math.max(0, text.indexOf("<<")), message: messageOf(error) });
  }
}

/** Where the field was written, or else its nearest ancestor that was. */
function offsetOf(tree: Document, path: Issue["path"]): number {
  const resolve = (node: unknown): unknown => (isAlias(node) ? node.resolve(tree) : node);
  const find = (parent: unknown, key: string | number): { key: unknown; value: unknown } | undefined => {
    const node = resolve(parent);
    if (isSeq(node)) return { key: node.items[Number(key)], value: node.items[Number(key)] };
    if (!isMap(node)) return undefined;
    const named = (name: string) => node.items.filter((pair) => isScalar(pair.key) && pair.key.source === name);
    const merged = named("<<").flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
    return named(String(key))[0] ?? merged.map((base) => find(base, key)).find(Boolean);
  };

  let node: unknown = tree.contents;
  let offset = tree.contents?.range?.[0] ?? 0;
  for (const key of path) {
    const found = find(node, key);
    if (!isNode(found?.key)) break;
    offset = found.key.range?.[0] ?? offset;
    node = found.value;
  }
  return offset;
}

function located(code: string, issues: (Issue & { file?: string; line?: number })[]): StepwellError {
  const lines = issues.map(({ file, line, path, message }) =>
    [file && shortPath(file) + (line ? `:${line}` : ""), formatPath(path), message].filter(Boolean).join(": "),
  );
  return new StepwellError("invalid", code, lines.join("\n"), { issues });
}

/** The same error, with a file and a line for each issue whose origin is known. Other errors pass through. */
export function locate(error: unknown, origin: Origin): unknown {
  if (!(error instanceof StepwellError) || !Array.isArray(error.details?.issues)) return error;
  const issues = (error.details.issues as (Issue & { file?: string })[]).map((issue) => {
    const found = issue.file === undefined ? origin(issue.path) : undefined;
    if (!found) return issue;
    return { ...issue, file: found.source.file, line: found.source.lineOf(found.path), path: found.path };
  });
  return located(error.code, issues);
}

export function parseSource<T>(source: Source, schema: z.ZodType<T>, code: string, bounds?: Bounds): T {
  if (source.value === null) {
    throw located(code, [{ file: source.file, line: 1, path: [], message: "The file is empty. Write its fields" }]);
  }
  try {
    return parseDocument(schema, source.value, code, bounds);
  } catch (error) {
    throw locate(error, (path) => ({ source, path }));
  }
}
