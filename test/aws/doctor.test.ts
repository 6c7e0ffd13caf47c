import { execFile } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, expect, it } from "vitest";
import { BIN, folderWith } from "../support/cli.ts";
import { startCloud } from "./stand-ins/cloud.ts";
import { awsError } from "./stand-ins/gateway.ts";
import { synthesise } from "./stand-ins/graph.ts";
import { awsEnv, ROOT, WORK } from "./stand-ins/tools.ts";

mkdirSync(join(WORK, "doctor"), { recursive: true });
const project = folderWith(
  {
    "sst.config.ts": readFileSync(join(ROOT, "sst.config.ts"), "utf8"),
    "stepwell.config.yaml": "module: ./app.mjs\n",
    // It breaks in the functions that a file names, so that one deployment serves every test.
    "app.mjs": `import { existsSync } from "node:fs";
      const name = process.env.AWS_ACCESS_KEY_ID;
      if (existsSync(${JSON.stringify(join(WORK, "doctor/breaks-"))} + name)) throw new Error("No database");
      export const tools = [];`,
  },
  join(WORK, "doctor"),
);
const cloud = await startCloud(await synthesise(project, "test"));
afterAll(cloud.stop);
afterEach(() => {
  cloud.gateway.fault = undefined;
});

// It stands in for SST, whose work is done already.
const SST = `#!${process.execPath}\nrequire("node:fs").writeFileSync(".sst/outputs.json", JSON.stringify({ url: "${cloud.url}/" }));`;
folderWith({ "sst.cjs": SST }, project);
await new Promise((resolve) => execFile("chmod", ["+x", join(project, "sst.cjs")], resolve));

function stepwell(...args: string[]) {
  const env = {
    PATH: process.env.PATH,
    HOME: project,
    SST_BIN_PATH: join(project, "sst.cjs"),
    STEPWELL_API_KEY: cloud.adminKey,
    ...awsEnv(cloud.gateway.url),
    AWS_ENDPOINT_URL_LAMBDA: "http://127.0.0.1:9",
  };
  return new Promise<any>((resolve) =>
    execFile(process.execPath, [BIN, ...args, "--stage", "test"], { cwd: project, env }, (error, _, stderr) =>
      resolve({ status: error?.code ?? 0, stderr }),
    ),
  );
}

const failsWith = (said: RegExp) => ({ status: 1, stderr: expect.stringMatching(said) });

it("a deploy runs an agent through every part, and leaves no run behind", async () => {
  const sound = {
    status: 0,
    stderr: expect.stringMatching(/API function works.*table works.*Standard.*works.*Express.*works.*bucket works/s),
  };
  expect(await stepwell("deploy")).toMatchObject(sound);
  const machines = cloud.gateway.calls.flatMap(({ operation, input }) =>
    operation === "states:StartExecution" ? input.stateMachineArn.split("-").at(-1) : [],
  );
  expect([...new Set(machines)].sort()).toEqual(["express", "standard"]);
  expect(cloud.gateway.calls.some(({ caller, operation }) => caller === "step" && operation === "s3:GetObject")).toBe(
    true,
  );
  expect(await stepwell("doctor", "--url", cloud.url)).toMatchObject(sound);
  const listed = await fetch(`${cloud.url}/v1/runs`, { headers: { authorization: `Bearer ${cloud.adminKey}` } });
  expect((await listed.json()).runs).toEqual([]);
});

it.each([
  ["api", "dynamodb:Query", /The table failed its check.*AccessDenied/],
  ["api", "s3:PutObject", /The bucket failed its check. S3 failed/],
  ["step", "s3:GetObject", /The bucket failed its check.*step function/],
  ["api", "states:StartExecution", /Standard state machine.*may lack states:StartExecution/],
])("the check names what fails when %s may not call %s", async (who, denied, said) => {
  cloud.gateway.fault = ({ caller, operation }, pass) =>
    caller === who && operation === denied ? awsError("AccessDeniedException", {}, 403) : pass();
  expect(await stepwell("deploy")).toMatchObject(failsWith(said));
});

it.each([
  ["step", /step function failed: The module failed to load: No database/],
  ["api", /The API function failed its check.*The module failed to load: No database/],
])("the check names a module that breaks in the %s function", async (name, said) => {
  folderWith({ [`breaks-${name}`]: "" }, project);
  cloud.functions[name].kill();
  expect(await stepwell("deploy")).toMatchObject(failsWith(said));
  expect(await (await fetch(`${cloud.url}/healthz`)).text()).not.toContain("database");
});
