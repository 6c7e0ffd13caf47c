import { approvalRoute, pendingApprovals } from "../record/approvals.ts";
import type { Run } from "../record/run.ts";
import type { EventDraft, Fields } from "../sessions/event-schema.ts";
import { REQUEST_CONFIRMATION, REQUEST_CREDENTIAL } from "../sessions/events.ts";
import { LIMITS } from "../values/limits.ts";
import type { Values } from "../values/slots.ts";

/** An open approval, as far as a conversation cares. */
export interface Pending {
  id: string;
  stepId: string;
  toolCallId?: string;
  toolName?: string;
  input?: Fields;
  reason?: string;
  prompt?: string;
  omitted?: string[];
  details?: { payload?: unknown; authConfig?: { credentialKey: string }; longRunning?: boolean };
}

/** The user is shown a call in an event, which can be as large as any value. */
const SHOWN = { eachBytes: LIMITS.valueBytes, allBytes: LIMITS.valueBytes };

export const pendingOf = (values: Values, run: Run): Pending[] =>
  pendingApprovals(values, run, SHOWN) as unknown as Pending[];

/** The id of the function call that puts an approval to the user. It names the approval, so the answer finds it. */
export const requestId = ({ runId }: Run, approvalId: string): string => `${approvalId}@${runId}`;

export const isRequestId = (id = ""): boolean => /^apr(_\d+)+@/.test(id);

/** A long-running call of the turn's own is in the session already, and the client answers it under its own id. */
const isInSession = ({ id, details }: Pending): boolean => !!details?.longRunning && approvalRoute(id)?.length === 1;

export const askedAs = (run: Run, approval: Pending): string | undefined =>
  isInSession(approval) ? approval.toolCallId : requestId(run, approval.id);

export function requestFor(run: Run, approval: Pending): { name: string; draft: EventDraft } | undefined {
  const { toolCallId = approval.id, toolName = approval.stepId, input = {}, details = {} } = approval;
  if (isInSession(approval)) return undefined;
  const id = requestId(run, approval.id);
  const ask = (name: string, args: Fields, actions: EventDraft["actions"]) => ({
    name,
    draft: {
      content: { role: "model", parts: [{ functionCall: { id, name, args } }] },
      longRunningToolIds: [id],
      actions,
    },
  });
  const { authConfig, payload, longRunning } = details;
  if (longRunning) return ask(toolName, input, {});
  if (authConfig)
    return ask(
      REQUEST_CREDENTIAL,
      { functionCallId: toolCallId, authConfig },
      { requestedAuthConfigs: { [toolCallId]: authConfig } },
    );
  const tooLarge =
    approval.omitted && `It is too large to show here. Read the approval ${approval.id} of the run ${run.runId} first.`;
  const hint = tooLarge ?? approval.reason ?? approval.prompt ?? `Confirm or refuse the call to ${toolName}.`;
  const toolConfirmation = { hint, confirmed: false, payload };
  const originalFunctionCall = { id: toolCallId, name: toolName, args: input };
  return ask(
    REQUEST_CONFIRMATION,
    { originalFunctionCall, toolConfirmation },
    { requestedToolConfirmations: { [toolCallId]: toolConfirmation } },
  );
}
