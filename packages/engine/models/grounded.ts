import type { Failure } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { post } from "./openai/post.ts";
import type { Target } from "./wire/endpoint.ts";
import { classify, Unreadable } from "./wire/failures.ts";

/** What Gemini says it has searched for and found. */
type Grounding = JsonObject & { groundingChunks?: { web?: { title?: string; uri?: string } }[] };

interface Generated {
  promptFeedback?: { blockReason?: string };
  candidates?: {
    content?: { parts?: { text?: string; thought?: boolean }[] };
    finishReason?: string;
    groundingMetadata?: Grounding;
  }[];
}

/** `grounding` is missing if Gemini answered without searching. `refused` is its reason for giving no whole answer. */
export type Grounded = { answer: string; grounding?: Grounding } | { refused: string } | { failure: Failure };

function read(reply: Generated | null): Grounded {
  const { content, finishReason, groundingMetadata } = reply?.candidates?.[0] ?? {};
  const reason = reply?.promptFeedback?.blockReason ?? finishReason;
  if (reason && reason !== "STOP") return { refused: reason };
  const answer = (content?.parts ?? []).map(({ text = "", thought }) => (thought ? "" : text)).join("");
  if (!reason || !answer.trim()) throw new Unreadable("it has no answer", "");
  return { answer, grounding: groundingMetadata };
}

/** Has Gemini answer from Google Search. Chat Completions cannot ask for that, so this uses Gemini's own API, which lies beside it. */
export async function askGrounded(target: Target, query: string, signal: AbortSignal): Promise<Grounded> {
  const { baseURL, apiKey, headers } = target.endpoint;
  const url = new URL(baseURL);
  url.pathname = url.pathname.replace(/\/openai\/?$/, "");
  const destination = { baseURL: url.href, headers: { ...(apiKey && { "x-goog-api-key": apiKey }), ...headers } };
  const path = `/models/${encodeURIComponent(target.model.replace(/^models\//, ""))}:generateContent`;
  const body = {
    systemInstruction: { parts: [{ text: "Search the web for the user's query, and report what you find." }] },
    contents: [{ role: "user", parts: [{ text: query }] }],
    tools: [{ googleSearch: {} }],
  };
  try {
    return read((await post(destination, path, body, signal)) as Generated | null);
  } catch (thrown) {
    return { failure: classify(thrown, target).error };
  }
}
