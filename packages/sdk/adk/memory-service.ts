import { stringifyContent } from "../../core/sessions/events.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import type { SearchMemoryRequest, SearchMemoryResponse } from "../../engine/sessions/memory/memory.ts";
import type { Session } from "../../engine/sessions/store/sessions.ts";
import { route } from "../engines/api.ts";
import { Service, sessionPath } from "./service.ts";

export class MemoryService extends Service {
  /** Remembers the text of the session's events, in place of what was remembered of it before. */
  async addSessionToMemory(session: Session): Promise<void> {
    const events = session.events.flatMap((event) => {
      const { author, timestamp, content, partial } = event;
      const text = stringifyContent(event);
      return text && !partial ? [{ author, timestamp, content: { role: content?.role, parts: [{ text }] } }] : [];
    });
    await this.write("PUT", sessionPath({ ...session, sessionId: session.id }, "memory"), { events });
  }

  async removeSessionFromMemory(key: SessionKey): Promise<void> {
    await this.write("DELETE", sessionPath(key, "memory"));
  }

  async searchMemory({ appName, userId, query, limit }: SearchMemoryRequest): Promise<SearchMemoryResponse> {
    return this.api.request("POST", route`/v1/memory/${appName}/${userId}`, { body: { query, limit } });
  }
}

export class InMemoryMemoryService extends MemoryService {}
