import { Fragment, type JSX } from "preact";
import { useState } from "preact/hooks";
import { AccountPage } from "./admin/account.tsx";
import { TenantsPage } from "./admin/tenants.tsx";
import { useFocusKeeper, useShortcuts } from "./browser.ts";
import { ApprovalsPage, useInbox } from "./pages/approvals.tsx";
import { QueuesPage } from "./pages/queues.tsx";
import { RunsPage } from "./pages/runs.tsx";
import { SchedulesPage } from "./pages/schedules.tsx";
import { SessionPage } from "./pages/session.tsx";
import { SessionsPage } from "./pages/sessions.tsx";
import { StartDialog } from "./pages/start.tsx";
import { TriggersPage } from "./pages/triggers.tsx";
import { UsagePage } from "./pages/usage.tsx";
import { Icon } from "./parts/icon.tsx";
import { Empty } from "./parts/states.tsx";
import { ThemeButton } from "./parts/theme.tsx";
import { go, linkTo, type Place } from "./place.ts";
import { useResource } from "./requests.ts";
import { RunPage } from "./run/page.tsx";
import { useSession } from "./session.ts";

const SECTIONS = {
  runs: "Runs",
  approvals: "Approvals",
  triggers: "Triggers",
  usage: "Usage",
  schedules: "Schedules",
  queues: "Queues",
  sessions: "Sessions",
  account: "Account",
  tenants: "Tenants",
};

export function Shell({ place: { page, query } }: { place: Place }): JSX.Element {
  const { tenant, scope, signOut } = useSession();
  const inbox = useInbox();
  const [starting, setStarting] = useState(false);
  const start = scope === "read" ? undefined : () => setStarting(true);
  const sections = Object.entries(SECTIONS).filter(([name]) => name !== "tenants" || scope === "admin");
  const section = page === "run" || page === "session" ? `${page}s` : page;
  const waiting = inbox.data?.items.length;
  useFocusKeeper();
  useShortcuts({ n: start, ...Object.fromEntries(sections.map(([name], at) => [at + 1, () => go(linkTo(name))])) });

  function content(): JSX.Element {
    if ((query.tenant ?? tenant) !== tenant)
      return (
        <Empty title="This address is another tenant's">
          <p>
            It is for <code>{query.tenant}</code>, and your key is for <code>{tenant}</code>.
          </p>
          <a href={linkTo("runs", { tenant })}>Go to your runs</a>
        </Empty>
      );
    if (page === "runs") return <RunsPage query={query} onStart={start} />;
    if (page === "run" && query.id) return <RunPage key={query.id} runId={query.id} query={query} />;
    if (page === "approvals") return <ApprovalsPage inbox={inbox} />;
    if (page === "triggers") return <TriggersPage query={query} />;
    if (page === "schedules") return <SchedulesPage query={query} />;
    if (page === "usage") return <UsagePage query={query} />;
    if (page === "queues") return <QueuesPage query={query} />;
    if (page === "sessions") return <SessionsPage query={query} />;
    if (page === "session" && query.app && query.user && query.id) return <SessionPage query={query} />;
    if (page === "account") return <AccountPage />;
    if (page === "tenants") return <TenantsPage query={query} />;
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
          {sections.map(([name, label], at) => (
            <a key={name} href={linkTo(name)} aria-current={name === section && "page"} title={`Press ${at + 1}`}>
              {label}
              {name === "approvals" && !!waiting && <span class="count">{waiting}</span>}
            </a>
          ))}
        </nav>
        <Tenant onChange={(id) => go(linkTo(section, { tenant: id === "default" ? undefined : id }))} />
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
      <main class={page === "run" ? "wide" : undefined} tabIndex={-1}>
        <Fragment key={tenant}>{content()}</Fragment>
      </main>
      {starting && <StartDialog key={tenant} onClose={() => setStarting(false)} />}
    </>
  );
}

function Tenant({ onChange }: { onChange(tenant: string): void }): JSX.Element {
  const { tenant, scope } = useSession();
  const { data } = useResource<{ tenants: { id: string }[] }>(scope === "admin" ? "/v1/tenants" : undefined, {
    query: { limit: 1000 },
  });
  // The list is kept through a switch, and with it the control that has the focus.
  const [known] = useState(new Set(["default"]));
  for (const id of data?.tenants.map(({ id }) => id) ?? []) known.add(id);
  const ids = [...new Set([...known, tenant])];
  if (scope !== "admin" || ids.length === 1) {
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
