import type { JSX } from "preact";
import type { Event } from "../../core/sessions/event-schema.ts";
import type { Json } from "../../core/values/json.ts";
import type { Session } from "../../engine/sessions/store/sessions.ts";
import { useTitle } from "../browser.ts";
import { Button } from "../parts/button.tsx";
import { ContentView } from "../parts/content.tsx";
import { Time } from "../parts/figures.tsx";
import { Empty, Loaded, Problem } from "../parts/states.tsx";
import { Pager } from "../parts/table.tsx";
import { Value } from "../parts/value.tsx";
import { change, linkTo, type Query, runLink } from "../place.ts";
import { useResource } from "../requests.ts";

const RECENT = 100;

type Page = { events: Event[]; next?: number };

function EventView({ event }: { event: Event }): JSX.Element {
  const { author, timestamp, invocationId, content, errorMessage, output, actions } = event;
  return (
    <li>
      <header>
        <strong>{author}</strong> <Time at={new Date(timestamp).toISOString()} />{" "}
        {invocationId && <a href={runLink(invocationId)}>Its run</a>}
      </header>
      {content && <ContentView content={content} />}
      {output !== undefined && <Value of={output as Json} />}
      <Problem message={errorMessage} />
      {Object.keys(actions.stateDelta).length > 0 && <small>Sets {Object.keys(actions.stateDelta).join(", ")}</small>}
    </li>
  );
}

/** It opens at the latest events. With `after`, it shows the page that begins there. */
export function SessionPage({ query: { app, user, id, after } }: { query: Query }): JSX.Element {
  const path = `/v1/sessions/${[app, user, id].map((part = "") => encodeURIComponent(part)).join("/")}`;
  const session = useResource<Session & Page>(path, { query: { numRecentEvents: after ? 1 : RECENT }, everyMs: 5000 });
  const earlier = useResource<Page>(after && `${path}/events`, { query: { from: after }, everyMs: 15_000 });
  useTitle(`Session ${id}`);
  return (
    <>
      <header class="heading">
        <h1>{id}</h1>
        <a href={linkTo("sessions", { app })}>{app}</a>
        <a href={linkTo("sessions", { app, user })}>{user}</a>
        {(after || session.data?.events.length === RECENT) && (
          <div class="actions">
            <Button onPress={() => change({ after: after ? undefined : "0" })}>
              {after ? "Go to the latest" : "Read from the start"}
            </Button>
          </div>
        )}
      </header>
      <Loaded from={after ? earlier : session}>
        {({ events, next }) => (
          <>
            {events.length ? (
              <ol class="card conversation" aria-label="Conversation">
                {events.map((event) => (
                  <EventView key={event.id} event={event} />
                ))}
              </ol>
            ) : (
              <Empty title="Nothing has been said yet" />
            )}
            <Pager next={next?.toString()} />
          </>
        )}
      </Loaded>
      {session.data && (
        <section class="card panel" aria-label="State">
          <h2>State</h2>
          <Value of={session.data.state as Json} />
        </section>
      )}
    </>
  );
}
