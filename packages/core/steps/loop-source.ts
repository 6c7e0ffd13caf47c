import type { LoopState } from "../record/frames.ts";
import { byteLength, isObject, type Json, parseValue } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import type { Ref, Slot, Values } from "../values/slots.ts";

/** `text` says that the loop's output is its results joined as text, rather than a list. */
export type Source = { items: Json[]; text: boolean };

/** Stops just past the most items that a loop can take, which is enough for the loop to fail. */
function split(text: string, delimiter: string): string[] {
  const items: string[] = [];
  for (let from = 0; from < text.length && items.length <= LIMITS.iterationsPerRun; ) {
    const found = text.indexOf(delimiter, from);
    const to = found < 0 ? text.length : found;
    const item = text.slice(from, to).trim();
    if (item) items.push(item);
    from = to + delimiter.length;
  }
  return items;
}

/** A fence, a bracket alone on its line, or the start of a list of texts or objects. */
function looksLikeJson(text: string): boolean {
  const lines = split(text, "\n");
  const isCutOff = lines.length === 1 && /^\[ ?["{]/.test(lines[0] ?? "");
  return isCutOff || lines.some((line) => line.startsWith("```") || line === "[" || line === "{");
}

/** Models often put a sentence before or after the one fence that holds their answer. */
function fencedIn(text: string): Json | undefined {
  const [, inside, , more] = text.split("```", 4);
  return inside === undefined || more !== undefined ? undefined : parseValue(inside.replace(/^json/i, ""));
}

/** The items that a value holds, or else what is wrong with it. */
export function readSource(value: Json | undefined, delimiter = "\n"): Source | string {
  let parsed = typeof value === "string" ? parseValue(value) : value;
  if (typeof value === "string" && parsed === undefined && delimiter === "\n") {
    parsed = fencedIn(value);
    if (parsed === undefined && looksLikeJson(value))
      return `is text with a fence or with JSON that does not parse, so its lines are no items: ${value.slice(0, 200)}`;
  }
  const list = isObject(parsed) ? Object.values(parsed).find(Array.isArray) : parsed;
  if (Array.isArray(list)) return { items: list, text: false };
  if (isObject(parsed)) return `holds no list: ${JSON.stringify(parsed).slice(0, 200)}`;
  if (typeof value === "string") return { items: split(value, delimiter), text: true };
  return value === undefined || value === null ? "has no value" : `is ${value}, which is no list`;
}

/** An iteration loads the page that has its item, and not the whole source. */
const PAGE_BYTES = 256 * 1024;

type Page = [first: number, ref: Ref];

export function storeItems(values: Values, items: Json[]): Pick<LoopState, "source" | "isPaged"> {
  const pages: Page[] = [];
  let [first, bytes] = [0, 1];
  const store = (end: number): void => void pages.push([first, values.store(items.slice(first, end), bytes + 1)]);
  for (const [at, item] of items.entries()) {
    const size = byteLength(item) + 1;
    if (at > first && bytes + size > PAGE_BYTES) {
      store(at);
      [first, bytes] = [at, 1];
    }
    bytes += size;
  }
  store(items.length);
  return pages.length > 1 ? { source: values.store(pages), isPaged: true } : { source: pages[0]?.[1] };
}

/** In a loop with no source, the item is the position. */
export function itemAt(values: Values, { source, isPaged }: LoopState, position: number): Slot {
  if (source === undefined) return { is: position };
  const page = isPaged ? values.load<Page[]>(source).findLast(([from]) => from <= position) : undefined;
  const [first, ref] = page ?? [0, source];
  const item = values.load<Json[]>(ref)[position - first] ?? null;
  const bytes = byteLength(item);
  return bytes <= 48 ? { is: item } : { ref, at: position - first, bytes };
}
