import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { machineDefinition } from "../../packages/engine/host/machine.ts";
import { execute } from "../../packages/local/machine.ts";

import { CACHE } from "./stand-ins/tools.ts";

const { StateMachine } = createRequire(`${CACHE}/asl/`)("aws-local-stepfunctions");

// The interpreter needs this, and Node 20 lacks it.
(Promise as any).withResolvers ??= () => {
  const settlers = {};
  return Object.assign(settlers, {
    promise: new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject })),
  });
};

const hop = { tenant: "t", runId: "r", driver: "d", lane: "express" as const, hops: 0 };

/** A step function that answers as the script says, and what it was called with. */
function scripted(script: string[]) {
  const trace: unknown[] = [];
  const invoke = async (invocation: any): Promise<any> => {
    const next = script[trace.push([invocation.hop.hops, invocation.retried]) - 1] ?? "fail";
    if (next === "fail") throw new Error("The function failed.");
    return { next, hop: { ...invocation.hop, hops: invocation.hop.hops + 1 }, seconds: 0 };
  };
  const endOf = (execution: Promise<unknown>) =>
    execution.then(
      () => [...trace, "succeeded"],
      () => [...trace, "failed"],
    );
  return { invoke, endOf };
}

test.each([
  "again wait again stop",
  "fail again fail fail wait stop",
  "again fail fail fail fail fail fail again stop",
  "again fail",
])("the embedded loop and the definition give the same trace for: %s", async (script) => {
  const [defined, embedded] = [scripted(script.split(" ")), scripted(script.split(" "))];
  const machine = new StateMachine(machineDefinition("step") as any, { validationOptions: { noValidate: true } });
  const { invoke } = defined;
  const overrides = {
    taskResourceLocalHandlers: { Step: invoke, Recover: invoke },
    retryIntervalOverrides: { Recover: 0 },
  };
  const looped = execute(hop, embedded.invoke, new AbortController().signal, async () => {});
  expect(await embedded.endOf(looped)).toEqual(await defined.endOf(machine.run({ hop }, { overrides }).result));
});
