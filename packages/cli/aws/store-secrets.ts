import { createHash, randomBytes } from "node:crypto";
import {
  DeleteParameterCommand,
  ParameterAlreadyExists,
  PutParameterCommand,
  type SSMClient,
} from "@aws-sdk/client-ssm";
import { secretPaths } from "../../aws/deployment.ts";
import type { Stored } from "../../aws/secrets.ts";
import { findParameter, readVariables } from "../../aws/secrets.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";

export interface Wanted {
  required: string[];
  /** Providers' usual variables, which are stored if they are set. */
  optional: string[];
  /** Those that the user has asked to have changed. */
  replaceable: string[];
}

export interface SecretPlan {
  root: string;
  /** The stage has never been deployed. */
  isFirst: boolean;
  /** What the functions will see, with the admin key. */
  variables: Record<string, string>;
  added: string[];
  replaced: string[];
  /** Those that have another value here, and stay as they are stored. */
  differing: string[];
  /** Those that are set here, and are not stored. */
  leftOut: string[];
  revision: string;
}

export const ADMIN_KEY = "STEPWELL_ADMIN_KEY";
const MAX_PARAMETER_BYTES = 8192;
const MIN_ADMIN_KEY_LENGTH = 24;

/** Lambda sets these itself, and its own values would win. */
const RESERVED = /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|REGION|DEFAULT_REGION)$/;

const refuse = (code: string, message: string): StepwellError => new StepwellError("invalid", code, message);

const pathOf = (root: string, name: string): string =>
  name === ADMIN_KEY ? secretPaths(root).adminKey : `${secretPaths(root).variables}/${name}`;

async function readAll(ssm: SSMClient, root: string): Promise<Map<string, Stored>> {
  const stored = await readVariables(ssm, secretPaths(root).variables);
  const adminKey = await findParameter(ssm, secretPaths(root).adminKey);
  return adminKey ? stored.set(ADMIN_KEY, adminKey) : stored;
}

/** It changes whenever a secret does, and says nothing about their values. */
function revisionOf(stored: Map<string, Stored>, changed: string[] = []): string {
  const names = [...new Set([...stored.keys(), ...changed])];
  const versions = names.map((name) => `${name}:${(stored.get(name)?.version ?? 0) + Number(changed.includes(name))}`);
  return createHash("sha256").update(versions.sort().join()).digest("hex").slice(0, 16);
}

function checkValue(name: string, value: string): void {
  if (Buffer.byteLength(value) > MAX_PARAMETER_BYTES)
    throw refuse(
      "SECRET_INVALID",
      `${name} is over the 8 KB that Parameter Store holds. Have your module fetch it instead.`,
    );
  if (name === ADMIN_KEY && value.length < MIN_ADMIN_KEY_LENGTH)
    throw refuse(
      "SECRET_INVALID",
      `${name} is too short for a public URL. Give it ${MIN_ADMIN_KEY_LENGTH} characters or more, or unset it to have one generated.`,
    );
}

/** Checks everything and writes nothing. A secret that is stored already need not be set here again. */
export async function planSecrets(
  ssm: SSMClient,
  root: string,
  env: Env,
  { required, optional, replaceable }: Wanted,
): Promise<SecretPlan> {
  if (required.some((name) => name.includes("=")))
    throw refuse("SECRET_INVALID", "--secret takes a name alone. Put the value in that variable.");
  const reserved = required.find((name) => RESERVED.test(name));
  if (reserved) throw refuse("SECRET_INVALID", `Lambda sets ${reserved} itself. Choose another name for the secret.`);
  const unfit = required.find((name) => !/^[\w.-]+$/.test(name));
  if (unfit !== undefined)
    throw refuse(
      "SECRET_INVALID",
      `${JSON.stringify(unfit)} cannot name a secret on AWS. Choose another name, of letters, digits and "_".`,
    );
  const stored = await readAll(ssm, root);
  const isFirst = !(await findParameter(ssm, secretPaths(root).masterKey));
  const variables = Object.fromEntries([...stored].map(([name, { value }]) => [name, value]));
  const plan = { added: [] as string[], replaced: [] as string[], differing: [] as string[], leftOut: [] as string[] };
  // A gateway's key must not go to the provider's own address.
  const needsOtherUrl = (name: string): boolean => {
    const url = name.replace(/_API_KEY$/, "_BASE_URL");
    return optional.includes(url) && !replaceable.includes(url) && !!env[url] && env[url] !== variables[url];
  };

  for (const name of new Set([...required, ...optional, ...stored.keys(), ADMIN_KEY])) {
    const value = name === ADMIN_KEY ? env[name]?.trim() : env[name];
    if (!value?.trim() || value === variables[name]) continue;
    // A new key harms nothing that runs. A laptop's base URL would send a live stage's calls elsewhere.
    const mayAdd =
      !stored.has(name) && (isFirst || required.includes(name) || (name.endsWith("_KEY") && !needsOtherUrl(name)));
    if (!mayAdd && !replaceable.includes(name)) {
      plan[stored.has(name) ? "differing" : "leftOut"].push(name);
      continue;
    }
    checkValue(name, value);
    variables[name] = value;
    plan[stored.has(name) ? "replaced" : "added"].push(name);
  }

  const missing = [...new Set(required)].filter((name) => !Object.hasOwn(variables, name));
  if (missing.length)
    throw refuse(
      "SECRET_MISSING",
      `Neither set here nor stored in AWS: ${missing.join(", ")}. Set each in the environment or in .env.${root.split("/").at(-1)}.`,
    );
  return { root, isFirst, variables, ...plan, revision: revisionOf(stored, [...plan.added, ...plan.replaced]) };
}

/** Gives the revision that the secrets then have. */
export async function storeSecrets(ssm: SSMClient, { root, variables, added, replaced }: SecretPlan): Promise<string> {
  // What another deploy has stored meanwhile stays. Above all, what is derived from a master key would be lost with it.
  const put = (Name: string, Value: string | undefined, Overwrite = false): Promise<unknown> =>
    ssm
      .send(new PutParameterCommand({ Name, Value, Overwrite, Type: "SecureString", Tier: "Intelligent-Tiering" }))
      .catch((error: unknown) => {
        if (!(error instanceof ParameterAlreadyExists)) throw error;
      });
  const random = (): string => randomBytes(32).toString("base64url");

  await put(secretPaths(root).masterKey, random());
  if (!variables[ADMIN_KEY]) await put(pathOf(root, ADMIN_KEY), `sw_${random()}`);
  for (const name of [...added, ...replaced]) await put(pathOf(root, name), variables[name], replaced.includes(name));
  return revisionOf(await readAll(ssm, root));
}

/** The master key goes last, since it marks the stage as one that has been deployed. */
export async function deleteSecrets(ssm: SSMClient, root: string): Promise<void> {
  const { masterKey } = secretPaths(root);
  const names = [...(await readAll(ssm, root)).keys()].map((name) => pathOf(root, name));
  if (await findParameter(ssm, masterKey)) names.push(masterKey);
  for (const Name of names) await ssm.send(new DeleteParameterCommand({ Name }));
}
