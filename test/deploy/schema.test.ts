import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ROOT } from "../aws/stand-ins/tools.ts";
import { openAccount } from "./stand-ins/account.ts";
import { openValidator } from "./stand-ins/provider-schema.ts";

const OPTIONS = `stage === "plain" ? {} : {
  vpc: { privateSubnets: ["subnet-nat"], securityGroups: ["sg-1"] },
  domain: { name: "agents.example.com", dns: false, cert: "arn:aws:acm:us-east-1:123456789012:certificate/1" },
  copyFiles: [{ from: "texts" }], architecture: "x86_64", alarmEmail: "ops@example.com", stepConcurrency: 20,
  transform: { step: { environment: { MINE: "yes" } }, table: { stream: "new-image" } },
}`.replace("stage", "$app.stage");

it("asks for resources that the real AWS provider finds valid, with no option and with many", async () => {
  const config = readFileSync(join(ROOT, "sst.config.ts"), "utf8").replace("stepwell()", () => `stepwell(${OPTIONS})`);
  const account = await openAccount({ "sst.config.ts": config, "stepwell.config.yaml": "{}", "texts/a.txt": "A" });
  onTestFinished(account.close);
  const errorsIn = await openValidator(join(account.work, "schema"));

  const plain = await account.stepwell("deploy --no-check --stage plain");
  const wide = await account.stepwell("deploy --no-check --stage wide");
  expect([plain.status, wide.status], plain.output + wide.output).toEqual([0, 0]);
  expect(wide.asked.map(({ type }) => type)).toContain("aws:cloudfront/distribution:Distribution");
  expect(wide.output).toContain("https://agents.example.com/");
  expect(await errorsIn(plain.asked)).toEqual([]);

  // One bad resource among the good shows that the provider does judge them.
  const bad = { type: "aws:cloudwatch/logGroup:LogGroup", name: "Bad", inputs: { retentionInDays: 2 } };
  expect(await errorsIn([...wide.asked, bad])).toEqual([expect.stringMatching(/retention_in_days/)]);
});
