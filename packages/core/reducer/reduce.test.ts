import { expect, test } from "vitest";
import type { Input, Outcome, Proposal, Start } from "../record/inputs.ts";
import type { Manifest } from "../schema/manifest.ts";
import { compile } from "../schema/program.ts";
import { formatCursor } from "../values/cursor.ts";
import type { Json } from "../values/json.ts";
import { DEFAULTS, LIMITS } from "../values/limits.ts";
import { LEASE_MARGIN_MS, MAX_LOST } from "./leases.ts";
import { reduce } from "./reduce.ts";
import { blankRun } from "./start.ts";

const LEASE_MS = DEFAULTS.modelTimeoutMs + LEASE_MARGIN_MS;

const ask = (id: string) => ({ id, type: "prompt", prompt: id });
const gate = { id: "gate", type: "approval", prompt: "Go on?", timeoutMs: 1000 };

const reply = (text: string, proposals?: Proposal[]): Outcome => {
  const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
  return {
    type: "reply",
    reply: { content: [{ type: "text", text }], finishReason: "stop", usage, model: "m", proposals },
  };
};

/** A run that has started, with its log in a map. `apply` gives the types of the new events, or why there are none. */
function started(steps: object[], width?: number) {
  const manifest = { schemaVersion: "1.0", model: "echo/echo", steps } as Manifest;
  const plan = { program: compile(manifest), settings: { manifest, width } };
  const ids = { tenant: "t", runId: "r", uid: "u", manifestHash: "h" };
  const start: Start = { type: "start", ...ids, variables: [], stepMicroUsd: 100, prepaid: false };
  const log = new Map<string, Json>();
  const stored = { value: (ref: string) => log.get(ref), entries: () => undefined };
  const it = {
    run: blankRun(start, plan, 0),
    now: 0,
    apply(input: Input): string[] | string {
      const before = JSON.stringify(it.run);
      const result = reduce(it.run, input, { plan, stored, now: it.now });
      expect(JSON.stringify(it.run)).toBe(before);
      if (result.type !== "changed") return result.type === "rejected" ? result.error.code : result.type;
      for (const [at, value] of result.addition.values.entries())
        log.set(`${formatCursor(it.run.cursor)}/${at}`, value);
      it.run = result.run;
      return result.addition.events.map(({ type }) => type);
    },
    claim: (token: string) => it.apply({ type: "claim", by: { token, driver: token, roomMs: LEASE_MS } }),
    settle: (token: string, outcome = reply(token)) => it.apply({ type: "settle", token, outcome }),
  };
  it.apply(start);
  return it;
}

test("of two workers that claim one task, the second gets nothing", () => {
  const it = started([ask("a")]);
  expect([it.claim("first"), it.claim("second")]).toEqual([["model.started"], "unchanged"]);
});

test("a claim or a settle that is applied twice, because its write landed unseen, counts once", () => {
  const it = started([ask("a"), ask("b")], 2);
  it.claim("first");
  expect(it.claim("first")).toBe("unchanged");
  it.settle("first");
  expect(it.settle("first")).toBe("unchanged");
  expect(it.run.usage.steps).toBe(1);
});

test("a worker whose lease was taken over settles nothing", () => {
  const it = started([ask("a")]);
  it.claim("stale");
  it.now = LEASE_MS;
  expect(it.claim("fresh")).toEqual(["model.retry", "model.started"]);
  expect(it.settle("stale")).toBe("unchanged");
  it.settle("fresh");
  expect(it.run.stop).toEqual({ reason: "completed", output: { is: "fresh" } });
});

test("a result that comes after its lease has ended is taken, if nobody has noticed", () => {
  const it = started([ask("a")]);
  it.claim("late");
  it.now = 2 * LEASE_MS;
  expect(it.settle("late")).toContain("run.completed");
});

test("a task that kills every worker runs out of attempts, unbilled", () => {
  const it = started([ask("a")]);
  for (let n = 0; n <= MAX_LOST; n++, it.now += LEASE_MS) it.claim(`worker${n}`);
  expect(it.run).toMatchObject({ stop: { error: { code: "ATTEMPTS_EXHAUSTED" } }, usage: { steps: 0 } });
});

