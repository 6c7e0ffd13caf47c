import { createHash, randomBytes } from "node:crypto";
import { ParameterAlreadyExists, PutParameterCommand, type SSMClient } from "@aws-sdk/client-ssm";
import { secretPaths } from "../../aws/deployment.ts";
import { findParameter, readVariables, type Stored } from "../../aws/secrets.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";

export interface SecretPlan {
  root: string;
  /** What the functions will see. */
  variables: Record<string, string>;
  /** Those that are new, or differ from what is stored. */
  changed: string[];
  adminKey?: string;
}

const MAX_PARAMETER_BYTES = 8192;
const MIN_ADMIN_KEY_LENGTH = 24;
/** Lambda sets these itself, and its own values would win. */
const RESERVED = /^(AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|REGION|DEFAULT_REGION)|STEPWELL_ADMIN_KEY)$/;

const refuse = (code: string, message: string): StepwellError => new StepwellError("invalid", code, message);

/** Checks everything and writes nothing. A secret that is stored already need not be set here again. */
export async function planSecrets(
  ssm: SSMClient,
  root: string,
  env: Env,
  required: string[],
  optional: string[],
): Promise<SecretPlan> {
  const stored = await readVariables(ssm, secretPaths(root).variables);
  const variables = Object.fromEntries([...stored].map(([name, { value }]) => [name, value]));
  const changed: string[] = [];
  for (const name of new Set([...required, ...optional])) {
    if (!/^[\w.-]+$/.test(name) || RESERVED.test(name)) {
      throw refuse(
        "SECRET_INVALID",
        `${JSON.stringify(name)} cannot name a secret on AWS. Choose another name, of letters, digits and "_".`,
      );
    }
    const value = env[name];
    if (!value?.trim() || value === variables[name]) continue;
    if (Buffer.byteLength(value) > MAX_PARAMETER_BYTES) {
      throw refuse(
        "SECRET_INVALID",
        `${name} is over the 8 KB that Parameter Store holds. Have your module fetch it instead.`,
      );
    }
    variables[name] = value;
    changed.push(name);
  }
  const missing = [...new Set(required)].filter((name) => !Object.hasOwn(variables, name));
  if (missing.length) {
    throw refuse(
      "SECRET_MISSING",
      `Neither set here nor stored in AWS: ${missing.join(", ")}. Set each in the environment or in .env.`,
    );
  }
  const adminKey = env.STEPWELL_ADMIN_KEY?.trim() || undefined;
  if (adminKey && adminKey.length < MIN_ADMIN_KEY_LENGTH) {
    throw refuse(
      "SECRET_INVALID",
      `STEPWELL_ADMIN_KEY is too short for a public URL. Give it ${MIN_ADMIN_KEY_LENGTH} characters or more, or unset it to have one generated.`,
    );
  }
  return { root, variables, changed, adminKey };
}

/** Gives a revision that changes whenever a secret does, and says nothing about their values. */
export async function storeSecrets(
  ssm: SSMClient,
  { root, variables, changed, adminKey }: SecretPlan,
): Promise<string> {
  const paths = secretPaths(root);
  const put = (Name: string, Value: string | undefined, Overwrite: boolean): Promise<unknown> =>
    ssm.send(new PutParameterCommand({ Name, Value, Overwrite, Type: "SecureString", Tier: "Intelligent-Tiering" }));
  // Never overwrites: all that is derived from the master key would be lost, even in a race between two deploys.
  const generate = (name: string, prefix = ""): Promise<unknown> =>
    put(name, prefix + randomBytes(32).toString("base64url"), false).catch((error: unknown) => {
      if (!(error instanceof ParameterAlreadyExists)) throw error;
    });

  await generate(paths.masterKey);
  if (!adminKey) await generate(paths.adminKey, "sw_");
  else if (adminKey !== (await findParameter(ssm, paths.adminKey))?.value) await put(paths.adminKey, adminKey, true);
  for (const name of changed) await put(`${paths.variables}/${name}`, variables[name], true);

  const all: [string, Stored | undefined][] = [
    ...(await readVariables(ssm, paths.variables)),
    [paths.adminKey, await findParameter(ssm, paths.adminKey)],
  ];
  const versions = all.map(([name, stored]) => `${name}:${stored?.version}`).sort();
  return createHash("sha256").update(versions.join()).digest("hex").slice(0, 16);
}
