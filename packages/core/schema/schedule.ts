import { z } from "zod";
import { duration, name } from "./fields.ts";
import type { Manifest } from "./manifest.ts";
import type { GivenVariables } from "./request.ts";
import { runRequest } from "./request.ts";

const run = runRequest.shape;

export const scheduleSchema = z.strictObject({
  cron: z.string().min(1).max(200).describe("Five fields, or six with the seconds first"),
  timeZone: name.optional().describe("Such as Europe/Berlin. UTC by default"),
  agent: name,
  variables: run.variables,
  goal: run.goal,
  metadata: run.metadata,
  budget: run.budget,
  timeoutMs: run.timeoutMs,
  callback: run.callback,
  overlap: z.enum(["skip", "queue", "allow"]).optional().describe("If its last run has not ended. skip by default"),
  catchUp: duration.optional().describe("How late a missed time may still fire. 1h by default"),
});

export type Schedule = z.infer<typeof scheduleSchema>;

/** An agent that declares `scheduledFor` is given it. */
export function scheduledVariables(
  manifest: Manifest | undefined,
  { variables }: Schedule,
  scheduledFor: string,
): GivenVariables | undefined {
  if (!manifest?.variables?.some(({ key }) => key === "scheduledFor")) return variables;
  return Array.isArray(variables)
    ? [...variables.filter(({ key }) => key !== "scheduledFor"), { key: "scheduledFor", value: scheduledFor }]
    : { ...variables, scheduledFor };
}
