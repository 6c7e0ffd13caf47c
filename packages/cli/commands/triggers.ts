import path from "node:path";
import type { Tried } from "../../engine/http/routes/triggers.ts";
import type { Delivery, TriggerView } from "../../engine/triggers/deliveries.ts";
import { readSource } from "../../local/project/document.ts";
import { route } from "../../sdk/engines/api.ts";
import { EXIT, type TargetFlags, type WatchFlags } from "../flags.ts";
import { printList, take } from "../lists.ts";
import { withEngine } from "../target.ts";
import { type Io, note, printJson, printTable } from "../terminal.ts";
import { splitPair } from "../variables.ts";
import { checkDetach, watch } from "../watch.ts";
import { modelOf } from "./run.ts";

type Trial = Tried & { routes?: Tried[] };

function rowsOf({ outcome, reason, agent, signal, decide, session, goal, tenant, variables = [] }: Tried): string[][] {
  const action = signal ? `send ${signal.name}` : decide ? "decide" : `run ${agent}`;
  const given = Object.entries({ key: signal?.key, data: signal?.data, ...decide, ...session, goal, tenant });
  return [
    [outcome, reason ?? `would ${action}`],
    ...[...given, ...variables.map(({ key, value }) => [key, value])].flatMap(([key, value]) =>
      value === undefined ? [] : [[String(key), JSON.stringify(value)]],
    ),
  ];
}

export const list = (io: Io, flags: TargetFlags): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const found = await take(api.list<TriggerView>("/v1/triggers", "triggers"));
    const triggers = found.map((one) => (flags.url ? one : { ...one, url: new URL(one.url).pathname }));
    printList(io, flags, "triggers", triggers, ({ name, source, actions, url }) => ({
      name,
      source,
      agent: actions.join(", "),
      url,
    }));
    for (const { name, problem } of triggers) if (problem) note(io, `${name} cannot act: ${problem}`, "red");
  });

export const deliveries = (
  io: Io,
  flags: TargetFlags & { limit: number; outcome?: string; search?: string },
  trigger: string,
): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const { outcome, search, limit } = flags;
    const all = api.list<Delivery>(route`/v1/triggers/${trigger}/deliveries`, "deliveries", { outcome, search });
    const found = await take(all, limit);
    printList(io, flags, "deliveries", found, ({ at, outcome, event, dedupeKey, runId, reason }) => ({
      at,
      outcome,
      event,
      key: dedupeKey,
      run: runId,
      reason,
    }));
  });

interface TryFlags extends WatchFlags {
  event?: string;
  header?: string[];
  run?: boolean;
  model?: string;
}

export function attempt(io: Io, flags: TryFlags, trigger: string, payload: string): Promise<number> {
  checkDetach(flags);
  const { value } = readSource(path.resolve(io.cwd, payload));
  const headers = Object.fromEntries((flags.header ?? []).map((pair) => splitPair("--header", pair)));
  const model = modelOf(flags.model);
  return withEngine(io, { ...flags, creates: true }, async (engine) => {
    const body = { body: value, headers, event: flags.event, model };
    const trial = await engine.api.request<Trial>("POST", route`/v1/triggers/${trigger}/try`, { body });
    const { outcome, routes = [trial] } = trial;
    const { agent, variables, goal } = routes.find((one) => one.outcome === "matched" && one.agent) ?? {};
    if (flags.run && agent) {
      const request = { agent: { ref: agent }, variables, goal, model, stream: flags.stream };
      return watch(io, engine, await engine.submit(request), flags);
    }
    if (flags.format === "pretty") printTable(io, routes.flatMap(rowsOf), false);
    else printJson(io, trial, flags.format === "json" ? 2 : 0);
    return outcome === "failed" ? EXIT.failed : EXIT.completed;
  });
}
