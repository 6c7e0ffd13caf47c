import type { Issue } from "../values/errors.ts";
import { expressionProblem, parseExpression } from "../values/expression.ts";
import type { Json } from "../values/json.ts";
import { type Path, parsePath, parseReference, rootOf } from "../values/paths.ts";
import { startsWithName, templatePaths } from "../values/template.ts";
import { allSteps } from "./bind.ts";
import type { Manifest, Step } from "./manifest.ts";
import { suggest } from "./parse.ts";

type Where = Issue["path"];

/** A path that a field reads. A condition's bare names are `exact`. */
type Read = { where: Where; path: Path; exact?: boolean; inText?: boolean };

const MAX_ISSUES = 20;

const BUILT_IN = new Map([
  ["loop", ["index", "iteration", "outputs", "previous", "current", "goalMet", "goalMetAtIteration"]],
  ["messages", ["all", "count", "turn", "last", "lastUser", "summary", "summarized", "text"]],
]);

function inTemplate(value: Json | undefined, where: Where): Read[] {
  if (typeof value === "object" && value !== null)
    return Object.entries(value).flatMap(([key, inner]) =>
      inTemplate(inner, [...where, Array.isArray(value) ? Number(key) : key]),
    );
  return templatePaths(value)
    .filter(startsWithName)
    .map((path) => ({ where, path, inText: true }));
}

function inCondition(source: string | undefined, where: Where): Read[] {
  if (!source || expressionProblem(source)) return [];
  const { reads, bare } = parseExpression(source);
  return reads.filter(startsWithName).map((path) => ({ where, path, exact: bare.includes(path) }));
}

const inReference = (text: string | undefined, where: Where): Read[] =>
  text?.trim() ? [{ where, path: parseReference(text) }] : [];

const inContextRules = (rules: object = {}, base: Where): Read[] =>
  Object.keys(rules).flatMap((key) => inReference(key, [...base, "policies", "context", "variables", key]));

function readsOf(step: Step, base: Where): Read[] {
  const at = (...keys: Where): Where => [...base, ...keys];
  switch (step.type) {
    case "prompt":
      return [
        ...inTemplate({ prompt: step.prompt, systemPrompt: step.systemPrompt }, base),
        ...(step.messages ?? []).flatMap(({ content }, index) =>
          content.flatMap((part, n) =>
            part.type === "text" ? inTemplate(part.text, at("messages", index, "content", n, "text")) : [],
          ),
        ),
        ...inContextRules(step.policies?.context?.variables, base),
      ];
    case "approval":
      return inTemplate(step.prompt, at("prompt"));
    case "webhook":
      return inTemplate(
        { url: step.url, headers: step.headers, body: step.body, idempotencyKey: step.idempotencyKey },
        base,
      );
    case "tool":
      return inTemplate(step.input, at("input"));
    case "sleep":
      return inTemplate({ duration: step.duration, until: step.until }, base);
    case "wait":
      return inTemplate({ key: step.key, timeout: step.timeout }, base);
    case "loop":
      return [
        ...inReference(step.loop.source, at("loop", "source")),
        ...inCondition(step.loop.condition, at("loop", "condition")),
        ...inCondition(step.loop.goal, at("loop", "goal")),
      ];
    case "sub-run":
      return Object.entries(step.variableMappings ?? {}).flatMap(([key, text]) =>
        inReference(text, at("variableMappings", key)),
      );
    default:
      return [];
  }
}

function writtenBy(step: Step): string[] {
  const { itemVariable = "item", indexVariable = "index", resultVariable } = step.type === "loop" ? step.loop : {};
  const bound = step.type === "loop" ? [itemVariable, indexVariable, resultVariable, step.loop.errorsVariable] : [];
  return [step.outputVariable, ...bound].flatMap((name) => (name === undefined ? [] : parsePath(name).slice(0, 1)));
}

/** The names that one manifest declares or writes. An inline sub-run has its own. */
class Names {
  readonly #spelt: Set<string>;
  readonly #lower: Set<string>;
  readonly #builtIn: string[];

  constructor({ variables = [], steps }: Manifest) {
    const all = allSteps(steps);
    this.#spelt = new Set([...variables.map(({ key }) => key), ...all.flatMap(writtenBy)]);
    this.#lower = new Set([...this.#spelt].map((name) => name.toLowerCase()));
    this.#builtIn = all.some(({ type }) => type === "loop") ? ["loop", "messages"] : ["messages"];
  }

  problemWith({ path, exact, inText }: Read): string | undefined {
    const [written = "", field] = path;
    const name = exact ? written : rootOf(path);
    if ((exact ? this.#spelt : this.#lower).has(name)) return undefined;
    const fields = this.#builtIn.includes(name) ? BUILT_IN.get(name) : undefined;
    if (fields) {
      const isField =
        field === undefined ||
        fields.some((one) => (exact ? one === field : one.toLowerCase() === field.toLowerCase()));
      return isField ? undefined : `${name} has no "${field}". ${suggest(field, fields)}`;
    }
    if (inText && /[|()]/.test(written))
      return `"${written.slice(0, 100)}" is no path. Templates have no filters or functions: use a code step.`;
    const hint = suggest(written, [...this.#spelt, ...this.#builtIn]);
    const literal = inText
      ? " To send braces as they are, put the text in a variable."
      : exact
        ? " Put a text in quotes."
        : "";
    return `Nothing declares or writes "${written.slice(0, 100)}". ${hint}${hint.startsWith("Did") ? "" : ` Or add it to variables.${literal}`}`;
  }
}

/** For a contract's `check`. */
export function checkProblem(check: string | undefined): string | undefined {
  const stray = inCondition(check, []).find(({ path, exact }) => (exact ? path[0] : rootOf(path)) !== "output");
  return stray && `Only output can be read here. Write output.${stray.path.join(".")}, or quote a text`;
}

/** The names that a manifest reads and nothing gives it. Each would read as missing, and the run would go on. */
export function nameIssues(manifest: Manifest, base: Where = [], issues: Issue[] = []): Issue[] {
  const names = new Names(manifest);
  const check = (reads: Read[]): void => {
    for (const read of reads) {
      const message = issues.length < MAX_ISSUES && names.problemWith(read);
      if (message && message !== issues.at(-1)?.message) issues.push({ path: read.where, message });
    }
  };
  const walk = (steps: Step[], parent: Where): void => {
    for (const [at, step] of steps.entries()) {
      const path = [...parent, "steps", at];
      check([...inCondition(step.when, [...path, "when"]), ...readsOf(step, path)]);
      const message = step.type === "prompt" && checkProblem(step.contract?.check);
      if (message) issues.push({ path: [...path, "contract", "check"], message });
      if ("steps" in step) walk(step.steps, path);
      if (step.type === "sub-run" && step.manifest) nameIssues(step.manifest, [...path, "manifest"], issues);
    }
  };
  check(inContextRules(manifest.policies?.context?.variables, base));
  walk(manifest.steps, base);
  return issues;
}
