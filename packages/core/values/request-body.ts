import { inertCell, quoteCell } from "./csv.ts";
import { asText, isObject, type Json, own, parseValue } from "./json.ts";
import { checkValueSize } from "./limits.ts";
import type { Lookup } from "./paths.ts";
import { onlyPlaceholder, render, renderJson, templatePaths } from "./template.ts";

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

function cellOf(text: string, separator: string): string {
  return /[",;\t\r\n]/.test(text) || text.includes(separator) ? quoteCell(text) : text;
}

/** A list as a table. Objects get a first row of their keys. */
function tableOf(rows: Json[], separator: string): string {
  const keys = [...new Set(rows.filter(isObject).flatMap(Object.keys))];
  checkValueSize(rows.length * keys.length, "The table");
  const cellsOf = (row: Json): (Json | undefined)[] =>
    Array.isArray(row) ? row : isObject(row) ? keys.map((key) => own(row, key)) : [row];
  return [...(keys.length ? [keys] : []), ...rows]
    .map((row) => cellsOf(row).map((cell) => cellOf(inertCell(asText(cell)), separator)))
    .map((cells) => `${cells.join(separator)}\r\n`)
    .join("");
}

/** Fills in one field at a time, so that no value can add a field, a row or a formula. */
function renderTable(template: string, lookup: Lookup): string {
  const separator = separatorOf(template);
  const fields = new RegExp(`"((?:[^"]|"")*)"|(?:\\{\\{[^{}]*\\}\\}|[^${separator}\\r\\n])+`, "g");
  return template.replace(fields, (field, quoted?: string) => {
    if (!templatePaths(field).length) return field;
    const written = quoted?.replaceAll('""', '"') ?? field;
    const filled = render(written, lookup);
    const text = written.trimStart().startsWith("{{") ? inertCell(filled) : filled;
    return quoted === undefined ? cellOf(text, separator) : quoteCell(text);
  });
}

/** A list, or one placeholder and nothing else, is the whole table. If that is text, an earlier step has written it. */
function renderCsv(body: Json, separator: string, lookup: Lookup): string {
  if (typeof body === "string" && !onlyPlaceholder(body.trim())) return renderTable(body, lookup);
  const table = renderJson(typeof body === "string" ? body.trim() : body, lookup);
  if (typeof table === "object" && table !== null) return tableOf(Array.isArray(table) ? table : [table], separator);
  return render(asText(body), lookup);
}

/** A webhook step's body, with each value escaped as its content type needs. */
export function renderBody(body: Json, contentType: string, lookup: Lookup): string {
  if (/\/(x-)?(csv|tsv|(comma|tab)-separated-values)\b/.test(contentType))
    return renderCsv(body, /tsv|tab-/.test(contentType) ? "\t" : ",", lookup);
  const isForm = contentType.includes("x-www-form-urlencoded");
  if (typeof body !== "string") {
    const value = renderJson(body, lookup);
    if (!isForm) return JSON.stringify(value);
    return new URLSearchParams(
      Object.entries(value ?? {}).map(([key, field]): [string, string] => [key, asText(field)]),
    ).toString();
  }
  if (isForm) return render(body, lookup, inUrl);
  if (!contentType.includes("json")) return render(body, lookup, /xml|html/.test(contentType) ? inMarkup : asText);
  return renderJsonText(body, /ndjson|jsonl/.test(contentType), lookup) ?? JSON.stringify(renderJson(body, lookup));
}
