import { StepwellError } from "../../core/values/errors.ts";
import type { Ports } from "../host/ports.ts";
import { admit } from "./admit.ts";
import { Inbox } from "./inbox.ts";
import { parseFrame } from "./socket/frames.ts";
import { refusal } from "./socket/protocol.ts";

/** One holder's time with a connection. They count from 0. */
export type Shift = { connectionId: string; number: number };

/** A service that keeps clients' sockets on behalf of functions. */
export interface Gateway {
  /** False when the client has gone. */
  post(connectionId: string, frame: string): Promise<boolean>;
  /** Does nothing when the client has gone. */
  hangUp(connectionId: string): Promise<void>;
  /** Has a function call `holdShift`, and does not wait for it. */
  startShift(shift: Shift): Promise<void>;
}

export type GateEvent = { connectionId: string } & (
  | { type: "connect"; header(name: string): string | undefined }
  | { type: "frame"; frame: string }
  | { type: "disconnect" }
);

export type GatePorts = Pick<Ports, "table" | "clock"> & { gateway: Gateway; adminKey: string };

/** Takes one event from the gateway. A connection that it throws for must be refused. */
export async function passGate(ports: GatePorts, event: GateEvent): Promise<void> {
  const { table, gateway, adminKey } = ports;
  const { connectionId } = event;
  const inbox = new Inbox(ports, connectionId);
  if (event.type === "connect") return inbox.open(await admit(table, adminKey, event.header));
  if (event.type === "disconnect") return inbox.end();
  try {
    const frame = parseFrame(event.frame);
    await inbox.add(frame);
    // Nothing can be posted to a client until its connection has been accepted, so the holder starts only now.
    if (frame.number === 0) await gateway.startShift({ connectionId, number: 0 });
  } catch (error) {
    // With a frame missing, nothing after it could be read.
    const isRefusal = error instanceof StepwellError && error.kind === "invalid";
    if (isRefusal) await gateway.post(connectionId, `0 ${JSON.stringify(refusal(error))}\n`);
    await gateway.hangUp(connectionId);
    if (!isRefusal) throw error;
  }
}
