import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { ApiEngine } from "../../packages/sdk/engines/api-engine.ts";
import { AgentRuntime, ExecutionClient, RemoteExecutionEngine } from "../../packages/sdk/index.ts";
import type { Backend } from "../support/backend.ts";
import { askDesk, declare, gate, manifestOf, proposes, say, sayEach, use } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { latch, never, until } from "../support/waiting.ts";

/** An engine on the fixture project, and the loopback servers that it talks to. */
export type Rig = Pick<Backend, "model" | "web" | "stop"> & { engine: ApiEngine };

const requestOf = (steps, more = {}, fields = {}): any => ({ manifest: manifestOf(steps, fields), ...more });

/** What the library promises, whichever engine is behind it. */
export function engineSuite(title: string, start: () => Promise<Rig>) {
  describe(title, () => {
    let rig: Rig;
    let client: ExecutionClient;
    beforeAll(async () => {
      rig = await start();
      client = new ExecutionClient(rig.engine);
    }, 120_000);
    afterAll(() => rig?.stop());
    beforeEach(() => {
      Object.assign(rig.model, { calls: [], rule: echoRule });
      rig.web.requests = [];
    });

    async function follow(handle, options = {}) {
      const events: any[] = [];
      return { ...(await client.follow(handle, { ...options, onEvent: (event) => events.push(event) })), events };
    }

    test("a run is followed to its result, and replayed from any cursor", async () => {
      const steps = [say("a", { prompt: "{{ topic }}", outputVariable: "first" }), say("b", { prompt: "{{ first }}" })];
      const variables = [{ key: "topic", value: "tides" }];
      const handle = await client.submit(requestOf(steps, { variables }, declare({ topic: "" })));
      const { status, result, events, lastEventCursor } = await follow(handle);

      expect(status).toMatchObject({ status: "completed", stopReason: "completed", attempt: 1, lastEventCursor });
      expect(result).toMatchObject({
        runId: handle.runId,
        output: "echo(echo(tides))",
        state: { first: "echo(tides)" },
      });
      expect(result?.stepResults.map(({ stepId }) => stepId)).toEqual(["a", "b"]);
      expect(events.map(({ sequence }) => sequence)).toEqual(events.map((_, at) => at + 1));
      expect([events[0].type, events.at(-1).type]).toEqual(["run.started", "run.completed"]);
      const replayed = await follow(JSON.parse(JSON.stringify(handle)), { after: { attempt: 1, sequence: 4 } });
      expect(replayed.events).toEqual(events.slice(4));
    });

    test("streamed text arrives before its step has ended", async () => {
      const seen = latch();
      rig.model.rule = () => ({ text: ["Hello"], hold: seen.opened });
      const onEvent = ({ type }) => type === "model.text.delta" && seen.open();
      const { result } = await client.follow(await client.submit(requestOf([say("a")], { stream: true })), { onEvent });
      expect(result?.output).toBe("Hello");
    });

    test("an idempotency key gives the same handle, and refuses another request", async () => {
      const request = requestOf([], { idempotencyKey: randomUUID() });
      expect(await client.submit(request)).toEqual(await client.submit(request));
      await expect(client.submit({ ...request, metadata: { a: 1 } })).rejects.toMatchObject({ kind: "conflict" });
    });

    test.each([
      ["an undeclared variable", { variables: [{ key: "nope", value: 1 }] }, /declares no variable "nope"/],
      ["provider settings", { configuration: { providers: { openai: {} } } }, /provider settings/],
      ["a function", { contract: { custom: () => true } }, /contract\.custom: A function/],
    ])("%s is refused before a run exists", async (_, more, message) => {
      const runId = randomUUID();
      await expect(client.submit(requestOf([say("a")], { runId, ...more }))).rejects.toThrow(message);
      await expect(client.status({ runId })).rejects.toMatchObject({ kind: "not_found" });
    });

    test("a budget suspends the run, and a resume is followed from where it began", async () => {
      const handle = await client.submit(requestOf(sayEach(2), { budget: { maxTotalTokens: 15 } }));
      expect(await client.wait(handle)).toMatchObject({ status: "suspended", stopReason: "budget_exhausted" });
      await expect(rig.engine.result(handle)).rejects.toMatchObject({ code: "EXECUTION_SUSPENDED" });

      const { events, result, status } = await follow(
        await client.resume({ ...handle, budget: { maxTotalTokens: 99 } }),
      );
      expect(events[0]).toMatchObject({ type: "run.resumed", attempt: 2, sequence: 1 });
      expect([status.attempt, result?.output, rig.model.calls.length]).toEqual([2, "echo(s2)", 2]);
    });

    test("a failed run is found, forked and deleted through the client", async () => {
      const metadata = { order: { id: randomUUID() } };
      const steps = (prompt) => [say("a"), say("b", { prompt, contract: { outputExcludes: "broken" } })];
      const failed = await client.submit(requestOf(steps("broken"), { metadata }));
      await client.wait(failed);
      const query = { metadata, from: new Date(failed.submittedAt) };
      for await (const { runId } of client.runs(query)) {
        expect((await client.steps(runId)).map(({ status }) => status)).toEqual(["completed", "failed"]);
        expect(await client.previewFork(runId, requestOf(steps("fixed")))).toMatchObject({
          kept: ["a"],
          agentChanged: true,
        });
        const { status } = await client.follow(await client.fork(runId, requestOf(steps("fixed"))));
        expect(status).toMatchObject({ status: "completed", forkedFrom: failed.runId });
      }
      expect((await client.createToken(failed, { ttl: "1m" })).token).toMatch(/^swt_/);
      await expect(client.bulk.start("delete", { ...query, metadata: { order: undefined } })).rejects.toThrow(
        "metadata.order",
      );
      await expect(client.bulk.start("delete", { ...query, agent: undefined })).rejects.toThrow(/agent.*undefined/);
      const { bulkId } = await client.bulk.start("delete", query);
      expect([(await client.bulk.wait(bulkId)).done, await client.bulk.count("delete", query)]).toEqual([2, 0]);
    });

    test("an approval is decided through the client, with a response", async () => {
      const handle = await client.submit(requestOf([gate("ok")]));
      const { approvals } = await client.wait(handle);
      await client.approve(handle, approvals[0]!.id, { note: "fine" });
      await expect(client.deny(handle, approvals[0]!.id)).rejects.toMatchObject({ kind: "conflict" });
      expect((await follow(handle)).result?.output).toMatchObject({ approved: true, response: { note: "fine" } });
    });

    test("leaving a run does not end it; a cancel does, aborting the model call and telling followers", async () => {
      rig.model.rule = never;
      const handle = await client.submit(requestOf([say("a")]));
      const leaving = new AbortController();
      const onEvent = ({ type }) => type === "model.started" && leaving.abort(new Error("Left"));
      await expect(client.follow(handle, { signal: leaving.signal, onEvent })).rejects.toThrow("Left");
      const call = await until(() => rig.model.calls[0]);

      const following = follow(handle);
      await client.cancel(handle);
      await call.closed;
      expect((await following).events.at(-1).type).toBe("run.cancelled");
      await client.cancel(handle);
      await expect(rig.engine.result(handle)).rejects.toMatchObject({ code: "EXECUTION_CANCELLED" });
      expect((await client.status(handle)).error?.code).toBe("EXECUTION_CANCELLED");
    });

    test("a run's id will do for its handle, and wait and resume take options after it", async () => {
      const submitting = client.submit(requestOf(sayEach(2), { budget: { maxTotalTokens: 15 } }));
      await expect(client.wait(submitting as any)).rejects.toThrow("No run was named");
      const { runId } = await submitting;
      expect((await client.wait(runId, { signal: new AbortController().signal })).status).toBe("suspended");
      await client.resume(runId, { budget: { maxTotalTokens: 99 } });
      expect((await client.follow(runId)).result?.output).toBe("echo(s2)");
    });

    describe("AgentRuntime", () => {
      const agents: any = { clerk: manifestOf([{ id: "answer", type: "prompt", tools: ["lookup", "refund"] }]) };
      const runtime = (more = {}) => new AgentRuntime({ agents, engine: rig.engine, ...more });
      const refund = use("refund", { order: "ORD-1001", amount: 49 });

      test("a lookup is two model calls and one tool call", async () => {
        rig.model.rule = proposes(use("lookup", { order: "ORD-1001" }));
        const result = await runtime().execute("clerk", "Status of ORD-1001?");
        expect(result).toMatchObject({ stopReason: "completed", response: '{"ok":true}', usage: { steps: 3 } });
        expect(result.steps).toMatchObject([
          { stepNumber: 1, toolCalls: [{ name: "lookup", input: { order: "ORD-1001" }, output: { ok: true } }] },
          { stepNumber: 2, toolCalls: [], text: '{"ok":true}' },
        ]);
        expect(rig.model.calls[0]?.prompt).toBe("Status of ORD-1001?");
      });

      test("a refund waits for approval, which another runtime can give", async () => {
        rig.model.rule = proposes(refund);
        const { executionId, stopReason, approvals } = await runtime().execute(askDesk().agent.ref, "Refund it");
        expect([stopReason, rig.web.requests.length]).toEqual(["awaiting_approval", 0]);
        expect((await runtime().approve(executionId, approvals[0]!.id)).stopReason).toBe("completed");
        expect(rig.web.at("/tools/refund")).toHaveLength(1);
      });

      test("onApproval decides as the run goes, and onEvent sees each event once", async () => {
        rig.model.rule = proposes(refund);
        const ids: string[] = [];
        const onApproval = () => ({ approved: false, response: "Too late" });
        const result = await runtime().execute("clerk", "Refund it", { onApproval, onEvent: ({ id }) => ids.push(id) });
        expect([result.response, rig.web.requests]).toEqual([expect.stringContaining("Too late"), []]);
        expect(ids).toEqual((await follow({ runId: result.executionId })).events.map(({ id }) => id));
      });

      test("its policy and a RegExp in a contract travel with the run", async () => {
        const check = (outputIncludes) => runtime().execute("clerk", "Hi", { contract: { outputIncludes } });
        expect((await check(/^ECHO\(/i)).stopReason).toBe("completed");
        expect(await check(/^ECHO\(/)).toMatchObject({ stopReason: "contract_failed", response: "echo(Hi)" });
        rig.model.rule = proposes(use("lookup", { order: "ORD-1001" }));
        const denied = await runtime({ policy: [{ tool: "lookup", effect: "deny" }] }).execute("clerk", "Look");
        expect([denied.stopReason, rig.web.requests]).toEqual(["policy_denied", []]);
      });

      test("a signal cancels the run, even while a person is being asked", async () => {
        rig.model.rule = proposes(refund);
        const stop = new AbortController();
        const onApproval = () => {
          stop.abort();
          return never();
        };
        expect((await runtime().execute("clerk", "Refund", { signal: stop.signal, onApproval })).stopReason).toBe(
          "cancelled",
        );
      });

      test("HazelJS's names for options are understood, and what is not built is named", async () => {
        const greeter = { greeter: manifestOf([say("a", { prompt: "{{ name }}" })], declare({ name: "" })) };
        const execute = (options) => runtime({ agents: greeter }).execute("greeter", "Hi", options);
        const labels = { sessionId: "s", userId: "u" };
        const done = await execute({ ...labels, initialContext: { name: "Ana" }, streaming: true, enableRAG: false });
        expect(done.response).toBe("echo(Ana)");
        expect((await rig.engine.view({ runId: done.executionId })).metadata).toEqual(labels);
        await expect(execute({ enableMemory: true })).rejects.toThrow("enableMemory");
        rig.model.rule = never;
        expect((await execute({ timeout: 1 })).stopReason).toBe("timeout");
      });

      test("an agent or a tool that the host lacks is named", async () => {
        await expect(runtime().execute("dsk", "Hi")).rejects.toThrow(/no agent "dsk".*"desk"/);
        const lost = { lost: manifestOf([say("a", { tools: ["teleport"] })]) };
        await expect(runtime({ agents: lost }).execute("lost", "Hi")).rejects.toThrow(/no tool "teleport"/);
      });
    });
  });
}

export const remoteEngine = (start: () => Promise<Backend>) =>
  engineSuite("the remote engine", async () => {
    const backend = await start();
    const { key } = await backend.admin.newTenant();
    return { ...backend, engine: new RemoteExecutionEngine({ url: backend.url, apiKey: key! }) };
  });
