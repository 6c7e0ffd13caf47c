import { expect, it } from "vitest";
import cases from "../fixtures/conformance.json" with { type: "json" };
import { suite } from "./suite.ts";

export const conformance = suite("the manifest language", (t) => {
  it.each(cases as any[])("$name: $shows", async ({ request, expect: wanted }) => {
    const { status, body } = await t.api.call("POST", "/v1/runs", request);
    expect([202, 400]).toContain(status);
    const run = status === 400 ? { status: "rejected", ...body } : await t.api.settled(body.runId);
    expect(run.status, JSON.stringify(run.error)).toBe(wanted.status);
    if (run.status !== "completed")
      expect(run.error).toMatchObject({ code: wanted.code, message: expect.stringContaining(wanted.cause) });
    if (run.status === "completed") expect(run.output).toEqual(wanted.output);
    const order = (prompts: string[]) => (request.execution?.mode === "parallel" ? prompts.toSorted() : prompts);
    if (wanted.modelPrompts)
      expect(order(t.model.calls.map(({ prompt }) => prompt))).toEqual(order(wanted.modelPrompts));
  });
});
