import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatCursor } from "../../core/values/cursor.ts";
import type { Approval, RunView } from "../../engine/runs/views/shapes.ts";
import { runLink } from "../place.ts";
import { ApprovalCard } from "./card.tsx";

export type Asked = { run: RunView; approval: Approval };

const keyOf = ({ run, approval }: Asked): string => `${run.runId} ${run.createdAt} ${approval.id}`;

/** A card keeps its place once it is decided, and a new one goes last, so that none slides under someone's pointer. */
export function ApprovalList({ open, showsRun }: { open: Asked[]; showsRun?: boolean }): JSX.Element {
  const [shown] = useState(new Map<string, Asked>());
  const isOpen = new Set(open.map(keyOf));
  for (const asked of open) shown.set(keyOf(asked), asked);
  return (
    <>
      {[...shown].map(([key, { run, approval }]) => (
        <ApprovalCard
          key={key}
          runId={run.runId}
          approval={approval}
          isGone={!isOpen.has(key)}
          seenAt={approval.runId === run.runId ? formatCursor(run.lastEventCursor) : undefined}
        >
          {showsRun && <a href={runLink(run.runId)}>{run.agent ?? run.runId}</a>}
        </ApprovalCard>
      ))}
    </>
  );
}
