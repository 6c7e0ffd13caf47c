import type { JSX } from "preact";
import type { Session, SessionList } from "../../engine/sessions/store/sessions.ts";
import { useTitle } from "../browser.ts";
import { Entry } from "../parts/choice.tsx";
import { sessionLink } from "../parts/content.tsx";
import { Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { change, type Query } from "../place.ts";
import { useResource } from "../requests.ts";

const COLUMNS: Column<Session>[] = [
  {
    title: "Session",
    kind: "prose",
    cell: ({ appName, userId, id }) => <a href={sessionLink({ appName, userId, sessionId: id })}>{id}</a>,
  },
  { title: "User", cell: ({ userId }) => userId },
  {
    title: "Updated",
    kind: "number",
    cell: ({ lastUpdateTime }) => <Time at={new Date(lastUpdateTime).toISOString()} />,
  },
];

export function SessionsPage({ query: { app, user, after } }: { query: Query }): JSX.Element {
  const resource = useResource<SessionList>(app && "/v1/sessions", {
    query: { appName: app, userId: user, order: "desc", limit: 50, page: after ?? 1 },
    everyMs: 10_000,
  });
  useTitle("Sessions");
  return (
    <>
      <header class="heading">
        <h1>Sessions</h1>
      </header>
      <div class="toolbar">
        <Entry label="App" value={app} onChange={(app) => change({ app: app.trim(), after: undefined })} />
        <Entry label="User" value={user} onChange={(user) => change({ user: user.trim(), after: undefined })} />
      </div>
      {app ? (
        <Loaded from={resource}>
          {({ sessions, page, totalPages }) => (
            <>
              {sessions.length ? (
                <Table
                  label="Sessions"
                  rows={sessions}
                  columns={COLUMNS}
                  keyOf={({ userId, id }) => `${userId} ${id}`}
                />
              ) : (
                <Empty title="No sessions match" />
              )}
              <Pager after={after} next={page < totalPages ? String(page + 1) : undefined} />
            </>
          )}
        </Loaded>
      ) : (
        <Empty title="Name an app to see its sessions">
          <p>The run of a turn also links to its conversation, under Input.</p>
        </Empty>
      )}
    </>
  );
}
