import type { CodeStep } from "../../core/schema/manifest.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { failure } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { enabledLanguage } from "../host/config.ts";
import type { Performer } from "../runs/assignment.ts";
import { variablesOf } from "../runs/transcript.ts";

export const runCode: Performer<"code"> = async ({ engine, plan, log, task, signal, timer }) => {
  const node = nodeAt<CodeStep>(plan.program, task.owner.step);
  const { config } = engine.host;
  const { code, environment = {} } = node.step;
  const { memoryMb = 128, maxOutputBytes = 1024 * 1024 } = config.code ?? {};
  const language = enabledLanguage(config, node.step.language);
  const variables = await log.read((values) => {
    const fields = variablesOf(values, plan, node, values.get(task.job.bindings)).all();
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
