import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { isActive } from "../../core/record/run.ts";
import type { ResumeRequest } from "../../core/schema/request.ts";
import { parseAnswer, parseValue } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { remediesFor } from "../../sdk/engines/remedy.ts";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { go, linkTo } from "../place.ts";
import { useSession } from "../session.ts";
import { ForkDialog } from "./fork.tsx";
import { whyStopped } from "./summary.ts";

type Props = { run: RunView; onClose(): void };

const DIALOGS = {
  Signal: SignalDialog,
  Resume: ResumeDialog,
  Fork: ForkDialog,
  Cancel: CancelDialog,
  Delete: DeleteDialog,
};
type Name = keyof typeof DIALOGS;

/** A sub-run is resumed, forked and deleted through its root. */
function offered(run: RunView): Name[] {
  const { status, stopReason, parentRunId, waits, isTurn } = run;
  const unfinished = isActive(status) || status === "suspended";
  const resumable =
    remediesFor(run).includes("resume") || stopReason === "budget_exhausted" || stopReason === "credit_exhausted";
  const signals: Name[] = waits.some(({ signal }) => signal) ? ["Signal"] : [];
  if (parentRunId) return unfinished ? ["Cancel", ...signals] : [];
  const forks: Name[] = isActive(status) || isTurn ? [] : ["Fork"];
  return [unfinished ? "Cancel" : "Delete", ...signals, ...forks, ...(resumable ? (["Resume"] as const) : [])];
}

export function Actions({ run }: { run: RunView }): JSX.Element | null {
  const [asked, setAsked] = useState<Name>();
  const Asked = asked && DIALOGS[asked];
  if (useSession().scope === "read") return null;
  return (
    <div class="actions">
      {offered(run).map((name) => (
        <button
          type="button"
          key={name}
          class={name.toLowerCase() === (remediesFor(run)[0] ?? "resume") ? "primary" : ""}
          onClick={() => setAsked(name)}
        >
          {name}
        </button>
      ))}
      {Asked && <Asked run={run} onClose={() => setAsked(undefined)} />}
    </div>
  );
}

function CancelDialog({ run, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const cancel = (): Promise<unknown> => api.request("POST", route`/v1/runs/${run.runId}/cancel`);
  return (
    <Dialog title="Cancel this run?" confirm="Cancel the run" danger onSubmit={cancel} onClose={onClose}>
      <p>Its sub-runs stop too, and it cannot be resumed. What its tools have already done stays done.</p>
    </Dialog>
  );
}

function SignalDialog({ run, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const [names] = useState([...new Set(run.waits.flatMap(({ signal = [] }) => signal))]);
  const [opened] = useState(`console ${run.updatedAt}`);
  const send = ({ name = "", data }: Fields): Promise<unknown> =>
    api.request("POST", route`/v1/runs/${run.runId}/signals/${name}`, {
      headers: { "idempotency-key": opened },
      body: { data: data ? (parseValue(data) ?? data) : undefined },
    });
  return (
    <Dialog title="Send a signal to this run" confirm="Send the signal" onSubmit={send} onClose={onClose}>
      <Field label="Signal">
        <select name="name">
          {names.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </Field>
      <Field label="Data" hint="text or JSON, optional">
        <textarea name="data" rows={3} />
      </Field>
    </Dialog>
  );
}

function DeleteDialog({ run, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const remove = (): Promise<void> =>
    api.request("DELETE", route`/v1/runs/${run.runId}`).then(() => go(linkTo("runs")));
  return (
    <Dialog title="Delete this run?" confirm="Delete the run" danger onSubmit={remove} onClose={onClose}>
      <p>Its events, its output and its sub-runs are removed for good. Its charges stay.</p>
    </Dialog>
  );
}

function resumeRequest({ tokens, cost, outcome, told = "" }: Fields, callId: string | undefined): ResumeRequest {
  if (outcome === "retry") return { callId, retry: true };
  if (outcome === "failed") return { callId, outcome: { error: told } };
  if (outcome === "acted") return { callId, outcome: { output: parseAnswer(told) ?? told } };
  if (!tokens && !cost) return {};
  return { budget: { maxTotalTokens: Number(tokens) || undefined, maxCostUsd: Number(cost) || undefined } };
}

function ResumeDialog({ run: latest, onClose }: Props): JSX.Element {
  // The answer is for the stop that the dialog was opened on, whatever has become of the run since.
  const [run] = useState(latest);
  const headers = { "idempotency-key": `console ${run.attempt} ${run.updatedAt}` };
  const { api } = useSession();
  const resume = (fields: Fields): Promise<unknown> =>
    api.request("POST", route`/v1/runs/${run.runId}/resume`, {
      headers,
      body: resumeRequest(fields, run.error?.details?.callId as string | undefined),
    });
  return (
    <Dialog title="Resume this run" confirm="Resume the run" onSubmit={resume} onClose={onClose}>
      <p>{whyStopped(run)}</p>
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
  failed: "It did not act. Tell the model that it failed.",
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
