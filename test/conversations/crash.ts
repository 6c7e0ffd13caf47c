import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, it, onTestFinished } from "vitest";
import { memoryStore } from "../../packages/local/store.ts";
import { InProcessExecutionEngine, LlmAgent, moduleOf, Runner } from "../../packages/sdk/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { collect, gate, gist, model, say, strictModel, tool, userId, using } from "./desk.ts";

const BUILT = JSON.stringify(new URL("../../dist/index.js", import.meta.url).href);
const script = (code: string) => ["--input-type=module", "-e", `const stepwell = await import(${BUILT});\n${code}`];
const key = { appName: "shop", userId, sessionId: "s" };

it("lets a program with an InMemoryRunner print its answer and exit, leaving nothing on disk", async () => {
  const cwd = scratchFolder();
  const code = `
    const agent = new stepwell.LlmAgent({ name: "greeter", model: "echo/echo" });
    const turn = { userId: "ana", newMessage: { parts: [{ text: "Hello" }] } };
    for await (const event of new stepwell.InMemoryRunner({ agent }).runEphemeral(turn)) {
      console.log(event.content.parts[0].text);
    }`;
  expect(await promisify(execFile)(process.execPath, script(code), { cwd })).toEqual({ stdout: "Hello\n", stderr: "" });
  expect(readdirSync(cwd)).toEqual([]);
});

describe("after a crash", () => {
  it("finishes turns that were killed in a tool, and the next turn sends the model a valid history", async () => {
    const storeDirectory = scratchFolder();
    const { llm, configuration } = await strictModel((call) =>
      call.prompt === "Next" ? { text: "Fine" } : using([call.prompt])(call, null!),
    );
    const code = `
      const execute = (_, { idempotencyKey }) => new Promise(() => console.log(idempotencyKey));
      const tools = [["reserve", "idempotent"], ["refund"]].map(([name, effect]) =>
        new stepwell.FunctionTool({ name, description: name, effect, execute }));
      const agent = new stepwell.LlmAgent({ name: "desk", model: "${model}", tools });
      const runner = new stepwell.Runner({ appName: "shop", agent, ...${JSON.stringify({ storeDirectory, configuration })} });
      for (const sessionId of ["reserve", "refund"]) {
        await runner.sessionService.createSession({ appName: "shop", userId: "ana", sessionId });
        await runner.runAsync({ userId: "ana", sessionId, newMessage: { parts: [{ text: sessionId }] } }).next();
      }`;
    const child = spawn(process.execPath, script(code), { stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    let keys = "";
    for await (const chunk of child.stdout) {
      keys += chunk;
      if (keys.split("\n").length > 2) break;
    }
    child.kill("SIGKILL");
    await once(child, "exit");

    const tools = [
      tool("reserve", (_, { idempotencyKey }) => ({ sameKey: keys.includes(`${idempotencyKey}\n`) }), {
        effect: "idempotent",
      }),
      tool("refund", () => "paid twice"),
    ];
    const runner = new Runner({
      appName: "shop",
      agent: new LlmAgent({ name: "desk", model, tools }),
      storeDirectory,
      configuration,
    });
    onTestFinished(() => runner.close());
    const storyOf = async (sessionId: string) => {
      await collect(runner.runAsync({ userId, sessionId, newMessage: say("Next") }));
      return (await runner.sessionService.getSession({ ...key, sessionId }))!.events.slice(2).map(gist);
    };
    const next = ["user: Next", "desk: Fine"];
    expect(await storyOf("reserve")).toEqual([
      'desk: reserve gives {"sameKey":true}',
      'desk: got {"sameKey":true}',
      ...next,
    ]);
    expect(await storyOf("refund")).toEqual([
      expect.stringContaining("may have acted"),
      "desk: OUTCOME_UNKNOWN",
      ...next,
    ]);
    expect(llm.calls.at(-1)!.body.messages.map(({ role }: any) => role)).toEqual(["user", "assistant", "tool", "user"]);
  });

  it("at any write of a turn, stores and yields each event once and applies each change of state once", async () => {
    const { configuration } = await strictModel(using(["count"]));
    const count = tool("count", (_, { state }) => state.set("n", state.get("n", 0) + 1), { effect: "idempotent" });
    const agent = new LlmAgent({ name: "desk", model, tools: [count] });

    /** Gives false once the turn needs fewer writes than that. */
    async function crashAfter(writes: number): Promise<boolean> {
      const store = memoryStore();
      const runnerOn = (on: typeof store, background: boolean) => {
        const engine = new InProcessExecutionEngine({ store: on, configuration, background, ...moduleOf(agent) });
        onTestFinished(() => void engine.close());
        return new Runner({ appName: "shop", agent, engine });
      };
      const crashed = gate<boolean>();
      const presence = store.join();
      let left = Number.POSITIVE_INFINITY;
      // To the rest of the world, a process that never comes back from a write is dead.
      const write: typeof store.table.write = async (items) => {
        const written = left > 0 && (await store.table.write(items));
        if (--left > 0) return written;
        crashed.open(true);
        return new Promise(() => {});
      };
      const doomed = runnerOn({ ...store, join: () => presence, table: { ...store.table, write } }, false);
      await doomed.sessionService.createSession(key);
      left = writes;
      const turn = collect(doomed.runAsync({ userId, sessionId: "s", newMessage: say("Count") }));
      if (!(await Promise.race([crashed.passed, turn.then(() => false)]))) return false;
      presence.leave(true);

      const runner = runnerOn(store, true);
      const [run] = (await runner.engine.api.request<any>("GET", "/v1/runs")).runs;
      if (!run) return true;
      const told = (await collect(runner.engine.events(run))).filter(({ type }) => type === "session.event");
      const { events, state } = (await runner.sessionService.getSession(key))!;
      const story = [
        "user: Count",
        "desk: calls count",
        'desk: count gives {"result":null}',
        'desk: got {"result":null}',
      ];
      expect([writes, events.map(gist), state]).toEqual([writes, story, { n: 1 }]);
      expect(told.map(({ data }) => data.event)).toEqual(events.slice(1));
      return true;
    }

    const crashes = await Promise.all(Array.from({ length: 8 }, (_, at) => crashAfter(at + 1)));
    expect([crashes[5], crashes[7]]).toEqual([true, false]);
  });
});
