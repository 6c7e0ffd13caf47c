import { existsSync } from "node:fs";
import path from "node:path";
import { secretPaths } from "../../aws/deployment.ts";
import { findParameter } from "../../aws/secrets.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { PRODUCTION } from "../../local/project/stages.ts";
import { checkAccount } from "../aws/account.ts";
import { checkDeployment } from "../aws/check-deployment.ts";
import { describeSecrets, planDeploy } from "../aws/deploy.ts";
import { whyNoDriver } from "../aws/executions.ts";
import { report } from "../aws/findings.ts";
import { findSst, runSst } from "../aws/sst.ts";
import type { StageFlags } from "../aws/stage.ts";
import { describeStage, openStage } from "../aws/stage.ts";
import { deleteSecrets } from "../aws/store-secrets.ts";
import { remote } from "../target.ts";
import type { Io } from "../terminal.ts";
import { note } from "../terminal.ts";

export { deploy } from "../aws/deploy.ts";

export async function remove(io: Io, flags: StageFlags): Promise<void> {
  const stage = await openStage(io.cwd, flags);
  if (!(await findParameter(stage.ssm, secretPaths(stage.root).masterKey))) {
    const message = `${describeStage(stage)} is not deployed. Check the stage's name, the profile and the region.`;
    throw new StepwellError("not_found", "STAGE_NOT_FOUND", message);
  }
  note(io, `Removing ${describeStage(stage)}.`);
  await runSst(findSst(io.cwd), io.cwd, "remove", stage.name, stage.env);
  // What is encrypted in a table that stays needs the master key.
  if (stage.name === PRODUCTION || stage.app.removal !== "remove")
    return note(io, `Its table, its bucket and its secrets under ${stage.root} are kept.`);
  await deleteSecrets(stage.ssm, stage.root);
  note(io, "Its runs and its secrets are gone.");
}

export async function doctor(io: Io, flags: StageFlags & { url?: string }): Promise<void> {
  if (flags.url !== undefined) {
    // AWS's own history helps where it can be had.
    const explain = async (since: number): Promise<string | undefined> => {
      const stage =
        existsSync(path.join(io.cwd, "sst.config.ts")) && (await openStage(io.cwd, flags).catch(() => undefined));
      return stage ? whyNoDriver(stage.who, stage.app.name, stage.name, since) : undefined;
    };
    return report(io, await checkDeployment(remote(io, flags.url, flags), explain), "internal");
  }
  const stage = await openStage(io.cwd, flags);
  report(
    io,
    [{ state: "ok", text: `Signed in, for ${describeStage(stage)}.` }, ...(await checkAccount(stage.who)).findings],
    "invalid",
  );
  findSst(io.cwd);
  describeSecrets(io, stage, await planDeploy(io.cwd, stage, flags), false);
  report(io, [{ state: "ok", text: "The project can be deployed, and has its secrets." }], "invalid");
}
