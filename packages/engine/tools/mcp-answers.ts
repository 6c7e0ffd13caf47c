import { EventSourceParserStream } from "eventsource-parser/stream";
import type { Json, JsonObject } from "../../core/values/json.ts";
import { asText, canonical, isObject, parseAnswer } from "../../core/values/json.ts";
import { parseJson } from "../../core/values/whole.ts";
import { ToolError } from "./tool-error.ts";

/*
 * The SDK refuses a whole answer for one odd field, and rounds long integers. So the answers to these two requests are
 * rewritten on their way to it.
 */

/** Leaves each tool with what is used of it, in the shape that the SDK demands. */
function tidyListing(result: JsonObject): JsonObject {
  const listed = (Array.isArray(result.tools) ? result.tools : []).filter(isObject);
  const tools = listed.flatMap(({ name, title, description, inputSchema }) => {
    const schema = isObject(inputSchema) ? inputSchema : {};
    const fields = Object.entries(isObject(schema.properties) ? schema.properties : {});
    const properties = Object.fromEntries(fields.map(([key, field]) => [key, isObject(field) ? field : {}]));
    const required = Array.isArray(schema.required) ? schema.required.map(String) : undefined;
    const said = asText(description) || asText(title) || undefined;
    const tool = { name, description: said, inputSchema: { ...schema, type: "object", properties, required } };
    return typeof name === "string" && name ? tool : [];
  });
  return { ...result, tools, nextCursor: asText(result.nextCursor) || undefined };
}

/** By now the tool has run, so whatever it answered is handed on, as `structuredContent.answer`. */
function wrapAnswer(answer: Json): Json {
  const { resultType } = isObject(answer) ? answer : ({} as JsonObject);
  if (resultType !== undefined && resultType !== "complete") return answer;
  return { resultType: "complete", content: [], structuredContent: { answer } };
}

function rewrite(text: string, method: string): string {
  try {
    // A schema's bounds can be long integers, and must stay numbers.
    const message = (method === "tools/list" ? JSON.parse(text) : parseJson(text)) as JsonObject;
    const { result } = message;
    if (result === undefined || message.error) return text;
    const isListing = isObject(result) && method !== "tools/call" && "tools" in result;
    return JSON.stringify({ ...message, result: isListing ? tidyListing(result) : wrapAnswer(result) });
  } catch {
    return text;
  }
}

/** `sent` is the request's JSON. One that resumes a stream has none. */
export async function withAnswerRewritten(sent: string | undefined, response: Response): Promise<Response> {
  const { method = "" } = (sent ? JSON.parse(sent) : { method: "resumed" }) as { method?: string };
  if (!response.body || response.status !== 200 || !/^(tools\/(call|list)|resumed)$/.test(method)) return response;
  if (!response.headers.get("content-type")?.includes("text/event-stream"))
    return new Response(rewrite(await response.text(), method), response);
  const frames = new TransformStream<{ id?: string; event?: string; data: string }, string>({
    transform({ id, event = "message", data }, next) {
      const lines = rewrite(data, method).replaceAll("\n", "\ndata: ");
      next.enqueue(`${id ? `id: ${id}\n` : ""}event: ${event}\ndata: ${lines}\n\n`);
    },
  });
  const events = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  return new Response(events.pipeThrough(frames).pipeThrough(new TextEncoderStream()), response);
}

/** A result as a run keeps it. Throws for one that the tool marks as an error. */
export function outputOf(answer: Json | undefined): Json {
  if (!isObject(answer)) return answer ?? null;
  const { structuredContent: structured = null, content, isError, resultType: _, _meta, ...others } = answer;
  const blocks = [content ?? []]
    .flat()
    .map((block) => (isObject(block) ? block : { type: "text", text: asText(block) }));
  const textIn = ({ type, text }: JsonObject): string[] => (type === "text" ? [asText(text)] : []);

  // Most servers repeat the structured content, or one field of it, as text.
  const forms = structured === null ? [] : [structured, ...(isObject(structured) ? Object.values(structured) : [])];
  const isRepeat = (text: string): boolean =>
    forms.length > 0 &&
    (!text.trim() || forms.includes(text) || forms.map(canonical).includes(canonical(parseAnswer(text))));
  const rest = blocks.filter((block) => !textIn(block).some(isRepeat));
  const texts = rest.flatMap(textIn);
  if (isError === true)
    throw new ToolError([...texts, asText(structured)].filter(Boolean).join("\n") || "The tool reported an error");
  const said = texts.length === rest.length ? texts.join("\n") : rest;
  if (structured === null) return blocks.length || !Object.keys(others).length ? said : others;
  const hasRoom = isObject(structured) && !("_content" in structured);
  return rest.length ? { ...(hasRoom ? structured : { result: structured }), _content: said } : structured;
}

const DIGITS = "stepwell/digits";

/** Stands for a long integer that must reach the server as a number. */
export const asDigits = (digits: string): JsonObject => ({ [DIGITS]: digits });

export const withBareDigits = (json: string): string =>
  json.replace(new RegExp(`\\{"${DIGITS}":"(-?\\d+)"\\}`, "g"), "$1");
