import path from "node:path";
import { SSMClient } from "@aws-sdk/client-ssm";
import { secretsRoot } from "../../aws/deployment.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";
import { loadEnv } from "../../local/project/env.ts";
import { findConfig } from "../../local/project/load.ts";
import { PRODUCTION } from "../../local/project/stages.ts";
import type { SignIn } from "./account.ts";
import { clientOptions, signIn, variablesFor } from "./account.ts";
import type { App } from "./sst.ts";
import { readApp } from "./sst.ts";

export interface StageFlags {
  config?: string;
  stage?: string;
}

/** One stage of an app, in its account. */
export interface Stage {
  name: string;
  app: App;
  who: SignIn;
  ssm: SSMClient;
  /** Where its secrets lie in Parameter Store. */
  root: string;
  /** What `.env.STAGE` sets. */
  variables: Env;
  /** The environment before any file was read. */
  shell: Env;
  /** What SST is to be run with. */
  env: Env;
}

/** What is left of a state machine's 80 characters for the app's name and the stage. */
const MAX_NAME_LENGTH = 61;

function checkNames(stage: string, app = "a"): void {
  if (
    /^[A-Za-z][A-Za-z0-9-]*$/.test(app) &&
    /^[A-Za-z0-9][A-Za-z0-9-]*$/.test(stage) &&
    app.length + stage.length <= MAX_NAME_LENGTH
  )
    return;
  const message = `The app's name and the stage ${JSON.stringify(stage)} go into AWS names. Use letters, digits and dashes, at most ${MAX_NAME_LENGTH} in all, and start the app with a letter.`;
  throw new StepwellError("invalid", "NAME_INVALID", message);
}

export async function openStage(cwd: string, { config, stage: name = PRODUCTION }: StageFlags): Promise<Stage> {
  checkNames(name);
  const shell = { ...process.env };
  // SST reads the files beside its own config, and reads them last.
  const variables = { ...loadEnv(findConfig({ cwd, config }).root, name), ...loadEnv(cwd, name) };
  const app = await readApp(cwd, name);
  checkNames(name, app.name ?? "");
  const who = await signIn(app, variables);
  // Parameter Store takes three writes a second.
  const ssm = new SSMClient({ ...clientOptions(who), maxAttempts: 8 });
  const env = {
    ...process.env,
    ...variablesFor(who),
    ...(config && { STEPWELL_DEPLOY_CONFIG: path.resolve(cwd, config) }),
  };
  return { name, app, who, ssm, root: secretsRoot(app.name, name), variables, shell, env };
}

export const describeStage = ({ app, name, who }: Stage): string =>
  `${app.name} (${name}) in account ${who.account} in ${who.region}`;
