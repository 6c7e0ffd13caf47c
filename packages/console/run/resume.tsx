import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ResumeRequest } from "../../core/schema/request.ts";
import { parseAnswer } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { useSession } from "../session.ts";
import { DoubtCard } from "./doubts.tsx";
import { whyStopped } from "./summary.ts";

function resumeRequest({ tokens, cost, outcome, told = "" }: Fields, callId: string | undefined): ResumeRequest {
  if (outcome === "retry") return { callId, retry: true };
  if (outcome === "failed") return { callId, outcome: { error: told } };
  if (outcome === "acted") return { callId, outcome: { output: parseAnswer(told) ?? told } };
  if (!tokens && !cost) return {};
  return { budget: { maxTotalTokens: Number(tokens) || undefined, maxCostUsd: Number(cost) || undefined } };
}

export function ResumeDialog({ run: latest, onClose }: { run: RunView; onClose(): void }): JSX.Element {
  // The answer is for the stop that the dialog was opened on, and the server refuses it for any later one.
  const [run] = useState(latest);
  const { api } = useSession();
  const callId = run.error?.details?.callId as string | undefined;
  const call = run.callsInDoubt.find((one) => one.callId === callId);

  async function resume(fields: Fields, headers: Fields): Promise<void> {
    const body = { ...resumeRequest(fields, callId), ifAttempt: run.attempt };
    const now = await api.request<RunView>("POST", route`/v1/runs/${run.runId}/resume`, { headers, body });
    if (now.stopReason === "credit_exhausted" && run.stopReason === now.stopReason)
      throw new Error(
        "There is still no credit, so this had no effect. The run goes on by itself when credit is added.",
      );
  }

  return (
    <Dialog title="Resume this run" confirm="Resume the run" onSubmit={resume} onClose={onClose}>
      <p>{whyStopped(run)}</p>
      {call && <DoubtCard call={call} />}
      {run.stopReason === "budget_exhausted" && <BudgetFields run={run} />}
      {run.stopReason === "outcome_unknown" ? (
        <OutcomeFields />
      ) : (
        <p class="muted">It goes on from where it stopped. Finished work is neither repeated nor charged again.</p>
      )}
    </Dialog>
  );
}

function BudgetFields({ run: { budget = {}, usage } }: { run: RunView }): JSX.Element {
  const raised = (limit: number | undefined, used: number): number | undefined =>
    limit === undefined || used < limit ? limit : used * 2;
  return (
    <div class="pair">
      <Field label="Token budget" hint="total">
        <input name="tokens" type="number" min="1" defaultValue={raised(budget.maxTotalTokens, usage.totalTokens)} />
      </Field>
      <Field label="Model cost budget" hint="total, in dollars">
        <input
          name="cost"
          type="number"
          min="0"
          step="any"
          defaultValue={raised(budget.maxCostUsd, usage.estimatedCost ?? 0)}
        />
      </Field>
    </div>
  );
}

const OUTCOMES = {
  acted: "It acted. Go on with this result.",
  failed: "It did not act. Go on as if it had failed.",
  retry: "It did not act. Call it again.",
};

function OutcomeFields(): JSX.Element {
  const [outcome, setOutcome] = useState<string>();
  return (
    <>
      {Object.entries(OUTCOMES).map(([value, label]) => (
        <label key={value} class="check">
          <input type="radio" name="outcome" value={value} required onChange={() => setOutcome(value)} /> {label}
        </label>
      ))}
      {outcome && outcome !== "retry" && (
        <Field label={outcome === "acted" ? "Result" : "Error"} hint={outcome === "acted" ? "text or JSON" : undefined}>
          <textarea name="told" rows={3} required />
        </Field>
      )}
    </>
  );
}
