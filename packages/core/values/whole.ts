/* Keeps values whole on their way in. A JavaScript number cannot hold a 64-bit id, so such an integer becomes text. */

/** Whether a text is the digits of an integer that is too long for a number. */
export function isLongInteger(text: unknown): text is string {
  if (typeof text !== "string" || !/^-?[1-9]\d{15,}$/.test(text)) return false;
  const number = Number(text);
  // All 64-bit integers are treated alike. A larger one that JavaScript would write just so was a number to begin with.
  return !Number.isSafeInteger(number) && (Math.abs(number) <= 2 ** 64 || String(number) !== text);
}

export const numberOrDigits = (text: string): number | string => (isLongInteger(text) ? text : Number(text));

const MAY_BE_LONG = /(?<![\w."])\d{16}/;

/** The same JSON text, with each long integer in quotes. */
export function quoteLongIntegers(json: string): string {
  if (!MAY_BE_LONG.test(json)) return json;
  let inString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && isLongInteger(token) ? `"${token}"` : token;
  });
}

/** Changes every text and key of a value. A part in which nothing changes is not copied. */
export function mapText<T>(value: T, change: (text: string) => string): T {
  if (typeof value === "string") return change(value) as T;
  if (typeof value !== "object" || value === null) return value;
  const isKept = (key: string): boolean => change(key) === key;
  const isList = Array.isArray(value);
  const before = isList ? value : Object.values(value);
  const items = before.map((item) => mapText(item, change));
  if (items.every((item, at) => item === before[at]) && (isList || Object.keys(value).every(isKept))) return value;
  return (isList ? items : Object.fromEntries(Object.keys(value).map((key, at) => [change(key), items[at]]))) as T;
}

/** Half of an emoji, as a careless cut leaves it, becomes U+FFFD. Hosts refuse a request that holds one. */
export const wellFormed = <T>(value: T): T => mapText(value, (text) => text.toWellFormed());

/** `JSON.parse` for text from outside. */
export function parseJson(text: string): unknown {
  // The first reading is of the text as it came, so that an error's position is right.
  const first: unknown = JSON.parse(text);
  const quoted = quoteLongIntegers(text);
  const value: unknown = quoted === text ? first : JSON.parse(quoted);
  return /\\u[dD][89a-fA-F]/.test(text) ? wellFormed(value) : value;
}

type Choices = { type?: unknown; enum?: unknown; const?: unknown };

const listsLongInteger = (node: Choices): boolean =>
  /^(integer|number)$/.test(String(node.type)) && [node.enum, node.const].flat().some(isLongInteger);

/** A JSON Schema as text. Its bounds are numbers, however long, and a long integer among its choices is text. */
export const schemaText = (schema: object): string =>
  JSON.stringify(schema, (key, value: unknown) => {
    if (typeof value === "object" && value && listsLongInteger(value)) return { ...value, type: ["number", "string"] };
    return /^(m|exclusiveM)(in|ax)imum$/.test(key) && isLongInteger(value) ? Number(value) : value;
  });
