import type { JSX } from "preact";
import type { RunInput } from "../../engine/runs/views/input.ts";
import { route } from "../../sdk/engines/api.ts";
import { ContentView, sessionLink } from "../parts/content.tsx";
import { Loaded } from "../parts/states.tsx";
import { Value } from "../parts/value.tsx";
import { useResource } from "../requests.ts";
import { Messages } from "./transcript.tsx";

export function RunInputView({ runId }: { runId: string }): JSX.Element {
  return (
    <Loaded from={useResource<RunInput>(route`/v1/runs/${runId}/input`)}>
      {({ variables, omitted, messages = [], session, newMessage }) => (
        <div class="fields">
          {(Object.keys(variables).length > 0 || !(messages.length || newMessage || omitted)) && (
            <Value of={variables} />
          )}
          {omitted && <p class="muted">Too large to show: {omitted.join(", ")}</p>}
          {messages.length > 0 && <Messages messages={messages} />}
          {newMessage && <ContentView content={newMessage} />}
          {session && <a href={sessionLink(session)}>Open the conversation</a>}
        </div>
      )}
    </Loaded>
  );
}
