import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ForkPreview } from "../../engine/forks/preview.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import type { StepView } from "../../engine/runs/views/steps.ts";
import { route } from "../../sdk/engines/api.ts";
import { plural } from "../format.ts";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { Problem } from "../parts/states.tsx";
import { go, runLink } from "../place.ts";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";

function Repeats({ preview: { repeats, repeatCount } }: { preview: ForkPreview }): JSX.Element {
  return (
    <div role="alert">
      <p class="notice failed">
        These steps made {plural(repeatCount, "irreversible call")}, which the fork may repeat.
      </p>
      <ul>
        {repeats.map(({ stepPath, toolName, method, input, unknown }, at) => (
          <li key={`${stepPath} ${at}`}>
            {stepPath}:{" "}
            <code>
              {unknown ? "a run that has been deleted" : `${toolName ?? method} ${JSON.stringify(input) ?? ""}`}
            </code>
          </li>
        ))}
        {repeatCount > repeats.length && <li>and {repeatCount - repeats.length} more</li>}
      </ul>
    </div>
  );
}

export function ForkDialog({ run, onClose }: { run: RunView; onClose(): void }): JSX.Element {
  const { api } = useSession();
  const path = route`/v1/runs/${run.runId}/fork`;
  const mayTakeOver = run.status === "failed" && !run.forkedTo && !run.rerunBy;
  const steps = useResource<{ steps: StepView[] }>(route`/v1/runs/${run.runId}/steps`).data?.steps ?? [];
  const begun = steps.filter(({ stepId, stepPath, status }) => stepId === stepPath && status !== "pending");
  const [chosen, setChosen] = useState("");
  const from = chosen || (mayTakeOver ? undefined : begun.at(-1)?.stepId);
  const { data: preview, error } = useResource<ForkPreview>(mayTakeOver || from ? path : undefined, {
    dryRun: { from },
    // Someone else may resume or fork it meanwhile, which changes what a fork repeats.
    version: run.updatedAt,
  });
  async function fork(_: Fields, headers: Fields): Promise<void> {
    const made = await api.request<RunView>("POST", path, { headers, body: { from } });
    go(runLink(made.runId));
  }
  return (
    <Dialog
      title="Fork this run"
      confirm="Fork the run"
      danger={!!preview?.repeatCount || !!preview?.goesOn}
      disabled={!preview}
      onSubmit={fork}
      onClose={onClose}
    >
      <Field label="Go on from">
        <select name="from" value={from ?? ""} onChange={(event) => setChosen(event.currentTarget.value)}>
          {mayTakeOver && <option value="">Where it failed</option>}
          {begun.map(({ stepId }) => (
            <option key={stepId}>{stepId}</option>
          ))}
        </select>
      </Field>
      <Problem message={error?.message} />
      {preview && (
        <p class="muted">
          {preview.agentChanged
            ? "A new run goes on with the agent as it is now deployed."
            : "A new run goes on, and its agent has not changed."}{" "}
          {preview.kept.length > 0 && `It keeps ${preview.kept.join(", ")}, at no charge.`}
        </p>
      )}
      {preview?.goesOn && (
        <p class="notice failed" role="alert">
          {preview.goesOn} has not ended, and goes on beside the fork unless you cancel it.
        </p>
      )}
      {preview && preview.repeatCount > 0 && <Repeats preview={preview} />}
    </Dialog>
  );
}
