import { suggest } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { StatementRow, UsageView } from "../../engine/billing/statements.ts";
import type { KeyView } from "../../engine/tenants/keys.ts";
import { route } from "../../sdk/engines/api.ts";
import { amount, type TargetFlags } from "../flags.ts";
import { printList, take } from "../lists.ts";
import { withEngine } from "../target.ts";
import { dollars, type Io, inert, note, plural, printJson } from "../terminal.ts";

const microUsd = (usd: number): number => Math.round(usd * 1e6);

interface UsageFlags extends TargetFlags {
  by: "day" | "agent" | "run";
  from?: string;
  to?: string;
}

export const usage = (io: Io, flags: UsageFlags): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const { by, from, to, format } = flags;
    if (format === "csv") {
      const response = await api.send("GET", "/v1/usage/statement", { query: { by, from, to, format } });
      return void io.stdout.write(inert(await response.text()));
    }
    const total = await api.request<UsageView>("GET", "/v1/usage");
    const { rows } = await api.request<{ rows: StatementRow[] }>("GET", "/v1/usage/statement", {
      query: { by, from, to },
    });
    if (format === "json") return printJson(io, { ...total, rows });
    printList(io, flags, "charges", rows, (row) => ({
      [by]: row[by === "run" ? "runId" : by],
      steps: row.steps,
      tokens: row.totalTokens,
      "model cost": dollars(row.modelCostMicroUsd),
      charged: dollars(row.chargedMicroUsd),
    }));
    const balance = total.balanceMicroUsd === undefined ? "" : `, ${dollars(total.balanceMicroUsd)} of credit left`;
    io.stdout.write(
      `\n${total.tenant}, all time: ${plural(total.steps, "step")}, ${dollars(total.chargedMicroUsd)}${balance}\n`,
    );
    const { steps, problem = "", setAsideSteps, setAside = [], more } = total.unexported ?? {};
    const count = (some: number): string => `${more ? "at least " : ""}${plural(some, "step")}`;
    const notes = [
      ...(steps ? [`Not yet sent to Stripe: ${count(steps)}. ${problem}`] : []),
      ...(setAsideSteps ? [`Set aside: ${count(setAsideSteps)}.`] : []),
      ...setAside.map(({ runId, steps, reason }) => `  ${runId}, ${plural(steps, "step")}: ${reason}`),
    ];
    for (const note of notes) io.stdout.write(`${inert(note.trimEnd())}\n`);
  });

/** The key alone goes to stdout, so that a script can capture it. */
function printKey(io: Io, { format }: TargetFlags, created: { id: string; apiKey: string }, what: string): void {
  note(io, `Created the ${what} ${created.id}. Keep the key: it is not shown again.`);
  if (format === "json") printJson(io, created);
  else io.stdout.write(`${created.apiKey}\n`);
}

export const listKeys = (io: Io, flags: TargetFlags): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const keys = await take(api.list<KeyView>("/v1/keys", "keys"));
    printList(io, flags, "keys", keys, ({ id, name, scope, createdAt }) => ({ id, name, scope, created: createdAt }));
  });

export const createKey = (io: Io, flags: TargetFlags & { name?: string; readOnly?: boolean }): Promise<void> =>
  withEngine(io, { ...flags, creates: true }, async ({ api }) => {
    const body = { name: flags.name, scope: flags.readOnly ? "read" : "full" };
    printKey(io, flags, await api.request("POST", "/v1/keys", { body }), "key");
  });

export const revokeKey = (io: Io, flags: TargetFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    await api.request("DELETE", route`/v1/keys/${id}`);
    note(io, `Revoked ${id}.`);
  });

export const listTenants = (io: Io, flags: TargetFlags): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    printList(io, flags, "tenants", await take(api.list<{ id: string }>("/v1/tenants", "tenants")), ({ id }) => ({
      id,
    }));
  });

export const createTenant = (
  io: Io,
  flags: TargetFlags & { credit?: number; stripeCustomer?: string },
  id: string,
): Promise<void> =>
  withEngine(io, { ...flags, creates: true }, async ({ api }) => {
    const creditMicroUsd = flags.credit === undefined ? undefined : microUsd(flags.credit);
    const body = { id, creditMicroUsd, stripeCustomerId: flags.stripeCustomer };
    printKey(io, flags, await api.request("POST", "/v1/tenants", { body }), "tenant");
  });

/** `change` gives the tenant's new grants, or nothing to leave them as they are. */
const changeGrants = (
  io: Io,
  flags: TargetFlags,
  id: string,
  change: (tools: string[]) => string[] | undefined,
): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const path = route`/v1/tenants/${id}`;
    const before = await api.request<{ tools: string[] }>("GET", path);
    const tools = change(before.tools);
    const tenant = tools ? await api.request<typeof before>("PATCH", path, { body: { tools } }) : before;
    if (flags.format === "json") printJson(io, tenant);
    else
      io.stdout.write(
        inert(`${id} may use ${tenant.tools.join(", ") || "none of the host's tools"} in what it sends.\n`),
      );
  });

export const grant = (io: Io, flags: TargetFlags, id: string, added: string[]): Promise<void> =>
  changeGrants(io, flags, id, (tools) => (added.length ? [...new Set([...tools, ...added])] : undefined));

export const revoke = (io: Io, flags: TargetFlags, id: string, removed: string[]): Promise<void> =>
  changeGrants(io, flags, id, (tools) => {
    const stray = removed.find((pattern) => !tools.includes(pattern));
    if (stray === undefined) return tools.filter((pattern) => !removed.includes(pattern));
    throw new StepwellError("invalid", "GRANT_NOT_FOUND", `${id} has no grant "${stray}". ${suggest(stray, tools)}`);
  });

export function addCredit(
  io: Io,
  flags: TargetFlags & { idempotencyKey?: string },
  id: string,
  usd: string,
): Promise<void> {
  const request = { body: { microUsd: microUsd(amount(usd)) }, headers: { "idempotency-key": flags.idempotencyKey } };
  return withEngine(io, flags, async ({ api }) => {
    const account = await api.request<{ balanceMicroUsd: number }>("POST", route`/v1/tenants/${id}/credits`, request);
    if (flags.format === "json") printJson(io, account);
    else io.stdout.write(`${id} has ${dollars(account.balanceMicroUsd)} of credit.\n`);
  });
}
