import type { JSX } from "preact";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { linkTo, runLink } from "../place.ts";
import { STATE_OF } from "../timeline/span.ts";
import { describeWait, whyStopped } from "./summary.ts";

/** What the run waits for, why it has stopped, and what else needs an operator. Approvals have cards of their own. */
export function Notices({ run }: { run: RunView }): JSX.Element {
  const { runId, status, stopReason = "", parentRunId, error } = run;
  const waits = run.waits.filter(({ kind }) => kind !== "approval");
  const why = (error || stopReason.endsWith("exhausted")) && whyStopped(run);
  return (
    <>
      {why && (
        <p class={`notice ${STATE_OF[status]}`}>
          {why} <code class="muted">{error?.code}</code>{" "}
          {parentRunId && <a href={runLink(parentRunId)}>Open its parent</a>}
          {!parentRunId && stopReason === "credit_exhausted" && <a href={linkTo("account")}>See the credit</a>}
        </p>
      )}
      {waits.length > 0 && (
        <ol class="notice waiting" aria-label="Waits">
          {waits.map((wait, at) => (
            <li key={at}>
              {describeWait(wait)} {wait.runId && <a href={runLink(wait.runId)}>Open the sub-run</a>}
              {(wait.queue ? wait.queue !== "session" : wait.reason === "limit") && (
                <a href={linkTo("queues")}>See the queues</a>
              )}
            </li>
          ))}
        </ol>
      )}
      {run.callbacksFailing && (
        <p class="notice failed">
          Its callbacks are failing. {run.callbacksOwed ? "They are tried again." : "The last was given up."}{" "}
          <a href={linkTo("run", { id: runId, tab: "callbacks" })}>See the attempts</a>
        </p>
      )}
    </>
  );
}
