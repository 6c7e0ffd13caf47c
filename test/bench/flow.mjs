import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createJiti } from "jiti";
import { call, folder, here, launch, timed } from "./processes.mjs";

const jiti = createJiti(import.meta.url);
const source = (file) => jiti.import(`../../packages/${file}.ts`);

const ADMIN_KEY = "bench-admin-key-0123456789abcdef";
const asking = (prompt, more) => ({
  manifest: { schemaVersion: "1.0", model: "mock/small", steps: [{ id: "a", type: "prompt", prompt }], ...more },
});

/** Keeps each call's prompt and times. */
function recorder(ms) {
  const seen = { calls: [], now: 0, most: 0 };
  seen.take = async (prompt) => {
    const made = { prompt, from: performance.now() };
    seen.calls.push(made);
    seen.most = Math.max(seen.most, ++seen.now);
    await sleep(ms);
    seen.now -= 1;
    made.to = performance.now();
  };
  seen.ended = async (count) => {
    while (seen.calls.length < count || seen.now) await sleep(20);
  };
  seen.spanMs = () => Math.max(...seen.calls.map(({ to }) => to)) - seen.calls[0].from;
  return seen;
}

async function twoServers(report) {
  const seen = recorder(200);
  const model = http.createServer(async (request, response) => {
    await seen.take(JSON.stringify((await json(request)).messages));
    const choices = [{ index: 0, message: { role: "assistant", content: "Fine" }, finish_reason: "stop" }];
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices }));
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const cwd = folder();
  const mock = { driver: "openai-compatible", baseURL: `http://127.0.0.1:${model.address().port}/v1` };
  const providers = { mock: { ...mock, limits: { concurrency: 4 } } };
  fs.writeFileSync(`${cwd}/stepwell.config.json`, JSON.stringify({ providers }));
  const [servers, urls] = [[], []];
  for (const _ of [0, 1]) {
    const env = { STEPWELL_ADMIN_KEY: ADMIN_KEY };
    servers.push(launch(process.execPath, [here("../../dist/cli.js"), "serve", "--port", "0"], { cwd, env }));
    urls.push(await servers.at(-1).url);
  }
  const as = (key) => ({ authorization: `Bearer ${key}` });
  const { apiKey } = await call(`${urls[0]}/v1/tenants`, { id: "second" }, as(ADMIN_KEY));
  await Promise.all(
    Array.from({ length: 300 }, (_, n) => call(`${urls[n % 2]}/v1/runs`, asking("burst"), as(ADMIN_KEY))),
  );
  const before = seen.calls.length;
  await call(`${urls[1]}/v1/runs`, asking("second"), as(apiKey));
  await seen.ended(301);
  const busyMs = seen.calls.reduce((sum, { from, to }) => sum + to - from, 0);
  report.target("Calls at once from two servers, with a limit of 4", seen.most, { atMost: 4 });
  report.target("The share of that limit that is used", busyMs / 4 / seen.spanMs(), { atLeast: 0.8 });
  const position = seen.calls.findIndex(({ prompt }) => prompt.includes("second"));
  report.target("Calls before a second tenant's, in a burst of 300", position - before, { atMost: 10 });
  await Promise.all(servers.map(({ stop }) => stop()));
  model.close();
}

async function open(store, limits, seen) {
  const [{ openLocal }, { submit }] = await Promise.all(["local/open", "engine/submit/submit"].map(source));
  const reply = { content: [{ type: "text", text: "Fine" }], finishReason: "stop" };
  const module = { providers: { mock: () => seen.take().then(() => ({ ok: true, reply })) } };
  const host = { config: { providers: { mock: { limits } } }, env: {}, agents: {}, module };
  const opened = openLocal({ store, host, background: false });
  const fill = async (count, request) => {
    for (let n = 0; n < count; n += 50)
      await Promise.all(Array.from({ length: 50 }, () => submit(opened.engine, { tenant: "default", request })));
  };
  return { ...opened, fill, submit: (request) => submit(opened.engine, { tenant: "default", request }) };
}

/** Runs wait behind one that holds the only place, until that is cancelled. */
async function msForEachDrained(count) {
  const [{ diskStore }, { send }] = await Promise.all(["local/store", "engine/runs/apply"].map(source));
  const seen = recorder(0);
  const { engine, close, fill, submit } = await open(diskStore(folder()), undefined, seen);
  const flow = { id: "job", flow: { concurrency: { limit: 1 } } };
  const { run } = await submit(asking("", { ...flow, steps: [{ id: "ask", type: "approval", prompt: "?" }] }));
  await fill(count, asking("queued", flow));
  const ms = await timed(() => send(engine, run, { type: "cancel" }).then(() => seen.ended(count)));
  await close();
  return ms / count;
}

/** As in DynamoDB, a read takes 4 ms and a transaction 15, and one fails if another is at work on any of its items. */
async function onConflictingTable(limits, callMs, count) {
  const { memoryStore } = await source("local/store");
  const [store, busy, writes] = [memoryStore(), new Set(), { all: 0, lost: 0 }];
  const slow = (name) => (given) => sleep(4).then(() => store.table[name](given));
  async function write(items) {
    const keys = items.map(({ put, delete: key = put }) => `${key.pk} ${key.sk}`);
    const overlaps = keys.some((key) => busy.has(key));
    if (!overlaps) for (const key of keys) busy.add(key);
    await sleep(15);
    const isWritten = !overlaps && (await store.table.write(items));
    if (!overlaps) for (const key of keys) busy.delete(key);
    writes.all += 1;
    writes.lost += Number(!isWritten);
    return isWritten;
  }
  const seen = recorder(callMs);
  const table = { ...store.table, get: slow("get"), query: slow("query"), write };
  const { engine, close, fill } = await open({ ...store, table }, limits, seen);
  // Each Lambda instance has locks of its own.
  engine.locks = { hold: (_, work) => work(), take: async () => () => {} };
  await fill(count, asking("queued"));
  await seen.ended(count);
  await close();
  const rate = (count * 1000) / seen.spanMs();
  return [JSON.stringify(limits), callMs, seen.most, rate.toFixed(0), (writes.lost / count).toFixed(2)];
}

export async function flow(_, report) {
  await twoServers(report);
  const [few, many] = [await msForEachDrained(1000), await msForEachDrained(10_000)];
  report.table(["Queued runs", "1,000", "10,000"], [["ms to drain each", few.toFixed(2), many.toFixed(2)]]);
  report.target("The time to drain each of 10,000 queued runs, over each of 1,000", many / few, { atMost: 1.1 });
  report.table(
    ["A provider's limits", "ms a call", "Most at once", "Calls a second", "Lost transactions a call"],
    [
      await onConflictingTable({ concurrency: 200 }, 2000, 1500),
      await onConflictingTable({ concurrency: 200 }, 500, 1500),
      await onConflictingTable({ requestsPerMinute: 20_000 }, 500, 1500),
    ],
  );
}
