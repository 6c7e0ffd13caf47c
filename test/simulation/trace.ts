import { writeSync } from "node:fs";
import type { Run } from "../../packages/core/record/run.ts";
import type { World } from "./world.ts";

function describe({ version, status, stopReason, stop, tasks, children, dueAt }: Run, now: number): string {
  const work = tasks.map(({ id, job, lease, result }) => `${job.kind}#${id}${lease ? "*" : result ? "=" : ""}`);
  const below = children.map(({ id, status, directive }) => `child#${id}:${directive.want}/${status}`);
  const due = dueAt === undefined ? [] : [`due in ${dueAt - now}`];
  return [`v${version}`, stopReason ?? status, stop?.error?.code ?? [], work, below, due].flat().join(" ");
}

/** Prints each commit and each fault as it happens. A star marks a leased task. */
export function trace(world: World, request: object): void {
  const { timeline, store } = world;
  const start = timeline.now;
  const print = (text: string) => writeSync(1, `${String(timeline.now - start).padStart(9)} ${text}\n`);
  print(`${world.platform.kind}, sweeper ${world.sweeps ? "on" : "off"}: ${JSON.stringify(request)}`);
  world.onFault = (fault, { call }) => print(`! ${fault} at ${call}`);
  store.observers.push(({ pk, sk, data }) => {
    const written = JSON.parse(data);
    if (sk === "run") print(`${written.runId}: ${describe(written, timeline.now)}`);
    else if (sk === "balance" || pk.startsWith("queue#")) print(`    ${sk} ${data}`);
    else if (pk.startsWith("log#") && !sk.startsWith("~"))
      print(`    ${written.events?.map(([type]: string[]) => type).join(" ")}`);
  });
}
