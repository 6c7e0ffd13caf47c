import { type Bundles, secretPaths, secretsRoot } from "../packages/aws/deployment.ts";
import { DUE, LIST } from "../packages/aws/schema.ts";
import { arnOf } from "./arn.ts";
import { machineArn } from "./machines.ts";
import type { Permission } from "./public.js";
import type { Storage } from "./storage.ts";

const allow = (actions: string[], ...resources: $util.Input<string>[]): Permission => ({ actions, resources });

// Parameter Store's own KMS key needs no grant.
const parameter = (name: keyof ReturnType<typeof secretPaths>): $util.Output<string> =>
  arnOf("ssm", `parameter${secretPaths(secretsRoot($app.name, $app.stage))[name]}`);

/** What any function that holds an engine needs. SST's `link` would grant `dynamodb:*` and `s3:*`. */
export const runEngine = ({ table, bucket }: Storage): Permission[] => [
  // A transaction is authorised as the puts and deletes in it.
  allow(["dynamodb:GetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem"], table.arn),
  allow(["dynamodb:Query"], $interpolate`${table.arn}/index/${LIST.name}`),
  allow(["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], $interpolate`${bucket.arn}/*`),
  // Without this, S3 also reports a missing object as forbidden.
  allow(["s3:ListBucket"], bucket.arn),
  allow(["states:StartExecution"], machineArn("express"), machineArn("standard")),
  allow(["ssm:GetParameter"], parameter("masterKey")),
  allow(["ssm:GetParametersByPath"], parameter("variables"), $interpolate`${parameter("variables")}/*`),
];

/** For a function that only checks keys and files frames. */
export const fileFrames = ({ table }: Storage): Permission =>
  allow(["dynamodb:GetItem", "dynamodb:PutItem"], table.arn);

export const readAdminKey = (): Permission => allow(["ssm:GetParameter"], parameter("adminKey"));

export const findDue = ({ table }: Storage): Permission =>
  allow(["dynamodb:Query"], $interpolate`${table.arn}/index/${DUE.name}`);

export const invoke = (target: sst.aws.Function): Permission => allow(["lambda:InvokeFunction"], target.arn);

/** A model id that starts with a geography names an inference profile, which calls that model in several regions. */
const GEOGRAPHY = /^(global|us|us-gov|eu|apac|jp|au|ca|in)\./;

function modelArns({ model, region: chosen }: Bundles["bedrock"][number]): $util.Input<string>[] {
  const { partition } = aws.getPartitionOutput();
  const region = chosen ?? aws.getRegionOutput().region;
  const { accountId } = aws.getCallerIdentityOutput();
  const id = model.replace(/^arn:.*?\//, "");
  const behind = GEOGRAPHY.test(id)
    ? [$interpolate`arn:${partition}:bedrock:*::foundation-model/${id.replace(GEOGRAPHY, "")}`]
    : [];
  if (model.startsWith("arn:")) return [model, ...behind];
  return behind.length
    ? [$interpolate`arn:${partition}:bedrock:${region}:${accountId}:inference-profile/${id}`, ...behind]
    : [$interpolate`arn:${partition}:bedrock:${region}::foundation-model/${id}`];
}

export const callModels = (models: Bundles["bedrock"]): Permission[] =>
  models.length
    ? [allow(["bedrock:InvokeModel", "bedrock:InvokeModelWithResponseStream"], ...models.flatMap(modelArns))]
    : [];

export const writeLogs = (group: aws.cloudwatch.LogGroup): Permission =>
  allow(["logs:CreateLogStream", "logs:PutLogEvents"], $interpolate`${group.arn}:*`);

/** A denial also outweighs whatever a bucket's or a queue's own policy gives to the whole account. */
export const nothing: Permission = { effect: "deny", actions: ["*"], resources: ["*"] };

/** What Step Functions needs in order to log. AWS allows none of these on one resource. */
export const deliverLogs = {
  actions: [
    ...["Create", "Get", "Update", "Delete"].map((verb) => `logs:${verb}LogDelivery`),
    ...["ListLogDeliveries", "PutResourcePolicy", "DescribeResourcePolicies", "DescribeLogGroups"].map(
      (name) => `logs:${name}`,
    ),
  ],
  resources: ["*"],
};

/** What Lambda needs in order to put a function in a VPC, as in AWS's own policy for that, without its logging. */
export const joinVpc: Permission = allow(
  [
    "CreateNetworkInterface",
    "DeleteNetworkInterface",
    "DescribeNetworkInterfaces",
    "DescribeSubnets",
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
  ].map((name) => `ec2:${name}`),
  "*",
);
