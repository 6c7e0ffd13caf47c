import type { Run } from "../../../core/record/run.ts";
import type { TurnHook } from "../../../core/record/turn.ts";
import type { RunRequest } from "../../../core/schema/request.ts";
import type { AgentSpec } from "../../../core/sessions/agent-schema.ts";
import { placeAll, treesOf } from "../../../core/sessions/agent-tree.ts";
import type { Content } from "../../../core/sessions/event-schema.ts";
import { getFunctionCalls, stringifyContent } from "../../../core/sessions/events.ts";
import type { SessionKey, Turn } from "../../../core/sessions/turn.ts";
import { type Cursor, START } from "../../../core/values/cursor.ts";
import { invalid, StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { canonical, type Json, own } from "../../../core/values/json.ts";
import { requireGrants, type Use } from "../../admission/grants.ts";
import type { Engine } from "../../host/engine.ts";
import type { Host } from "../../host/host.ts";
import { deriveKey } from "../../host/ids.ts";
import { migrateSession } from "../../migrations/turn.ts";
import { type Found, findEarlier } from "../../runs/create.ts";
import { requireRun, runNotFound } from "../../runs/records.ts";
import { CONFLICT, untilWritten } from "../../store/documents.ts";
import { LogReader } from "../../store/log.ts";
import { keyReused, receiptWrite } from "../../store/receipts.ts";
import { submit } from "../../submit/submit.ts";
import { isBuiltIn } from "../agents/built-in-tools.ts";
import { checkAgent, findPlugins } from "../agents/check-agent.ts";
import { compileAgent } from "../agents/compile.ts";
import type { Hooks } from "../agents/plugin.ts";
import { implementsHook } from "../agents/plugin.ts";
import type { Store } from "../store/keys.ts";
import { storeOf } from "../store/keys.ts";
import { type Head, holdHead } from "../store/session-head.ts";
import { readState } from "../store/state.ts";
import { type Answered, checkAnswers, decideAnswered, findAnswered } from "./answers.ts";
import type { TurnRequest } from "./turn-request.ts";

export interface TurnSubmission {
  tenant: string;
  keyId: string;
  key: SessionKey;
  request: TurnRequest;
  idempotencyKey?: string;
  origin?: string;
  live?: Pick<Turn, "spoken">;
  /** For a trigger's delivery, which has keys of its own and cannot be told to come back with credit. */
  unattended?: { keys: string[]; metadata: JsonObject };
}

function checkMessage(content: Content): void {
  const said = content.parts?.some(
    (part) => part.text?.trim() || part.inlineData || part.fileData || part.functionResponse,
  );
  if (!said)
    throw new StepwellError(
      "invalid",
      "MESSAGE_EMPTY",
      "The message is empty. Give it a part with text, media or a function response.",
    );
  if (getFunctionCalls({ content }).length || (content.role ?? "user") !== "user") {
    throw new StepwellError(
      "invalid",
      "MESSAGE_INVALID",
      'A new message has the role "user" and holds no function call. Use appendEvent for other events.',
    );
  }
}

/** The host's code that a tree uses, beside the tools of its prompt steps. */
const usesOf = (host: Host, root: AgentSpec): Use[] =>
  placeAll(root).flatMap(({ agent }) => {
    const replaced = (name: string): boolean =>
      isBuiltIn(name) && !!host.module.tools?.some((tool) => tool.name === name);
    const tools =
      agent.type === "tool" ? [agent.tool] : agent.type === "llm" ? (agent.tools ?? []).filter(replaced) : [];
    const functions = (agent.functions ?? []).map((part) => `${agent.name}.${part}`);
    return [...tools, ...functions].map((name) => ({ name, path: ["agent"] }));
  });

/** A turn that needs none of these has no task but its own work. */
function hooksOf(host: Host, { agent, plugins: names, message, runConfig }: Turn): TurnHook[] {
  const plugins = findPlugins(host, names);
  const has = (...hooks: (keyof Hooks)[]): boolean => hooks.some((hook) => implementsHook(plugins, hook));
  const saves = runConfig.saveInputBlobsAsArtifacts && message.parts?.some(({ inlineData }) => inlineData);
  const readsHistory = !agent || (agent.type === "llm" && agent.subAgents?.length);
  const wanted = {
    start: saves || readsHistory || has("onUserMessageCallback", "beforeRunCallback"),
    event: has("onEventCallback"),
    stop: has("afterRunCallback"),
  };
  return (["start", "event", "stop"] as const).filter((hook) => wanted[hook]);
}

async function rootOf(
  { host, table }: Engine,
  store: Store,
  head: Head,
  request: TurnRequest,
): Promise<Partial<RunRequest>> {
  const { agent, manifest, stateDelta } = request;
  const plugins = findPlugins(host, request.plugins);
  if (!agent === !manifest)
    throw invalid("REQUEST_INVALID", [{ path: [], message: "Give exactly one of agent and manifest" }]);
  if (agent && "type" in agent) {
    const trees = treesOf(agent);
    await requireGrants(
      table,
      store.tenant,
      trees.flatMap((tree) => usesOf(host, tree)),
    );
    checkAgent(host, agent);
    const [root, ...called] = trees.map((tree) => compileAgent(tree, (hook) => implementsHook(plugins, hook)));
    return {
      manifest: root,
      agents: called.length ? Object.fromEntries(called.map((one) => [one.id, one])) : undefined,
    };
  }
  const state = { ...(await readState(store, head)), ...stateDelta };
  const declared = (manifest ?? own(host.agents, agent?.ref ?? ""))?.variables ?? [];
  const variables = declared.flatMap(({ key }) =>
    Object.hasOwn(state, key) ? [{ key, value: state[key] as Json }] : [],
  );
  return { agent, manifest, variables };
}

type Submitted = { run: Run; after: Cursor };

/** A message can hold a credential, so its hash needs a key. */
const hashOf = ({ masterKey }: Store, value: unknown): string =>
  deriveKey(masterKey, "message", canonical(value)).toString("hex").slice(0, 32);

/** A message is known again by its key. The same answer to the same calls is known without one. */
function keysOf(
  store: Store,
  { home }: Head,
  { request, idempotencyKey, unattended }: TurnSubmission,
  { calls }: Answered,
): string[] {
  return [
    ...(unattended?.keys ?? []),
    ...(idempotencyKey ? [`turn\0${home}\0${idempotencyKey}`] : []),
    ...(calls.length ? [`answer\0${home}\0${hashOf(store, [calls, request.newMessage])}`] : []),
  ];
}

/** Records that a message continues a run, unless the same message has got there first. */
function claimAnswer(
  engine: Engine,
  { tenant, runId, cursor }: Run,
  keys: string[],
  requestHash: string,
): Promise<Found> {
  const receipt = { runId, requestHash, after: cursor };
  return untilWritten(engine, async () => {
    const writes = keys.map((key) => receiptWrite(tenant, key, receipt, engine.clock.now()));
    return (await engine.table.write(writes)) ? receipt : ((await findEarlier(engine, tenant, keys)) ?? CONFLICT);
  });
}

async function startTurn(
  engine: Engine,
  head: Head,
  submission: TurnSubmission,
  keys: string[],
): Promise<Submitted | Found> {
  const { tenant, key, request, origin, live, unattended } = submission;
  const metadata = { ...unattended?.metadata, ...key };
  const { agent, plugins, newMessage: message, stateDelta, runConfig = {}, customMetadata } = request;
  const { budget, timeoutMs, policy, callback, streamingMode } = runConfig;
  const store = storeOf(engine, tenant);
  const tree = agent && "type" in agent ? agent : undefined;
  const turn: Turn = {
    key,
    home: head.home,
    agent: tree,
    plugins,
    message,
    stateDelta,
    runConfig,
    customMetadata,
    ...live,
  };
  const root = await rootOf(engine, store, head, request);
  const goal = stringifyContent({ content: message }) || "[no text]";
  if (!head.format) await migrateSession(store, key);
  // Messages that join a queue at once would all ask for the same entry, so those of one process take turns.
  const submitted = await engine.locks.hold(`joining ${head.home}`, () =>
    submit(engine, {
      ...{ tenant, origin, keys, turn: { settings: turn, hooks: hooksOf(engine.host, turn), live: live && true } },
      request: { ...root, budget, timeoutMs, policy, callback, stream: streamingMode === "sse", metadata, goal },
      unattended: unattended !== undefined,
    }),
  );
  if ("run" in submitted) return { run: submitted.run, after: START };
  const { earlier, stored: run } = submitted;
  if (earlier.after) return earlier;
  if (!run) throw runNotFound(earlier.runId);
  const isByKey = earlier.key?.startsWith("turn");
  if (isByKey && canonical((await new LogReader(engine, run).plan()).settings.session) !== canonical(turn))
    throw keyReused(`message, which became ${run.runId}`);
  return { run, after: START };
}

/** Starts the turn for a message, or continues the one that it answers. Its events are those of `run` after `after`. */
export async function submitTurn(engine: Engine, submission: TurnSubmission): Promise<Submitted> {
  const { tenant, keyId, key, request } = submission;
  const store = storeOf(engine, tenant);
  checkMessage(request.newMessage);
  const { value: head } = await holdHead(store, key);
  const answered = await findAnswered(engine, store, head, request.newMessage);
  const keys = keysOf(store, head, submission, answered);
  const requestHash = hashOf(store, request);
  const answers = answered.targets.length > 0;
  let found: Submitted | Found | undefined = answers ? await findEarlier(engine, tenant, keys) : undefined;
  if (answers && !found) found = await claimAnswer(engine, checkAnswers(answered, request), keys, requestHash);
  if (!found?.after) found = await startTurn(engine, head, submission, keys);
  if ("run" in found) return found;

  const { runId, after = START } = found;
  if (found.key?.startsWith("turn") && found.requestHash !== requestHash)
    throw keyReused(`message, which went to ${runId}`);
  // The first sender may have been lost between its receipt and its decisions.
  await decideAnswered(engine, store, head, answered, request, keyId);
  return { run: await requireRun(engine.table, { tenant, runId }), after };
}
