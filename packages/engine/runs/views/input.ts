import * as z from "zod";
import { CHECKPOINTS, type Checkpoint } from "../../../core/record/kept.ts";
import type { Run } from "../../../core/record/run.ts";
import { slotsNamed } from "../../../core/record/variables.ts";
import { jsonObject } from "../../../core/schema/fields.ts";
import { message } from "../../../core/schema/messages.ts";
import { overwritten, type Plan } from "../../../core/schema/program.ts";
import { content } from "../../../core/sessions/event-schema.ts";
import { turnOf } from "../../../core/sessions/turn.ts";
import { START } from "../../../core/values/cursor.ts";
import { type JsonObject, own } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { type Slot, sizeOf } from "../../../core/values/slots.ts";
import type { Engine } from "../../host/engine.ts";
import { LogReader } from "../../store/log.ts";

export const runInput = z.object({
  variables: jsonObject.describe("As they were given, without the agent's defaults"),
  omitted: z.array(z.string()).optional().describe("A sub-run's variables that are too large to show"),
  messages: z.array(message).optional().describe("The conversation, which ends with the goal"),
  session: z.object({ appName: z.string(), userId: z.string(), sessionId: z.string() }).optional(),
  newMessage: content.optional().describe("The message that a turn answers"),
});

export type RunInput = z.infer<typeof runInput>;

/** Variables that a step may overwrite are saved in a root run's first commit. Of any other run's, they are left out. */
async function givenTo(log: LogReader, run: Run, { program }: Plan): Promise<Record<string, Slot>> {
  const input = run.function?.input;
  if (input) return log.read((values) => values.get(input));
  const keys = (program.manifest.variables ?? []).map(({ key }) => key);
  let saved: Checkpoint | undefined;
  for await (const { entries } of log.commits(START, START))
    saved = entries
      .flatMap(([list, entry]) => (list === CHECKPOINTS ? (entry as Checkpoint) : []))
      .find(({ frame }) => !frame);
  const changing = overwritten(program);
  const intact = keys.map((key) => key.toLowerCase()).filter((name) => !changing.includes(name));
  const slots = saved?.wrote ?? (await log.read((values) => slotsNamed(values, run.root.scope, intact)));
  return Object.fromEntries(
    keys.flatMap((key) => (own(slots, key.toLowerCase()) ? [[key, slots[key.toLowerCase()] as Slot]] : [])),
  );
}

/** What a run was started with. */
export async function showInput(engine: Engine, run: Run): Promise<RunInput> {
  const log = new LogReader(engine, run);
  const plan = await log.plan();
  const [fields, omitted]: [[string, Slot][], string[]] = [[], []];
  let room = LIMITS.requestBytes;
  for (const [key, slot] of Object.entries(await givenTo(log, run, plan))) {
    if (sizeOf(slot) > room) omitted.push(key);
    else {
      fields.push([key, slot]);
      room -= sizeOf(slot);
    }
  }
  const turn = plan.settings.session && turnOf(plan);
  return {
    variables: await log.read((values) => values.get<JsonObject>({ fields: Object.fromEntries(fields) })),
    omitted: omitted.length ? omitted : undefined,
    messages: turn ? undefined : plan.settings.messages,
    session: turn?.key,
    // A plugin may have been meant to take something out of it.
    newMessage: turn?.plugins?.length ? undefined : turn?.message,
  };
}
