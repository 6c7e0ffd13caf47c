import { callsOf, type ToolResult, textOf } from "../../core/schema/messages.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { RunResult } from "../../engine/runs/views/shapes.ts";

/** One answer of the model, and what came of the tools that it asked for. */
export interface AgentStep {
  stepNumber: number;
  timestamp: string;
  text: string;
  /** A call that has not run yet has neither `output` nor `error`. */
  toolCalls: { id: string; name: string; input: JsonObject; output?: Json; error?: ToolResult["error"] }[];
}

export function stepsOf(transcript: RunResult["transcript"]): AgentStep[] {
  const steps: AgentStep[] = [];
  const unanswered: AgentStep["toolCalls"] = [];
  for (const { role, content, createdAt } of transcript) {
    if (role === "assistant") {
      const toolCalls = callsOf(content);
      steps.push({ stepNumber: steps.length + 1, timestamp: createdAt, text: textOf(content), toolCalls });
      unanswered.push(...toolCalls);
    }
    for (const part of content) {
      if (part.type !== "tool-result") continue;
      const { callId, name: _, ...outcome } = part.result;
      const at = unanswered.findIndex(({ id }) => id === callId);
      if (at >= 0) Object.assign(unanswered.splice(at, 1)[0] ?? {}, outcome);
    }
  }
  return steps;
}
