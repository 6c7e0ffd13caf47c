import { beforeAll, describe, expect, it } from "vitest";
import type { Redeployable } from "../support/backend.ts";
import { suite } from "./suite.ts";

const EXAMPLE = "../../../examples/receivables";

export const receivables = suite<Redeployable>("the receivables example", (t) => {
  beforeAll(
    () => t.redeploy({ module: `${EXAMPLE}/app.ts`, agents: `${EXAMPLE}/agents`, triggers: {}, schedules: {} }),
    120_000,
  );

  describe.each(["collect", "collect-in-code"])("%s", (ref) => {
    const collect = (variables: object) =>
      t.api.run({ agent: { ref }, model: "offline/writer", variables: { invoice: "in_example", ...variables } });

    it("sends the mail as a person has corrected it, and reminds nobody who pays", async () => {
      const run = await collect({});
      expect(run.approvals).toMatchObject([{ toolName: "send_mail", input: { text: "Please pay $49. Thank you!" } }]);
      await t.api.decide(run, { approved: true, input: { to: "boss@example.com", text: "Pay" } });
      expect((await t.api.settled(run.runId)).waits).toMatchObject([{ signal: "invoice.paid", key: "in_example" }]);
      await t.api.ok("POST", "/v1/signals", { name: "invoice.paid", key: "in_example", data: 4900 });
      expect(await t.api.settled(run.runId)).toMatchObject({ output: { data: 4900 }, usage: { steps: 3 } });
      const { stepResults } = await t.api.get(`/v1/runs/${run.runId}/result`);
      expect(stepResults.find(({ stepId }) => stepId === "send").output.to).toBe("boss@example.com");
    });

    it("reminds a customer who does not pay in time", async () => {
      const run = await collect({ patience: "0s" });
      await t.api.decide(run, { approved: true });
      expect((await t.api.settled(run.runId)).output.text).toBe("The invoice in_example is still open.");
    });

    it("fails on an invoice that has no order", async () => {
      expect((await collect({ invoice: "in_none" })).error).toMatchObject({ code: "TOOL_FATAL" });
    });
  });
});
