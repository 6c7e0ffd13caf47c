import type { Run } from "../../../core/record/run.ts";
import type { Cursor } from "../../../core/values/cursor.ts";
import type { Failure } from "../../../core/values/errors.ts";
import type { Slot } from "../../../core/values/slots.ts";
import type { LogReader } from "../../store/log.ts";
import type { EventActions, Values } from "../store/event.ts";

export type CallResult = { id: string; name: string; output?: Slot; error?: Failure };

/** The tool calls of one reply. Their results become one event, when the last has come or the turn stops. */
export type Round = {
  step: number;
  waiting: { id: string; name: string }[];
  results: CallResult[];
  actions?: EventActions;
  /** The cursor of the last event that added to it. */
  latest?: [attempt: number, sequence: number];
  /** Whether any of the calls has reached its tool. */
  ran?: boolean;
};

/** What the session chore remembers from one time to the next. It lies in the run's log, and never in the session. */
export type Memo = {
  /** How far the log has been copied. */
  sent: Cursor;
  temp: Values;
  modelCalls: number;
  /** How many rounds in a row no call has reached its tool. */
  futileRounds: number;
  /** By frame. */
  rounds: Record<string, Round>;
  /** The function that each open approval was put to the user as, by the approval's id. */
  asked: Record<string, string>;
  /** Whose step failed, and so who the error event is from. */
  failedAgent?: string;
  /** A plugin answered before the run began, so no other hook is called. */
  answeredEarly?: boolean;
};

export async function readMemo(log: LogReader, { session }: Run): Promise<Memo | undefined> {
  const slot = session?.memo;
  return slot && structuredClone(await log.read((values) => values.get(slot) as unknown as Memo));
}

/** The state that the turn has written and the session does not hold. */
export const unstoredState = ({ temp, rounds }: Memo): Values =>
  Object.assign({}, temp, ...Object.values(rounds).map(({ actions }) => actions?.stateDelta));

/** A turn's events have ids that follow from the log, so one that is copied twice is known the second time. */
export const eventId = ({ uid }: Run, ...names: (string | number)[]): string => [uid, ...names].join("-");
