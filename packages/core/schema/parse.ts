import { distance } from "fastest-levenshtein";
import type * as z from "zod";
import { type Issue, invalid } from "../values/errors.ts";
import { lostInJson } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { isLongInteger } from "../values/whole.ts";

export type Bounds = {
  maxNodes?: number;
  /** How many levels lie above the part that the depth limit is for. */
  wrapping?: number;
  /** Fields that hold free data. The rest must stay bounded, since a schema keeps an issue for each bad node. */
  uncounted?: string[];
  /** The caller will write each BigInt as text. */
  takesBigInt?: boolean;
};

/**
 * Bounds a document's depth and size, and admits only JSON. It runs before any recursive code sees the document,
 * and stops at the limit, so that a cycle or a YAML alias bomb costs no more than the limit.
 */
export function checkShape(document: unknown, bounds: Bounds = {}): Issue | undefined {
  const { maxNodes = LIMITS.manifestNodes, wrapping = 0, uncounted = [] } = bounds;
  let nodes = 0;
  const path: Issue["path"] = [];
  // Variables that are a plain object hold what a list of them has under "value".
  const isData = (key: string | number, inner: unknown): boolean =>
    uncounted.includes(key === "variables" && !Array.isArray(inner) ? "value" : (key as string));
  const visit = (value: unknown, counts: boolean): string | undefined => {
    if (counts && ++nodes > maxNodes) return `The document has more than the limit of ${maxNodes} nodes. Split it`;
    if (typeof value === "number" && !Number.isFinite(value)) return `${value} is not a JSON number`;
    if (["function", "symbol"].includes(typeof value) || (typeof value === "bigint" && !bounds.takesBigInt))
      return `A ${typeof value} cannot be stored. Use JSON data`;
    if (typeof value !== "object" || value === null) return undefined;
    // A contract's patterns may be RegExps, which the library writes out.
    const lost = value.constructor === Object || value instanceof RegExp ? undefined : lostInJson(value);
    if (lost) return `${lost} cannot be stored. Use JSON data`;
    if (path.length >= LIMITS.manifestDepth + wrapping)
      return `Nesting is deeper than the limit of ${LIMITS.manifestDepth} levels`;
    for (const [key, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(key);
      const problem =
        key === "__proto__"
          ? "The key __proto__ is not allowed. Rename it"
          : visit(inner, counts && !isData(key, inner));
      if (problem) return problem;
      path.pop();
    }
    return undefined;
  };
  const message = visit(document, true);
  return message === undefined ? undefined : { path: path.slice(0, 8), message };
}

/** The candidate that a typing slip most likely stood for: the same but for case, separators or two edits. */
function nearest(word: string, candidates: string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[\s_-]/g, "");
  const typed = plain(word.slice(0, 64));
  let best: { candidate: string; edits: number } | undefined;
  for (const candidate of candidates.slice(0, 2000)) {
    const known = plain(candidate);
    if (Math.abs(known.length - typed.length) > 2) continue;
    const edits = distance(known, typed);
    if (edits < (best?.edits ?? Math.min(3, typed.length))) best = { candidate, edits };
  }
  return best?.candidate;
}

/** The end of a sentence about an unknown name: the likely one, or else those that exist. */
export function suggest(word: string, candidates: string[]): string {
  const near = nearest(word, candidates);
  if (near !== undefined) return `Did you mean "${near}"?`;
  return candidates.length ? `Use one of: ${candidates.slice(0, 30).join(", ")}.` : "There are none.";
}

const explain: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "unrecognized_keys") {
    const fields = Object.entries((issue.inst as z.ZodObject | undefined)?.shape ?? {});
    const known = fields.filter(([, field]) => field.def.innerType?.def.type !== "never").map(([name]) => name);
    return issue.keys.map((key) => `Unknown field ${JSON.stringify(key)}. ${suggest(key, known)}`).join("\n");
  }
  if (issue.code === "invalid_union" && typeof issue.discriminator === "string" && Array.isArray(issue.options)) {
    const given = (issue.input as Record<string, unknown>)[issue.discriminator];
    const problem =
      given === undefined ? "This field is required" : `Unknown value ${JSON.stringify(given).slice(0, 80)}`;
    return `${problem}. ${suggest(typeof given === "string" ? given : "", issue.options.map(String))}`;
  }
  if (issue.code === "too_small" && issue.minimum === 1 && (issue.origin === "string" || issue.origin === "array"))
    return `This is empty. Give it ${issue.origin === "string" ? "some text" : "at least one item"}`;
  if (issue.code !== "invalid_type") return undefined;
  const { input, expected } = issue;
  if (input === undefined) return `This field is required. Add it (${expected})`;
  if (input === null) return `This field is empty. Give it a value (${expected}) or remove it`;
  if (expected === "number" && isLongInteger(input)) return "This number is too large";
  if (typeof input === "string" && expected === "number")
    return "Expected a number, but found text. Write only digits, with no quotes";
  if (typeof input === "string" && expected === "boolean")
    return "Expected true or false. Write one of them, with no quotes";
  if (expected === "array") return "Expected a list. Put it in [brackets], or start each item with a dash";
  if (expected !== "string") return undefined;
  return `Expected text, but found ${Array.isArray(input) ? "a list" : `a value of type ${typeof input}`}. Put it in quotes`;
};

function toIssues(issue: z.core.$ZodIssue, base: Issue["path"]): Issue[] {
  const path = [...base, ...(issue.path as Issue["path"])];
  if (issue.code === "unrecognized_keys") {
    const messages = issue.message.split("\n");
    return issue.keys.map((key, at) => ({ path: [...path, key], message: messages[at] ?? issue.message }));
  }
  if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => toIssues(inner, path));
  if (issue.code === "invalid_union") {
    // The alternative that the author meant is the one of the right type with the fewest complaints.
    const fitting = issue.errors.filter((errors) =>
      errors.some((e) => e.path.length || e.code === "unrecognized_keys"),
    );
    const [meant] = fitting.sort((a, b) => a.length - b.length);
    if (meant) return meant.flatMap((inner) => toIssues(inner, path));
  }
  return [{ path, message: issue.message }];
}

/** Parses a document that a user wrote, or throws an error with `code` that lists each field at fault. */
export function parseDocument<T>(schema: z.ZodType<T>, document: unknown, code: string, bounds?: Bounds): T {
  const problem = checkShape(document, bounds);
  if (problem) throw invalid(code, [problem]);
  const result = schema.safeParse(document, { error: explain });
  if (result.success) return result.data;
  throw invalid(
    code,
    result.error.issues.flatMap((issue) => toIssues(issue, [])),
  );
}
