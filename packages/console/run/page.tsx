import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { isActive, isFinal, type Status } from "../../core/record/run.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { ApprovalList } from "../approvals/list.tsx";
import { useNow, useTitle } from "../browser.ts";
import { count, duration, money, plural } from "../format.ts";
import { Segments } from "../parts/choice.tsx";
import { Badge, Stat, Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { amend, change, linkTo, type Query, runLink } from "../place.ts";
import { useResource } from "../requests.ts";
import { useTimeline } from "../timeline/follow.ts";
import { type Span, STATE_OF } from "../timeline/span.ts";
import { Actions } from "./actions.tsx";
import { Callbacks } from "./callbacks.tsx";
import { DoubtCard } from "./doubts.tsx";
import { RunInputView } from "./input.tsx";
import { Inspector } from "./inspector.tsx";
import { Notices } from "./notices.tsx";
import { activityOf, elapsedMs, modelCostOf, titleOf } from "./summary.ts";
import { Waterfall } from "./waterfall.tsx";

/** A finished run is still read now and then, to notice that it has been deleted. */
const pollMs = (status: Status): number => (isActive(status) ? 1000 : isFinal(status) ? 5000 : 2500);

export function RunPage({ runId, query }: { runId: string; query: Query }): JSX.Element {
  const [everyMs, setEveryMs] = useState(pollMs("running"));
  const resource = useResource<RunView>(`/v1/runs/${encodeURIComponent(runId)}`, { everyMs });
  const { data, error } = resource;
  if (data && pollMs(data.status) !== everyMs) setEveryMs(pollMs(data.status));
  useTitle(data ? `${titleOf(data)} · ${data.agent ?? runId}` : runId);
  if (error?.kind !== "not_found") {
    return <Loaded from={resource}>{(run) => <Run key={run.createdAt} run={run} query={query} />}</Loaded>;
  }
  return (
    <Empty title={data ? "This run has been deleted" : "There is no such run"}>
      <p>
        <code>{runId}</code>{" "}
        {data ? "is gone. Its charges stay in Usage." : "was deleted, or belongs to another tenant."}
      </p>
      <a href={linkTo("runs")}>Go to the runs</a>
    </Empty>
  );
}

function Run({ run, query }: { run: RunView; query: Query }): JSX.Element {
  const { runId, status, approvals } = run;
  const tab = query.tab === "callbacks" || query.tab === "input" ? query.tab : "timeline";
  const toggled = new Set(query.toggled?.split(" "));
  const { timeline, rows } = useTimeline(run, toggled);
  const now = useNow(isActive(status) ? 200 : undefined);
  const chosen = rows.find(({ span }) => span.key === query.row)?.span;
  const selected = chosen ?? (isFinal(status) ? timeline.root : timeline.latest);
  const setChosen = (span?: Span): void => amend({ row: span?.key });
  const toggle = ({ key }: Span): void => {
    if (!toggled.delete(key)) toggled.add(key);
    amend({ toggled: [...toggled].join(" ") });
  };

  return (
    <>
      <header class="heading">
        <h1>{run.agent ?? "Run"}</h1>
        <span role="status">
          <Badge state={STATE_OF[status]}>{titleOf(run)}</Badge>
        </span>
        <code class="muted id">{runId}</code>
        {run.parentRunId && <a href={runLink(run.parentRunId)}>Parent run</a>}
        {run.forkedFrom && <a href={runLink(run.forkedFrom)}>Original run</a>}
        {run.forkedTo && <a href={runLink(run.forkedTo)}>Taken over by a fork</a>}
        {run.rerunBy && <a href={runLink(run.rerunBy.at(-1) ?? "")}>Run again by a fork</a>}
        <Actions run={run} />
      </header>
      <Figures run={run} now={now} />
      <ApprovalList open={approvals.map((approval) => ({ run, approval }))} />
      <Notices run={run} />
      {run.callsInDoubt?.map((call) => (
        <DoubtCard key={call.callId} call={call} />
      ))}

      <div class="toolbar">
        <Segments
          label="View"
          value={tab}
          onChange={(tab) => change({ tab, after: undefined })}
          options={[
            ["timeline", "Timeline"],
            ["input", "Input"],
            [
              "callbacks",
              run.callbacksOwed && !isActive(status) ? `Callbacks (${run.callbacksOwed} owed)` : "Callbacks",
            ],
          ]}
        />
        <span class="muted grow">{isActive(status) && activityOf(timeline.root)}</span>
        {chosen && isActive(status) && (
          <button type="button" onClick={() => setChosen(undefined)}>
            Follow the run
          </button>
        )}
      </div>
      {tab === "callbacks" ? (
        <Callbacks runId={runId} after={query.after} />
      ) : tab === "input" ? (
        <section class="card panel" aria-label="Input">
          <RunInputView runId={runId} />
        </section>
      ) : (
        <div class="card split">
          <Waterfall {...{ timeline, rows, selected, now }} onSelect={setChosen} onToggle={toggle} />
          <Inspector key={selected.key} span={selected} now={now} run={selected.parent ? undefined : run} />
        </div>
      )}
    </>
  );
}

function Figures({ run, now }: { run: RunView; now: number }): JSX.Element {
  const { usage, budget, attempt } = run;
  const tokens = `${count(usage.inputTokens)} in · ${count(usage.outputTokens)} out`;
  return (
    <dl class="card stats">
      <Stat label="Started" detail={attempt > 1 && `resumed ${attempt === 2 ? "once" : plural(attempt - 1, "time")}`}>
        <Time at={run.createdAt} />
      </Stat>
      <Stat label="Duration">{duration(elapsedMs(run, now))}</Stat>
      <Stat label="Tokens" detail={budget?.maxTotalTokens ? `of ${count(budget.maxTotalTokens)}` : tokens}>
        {count(usage.totalTokens)}
      </Stat>
      <Stat label="Model cost" detail={budget?.maxCostUsd ? `of ${money(budget.maxCostUsd * 1e6)}` : undefined}>
        {usage.estimatedCost ? money(modelCostOf(run)) : <span title="Estimated from pricing.models">–</span>}
      </Stat>
      <Stat label="Charged" detail={`for ${plural(usage.steps, "step")}`}>
        {money(run.chargedMicroUsd)}
      </Stat>
    </dl>
  );
}
