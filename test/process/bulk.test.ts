import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { PROJECT } from "../support/backend.ts";
import { folderWith } from "../support/cli.ts";
import { call, declare, manifestOf, say } from "../support/manifests.ts";
import { atOnce } from "../support/waiting.ts";
import { startCluster } from "./cluster.ts";

const RUNS = 1000;

const deployed = (prompt: string) =>
  folderWith({
    "stepwell.config.json": {
      providers: { mock: { driver: "openai-compatible", baseURL: { env: "MODEL_URL" } } },
      module: join(PROJECT, "app.ts"),
    },
    "agents/orders.agent.json": manifestOf(
      [call("charge", { order: "{{ order }}" }), say("mail", { prompt, contract: { outputExcludes: "broken" } })],
      declare({ order: "" }),
    ),
  });

const until = <T>(condition: () => T | Promise<T>) => vi.waitUntil(condition, { interval: 50, timeout: 200_000 });

it(`repairs ${RUNS} failed runs in bulk through kill -9, with no effect repeated and an exact bill`, async () => {
  const { model, web, serve } = await startCluster();
  let server = await serve({ cwd: deployed("broken") });
  for (let n = 0; n < RUNS; n += 50)
    await atOnce(50, (at) => server.api.run({ agent: { ref: "orders" }, variables: { order: `${n + at}` } }));
  await server.kill();

  const cwd = deployed("Thank you for {{ order }}");
  server = await serve({ cwd });
  const { bulkId } = await server.api.ok("POST", "/v1/bulk", { action: "fork", filter: { status: "failed" } });
  for (const share of [0.1, 0.4, 0.7]) {
    await until(() => model.calls.length >= RUNS * (1 + share));
    await server.kill();
    server = await serve({ cwd });
  }
  const { api } = server;
  const job = await until(() => api.get(`/v1/bulk/${bulkId}`).then((one) => one.status === "completed" && one));
  expect(job).toMatchObject({ matched: RUNS, done: RUNS, failed: 0 });
  await until(
    async () =>
      !(await api.get("/v1/runs?status=running")).runs.length && !(await api.get("/v1/runs?status=queued")).runs.length,
  );

  const { runs, next } = await api.get("/v1/runs?status=completed&limit=1000");
  expect([new Set(runs.map(({ output }: any) => output)).size, runs.length, next]).toEqual([RUNS, RUNS, undefined]);
  expect(web.requests).toHaveLength(RUNS);
  await until(async () => (await api.get("/v1/usage")).steps >= 3 * RUNS);
  expect(await api.get("/v1/usage")).toMatchObject({ steps: 3 * RUNS, chargedMicroUsd: 300 * RUNS });
}, 300_000);
