import { pad } from "../host/ids.ts";
import type { Key, Ports } from "../host/ports.ts";
import { type Document, put, read, writeUntilTaken } from "../store/documents.ts";
import type { Caller } from "../tenants/auth.ts";
import { CONNECTION_LIFE_MS } from "./admit.ts";
import type { Frame } from "./socket/frames.ts";
import type { Setup } from "./socket/protocol.ts";

/** Frames are deleted as they are read. The sweeper deletes those that never are. */
const FRAME_LIFE_MS = 5 * 60_000;
const PAGE = 50;

/** It sorts after every frame, so the query for frames finds it too. */
const ENDED = "ended";

/** Where a holder left off: the numbers of the next frames in each direction, and how to go on. */
export type Handover = { received: number; sent: number; setup: Setup };

/** `shifts` is how many holders the connection has had. */
export type Connection = { caller: Caller; expiresAt: number; shifts: number; handover?: Handover };

/** The items of one connection whose frames arrive in separate invocations, in any order and perhaps twice. */
export class Inbox {
  readonly #ports: Pick<Ports, "table" | "clock">;
  readonly #pk: string;

  constructor(ports: Pick<Ports, "table" | "clock">, connectionId: string) {
    this.#ports = ports;
    this.#pk = `live#${connectionId}`;
  }

  get #connectionKey(): Key {
    return { pk: this.#pk, sk: "#" };
  }

  async open(caller: Caller): Promise<void> {
    await this.#keep({ caller, expiresAt: this.#ports.clock.now() + CONNECTION_LIFE_MS, shifts: 0 }, 0);
  }

  /** Makes the caller the holder for this shift. Undefined when the shift is taken: an invocation can come twice. */
  async beginShift(shift: number): Promise<Document<Connection> | undefined> {
    const { value, version } = await read<Connection>(this.#ports.table, this.#connectionKey);
    if (value?.shifts !== shift) return undefined;
    const taken = { ...value, shifts: shift + 1 };
    return (await this.#keep(taken, version)) ? { value: taken, version: version + 1 } : undefined;
  }

  endShift({ value, version }: Document<Connection>, handover: Handover): Promise<boolean> {
    return this.#keep({ ...value, handover }, version);
  }

  add({ number, text }: Frame): Promise<void> {
    return this.#put(pad(number, 9), text);
  }

  end(): Promise<void> {
    return this.#put(ENDED, "");
  }

  /** The frames that follow on from `next` with no gap. `isWaiting` says that later ones have come. */
  async peek(next: number): Promise<{ frames: Frame[]; isWaiting: boolean; isEnded: boolean }> {
    const items = await this.#ports.table.query({ pk: this.#pk, from: pad(next, 9), limit: PAGE });
    const stored = items.filter(({ sk }) => sk !== ENDED);
    const frames = stored
      .map(({ sk, data }) => ({ number: Number(sk), text: JSON.parse(data) as string }))
      .filter(({ number }, at) => number === next + at);
    return { frames, isWaiting: stored.length > frames.length, isEnded: stored.length < items.length };
  }

  async discard(frames: Frame[]): Promise<void> {
    await this.#ports.table.write(frames.map(({ number }) => ({ delete: { pk: this.#pk, sk: pad(number, 9) } })));
  }

  #keep(connection: Connection, version: number): Promise<boolean> {
    return this.#ports.table.write([put(this.#connectionKey, connection, version, { dueAt: connection.expiresAt })]);
  }

  async #put(sk: string, text: string): Promise<void> {
    const { clock } = this.#ports;
    const item = { pk: this.#pk, sk, data: JSON.stringify(text), version: 1, dueAt: clock.now() + FRAME_LIFE_MS };
    await writeUntilTaken(this.#ports, [{ put: item }]);
  }
}
