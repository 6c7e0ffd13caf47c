import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { isActive } from "../../core/record/run.ts";

import type { RunView } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { remediesFor } from "../../sdk/engines/remedy.ts";
import { Dialog } from "../parts/dialog.tsx";
import { go, linkTo } from "../place.ts";
import { useSession } from "../session.ts";
import { ForkDialog } from "./fork.tsx";
import { ResumeDialog } from "./resume.tsx";
import { SignalDialog } from "./signal.tsx";

type Props = { run: RunView; onClose(): void };

const DIALOGS = {
  Signal: SignalDialog,
  Resume: ResumeDialog,
  Fork: ForkDialog,
  Cancel: CancelDialog,
  Delete: DeleteDialog,
};
type Name = keyof typeof DIALOGS;

const isUnfinished = ({ status }: RunView): boolean => isActive(status) || status === "suspended";

/** A sub-run is resumed, forked and deleted through its root. */
function offered(run: RunView): Name[] {
  const { status, stopReason, parentRunId, waits, isTurn } = run;
  const unfinished = isUnfinished(run);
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
  async function cancel(): Promise<void> {
    const path = route`/v1/runs/${run.runId}`;
    // A cancel of a run that has ended is no error to the server. That of a failed one would reach its take-over.
    const before = await api.request<RunView>("GET", path);
    const { status } = isUnfinished(before) ? await api.request<RunView>("POST", `${path}/cancel`) : before;
    if (!isUnfinished(before) || status === "completed" || status === "failed")
      throw new Error(`The run had already ended as ${status}, so this had no effect.`);
  }
  return (
    <Dialog title="Cancel this run?" confirm="Cancel the run" danger onSubmit={cancel} onClose={onClose}>
      <p>Its sub-runs stop too, and it cannot be resumed. What its tools have already done stays done.</p>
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
