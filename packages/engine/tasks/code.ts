import { failure, StepwellError } from "../../core/errors.ts";
import type { JsonObject } from "../../core/json.ts";
import { nodeAt } from "../../core/program.ts";
import type { CodeStep } from "../../core/schema/manifest.ts";
import type { Bindings } from "../../core/variables.ts";
import type { Config } from "../config.ts";
import type { CodeRequest } from "../ports.ts";
import { variablesOf } from "../transcript.ts";
import type { Performer } from "./assignment.ts";

export function enabledLanguage({ code }: Config, language: string): CodeRequest["language"] {
  const enabled = code?.languages?.find((name) => name === language);
  if (enabled) return enabled;
  const known = language === "javascript" || language === "python";
  const fix = known
    ? `Add it to code.languages in the host's config`
    : 'Use "javascript" or "python", and list it in code.languages';
  throw new StepwellError("invalid", "CODE_DISABLED", `Code steps in "${language}" are not enabled. ${fix}`);
}

export const runCode: Performer<"code"> = async ({ engine, plan, log, task, signal, timer }) => {
  const node = nodeAt<CodeStep>(plan.program, task.owner.step);
  const { config } = engine.host;
  const { code, environment = {} } = node.step;
  const { memoryMb = 128, maxOutputBytes = 1024 * 1024 } = config.code ?? {};
  const language = enabledLanguage(config, node.step.language);
  const variables = await log.read((values) => {
    const fields = variablesOf(values, plan, node, values.get(task.job.bindings) as Bindings).all();
    return values.get({ fields }) as JsonObject;
  });
  const result = await engine.sandbox(
    { language, code, variables, environment, timeoutMs: task.timeoutMs, memoryMb, maxOutputBytes },
    signal,
    timer.inQueue,
  );
  const details = { exitCode: result.ok ? 0 : 1, succeeded: result.ok, artifactCount: 0, hasOutput: result.ok };
  return {
    type: "result",
    details,
    ...(result.ok ? { output: result.output } : { error: failure(result.code, result.message) }),
  };
};
