import { parseExpression } from "../../core/values/expression.ts";
import type { Json } from "../../core/values/json.ts";
import { namesCredential } from "../net/redact.ts";

const TOKEN = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|&&|\|\||[()[\]{}?]/g;
const SHOWN_LENGTH = 60;
const SHOWN_VALUES = 4;

/** The parts of a condition that must all hold. One with a choice at its top is a single part. */
export function partsOf(condition: string): string[] {
  const parts: string[] = [];
  let [depth, from] = [0, 0];
  for (const { 0: token, index } of condition.matchAll(TOKEN)) {
    if ("([{".includes(token)) depth++;
    else if (")]}".includes(token)) depth--;
    else if (depth) continue;
    else if (token === "||" || token === "?") return [condition.trim()];
    else if (token === "&&") {
      parts.push(condition.slice(from, index).trim());
      from = index + token.length;
    }
  }
  return [...parts, condition.slice(from).trim()];
}

function describe(value: Json | undefined): string {
  if (value === undefined) return "missing";
  const text = JSON.stringify(value);
  return text.length > SHOWN_LENGTH ? `${text.slice(0, SHOWN_LENGTH).toWellFormed()}…` : text;
}

/** The fields that a part reads, as the payload has them. Headers and whole objects may hold secrets, and are not shown. */
export function valuesIn(part: string, lookup: (path: string[], exact: boolean) => Json | undefined): string[] {
  const read = parseExpression(part).reads.flatMap((path) => {
    const [name, value] = [path.join("."), lookup(path, false)];
    const isShown = path[0] !== "headers" && !namesCredential(name) && (value === null || typeof value !== "object");
    return isShown ? `${name} is ${describe(value)}` : [];
  });
  return [...new Set(read)].slice(0, SHOWN_VALUES);
}
