import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { CreateBucketCommand, GetObjectCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { PutParameterCommand, paginateGetParametersByPath, SSMClient } from "@aws-sdk/client-ssm";
import { expect, it, onTestFinished } from "vitest";
import { clientConfig, ROOT } from "../aws/stand-ins/tools.ts";
import { openAccount } from "./stand-ins/account.ts";

// A fixture is what a release's own deploy left in the account: SST's state and the parameters.
// To add one, build the release and run this file with RECORD_FROM set to its folder.
const { RECORD_FROM } = process.env;
const RELEASES = ["0.1.0", "0.2.0"];
const STATE = "app/stepwell/production.json";

const fixtureOf = (release: string) => join(ROOT, `test/fixtures/deployments/${release}.json.gz`);
const bucketsOf = (parameters: object) => JSON.parse(parameters["/sst/bootstrap"]);

async function open(checkout: string) {
  const config = readFileSync(join(checkout, "sst.config.ts"), "utf8");
  const account = await openAccount({ "sst.config.ts": config, "stepwell.config.yaml": "{}" }, checkout);
  onTestFinished(account.close);
  const ssm = new SSMClient(clientConfig(account.endpoint));
  async function parameters() {
    const found = {};
    const query = { Path: "/", Recursive: true, WithDecryption: true };
    for await (const page of paginateGetParametersByPath({ client: ssm }, query))
      for (const { Name, Value } of page.Parameters) found[Name] = Value;
    return found;
  }
  return { ...account, ssm, parameters, s3: new S3Client({ ...clientConfig(account.endpoint), forcePathStyle: true }) };
}

it.runIf(RECORD_FROM)("records a release's deployment", async () => {
  const { s3, work, ...account } = await open(RECORD_FROM);
  const { status, output } = await account.stepwell("deploy --no-check", { OPENAI_API_KEY: "sk-released" });
  expect(status, output).toBe(0);
  const parameters = await account.parameters();
  const object = await s3.send(new GetObjectCommand({ Bucket: bucketsOf(parameters).state, Key: STATE }));
  const bytes = await object.Body.transformToByteArray();
  const text = (object.ContentEncoding === "gzip" ? gunzipSync(bytes) : Buffer.from(bytes)).toString();
  const state = text.replaceAll(work, "/project").replaceAll(RECORD_FROM, "/stepwell").replaceAll(ROOT, "/stepwell/");
  const { version } = JSON.parse(readFileSync(join(RECORD_FROM, "package.json"), "utf8"));
  writeFileSync(fixtureOf(version), gzipSync(JSON.stringify({ parameters, state })));
});

it.skipIf(RECORD_FROM).each(RELEASES)(
  "upgrades %s, and leaves its table, bucket, URL and keys alone",
  async (release) => {
    const { parameters, state } = JSON.parse(gunzipSync(readFileSync(fixtureOf(release))).toString());
    const { s3, ssm, ...account } = await open(ROOT);
    const buckets = bucketsOf(parameters);
    for (const Bucket of [buckets.state, buckets.asset]) await s3.send(new CreateBucketCommand({ Bucket }));
    await s3.send(new PutObjectCommand({ Bucket: buckets.state, Key: STATE, Body: state }));
    for (const [Name, Value] of Object.entries<string>(parameters))
      await ssm.send(
        new PutParameterCommand({ Name, Value, Type: Name === "/sst/bootstrap" ? "String" : "SecureString" }),
      );

    const { status, output, asked } = await account.stepwell("deploy --no-check", { OPENAI_API_KEY: "sk-laptop" });
    expect(status, output).toBe(0);
    const actionsOn = (kind: string) =>
      asked.filter(({ type }) => type.endsWith(`:${kind}`)).map(({ action }) => action);
    // With no input changed, no provider could want them replaced.
    expect(["Table", "Bucket", "FunctionUrl", "Api"].flatMap(actionsOn)).toEqual([]);
    expect(actionsOn("Function").filter((action) => action !== "update")).toEqual([]);
    if (release === "0.1.0")
      expect([actionsOn("Function").length, actionsOn("BucketVersioning")]).toEqual([5, ["create"]]);
    expect(asked.filter(({ action, type }) => action === "delete" && !type.includes("BucketObject"))).toEqual([]);
    expect(await account.parameters()).toEqual(parameters);
  },
);
