import { expect, it } from "vitest";
import { cliIn, folderWith, startCommand } from "../support/cli.ts";
import { call, declare, forEach, manifestOf, say } from "../support/manifests.ts";

const orders = (prompt: string) =>
  manifestOf([call("charge"), say("mail", { prompt, contract: { outputExcludes: "broken" } }), say("end")], {
    model: "echo/echo",
    ...declare({ count: 1 }),
  });

function project() {
  const cwd = folderWith({
    "stepwell.config.json": { module: "./app.mjs" },
    "app.mjs": 'export const tools = [{ name: "charge", description: "Charges", input: {}, execute: () => "paid" }];',
    "agents/orders.agent.json": orders("broken"),
  });
  return {
    cwd,
    stepwell: cliIn(cwd),
    fix: () => folderWith({ "agents/orders.agent.json": orders("{{ count }}") }, cwd),
  };
}

it("shows the step that failed, and the command that it suggests repairs the run", async () => {
  const { stepwell, fix } = project();
  await stepwell("run orders --run-id first");
  const { stdout } = await stepwell("inspect first");
  expect(stdout).toMatch(
    /✓ charge +tool +completed\n✗ mail +prompt +failed +CONTRACT_FAILED: .*\n· end +prompt +pending/,
  );
  fix();
  const forked = await stepwell(/^ {2}stepwell (.*)/m.exec(stdout)![1]!, "--var", "count=2");
  expect([forked.code, forked.stderr]).toEqual([0, expect.stringMatching(/✓ charge kept[\s\S]*completed: 2 steps/)]);
  expect((await stepwell("inspect first")).stdout).toMatch(/taken over[\s\S]*stepwell inspect run_/);
});

it("cancels a run whose take-over has been deleted, and says how it stands", async () => {
  const { stepwell, fix } = project();
  await stepwell("run orders --run-id first");
  fix();
  await stepwell("fork first");
  await stepwell("delete", (await stepwell("inspect first --format json")).json().forkedTo);
  expect(await stepwell("cancel first")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^first failed/) });
});

it("suggests no resume for a failure that a resume would meet again", async () => {
  const cwd = folderWith({
    "job.json": manifestOf([forEach("rows", [say("x")])], { model: "echo/echo", ...declare({ rows: 5 }) }),
  });
  expect((await cliIn(cwd)("run job.json")).stderr.match(/stepwell \w+/g)).toEqual(["stepwell fork"]);
});

it("names the irreversible calls that a fork from a step repeats, and asks first", async () => {
  const { cwd, stepwell, fix } = project();
  fix();
  await stepwell("run orders --run-id first");
  expect(await stepwell("fork first --from charge")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/charge: charge \{\}[\s\S]*--yes/),
  });
  const answer = (input: string) =>
    startCommand(cwd, "fork first --from charge".split(" "), { isTTY: true, input }).ended;
  expect([
    (await answer("\n")).code,
    (await answer("y\n")).code,
    (await stepwell("fork first --from mail")).code,
  ]).toEqual([2, 0, 0]);
  expect((await stepwell("runs --format json")).json().runs).toHaveLength(3);
});

it("counts before a bulk action, and stays until its runs have stopped", async () => {
  const { stepwell, fix } = project();
  for (const id of ["a", "b"]) await stepwell(`run orders --run-id ${id}`);
  fix();
  expect((await stepwell("bulk fork --status failed --dry-run")).stdout).toBe("2 runs to fork.\n");
  expect([(await stepwell("bulk fork --status failed")).code, (await stepwell("bulk delete --yes")).code]).toEqual([
    2, 2,
  ]);
  expect((await stepwell("bulk delete --agent a --agent b --yes")).stderr).toContain("given twice");
  const { bulkId, done } = (await stepwell("bulk fork --status failed --yes --format json")).json();
  expect([
    done,
    (await stepwell("runs --status completed --from 2020-01-01 --format json")).json().runs.length,
  ]).toEqual([2, 2]);
  expect((await stepwell(`bulk show ${bulkId}`)).stdout).toContain("2 of 2 done, 0 failed");
  expect((await stepwell("runs --metadata order=1")).stderr).toContain("There are no runs");
  expect((await stepwell("token a --allow read,approve --ttl 5m")).stdout).toMatch(/^swt_\S+\n$/);
});
