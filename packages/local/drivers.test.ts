import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { Hop, Invocation, Reply } from "../engine/host/machine.ts";
import { EmbeddedDrivers } from "./drivers.ts";
import { memoryPresences } from "./presence.ts";

const hop: Hop = { tenant: "default", runId: "run", driver: "one", lane: "express", hops: 0 };

function drive(answer: (invocation: Invocation) => Reply | Promise<Reply>) {
  const calls: Invocation[] = [];
  const drivers = new EmbeddedDrivers({
    async invoke(invocation) {
      calls.push(invocation);
      return answer(invocation);
    },
    onLost() {},
    presence: { ...memoryPresences()(), isGone: (host) => host === "dead" },
    maxWaitMs: 2000,
    log() {},
  });
  onTestFinished(async () => void (await drivers.stop(0)));
  const isGone = () => drivers.isGone({ host: drivers.host, driver: hop.driver });
  return { drivers, calls, isGone, ended: () => vi.waitUntil(isGone, { interval: 1, timeout: 10_000 }) };
}

describe("embedded drivers", () => {
  it("carry each reply's hop to the next invocation, through a wait, until told to stop", async () => {
    const { drivers, calls, ended } = drive(({ hop }) => {
      const next = { ...hop, hops: hop.hops + 1 };
      return ([{ next: "again", hop: next }, { next: "wait", hop: next, seconds: 0 }, { next: "stop" }] as const)[
        hop.hops
      ]!;
    });
    await drivers.start(hop);
    await ended();
    expect(calls.map((call) => call.hop.hops)).toEqual([0, 1, 2]);
  });

  it("tell the function when an invocation with the same hop has failed", async () => {
    const { drivers, calls, ended } = drive(({ retried }) =>
      retried ? { next: "stop" } : Promise.reject(new Error("lost")),
    );
    await drivers.start(hop);
    await ended();
    expect(calls).toEqual([{ hop }, { hop, retried: true }]);
  });

  it("start a name once while it runs", async () => {
    const { drivers, calls, ended, isGone } = drive(() => ({ next: "stop" }));
    await Promise.all([drivers.start(hop), drivers.start(hop)]);
    expect(isGone()).toBe(false);
    await ended();
    expect(calls).toHaveLength(1);
  });

  it("start no errand beside one with the same purpose", async () => {
    const { drivers, calls } = drive(() => ({ next: "stop" }));
    const errand = (driver: string, purpose?: string) => drivers.start({ driver, purpose, lane: "express", items: [] });
    await Promise.all([errand("a", "ledger"), errand("b", "ledger"), errand("c"), errand("d")]);
    await drivers.drain(600_000);
    expect(calls.map((call) => call.hop.driver)).toEqual(["a", "c", "d"]);
  });

  it("call another host's driver gone only when that host is", () => {
    const { drivers } = drive(() => ({ next: "stop" }));
    expect(["dead", "alive", undefined].map((host) => drivers.isGone({ host, driver: "x" }))).toEqual([
      true,
      false,
      false,
    ]);
  });

  it("drain until a driver has only a timer to sit out", async () => {
    const { drivers, calls } = drive(({ hop }) =>
      hop.hops < 20 ? { next: "again", hop: { ...hop, hops: hop.hops + 1 } } : { next: "wait", hop, seconds: 3600 },
    );
    await drivers.start(hop);
    await drivers.drain(600_000);
    expect(calls).toHaveLength(21);
  });

  it("let an invocation finish when stopped, and take no further hop", async () => {
    let finish!: (reply: Reply) => void;
    const { drivers, calls, ended } = drive(() => new Promise((resolve) => (finish = resolve)));
    await drivers.start(hop);
    await vi.waitUntil(() => calls.length, { interval: 1 });
    const stopped = drivers.stop(60_000);
    expect(await Promise.race([stopped, new Promise((resolve) => setImmediate(resolve, "waiting"))])).toBe("waiting");
    finish({ next: "again", hop });
    await stopped;
    await drivers.start({ ...hop, driver: "two" });
    await ended();
    expect(calls).toHaveLength(1);
  });

  it.each([
    ["an invocation that outlasts the grace", () => new Promise<Reply>(() => {})],
    ["a long wait", (): Reply => ({ next: "wait", hop, seconds: 3600 })],
  ])("give up %s when stopped", async (_, answer) => {
    const { drivers, calls, ended } = drive(answer);
    await drivers.start(hop);
    await vi.waitUntil(() => calls.length, { interval: 1 });
    expect(await drivers.stop(0)).toBe(true);
    await ended();
  });
});
