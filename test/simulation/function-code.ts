import type { FunctionAgent, Steps } from "../../packages/engine/host/function-agent.ts";
import { type Act, timeless } from "./outside.ts";
import { hash, type Random } from "./random.ts";

/** A generated function, as a tree that `follow` walks. `id` is unique in the tree. */
export type Part = { kind: string; id: string; option?: any; parts?: Part[] };

const LEAVES = ["run", "run", "run", "run", "prompt", "tool", "approval", "sleep", "wait", "agent"];
const NODES = ["sequence", "loop", "all", "race", "try"];

function leafOf(random: Random, id: string, kind: string): Part {
  const options = {
    run: ["irreversible", "irreversible", "idempotent", "read"],
    prompt: [undefined, ["look", "send"], ["pay"]],
    tool: ["look", "save", "send", "pay"],
    sleep: [0, 300, "5s", "2h"],
    wait: ["1s", "1h"],
    agent: ["helper", "job"],
  }[kind];
  return { kind, id, option: options && random.pick<unknown>(options) };
}

export function partOf(random: Random, id = "p", depth = 0): Part {
  if (depth > 2 || (depth > 0 && random.chance(0.55))) return leafOf(random, id, random.pick(LEAVES));
  const kind = depth ? random.pick(NODES) : "sequence";
  const count = kind === "loop" || kind === "try" ? 1 : random.int(2, depth ? 3 : 5);
  return { kind, id, parts: Array.from({ length: count }, (_, at) => partOf(random, `${id}${at}`, depth + 1)) };
}

/** The code of a later deploy: sequences have lost, gained and swapped steps. */
export function edited(part: Part, random: Random): Part {
  let parts = part.parts?.map((inner) => edited(inner, random));
  if (parts && part.kind === "sequence") {
    if (random.chance(0.5)) parts.splice(random.int(0, parts.length - 1), 1);
    if (random.chance(0.5))
      parts.splice(random.int(0, parts.length), 0, leafOf(random, `${part.id}n`, random.pick(LEAVES)));
    if (random.chance(0.5)) parts = parts.toReversed();
  }
  return { ...part, parts };
}

export const has = (part: Part, kind: string): boolean =>
  part.kind === kind || !!part.parts?.some((one) => has(one, kind));

/** `note` hears of each result, under a name that is the same in every replay. */
type Walk = { step: Steps; act: Act; note(name: string, result: unknown): void };

function call({ step, act }: Walk, { kind, id, option }: Part, name: string): Promise<unknown> {
  switch (kind) {
    case "run":
      return step.run(id, (context) => act(option, name, context), { effect: option, timeoutMs: 4000 });
    case "prompt":
      return step.prompt(id, { prompt: `${name} says`, tools: option });
    case "tool":
      return step.tool(id, option, { trail: name });
    case "approval":
      return step.approval(id, { prompt: name, onReject: "continue" });
    case "sleep":
      return step.sleep(id, option);
    case "wait":
      return step.wait(id, { signal: "never", key: name, timeout: option, onTimeout: "continue" });
    default:
      return option === "job"
        ? step.agent(id, {
            schemaVersion: "1.0",
            id: `job-${name}`,
            steps: [{ id: "a", type: "tool", tool: "send", input: { trail: name } }],
          })
        : step.agent(id, option, { name });
  }
}

/** A race's loser may go on into the next round of a loop. So only outside races do a loop's rounds repeat their ids. */
async function follow(walk: Walk, part: Part, round: string): Promise<unknown> {
  const { kind, id, parts = [] } = part;
  const name = id + round;
  const results: unknown[] = [];
  const start = (inner: Part) => (inner.parts ? follow(walk, inner, round) : call(walk, inner, inner.id + round));
  if (kind === "sequence") for (const inner of parts) results.push(await follow(walk, inner, round));
  else if (kind === "loop")
    for (const n of [1, 2])
      results.push(
        await follow(
          walk,
          has(part, "race") || has(part, "try") ? renamed(parts[0]!, `${n}`) : parts[0]!,
          `${round}-${n}`,
        ),
      );
  else if (kind === "all") results.push(await Promise.all(parts.map(start)));
  else if (kind === "race")
    results.push(await Promise.race(parts.map((inner, at) => start(inner).then((result) => [at, result]))));
  else if (kind === "try") results.push(await follow(walk, parts[0]!, round).catch((error) => error.code));
  else results.push(await call(walk, part, name));
  walk.note(name, results);
  return hash(timeless(results));
}

const renamed = (part: Part, suffix: string): Part => ({
  ...part,
  id: `${part.id}_${suffix}`,
  parts: part.parts?.map((inner) => renamed(inner, suffix)),
});

/** Takes signals until it has `count`, in races that it often loses. */
async function gather(step: Steps, count: number): Promise<unknown[]> {
  const taken: unknown[] = [];
  for (let gapMs = 300; taken.length < count; gapMs = Math.min(2 * gapMs, 3_600_000)) {
    const signal = await Promise.race([
      step.wait("note", { signal: "note", lookback: "1d" }),
      step.sleep("gap", gapMs),
    ]);
    if (signal) taken.push(signal.data);
  }
  return taken;
}

export function agentsOf(code: () => Part, act: Act, noteOf: (code: Part) => Walk["note"]): FunctionAgent[] {
  const main: FunctionAgent["run"] = async ({ step, input }) => {
    const part = code();
    const taken = await gather(step, input.signals);
    return [taken, await follow({ step, act, note: noteOf(part) }, part, "")];
  };
  const helper: FunctionAgent["run"] = async ({ step, input: { name } }) => [
    await step.run("act", (context) => act("irreversible", name, context), { timeoutMs: 4000 }),
    await step.prompt("say", { prompt: `${name} helps` }),
  ];
  return [
    { id: "main", model: "sim/m", run: main },
    { id: "helper", model: "sim/m", run: helper },
  ];
}
