import { secretPaths } from "../../aws/deployment.ts";
import { readKey } from "../../aws/secrets.ts";
import { forEachStep } from "../../core/schema/check.ts";
import { invalid, messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Host } from "../../engine/host/host.ts";
import { resolveModel } from "../../engine/models/resolve.ts";
import { PROVIDER_VARIABLES } from "../../engine/models/wire/quirks.ts";
import { checkHost, hostProblems } from "../../engine/submit/check-host.ts";
import { locate } from "../../local/project/document.ts";
import { loadProject } from "../../local/project/load.ts";
import { Api } from "../../sdk/engines/api.ts";
import { ApiEngine } from "../../sdk/engines/api-engine.ts";
import type { Io, Style } from "../terminal.ts";
import { note } from "../terminal.ts";
import { checkAccount } from "./account.ts";
import { checkDeployment } from "./check-deployment.ts";
import { whyNoDriver } from "./executions.ts";
import { report } from "./findings.ts";
import { secretNames } from "./secret-names.ts";
import type { Outputs } from "./sst.ts";
import { findSst, readOutputs, runSst } from "./sst.ts";
import type { Stage, StageFlags } from "./stage.ts";
import { describeStage, openStage } from "./stage.ts";
import type { SecretPlan } from "./store-secrets.ts";
import { ADMIN_KEY, planSecrets, storeSecrets } from "./store-secrets.ts";

export interface DeployFlags extends StageFlags {
  secret?: string[];
  dryRun?: boolean;
  check?: boolean;
}

/** Throws for a model of a deployed agent that is unknown, or whose key the functions would lack. */
function checkModels(host: Host): void {
  for (const manifest of Object.values(host.agents)) {
    for (const reference of manifest.function ? [manifest.model, manifest.fallbackModel] : [])
      if (reference) resolveModel(host, reference);
    forEachStep(manifest, [], (step, _, owner) => {
      if (step.type !== "prompt") return;
      const references = [step.model ?? owner.model, step.fallbackModel ?? owner.fallbackModel];
      for (const reference of references) if (reference) resolveModel(host, reference);
    });
  }
}

/** Checks the project and its secrets, and changes nothing. */
export async function planDeploy(cwd: string, stage: Stage, { config, secret = [] }: DeployFlags): Promise<SecretPlan> {
  const { host, origin } = await loadProject({ cwd, config, stage: stage.name, deploys: true });
  const issues = [...checkHost(host), ...hostProblems(host)];
  if (issues.length) throw locate(invalid("CONFIG_INVALID", issues), origin);
  const { shell, variables } = stage;
  const unclear = secret.find((name) => shell[name] && name in variables && shell[name] !== variables[name]);
  if (unclear) {
    const message = `${unclear} has one value in the environment and another in .env.${stage.name}. Put the new one in that file.`;
    throw new StepwellError("invalid", "SECRET_INVALID", message);
  }
  // The admin key in .env is a laptop's, and must not open a public URL.
  const isMeant = ADMIN_KEY in shell || ADMIN_KEY in variables || secret.includes(ADMIN_KEY);
  const plan = await planSecrets(stage.ssm, stage.root, isMeant ? stage.env : { ...stage.env, [ADMIN_KEY]: "" }, {
    required: [...secretNames(host.config), ...secret],
    optional: PROVIDER_VARIABLES,
    replaceable: [...Object.keys(stage.variables), ...secret],
  });
  checkModels({ ...host, env: plan.variables });
  return plan;
}

