import { inertCell, quoteCell } from "../csv.ts";
import { asText, type Json, parseValue } from "../json.ts";
import type { Lookup } from "../paths.ts";
import { onlyPlaceholder, render, renderJson, templatePaths } from "../template.ts";

export const inUrl = (value: Json | undefined): string => encodeURIComponent(Buffer.from(asText(value)).toString());

const inMarkup = (value: Json | undefined): string =>
  asText(value).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

/** A string, with its colon if it is a key, or a placeholder outside any string. An open string matches too, to stay linear. */
const JSON_PART = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|\{\{[^{}]*\}\}/g;

/** Fills in JSON, or lines of it, that is written as text, so that each value stays one value. Other text gives undefined. */
function renderJsonText(text: string, inLines: boolean, lookup: Lookup): string | undefined {
  const bare = text.replace(JSON_PART, (part, string?: string) => (string ? part : "null"));
  const documents = inLines ? bare.trim().split("\n") : [bare];
  const isFenced = bare.trimStart().startsWith("`");
  if (isFenced || documents.some((document) => parseValue(document) === undefined)) return undefined;
  return text.replace(JSON_PART, (part, string?: string, colon?: string) =>
    colon ? part : JSON.stringify(renderJson(string ? (JSON.parse(string) as string) : part, lookup)),
  );
}

/** The commonest separator in the template's first line, outside its quotes and placeholders. */
function separatorOf(template: string): string {
  const [line = ""] = template.replace(/"[^"]*"|\{\{[^{}]*\}\}/g, "").split("\n");
  return [",", ";", "\t", "|"].reduce((most, one) => (line.split(one).length > line.split(most).length ? one : most));
}

/** Fills in one field at a time, so that no value can add a field, a row or a formula. */
function renderTable(template: string, lookup: Lookup): string {
  // One placeholder and nothing else is a whole table that an earlier step has made.
  if (onlyPlaceholder(template.trim())) return render(template, lookup);
  const separator = separatorOf(template);
  const fields = new RegExp(`"((?:[^"]|"")*)"|(?:\\{\\{[^{}]*\\}\\}|[^${separator}\\r\\n])+`, "g");
  return template.replace(fields, (field, quoted?: string) => {
    if (!templatePaths(field).length) return field;
    const written = quoted?.replaceAll('""', '"') ?? field;
    const filled = render(written, lookup);
    const text = written.trimStart().startsWith("{{") ? inertCell(filled) : filled;
    return quoted !== undefined || /[",;\t\r\n]/.test(text) || text.includes(separator) ? quoteCell(text) : text;
  });
}

/** A webhook step's body, with each value escaped as its content type needs. */
export function renderBody(body: Json, contentType: string, lookup: Lookup): string {
  const isForm = contentType.includes("x-www-form-urlencoded");
  if (typeof body !== "string") {
    const value = renderJson(body, lookup);
    if (!isForm) return JSON.stringify(value);
    return new URLSearchParams(
      Object.entries(value ?? {}).map(([key, field]): [string, string] => [key, asText(field)]),
    ).toString();
  }
  if (isForm) return render(body, lookup, inUrl);
  if (/\/(x-)?(csv|tsv|(comma|tab)-separated-values)\b/.test(contentType)) return renderTable(body, lookup);
  if (!contentType.includes("json")) return render(body, lookup, /xml|html/.test(contentType) ? inMarkup : asText);
  return renderJsonText(body, /ndjson|jsonl/.test(contentType), lookup) ?? JSON.stringify(renderJson(body, lookup));
}
