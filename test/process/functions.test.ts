import { expect, it } from "vitest";
import { ofCase } from "../e2e/functions.ts";
import { never, until } from "../support/waiting.ts";
import { startCluster } from "./cluster.ts";

it("after kill -9, a function repeats an idempotent step with its key, and leaves an irreversible one in doubt", async () => {
  const { web, serve } = await startCluster();
  web.rule = ({ path }) => (path.endsWith("second") ? never() : undefined);
  const first = await serve();
  const safe = await first.api.submit(ofCase("plain", { effect: "idempotent", timeoutMs: 5000 }));
  const unsafe = await first.api.submit(ofCase("plain", { timeoutMs: 5000 }));
  await until(() => web.at("/steps/second").length === 2);
  await first.kill();

  web.rule = () => undefined;
  const { api } = await serve();
  expect((await api.settled(safe)).status).toBe("completed");
  expect((await api.settled(unsafe)).callsInDoubt).toMatchObject([{ stepId: "second" }]);
  const keys = web.at("/steps/second").map(({ body }) => body.idempotencyKey);
  expect([web.at("/steps/first").length, keys.length, new Set(keys).size]).toEqual([2, 3, 2]);
});

it("a function that never stops computing fails, and the server goes on", async () => {
  const { web, serve } = await startCluster();
  const { api } = await serve();
  expect((await api.run(ofCase("spins"))).error).toMatchObject({
    code: "FUNCTION_STALLED",
    message: expect.stringContaining('5 s after the step "first"'),
  });
  expect([(await api.run(ofCase("plain"))).status, web.at("/steps/first").length]).toEqual(["completed", 2]);
});
