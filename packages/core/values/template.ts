import { asText, byteLength, isObject, type Json } from "./json.ts";
import { checkValueSize } from "./limits.ts";
import { type Lookup, type Path, parsePath } from "./paths.ts";

const PLACEHOLDER = /\{\{([^{}]*)\}\}/g;

/** Braces around anything else, such as `{{"ok": true}}` or `{{#each}}`, are text unless a variable is called that. */
export const startsWithName = (path: Path): boolean => /^[\p{L}\p{N}_$]/u.test(path[0] ?? "");

/** The path in a text that is one placeholder and nothing else. */
export function onlyPlaceholder(text: string): Path | undefined {
  const inside = /^\{\{([^{}]*)\}\}$/.exec(text)?.[1];
  return inside?.trim() ? parsePath(inside) : undefined;
}

/** A lookup for making one value, from any number of templates. It throws once it has given too much for one. */
export function metered(lookup: Lookup): Lookup {
  let bytes = 0;
  return (path, exact) => {
    const value = lookup(path, exact);
    bytes += typeof value === "string" ? Buffer.byteLength(value) : byteLength(value);
    checkValueSize(bytes, `With {{${path.join(".")}}} filled in, the text`);
    return value;
  };
}

/** One pass: text that a value brings in is never read as a template. `show` turns each value into text. */
export const render = (
  template: string,
  lookup: Lookup,
  show: (value: Json | undefined, path: Path) => string = asText,
): string =>
  template.replace(PLACEHOLDER, (whole, inside: string) => {
    if (!inside.trim()) return whole;
    const path = parsePath(inside);
    const value = lookup(path, false);
    return value === undefined && !startsWithName(path) ? whole : show(value, path);
  });

/** Renders each string of a JSON value. A string that is one placeholder becomes the value itself, type and all. */
export function renderJson(template: Json, lookup: Lookup): Json {
  if (typeof template === "string") {
    const path = onlyPlaceholder(template);
    if (!path) return render(template, lookup);
    return lookup(path, false) ?? (startsWithName(path) ? null : template);
  }
  if (Array.isArray(template)) return template.map((item) => renderJson(item, lookup));
  if (!isObject(template)) return template;
  return Object.fromEntries(Object.entries(template).map(([key, item]) => [key, renderJson(item ?? null, lookup)]));
}

/** The paths that the strings of a JSON value refer to. */
export function templatePaths(template: Json | undefined): Path[] {
  if (typeof template === "object" && template !== null) return Object.values(template).flatMap(templatePaths);
  if (typeof template !== "string") return [];
  return [...template.matchAll(PLACEHOLDER)].flatMap(([, inside]) => (inside?.trim() ? [parsePath(inside)] : []));
}

/** The first placeholder that has no value. */
export const firstMissing = (template: Json, lookup: Lookup): string | undefined =>
  templatePaths(template)
    .find((path) => (lookup(path, false) ?? "") === "")
    ?.join(".");
