import type { Message, Part } from "../../core/schema/messages.ts";
import type { Json } from "../../core/values/json.ts";
import { isObject } from "../../core/values/json.ts";

/*
 * A tool gives media as MCP's content blocks, such as { type: "image", mimeType, data }. As base64 in a result's text
 * it would be long and mean nothing to a model, so an image is shown as one, and other media is only named.
 */

const SHOWN = /^image\/(png|jpeg|gif|webp)$/;

/** Where a list of blocks lies in a result: at the top, in a session's response, or beside structured content. */
const LISTS = ["results", "result", "_content"];

function takeMedia(output: Json | undefined, images: Part[] | undefined): Json | undefined {
  if (isObject(output)) {
    const key = LISTS.find((name) => output[name] !== undefined);
    const inner = key && takeMedia(output[key], images);
    return key && inner !== output[key] ? { ...output, [key]: inner } : output;
  }
  const blocks = (Array.isArray(output) ? output : [output ?? null]).map((block) => {
    if (!isObject(block)) return block;
    const { mimeType, uri, data, blob } =
      block.type === "resource" && isObject(block.resource) ? block.resource : block;
    const bytes = data ?? blob;
    if (!/^(image|audio|resource)$/.test(String(block.type)) || typeof bytes !== "string" || !mimeType) return block;
    const isShown =
      SHOWN.test(String(mimeType)) && images?.push({ type: "image", mediaType: String(mimeType), data: bytes });
    return {
      type: block.type,
      mimeType,
      uri,
      note: isShown ? "Attached separately, if you can see images." : "It cannot be shown.",
    };
  });
  return Array.isArray(output) && blocks.some((block, at) => block !== output[at]) ? blocks : output;
}

/** Hosts want a reply's results one after another, so their images follow in a message of their own. */
export function withToolMedia(messages: Message[], takesImages: boolean): Message[] {
  const images: Part[] = [];
  return messages.flatMap((message, at) => {
    if (message.role !== "tool") return message;
    const content = message.content.map((part) => {
      if (part.type !== "tool-result") return part;
      const { callId, name } = part.result;
      const found: Part[] = [];
      const output = takeMedia(part.result.output, takesImages ? found : undefined);
      if (found.length)
        images.push({ type: "text", text: `[From the result of the call ${callId} to ${name}]` }, ...found);
      return output === part.result.output ? part : { ...part, result: { ...part.result, output } };
    });
    const isLast = messages[at + 1]?.role !== "tool" && images.length > 0;
    return [{ ...message, content }, ...(isLast ? [{ role: "tool" as const, content: images.splice(0) }] : [])];
  });
}
