import type { Part } from "../../../core/schema/messages.ts";
import type { Delta } from "../../host/model.ts";
import type { Target } from "./endpoint.ts";
import { withOpaque } from "./parts.ts";

/* Some hosts leave a model's thinking in its text, between tags at the start. */

type Tags = [open: string, close: string];

const USUAL: Tags[] = [
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<thought>", "</thought>"],
  ["[THINK]", "[/THINK]"],
  ["<|channel|>analysis<|message|>", "<|channel|>final<|message|>"],
];

/** From any other model, a `<reasoning>` element is more likely one that the prompt asked for. */
const tagsOf = (model: string): Tags[] =>
  model.includes("gpt-oss") ? [...USUAL, ["<reasoning>", "</reasoning>"]] : USUAL;

/** Where a chat template has opened the tag itself, the reply only closes it, on a line of its own. */
const CLOSED_ONLY = /(?:^|\n)<\/think>[ \t]*\n/;

function split(text: string, model: string): { tags: Tags; thought: string; answer: string } | undefined {
  const bare = text.trimStart();
  const opened = tagsOf(model).find(([open]) => bare.startsWith(open));
  const end = opened ? bare.indexOf(opened[1]) : bare.search(CLOSED_ONLY);
  if (!opened && (end < 0 || bare.lastIndexOf("<think>", end) >= 0)) return undefined;
  const tags = opened ?? (USUAL[0] as Tags);
  const thought = bare.slice(opened?.[0].length, end < 0 ? undefined : end);
  return { tags, thought, answer: end < 0 ? "" : bare.slice(bare.indexOf(tags[1], end) + tags[1].length).trimStart() };
}

export function withThinkingApart(content: Part[], { model, endpoint }: Target): Part[] {
  const first = content.find((part) => part.type === "text");
  const found = first && split(first.text, model);
  if (!found) return content;
  const { tags, thought, answer } = found;
  const parts = [
    ...(thought.trim() ? [withOpaque({ type: "reasoning", text: thought }, endpoint.provider, { tags })] : []),
    ...(answer ? [{ ...first, text: answer }] : []),
  ];
  return content.flatMap((part) => (part === first ? parts : part));
}

/** The same for a stream. Text that could be part of a tag is held back until it is known, or until `end`. */
export function streamThinkingApart(
  model: string,
  pass: (delta: Delta) => void,
): { add(delta: Delta): void; end(): void } {
  const tags = tagsOf(model);
  let stage: "start" | "thought" | "gap" | "answer" = "start";
  let [held, close] = ["", ""];
  const release = (length = held.length): void => {
    if (length > 0) pass({ kind: stage === "thought" ? "reasoning" : "text", text: held.slice(0, length) });
    held = held.slice(Math.max(0, length));
  };

  function read(text: string): void {
    held += text;
    if (stage === "start") {
      const bare = held.trimStart();
      const opened = tags.find(([open]) => bare.startsWith(open));
      if (opened) [stage, held, close] = ["thought", bare.slice(opened[0].length), opened[1]];
      else if (!tags.some(([open]) => open.startsWith(bare))) stage = "answer";
    }
    if (stage === "thought") {
      const end = held.indexOf(close);
      release(end < 0 ? held.length - close.length : end);
      if (end >= 0) [stage, held] = ["gap", held.slice(close.length)];
    }
    if (stage === "gap") held = held.trimStart();
    if (stage === "gap" && held) stage = "answer";
    if (stage === "answer") release();
  }

  const add = (delta: Delta): void => (delta.kind === "text" && stage !== "answer" ? read(delta.text) : pass(delta));
  return { add, end: () => release() };
}
