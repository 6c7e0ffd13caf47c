import type { Schedule } from "../../core/schema/schedule.ts";
import type { Json } from "../../core/values/json.ts";
import { own } from "../../core/values/json.ts";
import type { ScheduleView } from "../../engine/schedules/manage.ts";
import type { BudgetFlags, TargetFlags, WatchFlags } from "../flags.ts";
import { budgetOf, textOrJson } from "../flags.ts";
import { printList } from "../lists.ts";
import { withEngine } from "../target.ts";
import type { Io } from "../terminal.ts";
import { note, printJson, printTable } from "../terminal.ts";
import { parseVar, splitPair } from "../variables.ts";
import { checkDetach, watch } from "../watch.ts";

type ShowFlags = TargetFlags & { from?: string };

type SetFlags = TargetFlags &
  BudgetFlags &
  Pick<Schedule, "cron" | "agent" | "timeZone" | "goal" | "overlap"> & { var?: string[]; catchUp?: string };

const lastOf = ({ last }: ScheduleView): string | undefined =>
  last && `${last.outcome} ${last.scheduledFor} ${last.runId ?? last.reason}`;

function print(io: Io, { format }: TargetFlags, schedule: ScheduleView): void {
  if (format !== "pretty") {
    printJson(io, schedule, format === "json" ? 2 : 0);
    return;
  }
  const { id, cron, timeZone, agent, overlap, paused, next } = schedule;
  const rows = [
    ["schedule", `${id}${paused ? " (paused)" : ""}`],
    ["when", `${cron} in ${timeZone}`],
    ["agent", agent],
    ["overlap", overlap],
    ["last", lastOf(schedule) ?? "never"],
    ...next.map((time, at) => [at ? "" : "next", time]),
  ];
  printTable(io, rows as string[][], false);
}

export const list = (io: Io, flags: ShowFlags): Promise<void> =>
  withEngine(io, flags, async ({ schedules }) =>
    printList(io, flags, "schedules", await schedules.list({ from: flags.from }), (one) => ({
      id: one.id,
      cron: one.cron,
      zone: one.timeZone,
      agent: one.agent,
      next: one.paused ? "paused" : one.next[0],
      last: lastOf(one),
    })),
  );

export const show = (io: Io, flags: ShowFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ schedules }) => print(io, flags, await schedules.get(id, { from: flags.from })));

export function set(io: Io, flags: SetFlags, id: string): Promise<void> {
  const { cron, agent, timeZone, goal, overlap } = flags;
  const catchUp = /^\d+$/.test(flags.catchUp ?? "") ? Number(flags.catchUp) : flags.catchUp;
  return withEngine(io, { ...flags, creates: true }, async ({ schedules }, project) => {
    // A server's agents are not known here.
    const declared = own(project?.host.agents, agent)?.variables;
    const variables = flags.var?.map((flag) => {
      const [key, text] = splitPair("--var", flag);
      return declared ? parseVar(flag, declared) : { key, value: textOrJson(text) as Json };
    });
    const schedule = { cron, agent, timeZone, goal, overlap, catchUp, variables, budget: budgetOf(flags) };
    print(io, flags, await schedules.put(id, schedule));
    if (!flags.url && flags.format === "pretty") note(io, "It fires while `stepwell serve` runs on this store.");
  });
}

export const pause = (io: Io, flags: TargetFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ schedules }) => print(io, flags, await schedules.pause(id)));

export const resume = (io: Io, flags: TargetFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ schedules }) => print(io, flags, await schedules.resume(id)));

export function run(io: Io, flags: WatchFlags, id: string): Promise<number> {
  checkDetach(flags);
  return withEngine(io, { ...flags, creates: true }, async (engine) =>
    watch(io, engine, await engine.schedules.run(id), flags),
  );
}

export const remove = (io: Io, flags: TargetFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ schedules }) => {
    await schedules.delete(id);
    note(io, `Deleted ${id}.`);
  });
