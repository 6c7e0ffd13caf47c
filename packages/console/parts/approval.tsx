import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { parseJson } from "../../core/values/whole.ts";
import type { Approval } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { runLink } from "../place.ts";
import { useAction } from "../requests.ts";
import { useSession } from "../session.ts";
import { Time } from "./figures.tsx";
import { Problem } from "./states.tsx";
import { Download, Text, Value } from "./value.tsx";

type Props = { runId: string; approval: Approval; children?: ComponentChildren };

export function ApprovalCard({ runId, approval, children }: Props): JSX.Element {
  const { api, scope } = useSession();
  const { id, toolName, stepId, prompt, input, reason, requestedAt, expiresAt } = approval;
  const url = approval.promptUrl ?? approval.inputUrl;
  const [response, setResponse] = useState("");
  const [edited, setEdited] = useState<string>();
  const { busy, error, run } = useAction();
  const decide = (approved: boolean): Promise<void> =>
    run(() =>
      api.request("POST", route`/v1/runs/${runId}/approvals/${id}`, {
        body: {
          approved,
          response: response || undefined,
          input: approved && edited !== undefined ? parseJson(edited) : undefined,
        },
      }),
    );
  // The second half of a double click could land on the card that has just taken this one's place.
  const onClick = (approved: boolean) => (event: MouseEvent) => event.detail < 2 && decide(approved);
  return (
    <article class="card approval" aria-label={`Approval of ${toolName ?? stepId}`}>
      <div>
        <header>
          <h3>
            {toolName ? "Call" : "Continue past"} <code>{toolName ?? stepId}</code>?
          </h3>
          {children}
          {approval.runId !== runId && <a href={runLink(approval.runId)}>from a sub-run</a>}
          <span class="muted">
            asked <Time at={requestedAt} />
            {expiresAt && [", expires ", <Time key="expiry" at={expiresAt} />]}
          </span>
        </header>
        {reason && <p class="muted">{reason}</p>}
        <div class="asked">
          {url ? (
            <Download url={url} name={`${id}.json`} label="Too large to show. Download it" />
          ) : edited !== undefined ? (
            <textarea
              aria-label="Arguments"
              rows={6}
              value={edited}
              onInput={(event) => setEdited(event.currentTarget.value)}
            />
          ) : prompt === undefined ? (
            <Value of={input} />
          ) : (
            <Text of={prompt} />
          )}
        </div>
        <Problem message={error?.message} />
      </div>
      {scope !== "read" && (
        <footer>
          <input
            aria-label="Response"
            placeholder="Response (optional)"
            value={response}
            onInput={(event) => setResponse(event.currentTarget.value)}
          />
          {input && (
            <button
              type="button"
              onClick={() => setEdited(edited === undefined ? JSON.stringify(input, null, 2) : undefined)}
            >
              {edited === undefined ? "Correct" : "Undo"}
            </button>
          )}
          <button type="button" disabled={busy} onClick={onClick(false)}>
            Deny
          </button>
          <button type="button" class="primary" disabled={busy} onClick={onClick(true)}>
            Approve
          </button>
        </footer>
      )}
    </article>
  );
}
