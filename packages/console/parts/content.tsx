import type { JSX } from "preact";
import type { Content, Part } from "../../core/sessions/event-schema.ts";
import type { Json } from "../../core/values/json.ts";
import { linkTo } from "../place.ts";
import { Text, Value } from "./value.tsx";

export const sessionLink = (key: { appName: string; userId: string; sessionId: string }): string =>
  linkTo("session", { app: key.appName, user: key.userId, id: key.sessionId });

/** Media is named and never loaded, since its address comes from a user or a model. */
function PartView({ text, thought, functionCall, functionResponse, inlineData, fileData }: Part): JSX.Element {
  const call = functionCall ?? functionResponse;
  if (call)
    return (
      <div>
        <code class="call">{call.name}</code> <small>{functionCall ? "is called" : "answers"}</small>
        <Value of={(functionCall?.args ?? functionResponse?.response ?? {}) as Json} />
      </div>
    );
  const file = inlineData ?? fileData;
  return (
    <div class={thought ? "muted" : undefined}>
      <Text of={file ? `[${file.mimeType ?? "file"}] ${file.displayName ?? fileData?.fileUri ?? ""}` : (text ?? "")} />
    </div>
  );
}

/** What one event of a session says. */
export const ContentView = ({ content }: { content: Content }): JSX.Element => (
  <>
    {content.parts?.map((part, at) => (
      <PartView key={at} {...part} />
    ))}
  </>
);
