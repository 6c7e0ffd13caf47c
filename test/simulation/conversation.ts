import { loadTurnTasks } from "../../packages/engine/driver/perform.ts";
import type { Engine } from "../../packages/engine/host/engine.ts";
import { send } from "../../packages/engine/runs/apply.ts";
import { appendEvent } from "../../packages/engine/sessions/store/append.ts";
import { storeOf } from "../../packages/engine/sessions/store/keys.ts";
import { createSession } from "../../packages/engine/sessions/store/sessions.ts";
import { deleteSession } from "../../packages/engine/sessions/turns/delete-session.ts";
import { submitTurn } from "../../packages/engine/sessions/turns/submit-turn.ts";
import * as checks from "./checks.ts";
import { FAULTS, type Fault, MILD_FAULTS, randomFaults } from "./faults.ts";
import { TENANT } from "./operator.ts";
import { USAGE } from "./outside.ts";
import { Random } from "./random.ts";
import { checkQueues, checkSession, type Sent } from "./session-checks.ts";
import { type Report, Trial } from "./trial.ts";
import { TOOLS } from "./workload.ts";
import type { World } from "./world.ts";

// Loading this takes real time, which a world does not wait for.
await loadTurnTasks();

/** With `inOrder`, no two tools that count can run at once, or be called from a state that has grown old. */
function rootFor(random: Random): { root: object; inOrder: boolean } {
  const llm = (name: string, more = {}) => ({
    ...{ type: "llm", name, model: "sim/model", instruction: `agent ${name}` },
    tools: random.chance(0.7) ? [...new Set([random.pick(TOOLS), random.pick(TOOLS)])] : [],
    ...more,
  });
  const work = { type: "function", name: "work", functions: ["run"], effect: "irreversible", timeoutMs: 4000 };
  const edges = [
    { from: "START", to: "work" },
    { from: "work", to: "a" },
  ];
  const step = { id: "a", type: "prompt", systemPrompt: "agent a", tools: [random.pick(TOOLS)] };
  const [root, inOrder] = random.pick<[object, boolean]>([
    [{ agent: llm("a") }, true],
    [{ agent: llm("a") }, true],
    [{ agent: llm("a", { subAgents: [llm("b")] }) }, true],
    [{ agent: { type: "sequential", name: "root", subAgents: [llm("a"), llm("b")] } }, true],
    [{ agent: { type: "parallel", name: "root", subAgents: [llm("a"), llm("b")] } }, false],
    [{ agent: { type: "workflow", name: "root", subAgents: [work, llm("a")], edges } }, true],
    [{ agent: llm("a", { agentTools: [{ agent: llm("agent_b") }] }) }, false],
    [{ manifest: { schemaVersion: "1.0", model: "sim/model", steps: [step] } }, true],
  ]);
  return { root, inOrder };
}

/** One seed of sessions: senders who do not wait for answers, clients who append, and state that sessions share. */
export async function simulateConversation(
  seed: number,
  show?: (world: World, request: object) => void,
): Promise<Report> {
  const random = new Random("conversation", seed);
  const sweeps = random.chance(0.75);
  const platform = random.pick(["lambda", "lambda", "laptop"] as const);
  const trial = new Trial({ seed, platform, sweeps, latencyMs: random.pick([3, 30]) });
  const { world, operator } = trial;
  const { root, inOrder } = rootFor(random);
  const runConfig = {
    budget: random.chance(0.15) ? { maxTotalTokens: random.int(1, 2 * USAGE.totalTokens) } : undefined,
    streamingMode: random.chance(0.1) ? "sse" : undefined,
  };
  const request = { ...root, runConfig, plugins: random.chance(0.35) ? ["watcher"] : [] };
  show?.(world, request);
  world.store.observers.push(({ sk }) => sk === "run" && trial.note(checkQueues(world)));

  const keys = ["one", "two"]
    .slice(0, random.pick([1, 1, 2]))
    .map((sessionId) => ({ appName: "shop", userId: "ana", sessionId }));
  for (const key of keys) void operator.request((engine) => createSession(storeOf(engine, TENANT), key));
  if (random.chance(0.15)) void operator.topUp(random.pick([2, 6, 500]), "first");
  await trial.settle();
  const struck: Fault[] = [];
  const others = randomFaults(random, sweeps ? FAULTS : MILD_FAULTS, struck);
  // Few writes touch shared state, and the other faults would be spent before one did.
  let races = random.pick([0, 0, 1, 3]);
  world.faults = (fault, site) =>
    fault === "contention" && races-- > 0 ? struck.push(fault) > 0 : others(fault, site);

  const sent: Sent[] = [];
  const pause = () => world.timeline.sleep(random.pick([0, 0, 0, 1, 2]) * random.int(0, 300));
  async function sendAll(key: (typeof keys)[number], sender: string, count: number): Promise<void> {
    for (let n = 0; n < count; n++, await pause()) {
      const text = `${sender}${n}`;
      const body = { ...request, newMessage: { parts: [{ text }] } } as never;
      const submission = { tenant: TENANT, keyId: "operator", key, request: body, idempotencyKey: text };
      const submit = async (engine: Engine) => (await submitTurn(engine, submission)).run.runId;
      const runId = await operator.request(submit, "CREDIT_EXHAUSTED");
      if (!runId) continue;
      sent.push({ sessionId: key.sessionId, sender, runId });
      if (random.chance(0.1))
        void pause().then(() =>
          operator.request((engine) => send(engine, { tenant: TENANT, runId }, { type: "cancel" })),
        );
    }
  }
  const notes = keys.map(() => Array.from({ length: random.pick([0, 0, 1, 3]) }, (_, n) => `note${n}`));
  async function appendAll(key: (typeof keys)[number], ids: string[]): Promise<void> {
    for (const id of ids) {
      await pause();
      const draft = { id, author: "user", timestamp: 1, actions: { stateDelta: { [id]: true } } };
      await operator.request((engine) => appendEvent(storeOf(engine, TENANT), key, draft));
    }
  }
  for (const [at, key] of keys.entries()) {
    void sendAll(key, "x", random.pick(keys.length > 1 ? [1, 2] : [1, 2, 2, 3]));
    if (random.chance(0.3)) void sendAll(key, "y", 1);
    void appendAll(key, notes[at] ?? []);
  }
  await trial.settle();
  const histories = await trial.check();
  checks.checkCauses(histories, struck);
  for (const [at, key] of keys.entries())
    await checkSession(world, key, { histories, sent, notes: notes[at] ?? [], inOrder });

  const digest = JSON.stringify([world.timeline.now, world.store.meter]);
  if (sweeps && random.chance(0.15)) {
    const ledgerRows = world.store.itemsOf("ledger").length;
    for (const key of keys) void operator.request((engine) => deleteSession(engine, TENANT, key));
    await trial.settle(true);
    checks.checkErased(world, ledgerRows);
  }
  return { struck, compared: false, tasks: histories.reduce((sum, { run }) => sum + run.settled, 0), digest };
}
