import { LRUCache } from "lru-cache";
import type { Pinned } from "../../core/record/frames.ts";
import type { CalledStep } from "../../core/record/inputs.ts";
import type { Run } from "../../core/record/run.ts";
import { type Manifest, manifest as manifestSchema } from "../../core/schema/manifest.ts";
import { parseDocument } from "../../core/schema/parse.ts";
import type { Plan } from "../../core/schema/program.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import { type Issue, invalid, StepwellError } from "../../core/values/errors.ts";
import { canonical, type JsonObject } from "../../core/values/json.ts";
import { loadAccount, type TenantTerms } from "../billing/terms.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import { checkCalled } from "../submit/prepare.ts";
import { freeOfCost } from "../submit/submit.ts";
import { hostFor } from "../tenants/provider-keys.ts";
import type { Call } from "./execution.ts";

type Checked = { fields: JsonObject; pinned?: Pinned };

const EXPORT_IT = "An object too must be among those that the module exports";

/** The paths of a manifest of one step, as those of the call's own arguments. */
function throwInCall(error: unknown): never {
  const issues = error instanceof StepwellError && (error.details?.issues as Issue[] | undefined);
  if (!issues) throw error;
  const own = issues.map(({ path, message }) => {
    const at = path.indexOf("steps");
    const isMissing = /^(There is no agent|The host's module exports no tool)/.test(message);
    return {
      path: path[0] === "agents" ? path : path.slice(at < 0 ? 1 : at + 2).filter((key) => key !== "manifestRef"),
      message: isMissing ? `${message} ${EXPORT_IT}` : message.replace("on the manifest", "on the agent"),
    };
  });
  throw invalid("STEP_INVALID", own);
}

/** Gives what makes, of each call of one run's function, the checks that a manifest's step gets at submission. */
export function callChecker(engine: Engine, run: Run, { settings }: Plan): (call: Call) => Promise<CalledStep> {
  const known = new LRUCache<string, Checked>({ maxSize: 1_000_000, sizeCalculation: (_, key) => key.length });
  const { function: _, flow: __, ...agent } = settings.manifest;
  const { model, maxSteps } = settings.changes ?? {};
  const { costMicroUsd } = run.budget ?? {};
  let terms: TenantTerms | undefined;

  async function check({ id, type, described }: Call): Promise<Checked> {
    const { fields = {}, given = {}, agents = {} } = described ?? {};
    const variables = Object.keys(given).map((key) => ({ key, type: "json" }));
    const parse = (written: unknown): Manifest => parseDocument(manifestSchema, written, "STEP_INVALID");
    const manifest = parse({ ...agent, variables, steps: [{ ...fields, id, type }] });
    const request: RunRequest = {
      ...{ model, maxSteps, budget: costMicroUsd === undefined ? undefined : { maxCostUsd: costMicroUsd / 1e6 } },
      agents: Object.fromEntries(Object.entries(agents).map(([ref, one]) => [ref, parse(one)])),
    };
    if (type === "prompt" || type === "sub-run") terms ??= (await loadAccount(engine.table, run.tenant)).terms;
    const host = terms ? hostFor(engine, run.tenant, terms) : engine.host;
    const free = terms && freeOfCost(engine.host, run.tenant, terms);
    const { manifest: adapted, ...pinned } = await checkCalled(host, request, manifest, { freeOfCost: free });
    const { id: _id, type: _type, ...rest } = adapted.steps[0] as JsonObject;
    return { fields: rest, pinned: pinned.agents || pinned.profiles ? pinned : undefined };
  }

  return async (call) => {
    const { key: step, type, after, described } = call;
    const { fields = {}, given = {}, agents } = described ?? {};
    if (type === "run") return { step, fields, given, after };
    const name = JSON.stringify([type, fields, agents]);
    const checked: Checked = known.get(name) ?? (await check(call).catch(throwInCall));
    known.set(name, checked);
    return { step, ...checked, given, after, hash: digest(canonical([fields, given])).slice(0, 12) };
  };
}
