import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { BulkAction, BulkFailure, BulkView } from "../../engine/bulk/store.ts";
import { route } from "../../sdk/engines/api.ts";
import { count, plural, words } from "../format.ts";
import { Button } from "../parts/button.tsx";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { Problem } from "../parts/states.tsx";
import { runLink } from "../place.ts";
import { useAction, useResource } from "../requests.ts";
import { useSession } from "../session.ts";

const ACTIONS: Record<BulkAction, string> = {
  resume: "Each goes on from its failed task, with the manifest that it has.",
  fork: "Each failed run is taken over on its agent as it is now deployed. Its work is kept.",
  cancel: "None can be resumed. What their tools have done stays done.",
  delete: "Their events and outputs are removed for good. Their charges stay.",
};

interface Props {
  filter: object;
  onStarted(bulkId: string): void;
  onClose(): void;
}

export function BulkDialog({ filter, onStarted, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const [action, setAction] = useState<BulkAction>("resume");
  const { data, error } = useResource<{ matched: number }>("/v1/bulk", { dryRun: { action, filter } });
  const [sent] = useState(new Set<string | undefined>());

  async function start(_: Fields, headers: Fields): Promise<void> {
    const body = { action, filter };
    // After a lost answer, it is the action itself that has changed the count.
    if (!sent.has(headers["idempotency-key"])) {
      const { matched } = await api.request<BulkView>("POST", "/v1/bulk", { body: { ...body, dryRun: true } });
      if (matched !== data?.matched)
        throw new Error(
          `The filter now matches ${plural(matched, "run")}, so nothing was done. Confirm again to go on.`,
        );
    }
    sent.add(headers["idempotency-key"]);
    onStarted((await api.request<BulkView>("POST", "/v1/bulk", { headers, body })).bulkId);
  }
  return (
    <Dialog
      title="Act on all runs that match"
      confirm={`${words(action)} ${data ? plural(data.matched, "run") : "them"}`}
      danger={action === "cancel" || action === "delete"}
      disabled={!data?.matched}
      onSubmit={start}
      onClose={onClose}
    >
      <Field label="Action">
        <select name="action" value={action} onChange={(event) => setAction(event.currentTarget.value as BulkAction)}>
          {Object.keys(ACTIONS).map((one) => (
            <option key={one} value={one}>
              {words(one)}
            </option>
          ))}
        </select>
      </Field>
      <p class="muted">{ACTIONS[action]}</p>
      {data && <p>A dry run matches {plural(data.matched, "run")}. Nothing has been changed yet.</p>}
      <Problem message={error?.message} />
    </Dialog>
  );
}

export function BulkCard({ bulkId }: { bulkId: string }): JSX.Element {
  const { api, scope } = useSession();
  const [isOver, setOver] = useState(false);
  const path = route`/v1/bulk/${bulkId}`;
  const { data, error } = useResource<BulkView & { failures: BulkFailure[] }>(path, {
    everyMs: isOver ? undefined : 1000,
  });
  const stopping = useAction();
  if (data?.status === "completed" && !isOver) setOver(true);
  if (!data) return <Problem message={error?.message} />;
  const { action, matched, done, failed, failures, stopped } = data;
  return (
    <article class="card approval" aria-label="Bulk action">
      <div>
        <p role="status">
          {words(action)}: {count(done)} of {plural(matched, "run")} done, {count(failed)} failed.{" "}
          {stopped ? "Stopped." : isOver && "Completed."}
        </p>
        <progress aria-label="Progress" max={matched || 1} value={matched ? done + failed : 1} />
        <ul>
          {failures.map(({ runId, error }) => (
            <li key={runId}>
              <a href={runLink(runId)}>{runId}</a>:{" "}
              {error.code === "OUTCOME_REQUIRED"
                ? "It has a call in doubt. Open it, and settle that with Resume."
                : error.message}
            </li>
          ))}
          {failed > failures.length && (
            <li>
              <code>stepwell bulk show {bulkId}</code> lists the rest.
            </li>
          )}
        </ul>
        <Problem message={(stopping.error ?? error)?.message} />
        {!isOver && !stopped && scope !== "read" && (
          <Button onPress={() => stopping.run(() => api.request("POST", `${path}/stop`))}>Stop</Button>
        )}
      </div>
    </article>
  );
}
