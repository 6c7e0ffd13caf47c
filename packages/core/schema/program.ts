import { type Expression, parseExpression } from "../values/expression.ts";
import type { Json, JsonObject } from "../values/json.ts";
import { type Path, parsePath, parseReference, rootOf } from "../values/paths.ts";
import { templatePaths } from "../values/template.ts";
import { type Compaction, wantsSummary } from "./compaction.ts";
import type { Queue, RunFlow } from "./flow.ts";
import { idOfPath, pathOfKey, type StepKey, typeOfKey } from "./function-steps.ts";
import type { Policies, PolicyRule } from "./governance.ts";
import type { LoopStep, Manifest, Step } from "./manifest.ts";
import type { Message } from "./messages.ts";
import { summarizerOf } from "./models.ts";
import type { Callback, RunRequest } from "./request.ts";

/** Stands for every variable in a set of names. */
export const EVERYTHING = "*";

/** A step with what can be known about it before it runs. Names are lower-cased roots of variables. */
export interface Node<S extends Step = Step> {
  key: StepKey;
  /** Its place among its siblings. A function's step has none, which is -1. */
  index: number;
  path: string;
  step: S;
  children: Node[];
  parent?: Node;
  policies: Policies;
  when?: Expression;
  condition?: Expression;
  goal?: Expression;
  /** The names that the step's own templates use. */
  uses: string[];
  /** The names whose earlier values it or its children may read, and those that they may write. */
  reads: Set<string>;
  writes: Set<string>;
  /** For a loop: no iteration depends on an earlier one. */
  independent?: boolean;
}

export interface Program {
  manifest: Manifest;
  roots: Node[];
  nodes: Node[];
  /** The steps that one run of a function has under way. */
  called?: ReadonlyMap<string, Node>;
  /** Owns the task that summarizes the conversation. It is in `nodes`, and in no list of steps. */
  summarizer?: Node;
  defaults: Map<string, Json>;
  /** Every spelling of a name that the manifest declares or writes. */
  spellings: Set<string>;
  /** The variables that are read through loop.previous or loop.current. */
  remembered: Set<string>;
}

/** Which of its tenant's terms a run must look up as it goes. `ranksCalls`: its priority counts among all tenants' calls. */
export type Terms = { ownKeys?: string[]; limitsRuns?: boolean; limitsCost?: boolean; ranksCalls?: boolean };

/** All that is fixed when a run starts. It is the first value in the run's log, so a redeploy cannot change it. */
export type Settings = {
  manifest: Manifest;
  /** The manifests that this one refers to, at any depth. */
  agents?: Record<string, Manifest>;
  /** What each model profile stood for, for the labels of events. */
  profiles?: Record<string, { provider: string; model: string }>;
  /** How many branches may run at once. */
  width?: number;
  stream?: boolean;
  timeoutMs?: number;
  retentionMs?: number;
  messages?: Message[];
  compaction?: Compaction;
  policy?: PolicyRule[];
  forbiddenTools?: string[];
  /** The run uses agents of the host's, whose text is not for its tenant to see. */
  confidential?: boolean;
  /** In such a run, the ids of the manifests that are the tenant's own. */
  sent?: string[];
  callback?: Callback;
  metadata?: JsonObject;
  /** What the request has changed in the manifest, so that a fork can change its own likewise. */
  changes?: Pick<RunRequest, "model" | "maxSteps" | "loop" | "contract">;
  /** Its schedule's queue. The run begins once it has a place there, and keeps that until it ends. */
  queue?: Queue;
  flow?: RunFlow;
  terms?: Terms;
  /** Makes the run a turn in a session. `turnOf` reads it. */
  session?: JsonObject;
  /** The turn is part of a live conversation. */
  live?: boolean;
  traceparent?: string;
  /** Spans are exported each time that the run ends. */
  traced?: boolean;
  /** Where the run was submitted, for the links in callbacks. */
  origin?: string;
};

export interface Plan {
  program: Program;
  settings: Settings;
}

/** The paths that a loop sets for each iteration, lower-cased. */
export const loopPaths = ({ loop }: LoopStep): Path[] =>
  [loop.itemVariable ?? "item", loop.indexVariable ?? "index", "loop"].map((path) => parsePath(path.toLowerCase()));

const loopNames = (step: LoopStep): string[] => loopPaths(step).map(rootOf);

