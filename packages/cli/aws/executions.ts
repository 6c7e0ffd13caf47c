import { GetExecutionHistoryCommand, ListExecutionsCommand, SFNClient } from "@aws-sdk/client-sfn";
import { machineName } from "../../aws/deployment.ts";
import { isObject, parseAnswer } from "../../core/values/json.ts";
import type { SignIn } from "./account.ts";
import { clientOptions } from "./account.ts";

/**
 * Why no driver has moved a run on since a time, as far as the Standard machine's history says. An Express machine
 * keeps none. Undefined when AWS does not tell.
 */
export async function whyNoDriver(who: SignIn, app: string, stage: string, since: number): Promise<string | undefined> {
  const sfn = new SFNClient(clientOptions(who));
  const partition = who.region.startsWith("cn-") ? "aws-cn" : who.region.startsWith("us-gov") ? "aws-us-gov" : "aws";
  const stateMachineArn = `arn:${partition}:states:${who.region}:${who.account}:stateMachine:${machineName(app, stage, "standard")}`;
  try {
    const { executions = [] } = await sfn.send(new ListExecutionsCommand({ stateMachineArn, maxResults: 20 }));
    const recent = executions.filter(({ startDate }) => Number(startDate) >= since - 5000);
    if (!recent.length)
      return "No execution was started, so the API function may lack states:StartExecution. Its log has the cause.";
    for (const { executionArn } of recent) {
      const { events = [] } = await sfn.send(new GetExecutionHistoryCommand({ executionArn }));
      const failure = events
        .flatMap((event) => event.lambdaFunctionFailedEventDetails ?? event.taskFailedEventDetails ?? [])
        .at(-1);
      const cause = parseAnswer(failure?.cause ?? "");
      if (failure)
        return `The step function failed: ${(isObject(cause) && cause.errorMessage) || failure.cause || failure.error}`;
    }
  } catch {
    // The caller has advice of its own.
  }
  return undefined;
}
