import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useShortcuts } from "./browser.ts";
import { ApprovalsPage, useInbox } from "./pages/approvals.tsx";
import { RunsPage } from "./pages/runs.tsx";
import { SchedulesPage } from "./pages/schedules.tsx";
import { StartDialog } from "./pages/start.tsx";
import { TriggersPage } from "./pages/triggers.tsx";
import { UsagePage } from "./pages/usage.tsx";
import { Icon } from "./parts/icon.tsx";
import { Empty } from "./parts/states.tsx";
import { ThemeButton } from "./parts/theme.tsx";
import { go, linkTo, usePlace } from "./place.ts";
import { useResource } from "./requests.ts";
import { RunPage } from "./run/page.tsx";
import { useSession } from "./session.ts";

const SECTIONS = { runs: "Runs", approvals: "Approvals", triggers: "Triggers", usage: "Usage", schedules: "Schedules" };

export function Shell({ onTenant }: { onTenant(tenant: string): void }): JSX.Element {
  const { scope, signOut } = useSession();
  const { page, query } = usePlace();
  const inbox = useInbox();
  const [starting, setStarting] = useState(false);
  const start = scope === "read" ? undefined : () => setStarting(true);
  const section = page === "run" ? "runs" : page;
  const waiting = inbox.data?.items.length;
  useShortcuts({
    n: start,
    ...Object.fromEntries(Object.keys(SECTIONS).map((name, at) => [at + 1, () => go(linkTo(name))])),
  });

  function content(): JSX.Element {
    if (page === "runs") return <RunsPage query={query} onStart={start} />;
    if (page === "run" && query.id) return <RunPage key={query.id} runId={query.id} />;
    if (page === "approvals") return <ApprovalsPage inbox={inbox} />;
    if (page === "triggers") return <TriggersPage query={query} />;
    if (page === "schedules") return <SchedulesPage query={query} />;
    if (page === "usage") return <UsagePage query={query} />;
    return (
      <Empty title="There is no such page">
        <a href={linkTo("runs")}>Go to the runs</a>
      </Empty>
    );
  }

  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo("runs")}>
          <img src="console/icon.svg" alt="" /> Stepwell
        </a>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([name, label], at) => (
            <a key={name} href={linkTo(name)} aria-current={name === section && "page"} title={`Press ${at + 1}`}>
              {label}
              {name === "approvals" && !!waiting && <span class="count">{waiting}</span>}
            </a>
          ))}
        </nav>
        <Tenant onChange={onTenant} />
        {start && (
          <button type="button" onClick={start}>
            Start a run <kbd>N</kbd>
          </button>
        )}
        <ThemeButton />
        <button type="button" class="plain" aria-label="Sign out" title="Sign out" onClick={() => signOut()}>
          <Icon name="leave" />
        </button>
      </header>
      <main class={page === "run" ? "wide" : undefined}>{content()}</main>
      {starting && <StartDialog onClose={() => setStarting(false)} />}
    </>
  );
}

function Tenant({ onChange }: { onChange(tenant: string): void }): JSX.Element {
  const { tenant, scope } = useSession();
  const { data } = useResource<{ tenants: { id: string }[] }>(scope === "admin" ? "/v1/tenants" : undefined, {
    query: { limit: 1000 },
  });
  const ids = [...new Set(["default", tenant, ...(data?.tenants.map(({ id }) => id) ?? [])])];
  if (!data || ids.length === 1) {
    return (
      <span class="muted" title="Tenant">
        {tenant}
        {scope === "read" && " · read-only"}
      </span>
    );
  }
  return (
    <select aria-label="Tenant" value={tenant} onChange={(event) => onChange(event.currentTarget.value)}>
      {ids.map((id) => (
        <option key={id}>{id}</option>
      ))}
    </select>
  );
}
