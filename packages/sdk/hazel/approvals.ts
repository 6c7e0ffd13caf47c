import { StepwellError } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import type { Approval } from "../../engine/runs/views/shapes.ts";
import type { ApprovalDecision } from "../engines/execution.ts";

export type ApprovalEvent = {
  type: "tool.approval.requested";
  executionId: string;
  data: { requestId: string; toolName?: string; input?: Json };
};

/** HazelJS asks for an approval with an event, and is answered by a method. */
export class ApprovalRequests {
  readonly listeners: ((event: ApprovalEvent) => unknown)[] = [];
  readonly #open = new Map<string, (decision: ApprovalDecision) => void>();

  ask = ({ runId: executionId, id, toolName, input }: Approval): Promise<ApprovalDecision> =>
    new Promise((resolve, reject) => {
      const data = { requestId: `${executionId}/${id}`, toolName, input };
      this.#open.set(data.requestId, resolve);
      Promise.all(
        this.listeners.map(async (listener) => listener({ type: "tool.approval.requested", executionId, data })),
      ).catch(reject);
    });

  answer(requestId: string, decision: ApprovalDecision): void {
    const resolve = this.#open.get(requestId);
    if (!resolve)
      throw new StepwellError(
        "not_found",
        "APPROVAL_NOT_FOUND",
        `This runtime has no open request ${requestId}. Use approve(executionId, approvalId).`,
      );
    this.#open.delete(requestId);
    resolve(decision);
  }
}
