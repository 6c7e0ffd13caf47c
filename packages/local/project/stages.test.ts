import { afterEach, expect, test } from "vitest";
import { cliIn, folderWith } from "../../../test/support/cli.ts";
import { loadProject } from "./load.ts";

const CONFIG = `providers:
  house: { driver: openai-compatible, baseURL: "http://127.0.0.1:9/v1", apiKey: { env: A }, headers: { team: a } }
egress: { allow: [127.0.0.1] }
retention: { days: 1 }
stages:
  staging:
    providers: { house: { baseURL: { env: HOUSE_URL }, headers: { extra: b } } }
    egress: { allow: [erp.internal] }
    retention: null
  empty:
`;

afterEach(() => {
  for (const name of ["ORIGIN", "STEPWELL_STAGE"]) delete process.env[name];
});

test("a stage is merged over the rest: objects by field, lists whole, and null removes", async () => {
  const cwd = folderWith({ "stepwell.config.yaml": CONFIG, ".env": "ORIGIN=plain", ".env.staging": "ORIGIN=staged" });
  expect((await loadProject({ cwd, stage: "empty" })).host).toMatchObject({
    config: { retention: { days: 1 } },
    env: { ORIGIN: "plain" },
  });
  const { config, env } = (await loadProject({ cwd, stage: "staging" })).host;
  expect(config).toEqual({
    providers: {
      house: {
        driver: "openai-compatible",
        baseURL: { env: "HOUSE_URL" },
        apiKey: { env: "A" },
        headers: { team: "a", extra: "b" },
      },
    },
    egress: { allow: ["erp.internal"] },
  });
  expect(env.ORIGIN).toBe("staged");
});

test("a slip in any stage is named by its line, whichever stage is chosen", async () => {
  const cwd = folderWith({ "stepwell.config.yaml": `${CONFIG}  production: { retension: { days: 9 } }\n` });
  await expect(loadProject({ cwd })).rejects.toThrow(/yaml:11: stages.production.retension: Unknown field/);
});

test("a command takes its stage from the flag or the variable, and refuses one that nothing names", async () => {
  const cli = cliIn(folderWith({ "stepwell.config.yaml": CONFIG }));
  expect((await cli("validate --stage staging")).code).toBe(0);
  process.env.STEPWELL_STAGE = "stagng";
  expect(await cli("runs")).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean "staging"?') });
});

test.each([
  [
    { "stepwell.config.yaml": "retention: { days: 1 }\nstages: { a: { retension: null } }" },
    'Did you mean "retention"',
  ],
  [{ ".env": "STEPWELL_STAGE=staging" }, "too late to choose a stage"],
])("%j would leave the wrong settings in force, and is refused", async (files, cause) => {
  await expect(loadProject({ cwd: folderWith(files) })).rejects.toThrow(cause);
});