export const overlaps = (reads: Set<string>, writes: Set<string>): boolean =>
  reads.has(EVERYTHING) ? writes.size > 0 : [...writes].some((name) => reads.has(name));

function pathsOf(step: Step): Path[] {
  switch (step.type) {
    case "prompt": {
      const texts = step.messages?.flatMap(({ content }) =>
        content.map((part) => (part.type === "text" ? part.text : "")),
      );
      return templatePaths([step.systemPrompt ?? "", step.prompt ?? "", texts ?? []]);
    }
    case "approval":
      return templatePaths(step.prompt);
    case "webhook":
      return templatePaths([step.url, step.headers ?? {}, step.body ?? "", step.idempotencyKey ?? ""]);
    case "code":
      return [[EVERYTHING]];
    case "sub-run":
      if (step.variableMappings) return Object.values(step.variableMappings).map(parseReference);
      return step.manifest ? (step.manifest.variables ?? []).map(({ key }) => [key]) : [[EVERYTHING]];
    case "tool":
      return step.input ? templatePaths(step.input) : [["input"]];
    case "sleep":
      return templatePaths([step.duration ?? "", step.until ?? ""]);
    case "wait":
      return templatePaths([step.key ?? "", step.timeout ?? ""]);
    case "graph":
    case "sequence":
    case "function":
      return [["input"], ["output"]];
    case "run":
      return [];
    case "loop":
      return step.loop.source ? [parseReference(step.loop.source)] : [];
  }
}

function mergePolicies(base: Policies = {}, own: Policies = {}): Policies {
  const merge = (a: unknown, b: unknown): unknown =>
    typeof a === "object" && typeof b === "object" ? mergePolicies(a as Policies, b as Policies) : (b ?? a);
  const keys = Object.keys({ ...base, ...own }) as (keyof Policies)[];
  // A model is one value: the fields of two would name a third.
  const pick = (key: keyof Policies): unknown =>
    (key as string) === "model" ? (own[key] ?? base[key]) : merge(base[key], own[key]);
  return Object.fromEntries(keys.map((key) => [key, pick(key)]));
}

/** A read of the loop's history, as opposed to its position, ties an iteration to the ones before it. */
const HISTORY = "loop.history";

function nameOf(program: Program, path: Path): string {
  const [root, part, inner, name] = path.map((key) => key.toLowerCase());
  if (root !== "loop" || part === "index" || part === "iteration") return root ?? "";
  const snapshot = part === undefined || part === "previous" || part === "current";
  if (snapshot && (inner === undefined || inner === "variables")) program.remembered.add(name ?? EVERYTHING);
  return HISTORY;
}

const endsRun = ({ step, children }: Node): boolean =>
  (step.type === "approval" && step.onReject === "complete") || children.some(endsRun);

function addLoop(program: Program, node: Node<LoopStep>): void {
  const { loop, steps } = node.step;
  node.children = steps.map((step, index) => addNode(program, step, index, node));
  if (loop.condition) node.condition = parseExpression(loop.condition);
  if (loop.goal) node.goal = parseExpression(loop.goal);
  const roots = [loop.itemVariable ?? "item", loop.indexVariable ?? "index", loop.resultVariable ?? "loop"];
  for (const path of roots) program.spellings.add(parsePath(path)[0] ?? "");

  // A read is exposed unless the same iteration has certainly written that name before it.
  // Setting a dotted path keeps the rest of the variable, so it is a read.
  const bound = loopPaths(node.step);
  const certain = new Set(bound.filter((path) => path.length === 1).map(rootOf));
  const exposed = new Set(bound.filter((path) => path.length > 1).map(rootOf));
  const written = new Set(loop.resultVariable ? [rootOf(parsePath(loop.resultVariable))] : []);
  const read = (names: Iterable<string>): void => {
    for (const name of names) if (!certain.has(name)) exposed.add(name);
  };
  read([...(node.condition?.reads ?? []), ...(node.goal?.reads ?? [])].map((path) => nameOf(program, path)));
  for (const child of node.children) {
    read(child.reads);
    for (const name of child.writes) written.add(name);
    if (child.step.outputVariable && !child.when) certain.add(child.step.outputVariable.toLowerCase());
  }
  node.independent = !loop.goal && !endsRun(node) && !overlaps(exposed, new Set([...written, HISTORY]));
  for (const name of exposed) if (name !== HISTORY) node.reads.add(name);
  for (const name of [...written, ...loopNames(node.step)]) node.writes.add(name);
  if (!loop.errorsVariable) return;
  program.spellings.add(loop.errorsVariable);
  node.writes.add(loop.errorsVariable.toLowerCase());
}

