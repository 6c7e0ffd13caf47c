import {
  GetAccountSettingsCommand,
  GetFunctionUrlConfigCommand,
  InvokeWithResponseStreamCommand,
  LambdaClient,
  ResourceNotFoundException,
} from "@aws-sdk/client-lambda";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { timeouts } from "../../aws/client.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";
import { randomId } from "../../engine/host/ids.ts";
import type { Finding } from "./findings.ts";
import type { App } from "./sst.ts";

/** Whose account a command works in. The secrets and SST both go by it. */
export type SignIn = { account?: string; region: string; profile?: string };

export const clientOptions = ({ region, profile }: Partial<SignIn>): object => ({
  ...timeouts(10_000),
  region,
  profile,
});

const refuse = (code: string, message: string): StepwellError => new StepwellError("invalid", code, message);

/** Chooses as SST does. `ofStage` are the variables of `.env.STAGE`, which are in the environment by now. */
export async function signIn({ providers }: App, ofStage: Env): Promise<SignIn> {
  const { env } = process;
  const { profile: filed, region: chosen, assumeRole, assumeRoles } = providers?.aws ?? {};
  if (assumeRole || assumeRoles) {
    const message =
      "sst.config.ts assumes a role, which would leave the secrets in another account than the functions. Use an AWS profile with a role_arn instead.";
    throw refuse("AWS_SIGN_IN_FAILED", message);
  }
  // A stage's own keys outweigh a profile that the shell happens to have.
  if (ofStage.AWS_ACCESS_KEY_ID && !ofStage.AWS_PROFILE) env.AWS_PROFILE = "";
  const profile = env.AWS_PROFILE || (!env.SST_AWS_NO_PROFILE && filed) || undefined;
  const sts = new STSClient(clientOptions({ profile, region: chosen || undefined }));
  const region = await sts.config.region().catch(() => {
    throw refuse("AWS_REGION_MISSING", "No AWS region is chosen. Set AWS_REGION, or give your AWS profile a region.");
  });
  const { Account: account } = await sts.send(new GetCallerIdentityCommand()).catch((error: unknown) => {
    const fix = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`.";
    throw refuse("AWS_SIGN_IN_FAILED", `Could not sign in to AWS: ${messageOf(error)}\n${fix}`);
  });
  return { account, region, profile };
}

/** SST has a default region of its own, and its SDK prefers keys to a profile where this one prefers the profile. */
export const variablesFor = ({ region, profile }: SignIn): Env => ({
  AWS_REGION: region,
  ...(profile && { AWS_PROFILE: profile, AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "", AWS_SESSION_TOKEN: "" }),
});

/** Below this, a few watched runs leave no instance for the API. AWS's usual quota is 1,000. */
const LEAST_CONCURRENCY = 50;

const unanswered = (what: string, error: unknown): Finding => ({
  state: "unknown",
  text: `${what} could not be checked (${messageOf(error).slice(0, 200)}).`,
});

async function checkQuota(lambda: LambdaClient, { region }: SignIn): Promise<Finding & { concurrency?: number }> {
  try {
    const concurrency = (await lambda.send(new GetAccountSettingsCommand())).AccountLimit?.ConcurrentExecutions;
    if (concurrency === undefined) throw new Error("AWS gave no limit");
    const text = `The account may run ${concurrency} Lambda functions at once in ${region}.`;
    if (concurrency >= LEAST_CONCURRENCY) return { state: "ok", text, concurrency };
    const fix = `aws service-quotas request-service-quota-increase --service-code lambda --quota-code L-B99A9384 --desired-value 1001 --region ${region}`;
    return {
      state: "failed",
      code: "QUOTA_TOO_LOW",
      text: `${text} That concurrency quota is too low: each step and each stream needs one. Ask for more:\n  ${fix}`,
    };
  } catch (error) {
    return unanswered("Lambda's concurrency quota", error);
  }
}

/** How a region answers for an operation that it does not have. */
const NO_SUCH_OPERATION = /Unable to determine service\/operation name/i;

/** Asks about a function that does not exist. A region that has the feature says so. */
async function checkRegion(lambda: LambdaClient, { region }: SignIn): Promise<Finding[]> {
  const input = { FunctionName: `stepwell-none-${randomId()}` };
  const probes = {
    "function URLs": () => lambda.send(new GetFunctionUrlConfigCommand(input)),
    "response streaming": () =>
      lambda.send(new InvokeWithResponseStreamCommand({ ...input, InvocationType: "DryRun" })),
  };
  const check = async ([feature, probe]: [string, () => Promise<unknown>]): Promise<Finding> => {
    const error: unknown = await probe().then(
      () => undefined,
      (thrown: unknown) => thrown,
    );
    if (!error || error instanceof ResourceNotFoundException)
      return { state: "ok", text: `${region} has Lambda's ${feature}.` };
    if (!NO_SUCH_OPERATION.test(messageOf(error))) return unanswered(`Whether ${region} has ${feature}`, error);
    return {
      state: "failed",
      code: "REGION_UNSUPPORTED",
      text: `${region} lacks Lambda's ${feature}, which the API needs. Choose another region.`,
    };
  };
  return Promise.all(Object.entries(probes).map(check));
}

/** Changes nothing. */
export async function checkAccount(who: SignIn): Promise<{ findings: Finding[]; concurrency?: number }> {
  const lambda = new LambdaClient({ ...clientOptions(who), maxAttempts: 2 });
  const [quota, features] = await Promise.all([checkQuota(lambda, who), checkRegion(lambda, who)]);
  return { findings: [quota, ...features], concurrency: quota.concurrency };
}
