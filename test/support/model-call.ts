import { afterAll, beforeEach } from "vitest";
import { say } from "../../packages/core/schema/messages.ts";
import type { JsonObject } from "../../packages/core/values/json.ts";
import type { ModelProfile, ProviderConfig } from "../../packages/engine/host/config.ts";
import type { Host } from "../../packages/engine/host/host.ts";
import type { ModelRequest } from "../../packages/engine/host/model.ts";
import { resolveModel } from "../../packages/engine/models/resolve.ts";
import { echoRule, frame, startModel } from "./model.ts";

export const KEY = "sk-test-0123456789";
export const lookup = { name: "lookup", description: "Finds an order", inputSchema: { type: "object" } };
export const hostWith = (parts: Partial<Host>): Host => ({ config: {}, env: {}, agents: {}, module: {}, ...parts });

/** One loopback host for a test file, and ways to call it as any driver, with no engine in between. */
export async function modelBench() {
  const server = await startModel();
  afterAll(() => server.stop());
  beforeEach(() => {
    server.rule = echoRule;
  });

  type Setup = Partial<ModelProfile> & { settings?: Partial<ProviderConfig>; manifest?: JsonObject };
  function call(driver: ProviderConfig["driver"], request: Partial<ModelRequest> = {}, setup: Setup = {}) {
    const { settings, manifest, provider = driver, ...profile } = setup;
    const config = {
      providers: { [provider]: { driver, baseURL: server.url, apiKey: { env: "KEY" }, ...settings } },
      models: { main: { provider, model: "m", ...profile } },
    };
    const model = resolveModel(hostWith({ config, env: { KEY } }), { ref: "main", options: manifest });
    return model.call({ messages: [say("user", "hi")], signal: new AbortController().signal, ...request });
  }

  const answerWith = (status: number, type: string, body: string | Buffer): void => {
    server.rule = (_, response) => void response.writeHead(status, { "content-type": type }).end(body);
  };

  return {
    server,
    call,
    async reply(...args: Parameters<typeof call>) {
      const outcome = await call(...args);
      if (!outcome.ok) throw new Error(outcome.error.message);
      return outcome.reply;
    },
    /** The body that the host received. */
    async sent(...args: Parameters<typeof call>) {
      const before = server.calls.length;
      await call(...args);
      return server.calls[before]!.body;
    },
    answerJson: (body: unknown, status = 200) => answerWith(status, "application/json", JSON.stringify(body)),
    answerStream: (...events: unknown[]) => answerWith(200, "text/event-stream", events.map(frame).join("")),
    answerWith,
  };
}
