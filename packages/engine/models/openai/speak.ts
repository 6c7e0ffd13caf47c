import type { Message } from "../../../core/schema/messages.ts";
import type { Speak } from "../wire/endpoint.ts";
import { isToolImages } from "../wire/parts.ts";
import { readChat } from "./chat-reply.ts";
import { chatBody } from "./chat-request.ts";
import { post } from "./post.ts";
import { readResponse } from "./responses-reply.ts";
import { responsesBody } from "./responses-request.ts";

/**
 * Here only a user's message can hold an image. It goes ahead of the calls that gave it, since chat templates take a
 * user's message after the results for a new question, and drop the thinking that led to those calls.
 */
function withImagesAhead(messages: Message[]): Message[] {
  const placed: Message[] = [];
  for (const message of messages) {
    const calling = isToolImages(message) ? placed.findLastIndex(({ role }) => role === "assistant") : -1;
    const before = placed[calling - 1];
    if (calling < 0) placed.push(message);
    else if (before?.role === "user")
      placed[calling - 1] = { ...before, content: [...before.content, ...message.content] };
    else placed.splice(calling, 0, { ...message, role: "user" });
  }
  return placed;
}

const speak =
  (path: string, write: typeof chatBody, read: typeof readChat): Speak =>
  async (target, request) => {
    const { endpoint } = target;
    const body = {
      ...write(target, { ...request, messages: withImagesAhead(request.messages) }),
      [endpoint.quirks.outputCap]: request.maxOutputTokens,
    };
    return read(await post(endpoint, path, body, request.signal), endpoint.provider, request.onDelta);
  };

export const speakChat: Speak = speak("/chat/completions", chatBody, readChat);
export const speakResponses: Speak = speak("/responses", responsesBody, readResponse);
