import { requestApproval, takeDecision } from "../record/approvals.ts";
import { done, failed, type StepType } from "../record/step.ts";
import type { ApprovalStep } from "../schema/manifest.ts";
import { failure } from "../values/errors.ts";
import { metered, render } from "../values/template.ts";

export const approvalStep: StepType<ApprovalStep> = {
  begin: () => ({}),

  poll({ change, node: { step }, owner, variables }, state) {
    if (state.wait === undefined) {
      const prompt = change.values.put(render(step.prompt, metered(variables.lookup)));
      state.wait = requestApproval(
        change,
        owner,
        { kind: "step", action: step.action ?? "pause" },
        { prompt },
        step.timeoutMs,
      );
    }
    const decision = takeDecision(change, state.wait);
    if (!decision) return undefined;
    delete state.wait;

    const { approved, respondedAt, response, expired } = decision;
    const outcome = decision.approved ? "continue" : (step.onReject ?? "fail");
    if (outcome === "fail") {
      const [code, what] = decision.expired
        ? ["APPROVAL_EXPIRED", "was not decided in time"]
        : ["APPROVAL_REJECTED", "was refused"];
      // A function may catch this, and go on.
      const fix = change.run.function ? "" : " Resume the run to ask again.";
      return failed(failure(code, `The approval "${step.id}" ${what}.${fix}`));
    }
    if (outcome !== "continue") change.emit("diagnostic", owner, { code: "RUN_ENDED_BY_STEP", outcome });
    if (outcome === "cancel") return { reason: "cancelled" };
    change.ending = outcome === "complete";
    return done(
      change.values.put({
        approved,
        respondedAt,
        ...(response !== undefined && { response }),
        ...(expired && { expired }),
      }),
    );
  },
};
