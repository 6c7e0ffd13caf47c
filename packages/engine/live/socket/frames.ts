import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { parseJson } from "../../../core/values/whole.ts";

// Each direction of a socket is one text of JSON lines, cut into frames that read "NUMBER TEXT". API Gateway limits a
// frame to 32 KB and hands frames to functions in any order; the numbers put them back in order.

export const MAX_FRAME_BYTES = 32 * 1024;

/** A UTF-16 unit takes at most three bytes. */
const FRAME_UNITS = 10_000;

/** A reader that falls this far behind is dropped. */
const MAX_UNSENT_UNITS = 16_000_000;

/** The server sends an empty line this often, so that a client can tell silence from a dead connection. */
export const HEARTBEAT_MS = 15_000;

export type Frame = { number: number; text: string };

export const frameInvalid = (problem: string): StepwellError =>
  new StepwellError(
    "invalid",
    "LIVE_FRAME_INVALID",
    `${problem} Send JSON lines in text frames of at most 32 KB, each after its number from 0 and a space.`,
  );

export function parseFrame(frame: string): Frame {
  const [prefix, number] = /^(\d{1,9}) /.exec(frame) ?? [];
  if (!prefix) throw frameInvalid("A frame has no number.");
  return { number: Number(number), text: frame.slice(prefix.length) };
}

export class FrameReader {
  next: number;
  #rest = "";

  constructor(next = 0) {
    this.next = next;
  }

  get isBetweenLines(): boolean {
    return !this.#rest;
  }

  /** The messages that this frame completes. A frame that has been read before gives none. */
  *read({ number, text }: Frame): Generator<unknown> {
    if (number < this.next) return;
    if (number > this.next) throw frameInvalid(`Frame ${number} came in place of frame ${this.next}.`);
    this.next += 1;
    const [first, ...others] = text.split("\n");
    const lines = [this.#rest + first, ...others];
    if (lines.some((line) => line.length > LIMITS.valueBytes)) {
      throw new StepwellError("too_large", "LIVE_MESSAGE_TOO_LARGE", "A message is over 32 MB. Send less at a time.");
    }
    this.#rest = lines.pop() ?? "";
    for (const line of lines) if (line.trim()) yield parseLine(line);
  }
}

function parseLine(line: string): unknown {
  try {
    return parseJson(line);
  } catch (error) {
    throw frameInvalid(`A line is not JSON (${messageOf(error)}).`);
  }
}

/** Posts one frame at a time. What is sent meanwhile shares the next, so a slow transport makes fewer calls. */
export class FrameWriter {
  next: number;
  /** Set once a frame could not be posted. Nothing is posted after that. */
  failure: { cause: unknown } | undefined;
  readonly #post: (frame: string) => Promise<void>;
  #unsent = "";
  #posting: Promise<void> | undefined;

  constructor(post: (frame: string) => Promise<void>, next = 0) {
    this.#post = post;
    this.next = next;
  }

  /** With no message, sends an empty line. */
  send(message?: unknown): void {
    if (this.#unsent.length > MAX_UNSENT_UNITS) this.failure ??= { cause: new Error("The reader is too far behind.") };
    if (this.failure) return;
    this.#unsent += `${JSON.stringify(message) ?? ""}\n`;
    this.#posting ??= this.#drain();
  }

  async flushed(): Promise<void> {
    await this.#posting;
  }

  async #drain(): Promise<void> {
    while (this.#unsent && !this.failure) {
      const text = this.#unsent.slice(0, FRAME_UNITS).replace(/[\uD800-\uDBFF]$/, "");
      this.#unsent = this.#unsent.slice(text.length);
      await this.#post(`${this.next++} ${text}`).catch((cause: unknown) => {
        this.failure = { cause };
      });
    }
    this.#posting = undefined;
  }
}
