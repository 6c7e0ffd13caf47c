import type { Manifest, Step } from "../../packages/core/schema/manifest.ts";
import type { RunRequest } from "../../packages/core/schema/request.ts";
import { Random } from "./random.ts";

export const TOOLS = ["look", "save", "send", "pay"] as const;

/** What a step can refer to. `place` names the variables that tell one execution of it from every other, of
 * which there are about `times`. */
type Scene = { place: string[]; known: string[]; depth: number; times: number };

/** Writes manifests in which every step has an id of its own, and starts whatever it sends with its place. */
class Author {
  readonly agents: Record<string, Manifest> = {};
  /** Whether anything waits for a distant deadline, which only the sweeper sees to. */
  hasDeadlines = false;
  readonly #random: Random;
  #serial = 0;
  #left: number;

  constructor(random: Random) {
    this.#random = random;
    // Most races need only a step or two, and a small run is tried many more times in the same while.
    this.#left = random.chance(0.04) ? 6 : random.pick([1, 1, 1, 1, 1, 2, 2, 2, 2, 3]);
  }

  manifest(place: string[], depth: number, times: number): Manifest {
    const random = this.#random;
    return {
      schemaVersion: "1.0",
      model: "sim/model",
      variables: [
        { key: "rows", type: "json", value: ["a", "b".repeat(60), { c: 3 }].slice(0, random.pick([2, 2, 2, 3])) },
        ...["v1", "v2", "v3", "v4"].map((key) => ({ key, type: "json" as const })),
        ...place.map((key) => ({ key, type: key === "trail" ? ("string" as const) : ("number" as const) })),
      ],
      limits: { providerTimeoutMs: random.chance(0.1) ? 280_000 : 4000 },
      steps: this.#steps({ place, known: ["rows"], depth, times }, depth ? random.int(1, 2) : 6),
    };
  }

  #steps(scene: Scene, most: number): Step[] {
    const random = this.#random;
    const steps: Step[] = [];
    do {
      this.#left -= scene.times;
      const step = this.#step(`s${++this.#serial}`, scene);
      if (random.chance(0.1)) step.when = `{{${random.pick(scene.known)}}} > "${random.pick(["4", "b"])}"`;
      if (random.chance(0.12)) step.policies = { onError: "continue" };
      if (random.chance(0.3)) step.includeInFinalOutput = true;
      if (random.chance(0.7) && step.type !== "approval") {
        step.outputVariable = `v${random.int(1, 4)}`;
        scene.known.push(step.outputVariable);
      }
      steps.push(step);
    } while (steps.length < most && this.#left > 0);
    return steps;
  }

  #step(id: string, scene: Scene): Step {
    const random = this.#random;
    const { place, known, depth, times } = scene;
    const reads = random.chance(0.5) ? `{{${random.pick(known)}}}` : "";
    const text = `${id}@${place.map((name) => `{{${name}}}`).join(".")} ${reads}`;
    const kind = random.pick([
      "ask",
      "ask",
      "act",
      "act",
      "act",
      "loop",
      "loop",
      "gate",
      "hook",
      "code",
      "sub",
      "agent",
      "tool",
      "nap",
    ]);
    const nests = this.#left > 0 && times <= 2;
    if (kind === "loop" && nests) {
      const inner = { place: [...place, `at_${id}`], known: [...known, "item"], depth, times: times * 2 };
      if (random.chance(0.2)) inner.known.push("loop.previous.output", `v${random.int(1, 4)}`);
      const loop = {
        ...(random.chance(0.7) ? { source: "rows" } : { maxIterations: 2 }),
        indexVariable: `at_${id}`,
        concurrency: random.pick([1, 2, 3]),
        ...(random.chance(0.2) && { onItemError: "skip" as const }),
      };
      return { id, type: "loop", loop, steps: this.#steps(inner, random.int(1, 2)) };
    }
    if (kind === "gate") {
      const ignored = random.chance(0.15);
      this.hasDeadlines ||= ignored;
      const onReject = random.pick(["continue", "continue", "continue", "fail", "cancel", "complete"] as const);
      return { id, type: "approval", prompt: text, onReject, timeoutMs: ignored ? 600_000 : undefined };
    }
    if (kind === "tool") return { id, type: "tool", tool: random.pick(TOOLS), input: { trail: text.split(" ")[0] } };
    if (kind === "nap") {
      const duration = random.pick(["300ms", "5s", "70s", "2h"]);
      this.hasDeadlines ||= duration === "2h";
      return { id, type: "sleep", duration };
    }
    if (kind === "hook") {
      const target = random.chance(0.6)
        ? { url: "https://shop.test/post", ...random.pick([{}, { effect: "irreversible" as const, retries: 2 }]) }
        : { url: "https://shop.test/keyed", retries: 2 };
      return { id, type: "webhook", ...target, body: { text }, timeoutMs: 4000 };
    }
    if (kind === "code" && !place.length && !depth && random.chance(0.6))
      return { id, type: "function", name: "work", duty: "run", effect: "irreversible", timeoutMs: 4000 };
    if (kind === "code") return { id, type: "code", language: "javascript", code: id, timeoutMs: 4000 };
    if (kind === "sub" && nests && depth < 2) {
      const variableMappings = Object.fromEntries(place.map((name) => [name, name]));
      return { id, type: "sub-run", manifest: this.manifest(place, depth + 1, times), variableMappings };
    }
    if (kind === "agent" && nests && depth < 2) {
      this.agents[`agent_${id}`] = this.manifest(["trail"], depth + 1, times * 2);
      return { id, type: "prompt", prompt: text, agents: [`agent_${id}`] };
    }
    const tools = kind === "act" && times <= 2 ? [...new Set([random.pick(TOOLS), random.pick(TOOLS)])] : undefined;
    const loop = random.chance(0.04) ? { maxIterations: 2, successScore: 30 } : undefined;
    const outputSchema = tools && !loop && random.chance(0.1) ? { type: "object" } : undefined;
    return { id, type: "prompt", prompt: text, tools, loop, outputSchema };
  }
}

export type Workload = { request: RunRequest; hasDeadlines: boolean };

export function workloadFor(seed: number): Workload {
  const author = new Author(new Random("workload", seed));
  const manifest = author.manifest([], 0, 1);
  return { request: { manifest, agents: author.agents }, hasDeadlines: author.hasDeadlines };
}

/** The same request with every loop taking one iteration at a time. */
export const sequential = (request: RunRequest): RunRequest =>
  JSON.parse(JSON.stringify(request, (key, value) => (key === "concurrency" ? 1 : value)));
