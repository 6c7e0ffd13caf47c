import { useEffect, useState } from "preact/hooks";
import type { Approval, RunEvent } from "../../engine/runs/views/shapes.ts";
import { type Api, route } from "../../sdk/engines/api.ts";
import { pause, useVisible } from "../browser.ts";
import { asError, RETRY_MS } from "../requests.ts";
import { useSession } from "../session.ts";
import { type Data, describeDecision } from "../timeline/notes.ts";
import type { State } from "../timeline/span.ts";

/** What became of an approval. `keyId` is the key that decided it. */
export type Verdict = { state: State; text: string; keyId?: string };

const closed = (text: string): Verdict => ({ state: "stopped", text });

/** It is in the log of the run that asked, under the last number of its id. */
async function readVerdict(api: Api, { runId, id }: Approval, after: string | undefined): Promise<Verdict | undefined> {
  let verdict: Verdict | undefined;
  for await (const event of api.list<RunEvent>(route`/v1/runs/${runId}/events`, "events", { after })) {
    const data = event.data as Data;
    if (event.type === "approval.resolved" && data.approvalId === id.replace(/(_\d+)+(?=_)/, ""))
      return { state: data.approved ? "done" : "failed", text: describeDecision(data), keyId: data.keyId };
    if (event.type === "run.resumed") verdict = undefined;
    if (/^run\.(completed|cancelled|failed)$/.test(event.type))
      verdict = closed(`Closed: the run ${event.type.slice(4)}`);
  }
  return verdict;
}

/** Finds out why an approval is no longer listed. `after` is a cursor from when it was. */
export function useVerdict(approval: Approval, isGone: boolean, after?: string): Verdict | undefined {
  const { api } = useSession();
  const [verdict, setVerdict] = useState<Verdict>();
  const isWanted = useVisible() && isGone && !verdict;
  if (verdict && !isGone && verdict.state === "stopped") setVerdict(undefined);
  useEffect(() => {
    let goesOn = isWanted;
    void (async () => {
      for (; goesOn; await pause(RETRY_MS)) {
        const found = await readVerdict(api, approval, after).then(
          (read) => read ?? closed("No longer waiting"),
          (error: unknown) => (asError(error).kind === "not_found" ? closed("Closed: the run was deleted") : undefined),
        );
        if (found && goesOn) return setVerdict(found);
      }
    })();
    return () => {
      goesOn = false;
    };
  }, [isWanted]);
  return verdict;
}
