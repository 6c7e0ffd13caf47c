import { parseDocument } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import type { Caller } from "../tenants/auth.ts";
import { KEY_CHECK_MS, keyChecker } from "../tenants/auth.ts";
import { asRefusal } from "./admit.ts";
import { Conversation } from "./conversation.ts";
import type { Link } from "./socket/link.ts";
import { opening, refusal, type ServerMessage, type Setup } from "./socket/protocol.ts";

/** Resolves to why, once the caller's key is revoked, or to nothing once the signal aborts. */
async function revocation(engine: Engine, caller: Caller, signal: AbortSignal): Promise<StepwellError | undefined> {
  const checkKey = keyChecker(engine, caller);
  while (caller.scope !== "admin" && !signal.aborted) {
    await engine.clock.sleep(KEY_CHECK_MS / 2, signal);
    const error: unknown = await checkKey().catch((thrown: unknown) => thrown);
    // A store that cannot be read just now is no reason to hang up.
    if (error instanceof StepwellError && error.kind === "unauthorized") return error;
  }
  return undefined;
}

/**
 * Holds a connection from its first message to its last, and never throws. If the link's messages end while the
 * conversation could go on, gives the setup to go on with. The caller closes the link.
 */
export async function converse(
  engine: Engine,
  caller: Caller,
  link: Link<ServerMessage>,
  began?: (conversation: Conversation) => void,
): Promise<Setup | undefined> {
  const over = new AbortController();
  let isRevoked = false;
  let conversation: Conversation | undefined;
  const client = { ...link, send: (message: ServerMessage) => void (isRevoked || link.send(message)) };
  const revoked = revocation(engine, caller, over.signal).then((error) => {
    if (!error) return;
    client.send(refusal(error));
    isRevoked = true;
    conversation?.fail(error);
    link.close();
  });
  try {
    const messages = link.incoming[Symbol.asyncIterator]();
    const first = await messages.next();
    if (first.done || isRevoked) return undefined;
    const { setup } = parseDocument(opening, first.value, "REQUEST_INVALID");
    conversation = new Conversation(engine, caller, setup, client);
    began?.(conversation);
    const rest = await conversation.hold({ [Symbol.asyncIterator]: () => messages });
    if (!rest) client.send({ closed: true });
    return rest;
  } catch (error) {
    client.send(refusal(asRefusal(engine.log, error)));
    return undefined;
  } finally {
    over.abort();
    await revoked;
  }
}
