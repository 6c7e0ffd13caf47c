import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { awsEnv } from "../../aws/stand-ins/tools.ts";
import { type Asked, TOOLS } from "./account.ts";

// Pulumi's AWS provider wraps Terraform's, so what was recorded is put back into Terraform's words for it to judge.

const PROVIDER = "registry.terraform.io/hashicorp/aws";
const MARK = "4dabf18193072939515e22adb298388d";
const RENAMED_TYPES = { aws_s3_bucket_objectv2: "aws_s3_object" };
const RENAMED_FIELDS = {
  aws_lambda_function: { name: "function_name" },
  aws_lambda_permission: { function: "function_name" },
  aws_cloudwatch_metric_alarm: { name: "alarm_name" },
  aws_sns_topic_subscription: { topic: "topic_arn" },
};

const snake = (name: string) => name.replace(/(?<=[a-z0-9])[A-Z]/g, "_$&").toLowerCase();
const mapped = (object: object, change: (key: string, value: any) => [string, unknown]) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => change(key, value)));

/** Without Pulumi's wrappers for secrets and files, and with nothing that Terraform would read as a template. */
const plain = (inputs: object) =>
  JSON.parse(JSON.stringify(inputs), (_, value) => {
    if (typeof value === "string") return value.replace(/([$%])\{/g, "$1$1{");
    return value?.[MARK] ? (value.value ?? value.path) : value;
  });

/** Pulumi puts a block that may repeat in the plural. A field that is not in the schema stays, and is refused. */
function toBlock(inputs: object, { attributes = {}, block_types: blocks = {} }: any, renamed = {}) {
  return mapped(inputs, (key, value) => {
    const given = renamed[key] ?? snake(key);
    const spellings = [given, given.replace(/ies$/, "y"), given.replace(/es$/, ""), given.replace(/s$/, "")];
    const name = spellings.find((one) => one in attributes || one in blocks) ?? given;
    if (name in blocks) return [name, [value].flat().map((one) => toBlock(one, blocks[name].block))];
    return [name, attributes[name]?.type === "string" && typeof value === "object" ? JSON.stringify(value) : value];
  });
}

/** Gives a function that returns the errors that the real AWS provider finds in some resources. */
export async function openValidator(folder: string) {
  mkdirSync(folder, { recursive: true });
  const env = { ...awsEnv("http://127.0.0.1:9"), HOME: folder, CHECKPOINT_DISABLE: "1" };
  const tofu = (...args: string[]) =>
    promisify(execFile)(join(TOOLS, "bin/tofu"), args, { cwd: folder, env, maxBuffer: 2 ** 26 });
  const write = (resource?: object) => {
    const terraform = { required_providers: { aws: { source: PROVIDER } } };
    writeFileSync(join(folder, "main.tf.json"), JSON.stringify({ terraform, resource }, null, 1));
  };
  write();
  await tofu("init", "-plugin-dir", join(TOOLS, "plugins"));
  const schemas = JSON.parse((await tofu("providers", "schema", "-json")).stdout).provider_schemas[PROVIDER];

  return async (resources: Omit<Asked, "action">[]): Promise<string[]> => {
    const byType = {};
    for (const { type, name, inputs } of resources) {
      const [provider, service, kind = ""] = type.split(/[:/]/);
      if (provider !== "aws") continue;
      const spelt = `aws_${service}_${snake(kind)}`;
      const known = RENAMED_TYPES[spelt] ?? spelt;
      byType[known] ??= {};
      const [{ block }, renamed = {}] = [schemas.resource_schemas[known], RENAMED_FIELDS[known]];
      // Pulumi's provider makes up a name that is required and not given.
      const madeUp = block.attributes[renamed.name ?? "name"]?.required && { name };
      byType[known][name] = toBlock({ ...madeUp, ...plain(inputs) }, block, renamed);
    }
    write(byType);
    const { stdout } = await tofu("validate", "-json").catch((failed) => failed);
    const errors = JSON.parse(stdout).diagnostics.filter(({ severity }) => severity === "error");
    return errors.map(({ summary, detail, address = "" }) => `${address} ${summary}: ${detail}`);
  };
}
