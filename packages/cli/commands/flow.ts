import { text } from "node:stream/consumers";
import { StepwellError } from "../../core/values/errors.ts";
import type { TenantLimits } from "../../engine/billing/terms.ts";
import { route } from "../../sdk/engines/api.ts";
import type { TargetFlags } from "../flags.ts";
import { printList } from "../lists.ts";
import { withEngine } from "../target.ts";
import { type Io, inert, note, printJson } from "../terminal.ts";

export const listQueues = (io: Io, flags: TargetFlags & { all?: boolean }): Promise<void> =>
  withEngine(io, flags, async ({ queues }) => {
    printList(io, flags, "queues", await queues.list({ all: flags.all }), (queue) => ({
      ...(flags.all && { tenant: queue.tenant }),
      kind: queue.kind,
      of: queue.agent ?? queue.schedule ?? [queue.provider, queue.model].filter(Boolean).join("/"),
      key: queue.key,
      waiting: queue.length,
      since: queue.oldestAt,
      oldest: queue.oldestRunId,
    }));
  });

export const listProviderKeys = (io: Io, flags: TargetFlags): Promise<void> =>
  withEngine(io, flags, async ({ providerKeys }) => {
    printList(io, flags, "provider keys", await providerKeys.list(), ({ provider, updatedAt }) => ({
      provider,
      updated: updatedAt,
    }));
  });

/** The key comes on stdin, so that it is in no shell history or list of processes. */
export async function setProviderKey(io: Io, flags: TargetFlags, provider: string): Promise<void> {
  const apiKey = io.stdin.isTTY ? "" : (await text(io.stdin)).trim();
  if (!apiKey) {
    const message = `Give the key on stdin: printenv MY_KEY | stepwell provider-keys set ${provider}`;
    throw new StepwellError("invalid", "REQUEST_INVALID", message);
  }
  await withEngine(io, { ...flags, creates: true }, ({ providerKeys }) => providerKeys.put(provider, apiKey));
  note(io, `New runs call ${provider} with this key.`);
}

export const deleteProviderKey = (io: Io, flags: TargetFlags, provider: string): Promise<void> =>
  withEngine(io, flags, async ({ providerKeys }) => {
    await providerKeys.delete(provider);
    note(io, `Runs call ${provider} with the host's key.`);
  });

type LimitFlags = TargetFlags & { concurrentRuns?: number | "none"; monthlyModelCostUsd?: number | "none" };

export const limitTenant = (io: Io, flags: LimitFlags, id: string): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const names = (["concurrentRuns", "monthlyModelCostUsd"] as const).filter((name) => flags[name] !== undefined);
    const limits = Object.fromEntries(names.map((name) => [name, flags[name] === "none" ? null : flags[name]]));
    const [method, body] = names.length ? ["PATCH", { limits }] : ["GET"];
    const tenant = await api.request<{ limits?: TenantLimits }>(method, route`/v1/tenants/${id}`, { body });
    if (flags.format === "json") return printJson(io, tenant);
    const { concurrentRuns = "no limit", monthlyModelCostUsd: cost } = tenant.limits ?? {};
    io.stdout.write(
      inert(`${id}: runs at once: ${concurrentRuns}. Model cost a month: ${cost ? `$${cost}` : "no limit"}.\n`),
    );
  });
