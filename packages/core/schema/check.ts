import { type Issue, messageOf } from "../values/errors.ts";
import { expressionProblem, hyphenProblem } from "../values/expression.ts";
import { own } from "../values/json.ts";
import { matchesPattern, toolNameOf } from "../values/paths.ts";
import { allSteps, isBare, typeProblem } from "./bind.ts";
import { flowIssues } from "./flow.ts";
import type { Contract } from "./governance.ts";
import type { Manifest, PromptStep, Step, SubRunStep, WebhookStep } from "./manifest.ts";
import type { Message } from "./messages.ts";
import { modelOf } from "./models.ts";
import { suggest } from "./parse.ts";

type Where = Issue["path"];

export const issue = (path: Where, message: string | false | undefined): Issue[] =>
  message ? [{ path, message }] : [];

/** Calls `visit` for each step, also those in loops and in inline sub-runs, with the manifest that it belongs to. */
export function forEachStep(
  manifest: Manifest,
  base: Where,
  visit: (step: Step, path: Where, owner: Manifest) => void,
): void {
  const walk = (steps: Step[], parent: Where): void => {
    for (const [at, step] of steps.entries()) {
      const path = [...parent, "steps", at];
      visit(step, path, manifest);
      if ("steps" in step) walk(step.steps, path);
      if (step.type === "sub-run" && step.manifest) forEachStep(step.manifest, [...path, "manifest"], visit);
    }
  };
  walk(manifest.steps, base);
}

function repeats(names: string[], path: (at: number) => Where, message: (name: string) => string): Issue[] {
  const seen = new Set<string>();
  return names.flatMap((name, at) => issue(path(at), seen.size === seen.add(name).size && message(name)));
}

function messageIssues(messages: Message[], base: Where): Issue[] {
  const open = new Map<string, { name: string; path: Where }>();
  const issues = messages.flatMap(({ role, content }, at) => {
    const late = role === "system" && at > 0 && messages[at - 1]?.role !== "system";
    return content.flatMap((part, index) => {
      const path = [...base, at, "content", index];
      if (role === "system")
        return issue(path, (late || part.type !== "text") && "System messages come first and hold only text");
      if (part.type === "tool-call") {
        const repeated = open.has(part.call.id);
        open.set(part.call.id, { name: part.call.name, path });
        return issue(
          path,
          (repeated || role !== "assistant") && "A tool call belongs in an assistant message, with an id of its own",
        );
      }
      if (part.type !== "tool-result") return [];
      const answered = open.get(part.result.callId)?.name === part.result.name && open.delete(part.result.callId);
      return issue(
        path,
        !answered && "No earlier, unanswered tool call has this id and name. Add the call or remove the result",
      );
    });
  });
  return [
    ...issues,
    ...[...open.values()].flatMap(({ path }) =>
      issue(path, "This tool call has no result. Add a later tool-result with its id"),
    ),
  ];
}

export function contractIssues(contract: Contract | undefined, base: Where): Issue[] {
  const patterns = (["inputIncludes", "outputIncludes", "outputExcludes"] as const).flatMap((key) =>
    [contract?.[key] ?? []].flat().flatMap((match) => {
      try {
        if (typeof match !== "string") new RegExp(match.pattern, match.flags);
        return [];
      } catch (error) {
        return issue([...base, key], messageOf(error));
      }
    }),
  );
  return [...patterns, ...issue([...base, "check"], expressionProblem(contract?.check))];
}

/** A run that must use a tool which it is not offered would be paid for, and could only fail. */
function unofferedIssues({ contract, tools = [], agents = [] }: PromptStep, path: Where): Issue[] {
  const offered = [...tools, ...[...tools, ...agents].map(toolNameOf)];
  return (contract?.requiredTools ?? []).flatMap((name, index) =>
    issue(
      [...path, index],
      !offered.some((pattern) => matchesPattern(pattern, name)) &&
        `The step has no tool "${name}". Add it to the step's tools, or correct the name`,
    ),
  );
}

function promptIssues(step: PromptStep, path: Where, manifest: Manifest): Issue[] {
  const mixed = step.messages && (step.prompt !== undefined || step.systemPrompt !== undefined);
  const noTurns = typeof step.history === "object" && (step.history.insert === false || step.history.last === 0);
  return [
    ...issue(
      [...path, "history"],
      noTurns &&
        isBare(step) &&
        !step.systemPrompt &&
        "This step would send the model nothing. Give it a prompt, or let history insert turns",
    ),
    ...issue([...path, "messages"], mixed && "Use either prompt and systemPrompt, or messages"),
    ...issue(path, !modelOf(manifest, step) && "This step has no model. Set `model` on the step or on the manifest"),
    ...messageIssues(step.messages ?? [], [...path, "messages"]),
    ...contractIssues(step.contract, [...path, "contract"]),
    ...unofferedIssues(step, [...path, "contract", "requiredTools"]),
  ];
}

const OWN_HEADERS = /^(host|content-length|transfer-encoding|connection)$/i;

