import path from "node:path";
import { SSMClient } from "@aws-sdk/client-ssm";
import { GetCallerIdentityCommand, STSClient, type STSClientConfig } from "@aws-sdk/client-sts";
import { timeouts } from "../aws/client.ts";
import { secretPaths, secretsRoot } from "../aws/deployment.ts";
import { forEachStep } from "../core/schema/check.ts";
import { invalid, messageOf, StepwellError } from "../core/values/errors.ts";
import type { Host } from "../engine/host/host.ts";
import { PROVIDER_VARIABLES, resolveModel } from "../engine/models/resolve.ts";
import { checkHost, hostProblems } from "../engine/submit/check-host.ts";
import { locate } from "../local/project/document.ts";
import { loadProject } from "../local/project/load.ts";
import { secretNames } from "./aws/secret-names.ts";
import { findSst, readApp, runSst, signInOf } from "./aws/sst.ts";
import { planSecrets, storeSecrets } from "./aws/store-secrets.ts";

export interface DeployOptions {
  cwd: string;
  config?: string;
  stage?: string;
  /** Variables that only the user's module reads. */
  secrets?: string[];
}

/** What is left of a state machine's 80 characters for the app's name and the stage. */
const MAX_NAME_LENGTH = 61;

const say = (line: string): void => void process.stderr.write(`${line}\n`);

/** Nothing in the account changes until the project, the credentials and the secrets have all been checked. */
export async function deploy({ cwd, config, stage = "production", secrets = [] }: DeployOptions): Promise<void> {
  const app = await readApp(cwd, stage);
  checkNames(app.name, stage);
  const sst = findSst(cwd);
  const { host, origin } = await loadProject({ cwd, config });
  const issues = [...checkHost(host), ...hostProblems(host)];
  if (issues.length) throw locate(invalid("CONFIG_INVALID", issues), origin);

  const { profile, region: chosen } = signInOf(app, process.env);
  const { account, region } = await identify({ ...timeouts(10_000), profile, region: chosen });
  // Parameter Store takes three writes a second.
  const ssm = new SSMClient({ ...timeouts(10_000), profile, region, maxAttempts: 8 });
  const root = secretsRoot(app.name, stage);
  const required = [...secretNames(host.config), ...secrets];
  const plan = await planSecrets(ssm, root, process.env, required, PROVIDER_VARIABLES);
  checkModels({ ...host, env: plan.variables });

  say(`Deploying ${app.name} (${stage}) to account ${account} in ${region}.`);
  const revision = await storeSecrets(ssm, plan);
  if (plan.changed.length) say(`Stored in Parameter Store: ${plan.changed.join(", ")}.`);
  const { url } = await runSst(sst, cwd, stage, {
    ...process.env,
    // SST has a default region of its own, and the functions must land beside their secrets.
    AWS_REGION: region,
    STEPWELL_SECRETS_REVISION: revision,
    ...(config && { STEPWELL_DEPLOY_CONFIG: path.resolve(cwd, config) }),
  });

  if (url) process.stdout.write(`${url}\n`);
  else say("sst.config.ts gave no `url`. Return what stepwell() gives from run() to have it printed.");
  const where = `--region ${region}${profile ? ` --profile ${profile}` : ""}`;
  say("To get the admin key:");
  say(
    `  aws ssm get-parameter ${where} --name ${secretPaths(root).adminKey} --with-decryption --query Parameter.Value --output text`,
  );
}

function checkNames(app: string, stage: string): void {
  if (
    !/^[A-Za-z][A-Za-z0-9-]*$/.test(app ?? "") ||
    !/^[A-Za-z0-9][A-Za-z0-9-]*$/.test(stage) ||
    app.length + stage.length > MAX_NAME_LENGTH
  ) {
    throw new StepwellError(
      "invalid",
      "NAME_INVALID",
      `The app ${JSON.stringify(app)} and the stage ${JSON.stringify(stage)} go into AWS names. Use letters, digits and dashes, at most ${MAX_NAME_LENGTH} in all, and start the app with a letter.`,
    );
  }
}

/** Throws for a model of a deployed agent that is unknown, or whose key the functions would lack. */
function checkModels(host: Host): void {
  for (const manifest of Object.values(host.agents)) {
    forEachStep(manifest, [], (step, _, owner) => {
      if (step.type !== "prompt") return;
      const references = [step.model ?? owner.model, step.fallbackModel ?? owner.fallbackModel];
      for (const reference of references) if (reference) resolveModel(host, reference);
    });
  }
}

async function identify(config: STSClientConfig): Promise<{ account?: string; region: string }> {
  const sts = new STSClient(config);
  const region = await sts.config.region().catch(() => {
    throw new StepwellError(
      "invalid",
      "AWS_REGION_MISSING",
      "No AWS region is chosen. Set AWS_REGION, or give your AWS profile a region.",
    );
  });
  const { Account } = await sts.send(new GetCallerIdentityCommand()).catch((error: unknown) => {
    throw new StepwellError(
      "invalid",
      "AWS_SIGN_IN_FAILED",
      `Could not sign in to AWS: ${messageOf(error)}\nSet AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run \`aws sso login\`.`,
    );
  });
  return { account: Account, region };
}
