import { listOf } from "../../core/schema/request.ts";
import { failureOf } from "../../core/values/errors.ts";
import type { ForkPreview, RepeatedCall } from "../../engine/forks/preview.ts";
import { locate } from "../../local/project/document.ts";
import { confirm } from "../confirm.ts";
import { EXIT, type WatchFlags } from "../flags.ts";
import { withEngine } from "../target.ts";
import { type Io, inertLine, note, plural, printJson } from "../terminal.ts";
import { layer, parseVar } from "../variables.ts";
import { checkDetach, watch } from "../watch.ts";
import { declaredBy, originOf, readTarget } from "./run.ts";

interface ForkFlags extends WatchFlags {
  from?: string;
  var?: string[];
  dryRun?: boolean;
  yes?: boolean;
  idempotencyKey?: string;
}

function describe({ stepPath, toolName, method, input, unknown, runId }: RepeatedCall): string {
  if (unknown) return `${stepPath && `${stepPath}: `}whatever the deleted run ${runId} called`;
  return `${stepPath}: ${toolName ?? (method ? `a ${method} request` : "its code")} ${input === undefined ? "" : JSON.stringify(input)}`.trim();
}

function linesOf(
  { kept, repeats, repeatCount, agentChanged, goesOn }: ForkPreview,
  { from, var: replaced }: ForkFlags,
  agent?: string,
): string[] {
  const isSame = !agentChanged && from === undefined && !replaced;
  return [
    kept.length ? `Keeps ${kept.join(", ")}.` : "No step had completed before that point.",
    ...(agentChanged ? [`Goes on with ${agent ?? "the agent as it is now deployed"}.`] : []),
    ...(goesOn ? [`${goesOn} has not ended, and goes on beside the fork unless you cancel it.`] : []),
    ...(isSame ? ["The agent is as it was. If its fix is in a file, name that file after the run's id."] : []),
    ...(repeatCount
      ? [`The steps from ${from} on made ${plural(repeatCount, "irreversible call")}, which the fork may repeat:`]
      : []),
    ...repeats.map((call) => `  ${describe(call)}`),
    ...(repeatCount > repeats.length ? [`  and ${repeatCount - repeats.length} more`] : []),
  ].map(inertLine);
}

export function fork(io: Io, flags: ForkFlags, runId: string, agent?: string): Promise<number> {
  checkDetach(flags);
  const file = agent === undefined ? undefined : readTarget(io, agent);
  return withEngine(io, flags, async (engine, project) => {
    const { manifest, agent: named, agents, variables: inFile } = file?.request ?? {};
    const ref = named?.ref ?? (await engine.view({ runId })).agent ?? "";
    const declared = flags.var ? await declaredBy(engine, { manifest, agent: { ref } }) : [];
    const variables = layer(
      listOf(inFile),
      (flags.var ?? []).map((flag) => parseVar(flag, declared)),
    );
    const { from, idempotencyKey } = flags;
    const options = { manifest, agent: named, agents, variables, from, idempotencyKey };
    const preview = await engine.previewFork({ runId }, options).catch((error: unknown) => {
      // The repeat of a take-over finds the run taken over, and is then given that fork.
      if (idempotencyKey && !flags.dryRun && failureOf(error).code === "RUN_FORKED") return undefined;
      throw file ? locate(error, originOf(file, project)) : error;
    });
    if (flags.dryRun && flags.format !== "pretty") printJson(io, preview);
    else for (const line of preview ? linesOf(preview, flags, agent) : []) note(io, line);
    if (flags.dryRun) return EXIT.completed;
    if (preview?.repeatCount || preview?.goesOn) await confirm(io, flags, "Fork it all the same?");
    return watch(io, engine, await engine.fork({ runId }, options), flags);
  });
}