/** By name, and never by value. */
export function describeSecrets(
  io: Io,
  { name, variables, shell, env }: Stage,
  plan: SecretPlan,
  isDone: boolean,
  named: string[] = [],
): void {
  const { added, replaced, differing, leftOut } = plan;
  const fromFile = [...added, ...replaced].filter((one) => !(one in shell) && !(one in variables));
  const unused = Object.keys(variables).filter((one) => !(one in plan.variables) && !/^(AWS|SST|STEPWELL)_/.test(one));
  const lines: [string[], string, Style?][] = [
    [added, isDone ? "Secrets added" : "Secrets to add"],
    [replaced, isDone ? "Secrets changed" : "Secrets to change"],
    [
      differing,
      `These differ here from what is stored, which is kept. To change one, put it in .env.${name} or name it with --secret`,
      "yellow",
    ],
    [
      leftOut,
      `These are set here and are not stored. To add one, put it in .env.${name} or name it with --secret`,
      "yellow",
    ],
    [fromFile, "These come from .env, so mind that they are not for development", "yellow"],
    [named.filter((one) => !env[one]?.trim()), "These have no value here, and stay as they are stored", "yellow"],
    [
      unused,
      `These are in .env.${name} and are not deployed. If your module reads one, name it once with --secret`,
      "yellow",
    ],
  ];
  for (const [names, text, style] of lines) if (names.length) note(io, `${text}: ${names.join(", ")}.`, style);
}

/** The domain may be on its way through DNS, so the check goes to the function's own URL. */
async function checkAfter(io: Io, stage: Stage, { url = "", functionUrl = url }: Outputs): Promise<void> {
  const { ssm, root, who, app, name } = stage;
  const apiKey = await readKey(ssm, secretPaths(root).adminKey);
  const engineAt = (address: string): ApiEngine => new ApiEngine("remote", new Api({ url: address, apiKey }));
  const findings = await checkDeployment(engineAt(functionUrl), (since) => whyNoDriver(who, app.name, name, since));
  report(io, findings, "internal");
  if (url === functionUrl) return;
  const problem = await engineAt(url)
    .api.request("GET", "/v1/me")
    .then(() => undefined, messageOf);
  const text = problem
    ? `${url} does not answer yet. ${problem} Check it later with stepwell doctor --url.`
    : `${url} works.`;
  report(io, [{ state: problem ? "unknown" : "ok", text }], "internal");
}

/** Nothing in the account changes until the project, the credentials, the secrets and the account have been checked. */
export async function deploy(io: Io, flags: DeployFlags): Promise<void> {
  const { cwd } = io;
  const stage = await openStage(cwd, flags);
  const sst = findSst(cwd);
  const plan = await planDeploy(cwd, stage, flags);
  note(io, `${flags.dryRun ? "Trying out a deploy of" : "Deploying"} ${describeStage(stage)}.`);
  if (plan.isFirst) note(io, "The stage is new in this account and region, so all of it is created.", "yellow");
  const { findings = [], concurrency } = flags.check ? await checkAccount(stage.who) : {};
  report(io, findings, "invalid");
  const env = {
    ...stage.env,
    STEPWELL_SECRETS_REVISION: plan.revision,
    STEPWELL_ACCOUNT_CONCURRENCY: concurrency?.toString(),
  };

  if (flags.dryRun) {
    describeSecrets(io, stage, plan, false, flags.secret);
    if (!plan.isFirst) await runSst(sst, cwd, "diff", stage.name, env);
    return note(io, "Nothing was changed.");
  }

  env.STEPWELL_SECRETS_REVISION = await storeSecrets(stage.ssm, plan);
  describeSecrets(io, stage, plan, true, flags.secret);
  await runSst(sst, cwd, "deploy", stage.name, env).catch((error: unknown) => {
    if (plan.replaced.length) note(io, "The changed secrets stay stored, and new instances will read them.", "yellow");
    throw error;
  });
  const outputs = await readOutputs(cwd);
  if (outputs.url) io.stdout.write(`${outputs.url}\n`);
  else note(io, "sst.config.ts gave no `url`. Return what stepwell() gives from run() to have it printed and checked.");
  const { region, profile } = stage.who;
  const where = `--region ${region}${profile ? ` --profile ${profile}` : ""} --name ${secretPaths(stage.root).adminKey}`;
  note(
    io,
    `To get the admin key:\n  aws ssm get-parameter ${where} --with-decryption --query Parameter.Value --output text`,
  );
  if (flags.check && outputs.url) await checkAfter(io, stage, outputs);
}
