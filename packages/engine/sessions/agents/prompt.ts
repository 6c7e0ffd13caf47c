import type { Manifest } from "../../../core/schema/manifest.ts";
import { type Message, say } from "../../../core/schema/messages.ts";
import type { Host } from "../../host/host.ts";
import { type Event, getFunctionCalls, getFunctionResponses, stringifyContent } from "../store/event.ts";
import type { AgentSpec, Placed } from "./agent.ts";
import { findFunction } from "./check-agent.ts";
import { isNode, takesInput } from "./compile.ts";
import { toMessages } from "./contents.ts";
import type { Context } from "./context.ts";
import { fillInstruction } from "./instruction.ts";
import { blaming } from "./plugin.ts";
import { recall } from "./recall.ts";

async function instructionOf(
  host: Host,
  agent: AgentSpec | undefined,
  part: "instruction" | "globalInstruction",
  context: Context,
): Promise<string> {
  if (agent?.type !== "llm") return "";
  const code = findFunction(host, agent, part);
  if (!code) return fillInstruction(agent[part] ?? "", context);
  return String((await blaming("CALLBACK_FAILED", `${part} of "${agent.name}"`, () => code(context))) ?? "");
}

/** Made anew for each model call, so that it shows what tools have just written to the state. */
export async function systemPromptOf(host: Host, { agent, path }: Placed, context: Context): Promise<string> {
  const identity =
    path.length > 1 || agent.subAgents?.length ? `Your name is "${agent.name}". ${agent.description ?? ""}`.trim() : "";
  const general = await instructionOf(host, path[0], "globalInstruction", context);
  const own = await instructionOf(host, agent, "instruction", context);
  return [general, identity, own].filter(Boolean).join("\n\n");
}

function recalledBy(
  placed: Placed,
  events: Event[],
  { invocationContext: { branch, invocationId } }: Context,
): Message[] {
  const { agent } = placed;
  const include = (agent.type === "llm" && agent.includeContents) || (isNode(placed) ? "none" : "default");
  const recalled = (some: Event[]): Message[] => recall(some, agent.name, branch).flatMap(toMessages);
  if (include === "default") return recalled(events);
  if (takesInput(placed)) return [];
  const opener = ({ author }: Event): boolean => (isNode(placed) ? author === "user" : author !== agent.name);
  const latest = events.findLast(
    (event) => event.invocationId === invocationId && opener(event) && recalled([event]).length,
  );
  return recalled(latest ? [latest] : []);
}

/** What an agent's model is sent ahead of its own step's transcript. */
export async function openingOf(host: Host, placed: Placed, events: Event[], context: Context): Promise<Message[]> {
  const system = await systemPromptOf(host, placed, context);
  return [...(system ? [say("system", system)] : []), ...recalledBy(placed, events, context)];
}

function saidIn(event: Event): Message[] {
  if (getFunctionCalls(event).length || getFunctionResponses(event).length) return [];
  if (event.author === "user") return toMessages({ ...event.content, role: "user" });
  return stringifyContent(event) ? [say("assistant", stringifyContent(event))] : [];
}

/** A manifest's conversation holds only what the user said and the answers, as that of any run does. */
export const plainConversation = ({ messages }: Manifest, events: Event[]): Message[] =>
  events.flatMap(saidIn).slice(-(messages?.maxMessages ?? Number.POSITIVE_INFINITY));
