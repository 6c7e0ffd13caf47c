import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Message, Part } from "../../core/schema/messages.ts";
import { route } from "../../sdk/engines/api.ts";
import { plural } from "../format.ts";
import { Loaded } from "../parts/states.tsx";
import { Text, Value } from "../parts/value.tsx";
import { useResource } from "../requests.ts";

const MESSAGES = 30;

/** The selection can pass over many steps a second, and only one that it rests on is read. */
const REST_MS = 120;

export function Transcript({
  runId,
  cursor,
  version,
}: {
  runId: string;
  cursor: string;
  version: string;
}): JSX.Element {
  const [path, setPath] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setPath(route`/v1/runs/${runId}/transcripts/${cursor}`), REST_MS);
    return () => clearTimeout(timer);
  }, [runId, cursor]);
  const resource = useResource<{ messages: Message[] }>(path, { version });
  return <Loaded from={resource}>{({ messages }) => <Messages messages={messages} />}</Loaded>;
}

export function Messages({ messages }: { messages: Message[] }): JSX.Element {
  const [limit, setLimit] = useState(MESSAGES);
  return (
    <ol class="messages">
      {messages.slice(0, limit).map(({ role, content }, index) => (
        <li key={index}>
          <span class="muted">{role}</span>
          <div>
            {content.map((part, at) => (
              <PartView key={at} part={part} />
            ))}
          </div>
        </li>
      ))}
      {messages.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(limit * 2)}>
          {plural(messages.length - limit, "more message")}…
        </button>
      )}
    </ol>
  );
}

/** Media is named and never loaded, since its address comes from a user or a model. */
function PartView({ part }: { part: Part }): JSX.Element | null {
  switch (part.type) {
    case "text":
      return <Text of={part.text} />;
    case "json":
      return <Value of={part.value} />;
    case "reasoning":
      return part.text ? (
        <div class="muted">
          <Text of={part.text} />
        </div>
      ) : null;
    case "tool-call":
      return (
        <div>
          <code class="call">{part.call.name}</code>
          <Value of={part.call.input} />
        </div>
      );
    case "tool-result": {
      const { error, output } = part.result;
      return error ? <p class="notice failed">{error.message}</p> : <Value of={output} />;
    }
    default:
      return <Text of={`[${part.mediaType ?? part.type}] ${part.url ?? ""}`} />;
  }
}