function urlProblem({ url, connection }: WebhookStep): string | false {
  if (connection !== undefined) {
    const leaves = !/^\/(?!\/)/.test(url) || dotSegments(url) > 0;
    return leaves && 'With a connection, the url is a path below it: start it with one "/", and use no ".."';
  }
  const origin = /^https?:\/\/[^/?#\\]+/i.exec(url)?.[0];
  const fixed = origin !== undefined && !origin.includes("{{") && URL.canParse(origin);
  return !fixed && "Start the URL with http:// or https:// and a fixed host. Templates may follow the host";
}

export const beforeQuery = (url: string): string => /^(?:\{\{[^{}]*\}\}|[^?#])*/.exec(url)?.[0] ?? "";

export const dotSegments = (url: string): number =>
  beforeQuery(url)
    .split(/[/\\]/)
    .filter((part) => /^(\.|%2e){1,2}$/i.test(part)).length;

function webhookIssues(step: WebhookStep, path: Where): Issue[] {
  const { headers = {}, method, body } = step;
  return [
    ...issue([...path, "url"], urlProblem(step)),
    ...issue(
      [...path, "body"],
      method === "GET" && body !== undefined && "A GET request has no body. Remove it or change the method",
    ),
    ...Object.keys(headers).flatMap((name) =>
      issue([...path, "headers", name], OWN_HEADERS.test(name) && "Stepwell sets this header. Remove it"),
    ),
  ];
}

/** The mappings with which a child could never start. */
export function mappingIssues({ variableMappings }: SubRunStep, child: Manifest, path: Where): Issue[] {
  if (!variableMappings) return [];
  const { variables = [] } = child;
  const keys = variables.map(({ key }) => key);
  const declared = new Set(keys);
  const unknown = Object.keys(variableMappings).find((key) => !declared.has(key) && !child.function?.takesAny);
  const missing = variables.find(({ key, requiresOverride }) => requiresOverride && !own(variableMappings, key));
  const where = [...path, "variableMappings"];
  if (unknown)
    return issue([...where, unknown], `The sub-run declares no variable "${unknown}". ${suggest(unknown, keys)}`);
  return issue(where, missing && `The sub-run requires the variable "${missing.key}". Map it to a path`);
}

function stepIssues(step: Step, path: Where, manifest: Manifest): Issue[] {
  switch (step.type) {
    case "prompt":
      return promptIssues(step, path, manifest);
    case "webhook":
      return webhookIssues(step, path);
    case "tool":
      return issue([...path, "tool"], step.tool.includes("*") && "Name one tool, with no *");
    case "sleep":
      return issue(
        path,
        (step.duration === undefined) === (step.until === undefined) && "Give exactly one of duration and until",
      );
    case "wait":
      return issue(
        [...path, "onTimeout"],
        step.onTimeout && step.timeout === undefined && "This wait never times out. Give it a timeout, such as 7d",
      );
    case "loop":
      return [
        ...issue(
          [...path, "loop", "errorsVariable"],
          step.loop.errorsVariable && step.loop.onItemError !== "skip" && "No item is skipped. Add onItemError: skip",
        ),
        ...(["condition", "goal"] as const).flatMap((key) =>
          issue([...path, "loop", key], expressionProblem(step.loop[key])),
        ),
        ...idIssues(step.steps, path),
      ];
    case "sub-run":
      if (!step.manifest === !step.manifestRef) return issue(path, "Give exactly one of manifest and manifestRef");
      if (!step.manifest) return [];
      return [...mappingIssues(step, step.manifest, path), ...rootIssues(step.manifest, [...path, "manifest"])];
    default:
      return [];
  }
}

const idIssues = (steps: Step[], base: Where): Issue[] =>
  repeats(
    steps.map(({ id }) => id),
    (at) => [...base, "steps", at, "id"],
    (id) => `An earlier step has the id "${id}" too. Rename one`,
  );

const ownFlowIssues = ({ flow, variables = [] }: Manifest, base: Where): Issue[] =>
  flowIssues(
    flow,
    variables.map(({ key }) => key),
    base,
  );

function rootIssues({ variables = [], steps, limits, function: spec }: Manifest, base: Where): Issue[] {
  const count = allSteps(steps).length;
  const tooMany = count > (limits?.maxSteps ?? count);
  return [
    ...repeats(
      variables.map(({ key }) => key.toLowerCase()),
      (at) => [...base, "variables", at, "key"],
      (key) => `An earlier variable is named "${key}" too, case aside. Rename one`,
    ),
    ...variables.flatMap((variable, at) =>
      issue(
        [...base, "variables", at, "value"],
        !spec && variable.value !== undefined && typeProblem(variable, variable.value),
      ),
    ),
    ...issue(
      [...base, "limits", "maxSteps"],
      tooMany && `The manifest declares ${count} steps. Raise this limit or remove steps`,
    ),
    ...idIssues(steps, base),
  ];
}

/** What the schema cannot see, and what needs no host to find. */
export function checkManifest(manifest: Manifest, base: Where = []): Issue[] {
  const issues = [...rootIssues(manifest, base), ...ownFlowIssues(manifest, base)];
  const names = new Set(manifest.variables?.map(({ key }) => key));
  forEachStep(manifest, base, (step, path, owner) => {
    if (step.outputVariable) names.add(step.outputVariable);
    if (step.type === "sub-run" && step.manifest) issues.push(...ownFlowIssues(step.manifest, [...path, "manifest"]));
    issues.push(
      ...issue([...path, "when"], expressionProblem(step.when) ?? hyphenProblem(step.when, (name) => names.has(name))),
      ...stepIssues(step, path, owner).slice(0, 100),
    );
  });
  return issues;
}
