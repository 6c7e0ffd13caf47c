import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const CACHE = join(ROOT, ".cache");
// Each test run has a folder of its own, and its workers inherit the name.
process.env.STEPWELL_TEST_RUN ??= String(process.pid);
export const WORK = join(CACHE, "aws", process.env.STEPWELL_TEST_RUN);

export const PYTHON = join(CACHE, "moto/bin/python");
export const LAMBDA_NODE = join(CACHE, "node24/bin/node");
export const RUNTIME_CLIENT = join(CACHE, "ric/node_modules/aws-lambda-ric/index.mjs");
export const SST_PLATFORM = join(CACHE, "sst/.sst/platform");

export const ACCOUNT = "123456789012";
export const REGION = "us-east-1";

/** The whole of a process's AWS settings. It can reach `endpoint` and nothing else. */
export const awsEnv = (endpoint: string, accessKeyId = "test") => ({
  AWS_ACCESS_KEY_ID: accessKeyId,
  AWS_SECRET_ACCESS_KEY: "test",
  AWS_REGION: REGION,
  AWS_ENDPOINT_URL: endpoint,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  SST_TELEMETRY_DISABLED: "1",
});

export const clientConfig = (endpoint: string) => ({
  endpoint,
  region: REGION,
  credentials: { accessKeyId: "test", secretAccessKey: "test" },
});

export function requireTools() {
  const parts = {
    moto: "moto",
    node24: "Node 24",
    ric: "AWS's Lambda runtime client",
    asl: "an interpreter of state machines",
    sst: "SST's components",
  };
  const missing = Object.entries(parts).filter(([folder]) => !existsSync(join(CACHE, folder, "installed")));
  if (!missing.length) return;
  throw new Error(
    `The AWS tests need ${missing.map(([, name]) => name).join(", ")}.\n` +
      "Run test/aws/setup.sh, which installs them into .cache/ (it needs micromamba, a C++ toolchain, cmake and autoconf).",
  );
}