test("an irreversible call whose lease is lost is not claimed again", () => {
  const it = started([ask("a")]);
  const verdict = { do: "run", effect: "irreversible", timeoutMs: 1000 } as const;
  it.claim("model");
  it.settle("model", reply("", [{ id: "call", name: "pay", input: {}, verdict }]));
  it.claim("tool");
  it.now = LEASE_MS;
  expect(it.claim("again")).toEqual(["step.failed", "run.failed"]);
  expect(it.run.stopReason).toBe("outcome_unknown");
});

test("a result that loses the race with a cancel is dropped, and one that wins leaves the cancel nothing to do", () => {
  const [cancelled, completed] = [started([ask("a")]), started([ask("a")])];
  for (const it of [cancelled, completed]) it.claim("worker");
  cancelled.apply({ type: "cancel" });
  completed.settle("worker");
  expect([cancelled.settle("worker"), completed.apply({ type: "cancel" })]).toEqual(["unchanged", "unchanged"]);
  expect([cancelled.run.usage.steps, completed.run.usage.steps]).toEqual([0, 1]);
});

test("a decision at the deadline is too late, although no timer has fired", () => {
  const decideAt = (now: number) => {
    const it = Object.assign(started([gate]), { now });
    return it.apply({ type: "decide", wait: it.run.waits[0]!.id, approved: true });
  };
  expect(decideAt(999)).toContain("run.completed");
  expect(decideAt(1000)).toBe("APPROVAL_CLOSED");
});

test("a failing run waits for its other branch, and keeps that result for the resume", () => {
  const it = started([ask("a"), ask("b")], 2);
  it.claim("a");
  const beside = it.run.tasks[1]!.lease!.token;
  it.settle("a", { type: "failed", error: { code: "BROKEN", message: "", retryable: false } });
  expect(it.apply({ type: "resume", attempt: 1, hash: "" })).toBe("RUN_STOPPING");
  expect(it.settle(beside, reply("b"))).toContain("run.failed");
  it.apply({ type: "resume", attempt: 1, hash: "" });
  expect(it.apply({ type: "resume", attempt: 1, hash: "" })).toBe("unchanged");
  it.claim("again");
  it.settle("again");
  expect(it.run).toMatchObject({ stop: { output: { is: "b" } }, usage: { steps: 2 } });
});

test("a child's report from before a resume does not fail the parent again", () => {
  const it = started([{ id: "sub", type: "sub-run", manifest: { schemaVersion: "1.0", steps: [] } }]);
  const { id: child } = it.run.children[0]!;
  const failedAt = (version: number): Input => ({
    type: "report",
    uid: "u",
    report: { child, version, serial: 1, status: "failed", stopReason: "error", usage: it.run.usage, approvals: [] },
  });
  expect(it.apply(failedAt(1))).toContain("run.failed");
  it.apply({ type: "resume", attempt: 1, hash: "" });
  it.apply(failedAt(2));
  expect(it.run.status).toBe("running");
});

test.each([
  [1, "completed"],
  [2, "TASK_LIMIT_EXCEEDED"],
])("with one task left of the 100,000, a run that needs %i ends with %s", (count, end) => {
  const it = started([ask("a"), ask("b")].slice(0, count), 2);
  it.run.settled = LIMITS.tasksPerRun - 1;
  it.claim("a");
  for (const { lease } of it.run.tasks) if (lease) it.settle(lease.token);
  expect([it.run.stop?.error?.code ?? it.run.status, it.run.settled]).toEqual([end, 100_000]);
});

test("a loop that would pass the run's 1,000,000 iterations fails by name", () => {
  const it = started([ask("a"), { id: "again", type: "loop", loop: { maxIterations: 5 }, steps: [ask("b")] }]);
  it.run.iterations = LIMITS.iterationsPerRun;
  it.claim("a");
  it.settle("a");
  expect(it.run.stop?.error?.code).toBe("ITERATION_LIMIT_EXCEEDED");
});

test("a step's summarizer model replaces the manifest's whole", () => {
  const summarizer = { model: { provider: "a", model: "b", options: { seed: 1 } }, maxOutputTokens: 9 };
  const step = { ...ask("a"), policies: { context: { summarizer: { model: { ref: "fast" } } } } };
  const { roots } = compile({ schemaVersion: "1.0", policies: { context: { summarizer } }, steps: [step] } as Manifest);
  expect(roots[0]?.policies.context?.summarizer).toEqual({ model: { ref: "fast" }, maxOutputTokens: 9 });
});
