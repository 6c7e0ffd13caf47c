import { expect, it } from "vitest";
import { declare, forEach, gate, manifestOf, say, sayEach } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { barrier, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

export const approvalSteps = suite("approval steps", (t) => {
  it("shows the question, waits for free, and hands the response to later steps", async () => {
    const steps = [
      gate("ask", { prompt: "Ship {{ order }}?", outputVariable: "answer" }),
      say("note", { prompt: "{{ answer.response.by }}" }),
    ];
    const run = await t.api.run({ manifest: manifestOf(steps, declare({ order: "A-17" })) });
    expect(run).toMatchObject({ status: "suspended", usage: { steps: 0 }, approvals: [{ prompt: "Ship A-17?" }] });
    expect((await t.api.decide(run, { approved: "yes" })).status).toBe(400);
    expect((await t.api.decide(run, { approved: true }, { id: "apr_99" })).status).toBe(404);
    await t.api.decide(run, { approved: true, response: { by: "air" } });
    expect(await t.api.settled(run.runId)).toMatchObject({ output: "echo(air)", approvals: [], usage: { steps: 1 } });
    expect((await t.api.decide(run, { approved: true })).status).toBe(200);
    expect((await t.api.decide(run, { approved: false })).status).toBe(409);
  });

  it.each([
    [undefined, "failed", 0],
    ["cancel", "cancelled", 0],
    ["complete", "completed", 0],
    ["continue", "completed", 1],
  ])("with onReject %s, a refusal leaves the run %s", async (onReject, status, steps) => {
    const run = await t.api.run({ manifest: manifestOf([gate("ask", { onReject }), say("after")]) });
    await t.api.decide(run, { approved: false });
    expect(await t.api.settled(run.runId)).toMatchObject({ status, usage: { steps } });
  });

  it("counts silence past the deadline as a refusal, and leaves no wait behind", async () => {
    const runId = await t.api.submit({ manifest: manifestOf([gate("ask", { timeoutMs: 50 })]) });
    await until(async () => (await t.api.settled(runId)).status === "failed");
    expect(await t.api.settled(runId)).toMatchObject({ error: { code: "APPROVAL_EXPIRED" }, approvals: [] });
    const { data } = (await t.api.events(runId)).find(({ type }) => type === "approval.requested");
    expect((await t.api.decide({ runId }, { approved: true }, { id: data.approvalId })).status).toBe(409);
  });
});

export const webhookSteps = suite("webhook steps", (t) => {
  const hook = (path: string, more: object = {}) => ({ id: "call", type: "webhook", url: t.web.url + path, ...more });

  it("encodes values in the URL, keeps them values in the body, and gives the parsed answer", async () => {
    t.web.rule = () => ({ body: { ticket: 7 } });
    const text = '../a b&admin=1#"{{ n }}';
    const step = hook("/orders/{{ text }}?q={{ text }}", {
      method: "PUT",
      headers: { "x-count": "{{ n }}" },
      body: { note: "Re: {{ text }}", n: "{{ n }}" },
    });
    const run = await t.api.run({ manifest: manifestOf([step], declare({ text, n: 2 })) });
    expect(run).toMatchObject({ output: { ticket: 7 }, usage: { steps: 1 } });
    const path = `/orders/${encodeURIComponent(text)}?q=${encodeURIComponent(text)}`;
    expect(t.web.requests).toMatchObject([{ method: "PUT", path, headers: { "x-count": "2" } }]);
    expect(t.web.requests[0]!.body).toEqual({ note: `Re: ${text}`, n: 2 });
  });

  it("lets no value add a header or choose the host", async () => {
    const header = hook("/", { headers: { "x-note": "{{ text }}" } });
    await t.api.run({ manifest: manifestOf([header], declare({ text: "a\r\nx-admin: 1" })) });
    const manifest = manifestOf(
      [{ ...hook(""), url: "http://{{ host }}/" }],
      declare({ host: new URL(t.web.url).host }),
    );
    expect((await t.api.call("POST", "/v1/runs", { manifest })).status).toBe(400);
    expect(t.web.requests.map(({ headers }) => [headers["x-note"], headers["x-admin"]])).toEqual([
      ["a%0D%0Ax-admin: 1", undefined],
    ]);
  });

  it("retries with the same idempotency key, and gives each iteration its own", async () => {
    t.web.rule = () => (t.web.requests.length === 1 ? { status: 503 } : { body: "sent" });
    const loop = forEach("orders", [hook("/{{ item }}", { retries: 1 })]);
    const run = await t.api.run({ manifest: manifestOf([loop], declare({ orders: ["A", "B"] })) });
    expect(run).toMatchObject({ output: ["sent", "sent"], usage: { steps: 2 } });
    expect(t.web.requests.map(({ path }) => path)).toEqual(["/A", "/A", "/B"]);
    const [first, again, other] = t.web.requests.map(({ headers }) => headers["idempotency-key"]);
    expect([again === first, other === first]).toEqual([true, false]);
  });

  it.each([
    [undefined, '{"a": "Re: {{ text }}", "n": {{ n }}, "b": {{ text }}}', '{"a": "Re: \\"<&", "n": 2, "b": "\\"<&"}'],
    ["Application/JSON", '["{{ text }}", "{{ n }}", 12345678901234567890]', '["\\"<&", 2, 12345678901234567890]'],
    ["application/x-ndjson", '"{{ text }}"\n{{ n }}\n', '"\\"<&"\n2\n'],
    [undefined, "Re: {{ text }}", '"Re: \\"<&"'],
    ["text/xml", "<a>{{ text }}</a>", "<a>&#34;&#60;&#38;</a>"],
    ["text/plain", "Re: {{ text }}", 'Re: "<&'],
  ])("keeps each value one value in a body of type %s that is written as the text %j", async (type, body, sent) => {
    const step = hook("/", { body, headers: { "Content-Type": type } });
    await t.api.run({ manifest: manifestOf([step], declare({ text: '"<&', n: 2 })) });
    expect(t.web.requests).toMatchObject([{ text: sent, headers: { "user-agent": "Stepwell" } }]);
  });

  const keys = (path: string) => t.web.at(path).map(({ headers }) => headers["idempotency-key"]);

  it("sends a step's own key unchanged, in every run, unless a different request of the run has it", async () => {
    const steps = [
      hook("/item", { id: "item", idempotencyKey: "{{ item }}" }),
      hook("/batch", { id: "batch", idempotencyKey: "X", body: { order: "{{ item }}" } }),
      hook("/same", { id: "same", idempotencyKey: "Y", body: {} }),
    ];
    const manifest = manifestOf([forEach("orders", steps)], declare({ orders: ["A", "B"] }));
    const { runId } = await t.api.run({ manifest });
    await t.api.run({ manifest });
    const suffixed = keys("/batch")[1];
    expect(suffixed).toMatch(/^X:\w+$/);
    expect(["/item", "/batch", "/same"].map(keys)).toEqual([
      ["A", "B", "A", "B"],
      ["X", suffixed, "X", suffixed],
      ["Y", "Y", "Y", "Y"],
    ]);
    expect((await t.api.events(runId)).filter(({ data }) => data?.code === "IDEMPOTENCY_KEY_SHARED")).toHaveLength(1);
  });

  it("keeps apart the keys of different requests from two steps, and from a sub-run", async () => {
    const send = (id: string) => hook("/", { id, idempotencyKey: "K", body: { id } });
    const sub = { id: "sub", type: "sub-run", manifest: manifestOf([send("c")]) };
    await t.api.run({ manifest: manifestOf([send("a"), send("b"), sub]) });
    expect(new Set(keys("/")).size).toBe(3);
  });

  it.each([
    ["path", { url: "/orders/{{ order.id }}/cancel" }, "WEBHOOK_URL_INVALID"],
    ["key", { url: "/", idempotencyKey: "refund-{{ order.id }}" }, "WEBHOOK_KEY_INVALID"],
  ])("sends nothing when a value in the %s is missing", async (_, { url, ...more }, code) => {
    const run = await t.api.run({ manifest: manifestOf([hook(url, more)], declare({ order: {} })) });
    expect([run.error, t.web.requests]).toMatchObject([{ code, message: expect.stringContaining("order.id") }, []]);
  });

  it.each([
    ["name,n\n{{ text }},{{ n }}\n", 'name,n\n"a,""b""\nc",-2\n'],
    ['"Re: {{ text }}",x', '"Re: a,""b""\nc",x'],
    ["Re: {{ text }},x", '"Re: a,""b""\nc",x'],
    ["{{ formula }},x", "'=1+1,x"],
    ["{{ rows }}", 'a,b\r\n1,\r\n"x,y",\'@z\r\n'],
    [[["{{ n }}", "{{ formula }}"]], "-2,'=1+1\r\n"],
  ])("keeps each value one field in the CSV body %j", async (body, sent) => {
    const step = hook("/", { body, headers: { "content-type": "text/csv" } });
    await t.api.run({
      manifest: manifestOf(
        [step],
        declare({ text: 'a,"b"\nc', n: -2, formula: "=1+1", rows: [{ a: 1 }, { a: "x,y", b: "@z" }] }),
      ),
    });
    expect(t.web.requests).toMatchObject([{ text: sent }]);
  });

  it("keeps a credential that the server repeats out of the error", async () => {
    t.web.rule = () => ({ status: 401, body: "Unknown token tok_123456" });
    const step = hook("/", { headers: { Authorization: "Bearer tok_123456" } });
    expect((await t.api.run({ manifest: manifestOf([step]) })).error.message).toContain("Unknown token [REDACTED]");
  });

  it.each([404, 302])("fails on a %i, without a retry or a redirect", async (status) => {
    t.web.rule = () => ({ status, headers: { location: "/elsewhere" } });
    const run = await t.api.run({ manifest: manifestOf([hook("/", { retries: 3 })]) });
    expect(run).toMatchObject({ status: "failed", error: { message: expect.stringContaining(`${status}`) } });
    expect(t.web.requests).toHaveLength(1);
  });
});

export const codeSteps = suite("code steps", (t) => {
  const code = (source: string, more = {}) => ({
    id: "sum",
    type: "code",
    language: "javascript",
    code: source,
    ...more,
  });

  it("computes from the variables and the step's own environment", async () => {
    const source =
      "return { total: variables.Prices[1] * environment.RATE, said: variables.said, names: Object.keys(environment) }";
    const steps = [say("hi", { outputVariable: "said" }), code(source, { environment: { RATE: "2" } })];
    const run = await t.api.run({ manifest: manifestOf(steps, declare({ Prices: [1, 20] })) });
    expect(run).toMatchObject({ output: { total: 40, said: "echo(hi)", names: ["RATE"] }, usage: { steps: 2 } });
  });

  it("sees the variables of a loop's previous iteration", async () => {
    const code = "variables.loop.previous?.variables.item ?? 'none'";
    const loop = forEach("orders", [{ id: "before", type: "code", language: "javascript", code }]);
    const run = await t.api.run({ manifest: manifestOf([loop], declare({ orders: [..."AB"] })) });
    expect(run.output).toEqual(["none", "A"]);
  });

  it("sees the conversation, as templates do", async () => {
    const step = { id: "read", type: "code", language: "javascript", code: "variables.messages.lastUser.text" };
    const messages = [{ role: "user", content: "Hello" }];
    expect((await t.api.run({ manifest: manifestOf([step], { messages: {} }), messages })).output).toBe("Hello");
  });

  it("fails code that outlasts its time, once", async () => {
    const run = await t.api.run({ manifest: manifestOf([code("for (;;);", { timeoutMs: 10 })]) });
    expect(run).toMatchObject({ status: "failed", error: { code: "CODE_TIMEOUT" }, usage: { steps: 1 } });
  });
});

export const parallel = suite("parallel mode", (t) => {
  function overlap(count: number) {
    const arrive = barrier(count);
    t.model.rule = (call) => ({ ...echoRule(call), hold: arrive() });
  }

  it("overlaps eight independent calls, under a budget too, and gives the sequential result", async () => {
    const fan = sayEach(8).map((step) => ({ ...step, outputVariable: step.id }));
    const manifest = manifestOf([...fan, say("join", { prompt: fan.map(({ id }) => `{{ ${id} }}`).join() })]);
    const sequential = await t.api.run({ manifest });
    overlap(8);
    const execution = { mode: "parallel", maxConcurrency: 8 };
    const run = await t.api.run({ manifest, execution, budget: { maxTotalTokens: 1000 } });
    expect(run).toMatchObject({ status: "completed", output: sequential.output, usage: sequential.usage });
  });

  it("overlaps a loop's iterations, and keeps their results in order", async () => {
    overlap(3);
    const loop = forEach("orders", [say("one", { prompt: "{{ item }}" })], { concurrency: 3 });
    const run = await t.api.run({ manifest: manifestOf([loop], declare({ orders: [..."ABCD"] })) });
    expect(run.output).toEqual(["echo(A)", "echo(B)", "echo(C)", "echo(D)"]);
  });

  const firstOnly = manifestOf([say("only", { when: "item == 'A'" })], declare({ item: "" }));
  it.each([
    [
      "its item and its result share a variable",
      { itemVariable: "work.item", resultVariable: "work.result" },
      [say("one", { prompt: "{{ work.item }} {{ work.result }}" })],
      ["echo(A )", "echo(B echo(A ))"],
    ],
    [
      "a sub-run gives no output",
      {},
      [
        { id: "child", type: "sub-run", manifest: firstOnly, outputVariable: "found" },
        say("one", { prompt: "{{ item }} {{ found }}" }),
      ],
      ["echo(A echo(only))", "echo(B )"],
    ],
  ])("gives a loop one result at any concurrency when %s", async (_, fields, steps, output) => {
    for (const concurrency of [1, 2]) {
      const loop = forEach("orders", steps, { ...fields, concurrency });
      expect(await t.api.run({ manifest: manifestOf([loop], declare({ orders: [..."AB"] })) })).toMatchObject({
        output,
      });
    }
  });

  it("keeps what an inner loop writes to the outer loop's item", async () => {
    const refine = say("refine", { prompt: "{{ draft }}", outputVariable: "draft" });
    const twice = { id: "twice", type: "loop", loop: { maxIterations: 2 }, steps: [refine] };
    const loop = forEach("drafts", [twice, say("last", { prompt: "{{ index }} {{ draft }}" })], {
      itemVariable: "draft",
      concurrency: 2,
    });
    const run = await t.api.run({ manifest: manifestOf([loop], declare({ drafts: [..."AB"] })) });
    expect(run.output).toEqual(["echo(0 echo(echo(A)))", "echo(1 echo(echo(B)))"]);
  });

  it("gives a fallback agent what earlier steps wrote", async () => {
    const backup = manifestOf([say("again", { prompt: "sure {{ fact }}" })], declare({ fact: "" }));
    const contract = { outputIncludes: "sure", fallbackAgent: "backup" };
    const manifest = manifestOf([say("first", { outputVariable: "fact" }), say("second", { contract })]);
    const run = await t.api.run({ manifest, agents: { backup }, execution: { mode: "parallel" } });
    expect(run.output).toBe("echo(sure echo(first))");
    const steps = (await t.api.events(run.runId)).filter(({ type }) => type.startsWith("step."));
    expect(steps.map(({ stepId }) => stepId)).toEqual(["first", "first", "second", "second"]);
  });

  it("keeps the branches that succeeded when one fails", async () => {
    const arrive = barrier(3);
    t.model.rule = (call) => arrive().then(() => (call.prompt === "s2" ? { status: 400 } : echoRule(call)));
    const failed = await t.api.run({ manifest: manifestOf(sayEach(3)), execution: { mode: "parallel" } });
    expect(failed).toMatchObject({ status: "failed", usage: { steps: 2 } });
    t.model.rule = echoRule;
    expect(await t.api.resume(failed.runId)).toMatchObject({ output: "echo(s3)", usage: { steps: 3 } });
    expect(t.model.calls).toHaveLength(4);
  });
});
