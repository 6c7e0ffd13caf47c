import { once } from "node:events";
import { describe, expect, it, onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { RemoteExecutionEngine } from "../../packages/sdk/index.ts";
import { ADMIN_KEY } from "../support/backend.ts";
import { Client } from "../support/client.ts";
import { until } from "../support/waiting.ts";
import { call, story, TEXT } from "./call.ts";
import type { Live } from "./suite.ts";

/** What holds on the transports that have a socket, and so keys and tenants. */
export function socketSuite(t: Live<{ url: string }>) {
  const admin = () => new Client(t.url, ADMIN_KEY);
  const engineOf = ({ key }: Client) => new RemoteExecutionEngine({ url: t.url, apiKey: key! });

  /** A client that shares no code with the SDK. */
  async function open(key?: string) {
    const { url = `${t.url.replace("http", "ws")}/v1/live` } = await admin().get("/v1/live");
    const socket = new WebSocket(url, { headers: key ? { Authorization: `Bearer ${key}` } : {} });
    let text = "";
    socket.on("message", (frame) => (text += frame.toString().replace(/^\d+ /, "")));
    const closed = new Promise((resolve) => socket.on("close", resolve));
    onTestFinished(() => socket.terminate());
    await once(socket, "open");
    const messages = () =>
      closed.then(() =>
        text
          .split("\n")
          .filter(Boolean)
          .map((line) => JSON.parse(line)),
      );
    return { socket, messages };
  }

  describe("the live socket", () => {
    it("opens only for a key that may write", async () => {
      const { apiKey } = await admin().ok("POST", "/v1/keys", { scope: "read" });
      await expect(open()).rejects.toThrow("401");
      await expect(open("wrong")).rejects.toThrow("401");
      await expect(open(apiKey)).rejects.toThrow("403");
    });

    it("speaks the documented frames, and answers a message that is sent twice once", async () => {
      const { socket, messages } = await open(ADMIN_KEY);
      const agent = { type: "llm", name: "desk", model: "mock/echo" };
      const hello = { id: "m1", content: { parts: [{ text: "Hello" }] } };
      const setup = { appName: "shop", userId: "ada", sessionId: "raw", agent, runConfig: TEXT };
      const lines = [{ setup }, hello, hello, { close: true }]
        .map((message) => `${JSON.stringify(message)}\n`)
        .join("");
      socket.send(`0 ${lines.slice(0, 50)}`);
      socket.send(`1 ${lines.slice(50)}`);
      const all = await messages();
      expect(story(all.flatMap(({ event }) => event ?? []))[0]).toBe("user: Hello");
      expect(all.filter(({ event }) => event?.turnComplete)).toHaveLength(1);
      expect(all.filter(({ event }) => !event)).toEqual([{ taken: "m1" }, { taken: "m1" }, { closed: true }]);
    });

    it.each(["{}", "0 not JSON\n"])("refuses the frame %j by name, and closes", async (frame) => {
      const { socket, messages } = await open(ADMIN_KEY);
      socket.send(frame);
      expect(await messages()).toMatchObject([{ error: { code: "LIVE_FRAME_INVALID" } }]);
    });

    it("closes when its key is revoked", async () => {
      const { id, apiKey } = await admin().ok("POST", "/v1/keys", {});
      const { socket, messages } = await open(apiKey);
      const agent = { type: "llm", name: "desk", model: "mock/echo" };
      const setup = { appName: "shop", userId: "ada", sessionId: "revoked", agent, runConfig: TEXT };
      const hello = { id: "m1", content: { parts: [{ text: "Hello" }] } };
      socket.send(`0 ${JSON.stringify({ setup })}\n${JSON.stringify(hello)}\n`);
      await until(() => t.provider.asked.length);
      await admin().ok("DELETE", `/v1/keys/${id}`);
      expect((await messages()).at(-1)).toMatchObject({ error: { code: "KEY_INVALID" } });
    });

    it("keeps a tenant to its own sessions and its own credit", async () => {
      const mine = call(t.engine, { runConfig: TEXT });
      mine.type("Secret");
      await mine.finish();

      const tenant = await admin().newTenant({ creditMicroUsd: 100 });
      const { sessionId } = mine;
      const theirs = call(engineOf(tenant), { sessionId, runConfig: TEXT });
      theirs.type("Hello");
      await theirs.turn();
      expect(t.provider.asked.at(-1)!.lines).toEqual(["user: Hello"]);
      await until(async () => (await tenant.get("/v1/usage")).chargedMicroUsd === 100);
      const borrowed = call(t.engine, { sessionId, liveSessionResumptionHandle: theirs.handle() });
      await expect(borrowed.readTo()).rejects.toMatchObject({ code: "LIVE_HANDLE_INVALID" });

      theirs.type("More");
      await expect(theirs.readTo()).rejects.toMatchObject({ code: "CREDIT_EXHAUSTED" });
      await expect(call(engineOf(tenant)).readTo()).rejects.toMatchObject({ code: "CREDIT_EXHAUSTED" });
      expect(t.provider.asked).toHaveLength(2);
    });
  });
}
