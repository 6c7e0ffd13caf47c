import { isObject, type Json, parseAnswer } from "./json.ts";
import { LIMITS } from "./limits.ts";
import type { Path } from "./paths.ts";

/*
 * A mask is a path from the root of a value, which goes into each item of a list. Tools often give JSON as text, alone,
 * in lines or amid prose. Such JSON is masked where it stands, both as a root of its own and as what lies at its path.
 * It is never parsed and written again, so all that is not masked stays as it was, long numbers included.
 */

/** `masks` are the whole paths, and `open` is what is left of those that lead to this place. */
type Place = { masks: Path[]; open: Path[] };

export const REDACTED = "[REDACTED]";

const isHidden = ({ open }: Place): boolean => open.some((path) => !path.length);

const standIn = (type: string): Json => (type === "string" ? REDACTED : type === "number" ? 0 : null);

/** The place one key or one index further in. All that lies under a hidden place is hidden. */
function enter({ masks, open }: Place, key: string | number): Place {
  const further = open.flatMap((path) => {
    const [next] = path;
    if (next === undefined || (typeof key === "number" && !/^\d+$/.test(next))) return [path];
    return next === String(key).toLowerCase() ? [path.slice(1)] : [];
  });
  return { masks, open: further };
}

function maskValue(value: Json, place: Place): Json {
  if (Array.isArray(value)) return value.map((item, at) => maskValue(item, enter(place, at)));
  if (isObject(value)) {
    const entries = Object.entries(value).map(([key, inner]) => [key, maskValue(inner ?? null, enter(place, key))]);
    return Object.fromEntries(entries);
  }
  if (isHidden(place)) return standIn(typeof value);
  return typeof value === "string" ? maskText(value, place) : value;
}

/** Where the string that opens at `from` ends. JSON has no line break in a string, so a stray quote ends with its line. */
function endOfString(text: string, from: number): number {
  let at = from + 1;
  while (at < text.length && text[at] !== '"' && text[at] !== "\n") at += text[at] === "\\" ? 2 : 1;
  return Math.min(at + 1, text.length);
}

/** The text of one string, number or word in JSON, masked. */
function maskToken(token: string, place: Place): string {
  const type = token.startsWith('"') ? "string" : /^-?\d/.test(token) ? "number" : "other";
  if (isHidden(place)) return JSON.stringify(standIn(type));
  const inner = type === "string" && token.includes("{") ? parseAnswer(token) : undefined;
  const masked = typeof inner === "string" ? maskText(inner, place) : inner;
  return masked === inner ? token : JSON.stringify(masked);
}

/** An object or a list that is open in a text. `key` is that of the value that comes next. */
type Level = { place: Place; key: string | number | undefined; isList: boolean };

function maskText(text: string, { masks, open }: Place): string {
  if (!text.includes("{")) return text;
  const root: Place = { masks, open: [...new Set([...masks, ...open])] };
  // JSON that has been turned into text once more.
  const whole = text.trim();
  if (whole.startsWith('"') && typeof parseAnswer(whole) === "string")
    return text.replace(whole, () => maskToken(whole, root));
  const levels: Level[] = [];
  const tokens = /["{}[\],]|[^\s"{}[\],:]+/g;
  let [result, copied] = ["", 0];
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const level = levels.at(-1);
    const here = (): Place => (level?.key === undefined ? root : enter(level.place, level.key));
    const [first] = match;
    if (first === "{" || first === "[") {
      levels.push({ place: here(), key: first === "[" ? 0 : undefined, isList: first === "[" });
      // Brackets that never close are prose.
      if (levels.length > 2 * LIMITS.manifestDepth) levels.splice(0, LIMITS.manifestDepth);
    } else if (first === "}" || first === "]") {
      levels.pop();
    } else if (level && first === ",") {
      level.key = level.isList ? Number(level.key) + 1 : undefined;
    } else if (level) {
      if (first === '"') tokens.lastIndex = endOfString(text, match.index);
      const token = text.slice(match.index, tokens.lastIndex);
      const masked = level.key === undefined ? token : maskToken(token, here());
      if (first === '"') level.key ??= String(parseAnswer(token));
      if (masked === token) continue;
      result += text.slice(copied, match.index) + masked;
      copied = tokens.lastIndex;
    }
  }
  return result + text.slice(copied);
}

/** Hides what lies at each of the paths, case aside. Text and numbers keep their type. */
export function mask<T extends Json>(value: T, fields: string[]): T {
  const masks = fields.map((field) => field.toLowerCase().split("."));
  return masks.length ? (maskValue(value, { masks, open: masks }) as T) : value;
}