function addNode(program: Program, step: Step, index: number, parent?: Node): Node {
  const when = step.when?.trim() ? parseExpression(step.when) : undefined;
  const paths = pathsOf(step);
  // A fallback agent is given the variables that it declares, and its manifest is not known here.
  const handedOn = step.type === "prompt" && step.contract?.fallbackAgent ? [[EVERYTHING]] : [];
  const node: Node = {
    key: program.nodes.length,
    index,
    path: parent ? `${parent.path}/${step.id}` : step.id,
    step,
    children: [],
    parent,
    policies: mergePolicies(program.manifest.policies, step.policies),
    when,
    uses: [...new Set(paths.map(rootOf))],
    reads: new Set([...paths, ...handedOn, ...(when?.reads ?? [])].map((path) => nameOf(program, path))),
    writes: new Set(step.outputVariable ? [step.outputVariable.toLowerCase()] : []),
  };
  program.nodes.push(node);
  if (step.outputVariable) program.spellings.add(step.outputVariable);
  // Code is not parsed, so the word is the only sign that it may read loop.previous.variables.
  if (step.type === "code" && /\bprevious\b/.test(step.code)) program.remembered.add(EVERYTHING);
  if (step.type === "loop") addLoop(program, node as Node<LoopStep>);
  else if ("steps" in step) node.children = step.steps.map((child, at) => addNode(program, child, at, node));
  return node;
}

/** The manifest must have passed `checkManifest`. */
export function compile(manifest: Manifest): Program {
  const variables = manifest.variables ?? [];
  const program: Program = {
    manifest,
    roots: [],
    nodes: [],
    defaults: new Map(variables.flatMap(({ key, value }) => (value === undefined ? [] : [[key.toLowerCase(), value]]))),
    spellings: new Set(["loop", "messages", ...variables.map(({ key }) => key)]),
    remembered: new Set(),
  };
  program.roots = manifest.steps.map((step, index) => addNode(program, step, index));
  if (wantsSummary(manifest.messages)) program.summarizer = addNode(program, summarizerOf(manifest), -1);
  return program;
}

/** Each commit needs the nodes of a function's steps anew, and they are mostly like the last. */
const lastCalled = new WeakMap<Manifest, { like: string; node: Node }>();

/** A step that a function has called. `fields` are all but its id and its type, which the key holds. */
export function calledNode({ manifest, defaults }: Program, key: string, fields?: JsonObject): Node {
  const [type, path] = [typeOfKey(key), pathOfKey(key)];
  const like = type + JSON.stringify(fields);
  let known = lastCalled.get(manifest);
  if (known?.like !== like) {
    // Programs are shared between runs, so the node is made in one of its own.
    const apart: Program = { manifest, defaults, roots: [], nodes: [], spellings: new Set(), remembered: new Set() };
    known = { like, node: addNode(apart, { ...fields, id: "", type } as Step, -1) };
    lastCalled.set(manifest, known);
  }
  return { ...known.node, key, path, step: { ...known.node.step, id: idOfPath(path) } };
}

/** Of a function's step that has ended, this gives only the id, the path and the type. */
export function nodeAt<S extends Step = Step>(program: Program, key: StepKey): Node<S> {
  const node = typeof key === "number" ? program.nodes[key] : (program.called?.get(key) ?? calledNode(program, key));
  if (!node) throw new Error(`The run refers to step ${key}, which its manifest does not have.`);
  return node as Node<S>;
}

/** The declared variables that some step may set. */
export function overwritten({ manifest: { variables = [] }, roots }: Program): string[] {
  const written = new Set(variables.length ? roots.flatMap(({ writes }) => [...writes]) : []);
  return variables.map(({ key }) => key.toLowerCase()).filter((name) => written.has(name));
}

export const topOf = (node: Node): Node => (node.parent ? topOf(node.parent) : node);

/** Whether a step can do anything outside the run. */
export function mayAct({ step, children }: Node): boolean {
  if (step.type === "prompt") return Boolean(step.tools ?? step.agents ?? step.contract?.fallbackAgent);
  if (step.type === "loop") return children.some(mayAct);
  return !["code", "sleep", "wait", "approval"].includes(step.type);
}
