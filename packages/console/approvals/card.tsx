import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { parseJson } from "../../core/values/whole.ts";
import type { Approval } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { Button } from "../parts/button.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Problem } from "../parts/states.tsx";
import { Download, Text, Value } from "../parts/value.tsx";
import { runLink } from "../place.ts";
import { useAction } from "../requests.ts";
import { useSession } from "../session.ts";
import { useVerdict } from "./verdict.ts";

interface Props {
  runId: string;
  approval: Approval;
  /** The run no longer lists it. */
  isGone: boolean;
  /** A cursor in the asking run's log, from when it was open. */
  seenAt?: string;
  children?: ComponentChildren;
}

export function ApprovalCard({ runId, approval, isGone, seenAt, children }: Props): JSX.Element {
  const { api, scope, keyId } = useSession();
  const { id, toolName, stepId, prompt, input, reason, requestedAt, expiresAt } = approval;
  const url = approval.promptUrl ?? approval.inputUrl;
  const [response, setResponse] = useState("");
  const [edited, setEdited] = useState<string>();
  const [hasDecided, setDecided] = useState(false);
  const verdict = useVerdict(approval, isGone || hasDecided, seenAt);
  const { busy, error, run } = useAction();
  const off = busy || isGone || hasDecided;
  const decide = (approved: boolean): Promise<void> =>
    run(async () => {
      const corrected = approved && edited !== undefined ? parseJson(edited) : undefined;
      const body = { approved, response: response || undefined, input: corrected };
      await api.request("POST", route`/v1/runs/${runId}/approvals/${id}`, { body });
      setDecided(true);
    });
  // The server takes the same decision again for a repeat, and answers it as it did the first.
  const wasLate = hasDecided && verdict && verdict.keyId !== keyId;

  return (
    <article class={`card approval ${verdict ? "over" : ""}`} aria-label={`Approval of ${toolName ?? stepId}`}>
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
              readOnly={off}
              onInput={(event) => setEdited(event.currentTarget.value)}
            />
          ) : prompt === undefined ? (
            <Value of={input} />
          ) : (
            <Text of={prompt} />
          )}
        </div>
        <Problem message={wasLate ? "It had been decided already, so your decision had no effect." : error?.message} />
      </div>
      <footer>
        <div class="verdict" aria-live="polite">
          {verdict ? (
            <Badge state={verdict.state}>{verdict.text}</Badge>
          ) : (
            scope !== "read" && (
              <input
                aria-label="Response"
                placeholder="Response (optional)"
                value={response}
                onInput={(event) => setResponse(event.currentTarget.value)}
              />
            )
          )}
        </div>
        {scope !== "read" && (
          <>
            {input && (
              <Button
                off={off}
                onPress={() => setEdited(edited === undefined ? JSON.stringify(input, null, 2) : undefined)}
              >
                {edited === undefined ? "Correct" : "Undo"}
              </Button>
            )}
            <Button off={off} onPress={() => decide(false)}>
              Deny
            </Button>
            <Button class="primary" off={off} onPress={() => decide(true)}>
              Approve
            </Button>
          </>
        )}
      </footer>
    </article>
  );
}
