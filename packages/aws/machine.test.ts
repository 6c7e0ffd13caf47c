import validate from "asl-validator";
import { describe, expect, it } from "vitest";
import { FUNCTION_TIMEOUT_SECONDS, machineDefinition } from "../engine/host/machine.ts";

const definition: any = machineDefinition("arn:aws:lambda:us-east-1:123456789012:function:step");
const tasks = Object.values<any>(definition.States).filter(({ Type }) => Type === "Task");

describe("the state machine", () => {
  it("is valid Amazon States Language", () => {
    expect(validate(definition)).toMatchObject({ isValid: true, errors: [] });
  });

  it("gives every Task a retry for throttling, a catch-all, and a time-out beyond the function's own", () => {
    expect(tasks.length).toBeGreaterThan(0);
    for (const task of tasks) {
      expect(task.Retry[0].ErrorEquals).toEqual(["Lambda.TooManyRequestsException"]);
      expect(task.Catch.at(-1).ErrorEquals).toEqual(["States.ALL"]);
      expect(task.TimeoutSeconds).toBeGreaterThan(FUNCTION_TIMEOUT_SECONDS);
    }
  });

  it("never repeats an invocation that may have had effects without telling the function", () => {
    const repeating = tasks.filter(({ Retry }) => Retry.length > 1);
    expect(repeating.map(({ Parameters }) => Parameters?.retried)).toEqual([true]);
  });
});
