import { expect, it } from "vitest";
import { askDesk, manifestOf, proposes, say, use } from "../support/manifests.ts";
import { atOnce, barrier, never, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const lookup = (order = "ORD-1001") => use("lookup", { order });
const refund = (order = "ORD-1001", amount: unknown = 40) => use("refund", { order, amount });

export const toolLoop = suite("the tool loop", (t) => {
  it("answers a question about an order with one lookup and two model calls, as three steps", async () => {
    t.model.rule = proposes(lookup());
    t.web.rule = () => ({ body: { status: "shipped" } });
    const run = await t.api.run(askDesk({ goal: "Status of ORD-1001?" }));
    expect(run).toMatchObject({ stopReason: "completed", output: '{"status":"shipped"}', usage: { steps: 3 } });
    expect(t.model.calls.map(({ prompt }) => prompt)).toEqual(["Status of ORD-1001?", "Status of ORD-1001?"]);
    expect(t.web.requests).toMatchObject([{ body: { input: { order: "ORD-1001" }, runId: run.runId } }]);
    expect(await t.api.get("/v1/usage")).toMatchObject({ steps: 3, chargedMicroUsd: 300 });
  });

  it("runs a turn's reads side by side and its other calls in order, each with its own key", async () => {
    const arrive = barrier(2);
    t.model.rule = proposes(lookup("A"), lookup("B"), use("reserve", { order: "C" }), use("mail", { to: "D" }));
    t.web.rule = ({ body: { input } }) => arrive().then(() => ({ body: [input.order ?? input.to] }));
    const run = await t.api.run(askDesk());
    expect(run.output).toBe('["A"]\n["B"]\n["C"]\n["D"]');
    const work = (await t.api.events(run.runId)).filter(({ type }) => /^model\.tool\.(started|completed)/.test(type));
    expect(work.map(({ type, data }) => `${data.toolName} ${type.split(".")[2]}`)).toEqual([
      ...["lookup started", "lookup started", "lookup completed", "lookup completed"],
      ...["reserve started", "reserve completed", "mail started", "mail completed"],
    ]);
    expect(new Set(t.web.requests.map(({ body }) => body.idempotencyKey)).size).toBe(4);
  });

  it("tells the model why a call was not run, and lets no invalid argument reach a tool", async () => {
    t.model.rule = proposes(use("lookup", '{"order":'), refund("A", "lots"), use("teleport"));
    const run = await t.api.run(askDesk());
    expect(run).toMatchObject({ status: "completed", usage: { steps: 2 } });
    expect(t.model.calls[1]!.toolResults).toEqual(
      [/JSON/, /amount.*number/, /teleport/].map((cause) => expect.stringMatching(cause)),
    );
    expect(t.web.requests).toEqual([]);
  });

  it("outlives a tool that throws, one that hangs, and one that returns what is not JSON", async () => {
    t.model.rule = proposes(lookup(), use("hang"), use("garble"));
    t.web.rule = () => ({ status: 500, body: "The warehouse is closed" });
    expect((await t.api.run(askDesk())).status).toBe("completed");
    const causes = [/warehouse is closed/, /50 ms/, /JSON/];
    expect(t.model.calls[1]!.toolResults).toEqual(causes.map((cause) => expect.stringMatching(cause)));
  });

  it("counts an answer on the last allowed call as a success, and malformed calls against maxSteps", async () => {
    t.model.rule = proposes(lookup());
    expect((await t.api.run(askDesk({ maxSteps: 2 }))).stopReason).toBe("completed");
    t.model.rule = () => ({ tools: [use("lookup", "{")] });
    expect(await t.api.run(askDesk({ maxSteps: 3 }))).toMatchObject({ stopReason: "max_steps", usage: { steps: 3 } });
  });

  it("combines tools with an output schema, and repairs an answer that does not fit", async () => {
    const replies = [{ tools: [lookup()] }, { text: '{"shipped":"yes"}' }, { text: '{"shipped":true}' }];
    t.model.rule = () => replies.shift();
    const outputSchema = { type: "object", properties: { shipped: { type: "boolean" } }, required: ["shipped"] };
    const run = await t.api.run({ manifest: manifestOf([say("ask", { tools: ["lookup"], outputSchema })]) });
    expect(run).toMatchObject({ output: { shipped: true }, usage: { steps: 4 } });
  });

  it("keeps every large tool result whole in the run's result", async () => {
    const page = (n: number) => `${n}`.repeat(150_000);
    t.model.rule = () => (t.model.calls.length > 4 ? { text: "read" } : { tools: [lookup()] });
    t.web.rule = () => ({ body: [page(t.web.requests.length)] });
    const { runId, output } = await t.api.run(askDesk());
    const result = JSON.stringify((await t.api.get(`/v1/runs/${runId}/result`)).transcript);
    expect([output, ...[1, 2, 3, 4].map((n) => result.includes(page(n)))]).toEqual(["read", true, true, true, true]);
  });

  it("aborts a running tool on a cancel, and answers its call in the log", async () => {
    t.model.rule = proposes(lookup());
    t.web.rule = never;
    const runId = await t.api.submit(askDesk());
    const request = await until(() => t.web.requests[0]);
    await t.api.ok("POST", `/v1/runs/${runId}/cancel`);
    await request.closed;
    expect(await t.api.settled(runId)).toMatchObject({ status: "cancelled", usage: { steps: 1 } });
    expect((await t.api.events(runId)).map(({ data }) => data?.errorCode)).toContain("TOOL_CANCELLED");
  });
});

export const toolApprovals = suite("approving tool calls", (t) => {
  const paid = () => t.web.at("/tools/refund").map(({ body }) => body.input.order);

  it("pays a refund once when twenty approvals arrive together", async () => {
    t.model.rule = proposes(refund());
    const run = await t.api.run(askDesk());
    expect(run.approvals).toMatchObject([{ toolName: "refund", input: { order: "ORD-1001", amount: 40 } }]);
    expect(paid()).toEqual([]);
    const answers = await atOnce(20, () => t.api.decide(run, { approved: true }));
    expect(answers.map(({ status }) => status)).toEqual(Array(20).fill(200));
    expect(await t.api.settled(run.runId)).toMatchObject({ status: "completed", usage: { steps: 3 } });
    expect(paid()).toEqual(["ORD-1001"]);
    const resolved = (await t.api.events(run.runId)).filter(({ type }) => type === "approval.resolved");
    expect(resolved).toMatchObject([{ data: { approved: true, decidedBy: expect.any(String) } }]);
  });

  it("answers 409 and pays nothing after a refusal or a cancel", async () => {
    t.model.rule = proposes(refund());
    const [refused, cancelled] = await atOnce(2, () => t.api.run(askDesk()));
    await t.api.decide(refused, { approved: false, response: "Out of warranty" });
    await t.api.ok("POST", `/v1/runs/${cancelled.runId}/cancel`);
    for (const run of [refused, cancelled]) expect((await t.api.decide(run, { approved: true })).status).toBe(409);
    expect((await t.api.settled(refused.runId)).output).toContain("Out of warranty");
    expect(paid()).toEqual([]);
  });

  it("runs only the first of two calls when the second is refused before the first is approved", async () => {
    t.model.rule = proposes(lookup("L"), refund("A"), refund("B"));
    const run = await t.api.run(askDesk());
    await t.api.decide(run, { approved: false }, run.approvals[1]);
    await t.api.decide(run, { approved: true }, run.approvals[0]);
    await t.api.settled(run.runId);
    expect(paid()).toEqual(["A"]);
    expect(t.model.calls[1]!.toolResults).toEqual(['{"ok":true}', '{"ok":true}', expect.stringContaining("refused")]);
  });
});

export const policy = suite("policy", (t) => {
  it("lets the host's denial beat a request's allowance, and runs nothing else of that turn", async () => {
    t.model.rule = proposes(use("mail", { to: "A" }), refund("A", 501));
    const run = await t.api.run(askDesk({ policy: [{ tool: "*", effect: "allow", priority: 99 }] }));
    expect(run).toMatchObject({
      stopReason: "policy_denied",
      error: { message: expect.stringContaining("Too large") },
    });
    const decisions = (await t.api.events(run.runId)).filter(({ type }) => type === "policy.decision");
    expect(decisions.map(({ data }) => data)).toContainEqual(
      expect.objectContaining({ toolName: "refund", effect: "deny" }),
    );
    expect(t.web.requests).toEqual([]);
  });

  it("tells the model and goes on where the rule says so", async () => {
    t.model.rule = proposes(use("mail", { to: "A" }));
    const rule = { tool: "ma*", effect: "deny", onDeny: "continue", reason: "No mail today" };
    expect((await t.api.run(askDesk({ policy: [rule] }))).output).toContain("No mail today");
    expect(t.web.requests).toEqual([]);
  });

  it("asks for approval only of the calls that a rule's condition names, in a sub-run too", async () => {
    t.model.rule = proposes(lookup("A"), lookup("B"));
    const manifest = manifestOf([
      { id: "child", type: "sub-run", manifest: manifestOf([say("ask", { tools: ["lookup"] })]) },
    ]);
    const run = await t.api.run({
      manifest,
      policy: [{ tool: "lookup", effect: "require_approval", when: 'input.order == "B"' }],
    });
    expect(run.approvals).toMatchObject([{ input: { order: "B" } }]);
  });

  it("judges a condition by a masked field's real value, never by its mask", async () => {
    t.model.rule = proposes(use("lookup", { order: "A", card: "visa" }));
    const rule = { tool: "lookup", effect: "deny", when: 'input.card != "visa"' };
    expect((await t.api.run(askDesk({ policy: [rule] }))).output).toBe('{"ok":true}');
  });

  it("masks a call whose tool the model misspelt", async () => {
    t.model.rule = proposes(use("Lookup", { order: "A", pin: "pin-1234" }));
    const run = await t.api.run(askDesk({ policy: [{ tool: "lookup", effect: "mask", maskFields: ["pin"] }] }));
    const shown = [await t.api.events(run.runId), await t.api.get(`/v1/runs/${run.runId}/result`)];
    expect(JSON.stringify(shown)).not.toContain("pin-1234");
  });

  it("keeps a masked field out of approvals, events, callbacks and the result", async () => {
    const card = "4242 4242 4242 4242";
    t.model.rule = proposes(use("refund", { order: "A", amount: 1, card }), use("lookup", { card }));
    const run = await t.api.run(askDesk({ callback: { url: `${t.web.url}/callbacks`, events: ["*"] } }));
    await t.api.decide(run, { approved: true });
    await until(() => t.web.at("/callbacks").some(({ body }) => body.type === "run.completed"));
    const shown = [
      run,
      await t.api.events(run.runId),
      await t.api.get(`/v1/runs/${run.runId}/result`),
      t.web.at("/callbacks"),
    ];
    expect(run.approvals).toMatchObject([{ input: { card: "[REDACTED]" } }]);
    for (const value of shown) expect(JSON.stringify(value)).not.toContain(card);
  });
});
