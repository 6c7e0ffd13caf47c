import * as z from "zod";
import type { Run } from "../../core/record/run.ts";
import type { Engine } from "../host/engine.ts";
import { pad, randomId } from "../host/ids.ts";
import { runError, time } from "../host/shapes.ts";
import { attemptsPartition } from "../runs/delete.ts";
import { put } from "../store/documents.ts";

export const callbackAttempt = z.object({
  id: z.string().describe("The webhook-id, which all attempts at one event share"),
  type: z.string(),
  cursor: z.string(),
  attempt: z.int().optional(),
  manual: z.boolean().optional(),
  at: time,
  durationMs: z.number(),
  delivered: z.boolean(),
  status: z.int().optional(),
  error: runError.optional(),
});

export type CallbackAttempt = z.infer<typeof callbackAttempt>;

export async function recordAttempt({ table, clock }: Engine, { uid }: Run, attempt: CallbackAttempt): Promise<void> {
  const position = attempt.cursor.split(":").map((part) => pad(Number(part), 9));
  await table.write([
    put(
      { pk: attemptsPartition(uid), sk: [...position, pad(clock.now(), 14), randomId().slice(0, 6)].join(".") },
      attempt,
      0,
    ),
  ]);
}
