import { describe, expect, it, onTestFinished } from "vitest";
import { manifestOf, proposes, say, use } from "../../test/support/manifests.ts";
import { startModel } from "../../test/support/model.ts";
import { never, until } from "../../test/support/waiting.ts";
import type { RunRequest } from "../core/schema/request.ts";
import type { Host } from "../engine/host/host.ts";
import { requireRun } from "../engine/runs/records.ts";
import { submitOnce } from "../engine/submit/submit.ts";
import { type LocalOptions, openLocal } from "./open.ts";
import { memoryStore } from "./store.ts";

/** Engines on one store, and a run whose tool never answers its first call. */
async function setUp() {
  const model = await startModel(proposes(use("look")));
  onTestFinished(model.stop);
  const signals: AbortSignal[] = [];
  const host: Host = {
    config: { providers: { mock: { driver: "openai-compatible", baseURL: model.url } } },
    env: {},
    agents: {},
    module: {
      tools: [
        {
          name: "look",
          description: "Looks",
          input: { type: "object" },
          effect: "read",
          timeoutMs: 800_000,
          execute: (_, { signal }) => (signals.push(signal) === 1 ? never() : "seen"),
        },
      ],
    },
  };
  const store = memoryStore();
  function open(options: Partial<LocalOptions> = {}) {
    const local = openLocal({ store, host, ...options });
    onTestFinished(local.close);
    return local;
  }
  const request = { manifest: manifestOf([say("ask", { tools: ["look"] })]) } as RunRequest;
  return { open, request, signals, table: store.table };
}

describe("openLocal", () => {
  it("aborts work that outlasts the grace, which a background engine takes over and a foreground one leaves", async () => {
    const { open, request, signals, table } = await setUp();
    const first = open();
    const key = await submitOnce(first.engine, { tenant: "default", request });
    await until(() => signals.length);
    await first.close();
    expect(signals[0]!.aborted).toBe(true);
    await until(() => first.engine.working.size === 0);

    const left = await requireRun(table, key);
    await open({ background: false }).close();
    expect(await requireRun(table, key)).toEqual(left);

    open();
    await until(async () => (await requireRun(table, key)).status === "completed");
    expect(signals).toHaveLength(2);
  });

  it("holds nothing that keeps the process alive while it is idle", async () => {
    const { open } = await setUp();
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
    const before = timers();
    open();
    expect(timers()).toBe(before);
  });
});
