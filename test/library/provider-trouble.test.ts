import { expect, it, onTestFinished } from "vitest";
import { InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { testClock } from "../../packages/sdk/testing.ts";
import { manifestOf, say } from "../support/manifests.ts";
import { atOnce } from "../support/waiting.ts";

const usage = { inputTokens: 400, outputTokens: 600, totalTokens: 1000 };
const OK = { ok: true, reply: { content: [{ type: "text", text: "Fine" }], finishReason: "stop", usage } };
const failing = (code: string, more = {}, details = undefined) => ({
  ok: false,
  error: { code, message: "No.", retryable: true, details },
  ...more,
});

/** `answer` is given the seconds since the start. `calls` has those of each call. */
function open(answer: (seconds: number, model: string) => object, limits = undefined) {
  const clock = testClock();
  const [began, calls] = [clock.now(), [] as number[]];
  const mock = async ({ model }) => answer(calls[calls.push((clock.now() - began) / 1000) - 1], model);
  const configuration = { providers: { mock: { limits } } };
  const engine = new InProcessExecutionEngine({ clock, providers: { mock }, configuration } as any);
  onTestFinished(() => engine.close());
  const submit = (more = {}) => engine.submit({ manifest: manifestOf([say("a")], { model: "mock/main", ...more }) });
  return { clock, calls, engine, submit };
}

it.each([
  ["a rate limit", failing("MODEL_RATE_LIMITED", { retryAfterMs: 600_000 }), 6 * 3600, 6.2 * 3600],
  ["an outage", failing("MODEL_UNAVAILABLE"), 15 * 60, 17 * 60],
  ["a dropped connection", failing("MODEL_UNREACHABLE", {}, { cause: "ECONNRESET" }), 15 * 60, 17 * 60],
  ["a refused connection", failing("MODEL_UNREACHABLE", {}, { cause: "ECONNREFUSED" }), 3, 4],
  ["a reply that cannot be used", failing("MODEL_REPLY_INCOMPLETE"), 3, 4],
])("%s is tried for as long as the manual says", async (_, outcome, least, most) => {
  const { clock, calls, engine, submit } = open(() => outcome);
  const run = await submit();
  await clock.advance("7h");
  expect(await engine.view(run)).toMatchObject({ status: "failed", error: { code: outcome.error.code } });
  expect(calls.at(-1)).toBeGreaterThanOrEqual(least);
  expect(calls.at(-1)).toBeLessThan(most);
});

it("a fallback takes over within seconds, and a manifest's own modelRetry holds", async () => {
  const { clock, engine, submit } = open((_, model) => (model === "spare" ? OK : failing("MODEL_RATE_LIMITED")));
  const runs = [
    await submit({ fallbackModel: "mock/spare" }),
    await submit({ policies: { modelRetry: { maxAttempts: 2 } } }),
  ];
  await clock.advance("5s");
  expect(await Promise.all(runs.map((run) => engine.view(run)))).toMatchObject([
    { output: "Fine" },
    { status: "failed" },
  ]);
});

it("runs back off together during an outage, and all end after it", async () => {
  const { clock, calls, engine, submit } = open((seconds) => (seconds < 600 ? failing("MODEL_UNAVAILABLE") : OK));
  const runs = await atOnce(40, () => submit());
  await clock.advance("12m");
  // Each on its own would have tried 14 times.
  expect(calls.filter((seconds) => seconds < 600).length).toBeLessThan(40 * 3);
  expect(await Promise.all(runs.map(async (run) => (await engine.view(run)).output))).toEqual(Array(40).fill("Fine"));
});

it.each([
  [{ requestsPerMinute: 3 }, [0, 0, 0, 1, 1, 1, 2]],
  // Until a call has ended, it is taken to need about 280.
  [{ tokensPerMinute: 2000, concurrency: 1 }, [0, 0, 1, 1, 2, 2, 3]],
])("calls keep to %j", async (limits, minutes) => {
  const { clock, calls, submit } = open(() => OK, limits);
  await atOnce(7, () => submit());
  await clock.advance("5m");
  expect(calls.map((seconds) => Math.floor(seconds / 60))).toEqual(minutes);
});

it("a debounce ends at its maxWait, however often it is replaced", async () => {
  const { clock, calls, submit } = open(() => OK);
  for (let n = 0; n < 5; n++) {
    await submit({ flow: { debounce: { period: "30s", maxWait: "70s" } } });
    await clock.advance("20s");
  }
  await clock.advance("1m");
  expect(calls.map(Math.round)).toEqual([70, 110]);
});
