import { expect, onTestFinished, test, vi } from "vitest";
import { startWeb } from "../../../test/support/web.ts";
import { openLocal } from "../../local/open.ts";
import { scriptedModel } from "../../sdk/testing.ts";
import { submitOnce } from "../submit/submit.ts";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const CALLER = "b7ad6b7169203331";

async function traceOf(telemetry: object, replies: any[], spanCount: number) {
  const collector = await startWeb();
  const seen: any[] = [];
  const execute = (_: unknown, { traceparent }: any) => seen.push(traceparent) && "shipped on Friday";
  const tools = [{ name: "lookup", description: "", input: { type: "object" }, execute }];
  const config = { telemetry: { endpoint: collector.url, headers: { "x-team": { env: "TEAM" } }, ...telemetry } };
  const module = { tools, providers: { script: scriptedModel(replies) } };
  const { engine, close } = openLocal({ host: { config, env: { TEAM: "blue" }, agents: {}, module }, log() {} });
  onTestFinished(() => Promise.all([close(), collector.stop()]).then(() => {}));

  const step = { id: "ask", type: "prompt", prompt: "Where is ORD-1?", tools: ["lookup"] };
  const child = { schemaVersion: "1.0", id: "helper", model: "script/small", steps: [step] };
  const manifest = { schemaVersion: "1.0", id: "desk", steps: [{ id: "delegate", type: "sub-run", manifest: child }] };
  await submitOnce(engine, {
    tenant: "default",
    request: { manifest } as any,
    traceparent: `00-${TRACE}-${CALLER}-01`,
  });
  const spans = (): any[] =>
    collector.at("/v1/traces").flatMap(({ body }) => body.resourceSpans[0].scopeSpans[0].spans);
  await vi.waitUntil(() => spans().length >= spanCount, { timeout: 20_000, interval: 5 });
  return { spans: spans(), seen, requests: collector.requests };
}

const LOOKUP = [{ toolCalls: [{ name: "lookup", input: { id: "ORD-1" } }] }, "It has shipped."];

test("a tree of runs is one trace under the submitter's span, with no content in it", async () => {
  const { spans, seen, requests } = await traceOf({}, LOOKUP, 8);
  const lineage = (span: any): string[] => {
    const parent = spans.find(({ spanId }) => spanId === span.parentSpanId);
    return [span.name, ...(parent ? lineage(parent) : [span.parentSpanId])];
  };
  const tool = spans.find(({ name }) => name === "execute_tool lookup");
  const above = ["step ask", "invoke_agent helper", "sub-run", "step delegate", "invoke_agent desk", CALLER];
  expect(lineage(tool)).toEqual(["execute_tool lookup", ...above]);
  expect(spans.filter(({ name }) => name === "chat small").map(lineage)).toEqual(
    Array(2).fill(["chat small", ...above]),
  );
  expect(new Set(spans.map(({ traceId }) => traceId))).toEqual(new Set([TRACE]));
  expect(seen).toEqual([`00-${TRACE}-${tool.spanId}-01`]);
  expect(spans.find(({ name }) => name === "chat small").attributes).toContainEqual({
    key: "gen_ai.provider.name",
    value: { stringValue: "script" },
  });
  expect(requests[0]!.headers["x-team"]).toBe("blue");
  expect(JSON.stringify(spans)).not.toMatch(/ORD-1|shipped/);
});

test("arguments and results are exported when the config asks for content", async () => {
  const { spans } = await traceOf({ content: true }, LOOKUP, 8);
  expect(spans.find(({ name }) => name === "execute_tool lookup").attributes).toEqual(
    expect.arrayContaining([
      { key: "gen_ai.tool.call.arguments", value: { stringValue: '{"id":"ORD-1"}' } },
      { key: "gen_ai.tool.call.result", value: { stringValue: "shipped on Friday" } },
    ]),
  );
});

test("a failed call marks its span and the run's as errors", async () => {
  const { spans } = await traceOf({}, [], 6);
  expect(spans.filter(({ status }) => status?.code === 2).map(({ name }) => name)).toEqual(
    expect.arrayContaining(["chat small", "step ask", "invoke_agent desk"]),
  );
});
