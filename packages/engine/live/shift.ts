import { StepwellError } from "../../core/values/errors.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import type { Engine } from "../host/engine.ts";
import type { Conversation } from "./conversation.ts";
import { converse } from "./converse.ts";
import type { Gateway, Shift } from "./gate.ts";
import { Inbox } from "./inbox.ts";
import { FrameReader, FrameWriter, HEARTBEAT_MS } from "./socket/frames.ts";

const POLL_MS = 50;

/** How long later frames may wait for one that is missing. */
const GAP_MS = 10_000;

/** A holder stops reading while there is still time for a whole model call, and looks for a quiet moment before that. */
const LAST_CALL_MS = DEFAULTS.modelTimeoutMs + 20_000;
export const HANDOVER_MS = LAST_CALL_MS + 60_000;

/** The messages in an inbox, until the client leaves or `isOver`. */
async function* receive(
  { clock }: Engine,
  inbox: Inbox,
  reader: FrameReader,
  isOver: () => boolean,
  left: () => void,
): AsyncGenerator<unknown> {
  let progressAt = clock.now();
  while (!isOver()) {
    const { frames, isWaiting, isEnded } = await inbox.peek(reader.next);
    for (const frame of frames) yield* reader.read(frame);
    if (frames.length || !isWaiting) progressAt = clock.now();
    if (frames.length) await inbox.discard(frames);
    else if (isEnded) return left();
    else await clock.sleep(POLL_MS);
    if (clock.now() - progressAt > GAP_MS) {
      const message = `Frame ${reader.next} never came. Connect again with the last handle.`;
      throw new StepwellError("unavailable", "LIVE_FRAME_LOST", message);
    }
  }
}

/** Holds a gateway's connection until it ends, or until `deadline` is near and the next shift has been started. */
export async function holdShift(engine: Engine, gateway: Gateway, shift: Shift, deadline: number): Promise<void> {
  const { connectionId, number } = shift;
  const inbox = new Inbox(engine, connectionId);
  const connection = await inbox.beginShift(number);
  if (!connection) return;
  const { caller, handover } = connection.value;
  let conversation: Conversation | undefined;
  let isEnded = false;
  const end = (): void => {
    isEnded = true;
  };
  const reader = new FrameReader(handover?.received);
  const writer = new FrameWriter(async (frame) => {
    if (!isEnded && !(await gateway.post(connectionId, frame))) end();
  }, handover?.sent);

  function isOver(): boolean {
    const leftMs = deadline - engine.clock.now();
    const isQuiet = conversation?.isQuiet && reader.isBetweenLines;
    return isEnded || writer.failure !== undefined || leftMs < (isQuiet ? HANDOVER_MS : LAST_CALL_MS);
  }
  async function* incoming(): AsyncGenerator<unknown> {
    if (handover) yield { setup: handover.setup };
    yield* receive(engine, inbox, reader, isOver, end);
  }

  // A post is also how a client that left without a word is noticed.
  const heart = setInterval(() => writer.send(), HEARTBEAT_MS);
  const link = { incoming: incoming(), send: (message: unknown) => writer.send(message), close: end };
  const setup = await converse(engine, caller, link, (begun) => {
    conversation = begun;
  });
  clearInterval(heart);
  await writer.flushed();
  const goesOn = setup && !isEnded && !writer.failure && reader.isBetweenLines;
  // The function is frozen once this returns, so the reading must have stopped by then.
  end();
  await link.incoming.return(undefined);
  try {
    if (goesOn && (await inbox.endShift(connection, { received: reader.next, sent: writer.next, setup })))
      return await gateway.startShift({ connectionId, number: number + 1 });
  } catch (error) {
    await gateway.hangUp(connectionId);
    throw error;
  }
  await gateway.hangUp(connectionId);
  if (writer.failure) throw writer.failure.cause;
}
