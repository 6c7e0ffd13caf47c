import { StepwellError } from "../../core/values/errors.ts";
import { digest } from "../host/ids.ts";
import type { Head } from "../sessions/store/session-head.ts";

/** A place in one session's history. It grants nothing: the API key does that. */
export const handleAt = ({ home }: Head, position: number): string => `${digest(home)}.${position}`;

export function positionOf(head: Head, handle: string): number {
  const position = Number(/\.(\d+)$/.exec(handle)?.[1]);
  if (position <= head.count && handle === handleAt(head, position)) return position;
  const message = `The handle is not from the session "${head.sessionId}". Give its latest handle, or none.`;
  throw new StepwellError("invalid", "LIVE_HANDLE_INVALID", message);
}
