import { existsSync } from "node:fs";
import path from "node:path";
import type { Variable } from "../../core/schema/manifest.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import { listOf, placeIn } from "../../core/schema/request.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { isDocumentName, locate, type Origin } from "../../local/project/document.ts";
import type { Project } from "../../local/project/load.ts";
import { agentById, type RunFile, readRunFile, readVariables } from "../../local/project/run-file.ts";
import type { ApiEngine } from "../../sdk/engines/api-engine.ts";
import { type BudgetFlags, budgetOf, type WatchFlags } from "../flags.ts";
import { withEngine } from "../target.ts";
import type { Io } from "../terminal.ts";
import { layer, parseVar } from "../variables.ts";
import { checkDetach, watch } from "../watch.ts";

interface RunFlags extends WatchFlags, BudgetFlags {
  var?: string[];
  variables?: string;
  goal?: string;
  model?: string;
  runId?: string;
}

/** `echo` has one model, and a word with no provider is a profile of the config. */
export const modelOf = (flag: string | undefined): RunRequest["model"] =>
  flag === "echo" ? "echo/echo" : flag === undefined || flag.includes("/") ? flag : { ref: flag };

/** The engine would blame a step of the manifest for a slip in the flag. */
export function checkModel(flag: string | undefined, project?: Project): void {
  const model = modelOf(flag);
  const profiles = Object.keys(project?.host.config.models ?? {});
  if (!project || typeof model !== "object" || !("ref" in model) || profiles.includes(model.ref)) return;
  const choices = ["provider/model", "echo", ...profiles].join(", ");
  const message = `--model ${flag}: The config has no such profile. Use one of: ${choices}.`;
  throw new StepwellError("invalid", "FLAG_INVALID", message);
}

/** An issue in an agent that the request named by id lies in that agent's file. */
export function originOf({ request, origin }: RunFile, project?: Project): Origin {
  return ([field, ...rest]) => {
    const named =
      field === "manifest" && request.agent ? ["agents", request.agent.ref, ...rest] : [field ?? "", ...rest];
    return (
      origin([field ?? "", ...rest]) ??
      (named[0] === "agents" && project?.host.agents[String(named[1])] ? project.origin(named) : undefined)
    );
  };
}

export function readTarget(io: Io, agent: string): RunFile {
  const file = path.resolve(io.cwd, agent);
  const isFile = isDocumentName(agent) || /[/\\]/.test(agent) || (agent.includes(".") && existsSync(file));
  return isFile ? readRunFile(file) : agentById(agent);
}

export async function declaredBy(engine: ApiEngine, { manifest, agent }: RunRequest): Promise<Variable[]> {
  if (manifest) return manifest.variables ?? [];
  const { agents } = await engine.api.request<{ agents: { id: string; variables: Variable[] }[] }>("GET", "/v1/agents");
  return agents.find(({ id }) => id === agent?.ref)?.variables ?? [];
}

export async function run(io: Io, flags: RunFlags, agent: string): Promise<number> {
  checkDetach(flags);
  const file = readTarget(io, agent);
  const listed = flags.variables === undefined ? undefined : readVariables(path.resolve(io.cwd, flags.variables));
  return withEngine(io, { ...flags, creates: true }, async (engine, project) => {
    checkModel(flags.model, project);
    const { request } = file;
    const declared = flags.var ? await declaredBy(engine, request) : [];
    const typed = (flags.var ?? []).map((flag) => parseVar(flag, declared));
    const [inRequest, inFile] = [listOf(request.variables), listOf(listed?.variables)];
    const variables = layer(inRequest, inFile, typed);
    const budget = budgetOf(flags);

    // The engine counts variables in the layered list, and each file counts its own.
    const origin: Origin = (where) => {
      const [field, index, ...rest] = where;
      if (field !== "variables" || typeof index !== "number") return originOf(file, project)(where);
      const at = (list: unknown[]): number => list.indexOf(variables[index]);
      if (listed && at(inFile) >= 0)
        return { source: listed.source, path: placeIn(listed.variables, at(inFile), ...rest) };
      const { variables: given = [] } = request;
      return at(inRequest) >= 0 ? file.origin([field, ...placeIn(given, at(inRequest), ...rest)]) : undefined;
    };
    const handle = await engine
      .submit({
        ...request,
        variables,
        goal: flags.goal,
        model: modelOf(flags.model),
        runId: flags.runId ?? request.runId,
        budget: budget ? { ...request.budget, ...budget } : request.budget,
        stream: flags.stream,
      })
      .catch((error: unknown) => {
        throw locate(error, origin);
      });
    return watch(io, engine, handle, flags);
  });
}
