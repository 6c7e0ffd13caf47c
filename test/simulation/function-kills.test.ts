import { expect, test } from "vitest";
import type { Part } from "./function-code.ts";
import { runFunction } from "./functions.ts";

const step = (id: string, kind: string, option?: unknown): Part => ({ id, kind, option });

const JOB: Part = {
  kind: "sequence",
  id: "job",
  parts: [
    { kind: "all", id: "both", parts: [step("a", "run", "irreversible"), step("b", "run", "idempotent")] },
    step("c", "prompt", ["look", "send"]),
    step("d", "tool", "pay"),
    { kind: "race", id: "either", parts: [step("e", "sleep", "2h"), step("f", "wait", "9d")] },
    { kind: "loop", id: "twice", parts: [step("g", "run", "irreversible")] },
    step("h", "agent", "helper"),
  ],
};

test.each(["lambda", "laptop"] as const)(
  "on a %s, a function comes to the same after a kill at each of its writes",
  async (platform) => {
    let writes = 0;
    const expected = await runFunction(
      JOB,
      (fault, { call }) => fault === "crashBefore" && call === "write" && ++writes < 0,
      platform,
    );
    expect([expected.stopReason, expected.effects.length >= 6, writes > 25]).toEqual(["completed", true, true]);
    for (const kill of ["crashBefore", "crashAfter"]) {
      for (let at = 1; at <= writes; at++) {
        let seen = 0;
        const killed = await runFunction(
          JOB,
          (fault, { call }) => fault === kill && call === "write" && ++seen === at,
          platform,
        );
        expect([seen >= at, killed.result, killed.effects], `${kill} write ${at}`).toEqual([
          true,
          expected.result,
          expected.effects,
        ]);
      }
    }
  },
);
