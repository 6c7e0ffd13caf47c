import { readFileSync } from "node:fs";
import { join } from "node:path";
import { GetParametersByPathCommand, SSMClient } from "@aws-sdk/client-ssm";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { clientConfig, ROOT } from "../aws/stand-ins/tools.ts";
import { type Asked, openAccount } from "./stand-ins/account.ts";

const FILES = { "sst.config.ts": readFileSync(join(ROOT, "sst.config.ts"), "utf8"), "stepwell.config.yaml": "{}" };
const namesOf = (asked: Asked[]) => asked.map(({ action, name }) => `${action} ${name}`).toSorted();

// No function exists behind the recording providers, so the check after a deploy is left to test/aws.
describe("a stage's life, through the real sst and Pulumi", () => {
  let account: Awaited<ReturnType<typeof openAccount>>;
  let created: Asked[];
  beforeAll(async () => {
    account = await openAccount(FILES);
  });
  afterAll(() => account.close());

  async function run(args: string, env = {}) {
    const result = await account.stepwell(`${args} --stage test`, env);
    expect(result.status, result.output).toBe(0);
    return result;
  }
  async function stored() {
    const query = new GetParametersByPathCommand({ Path: "/stepwell", Recursive: true, WithDecryption: true });
    return (await new SSMClient(clientConfig(account.endpoint)).send(query)).Parameters.map(({ Value }) => Value);
  }

  it("deploys, with roles that only their own service can assume", async () => {
    const { asked, output } = await run("deploy --no-check", { OPENAI_API_KEY: "sk-first" });
    created = asked;
    expect(output).toContain("https://StepwellApiUrl.invalid/");
    expect(JSON.stringify([asked, output])).not.toContain("sk-first");
    const roles = asked.filter(({ type }) => type === "aws:iam/role:Role");
    const trusts = roles.map(({ inputs }) => JSON.stringify(inputs.assumeRolePolicy));
    expect(trusts.filter((trust) => trust.includes("lambda.amazonaws.com"))).toHaveLength(5);
    expect(trusts.filter((trust) => trust.includes(":root"))).toEqual([]);
  });

  it("changes nothing the second time, although the laptop has another key", async () => {
    const { asked, output } = await run("deploy --no-check", { OPENAI_API_KEY: "sk-laptop" });
    expect(asked).toEqual([]);
    expect(output).toMatch(/differ here from what is stored.*OPENAI_API_KEY/);
    expect(await stored()).toContain("sk-first");
  });

  it("shows a rotation in a dry run, and does not make it", async () => {
    const { asked, output } = await run("deploy --no-check --dry-run --secret OPENAI_API_KEY", {
      OPENAI_API_KEY: "sk-next",
    });
    expect(asked).toEqual([]);
    expect(output).toContain("Secrets to change: OPENAI_API_KEY");
    expect(output).toContain("StepwellStepFunction");
    expect(await stored()).toContain("sk-first");
  });

  it("rotates a secret, and restarts the functions alone", async () => {
    const { asked } = await run("deploy --no-check --secret OPENAI_API_KEY", { OPENAI_API_KEY: "sk-next" });
    const functions = ["Api", "Gate", "Live", "Step", "Sweeper"];
    expect(namesOf(asked)).toEqual(functions.map((name) => `update Stepwell${name}Function`));
    expect(await stored()).toContain("sk-next");
  });

  it("removes all that it made, secrets too", async () => {
    const { asked } = await run("remove");
    const own = created.filter(({ type }) => type !== "aws:s3/bucketObjectv2:BucketObjectv2");
    expect(namesOf(asked)).toEqual(expect.arrayContaining(own.map(({ name }) => `delete ${name}`)));
    expect(await stored()).toEqual([]);
  });
});
