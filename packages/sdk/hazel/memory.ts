import type { ExecutionRequest } from "../engines/execution.ts";

type Said = { role: "user" | "assistant"; content: string; timestamp: Date };

/** As much of HazelJS's `MemoryManager` as is used. */
export interface MemoryManager {
  getConversationHistory(sessionId: string, limit?: number): Promise<{ role: string; content: string }[]>;
  addMessage(message: Said, sessionId: string, userId?: string): Promise<unknown>;
}

const REMEMBERED = 20;

export async function historyOf(manager: MemoryManager, sessionId: string): Promise<ExecutionRequest["messages"]> {
  const history = await manager.getConversationHistory(sessionId, REMEMBERED);
  return history.flatMap(({ role, content }) => (role === "user" || role === "assistant" ? { role, content } : []));
}

export async function remember(
  manager: MemoryManager,
  { sessionId, userId }: { sessionId: string; userId?: string },
  goal: string,
  answer: string,
): Promise<void> {
  await manager.addMessage({ role: "user", content: goal, timestamp: new Date() }, sessionId, userId);
  await manager.addMessage({ role: "assistant", content: answer, timestamp: new Date() }, sessionId, userId);
}
