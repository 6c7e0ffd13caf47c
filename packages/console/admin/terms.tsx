import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { TenantLimits } from "../../engine/billing/terms.ts";
import { route } from "../../sdk/engines/api.ts";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { useSession } from "../session.ts";

export type Terms = { id: string; tools?: string[]; limits?: TenantLimits; stripeCustomerId?: string };

export const microUsdOf = (dollars: string): number => Math.round(Number(dollars) * 1e6);

export const DollarsField = (props: { label: string; hint: string; required?: boolean }): JSX.Element => (
  <Field label={props.label} hint={props.hint}>
    <input name="dollars" type="number" min="0" step="0.000001" required={props.required} />
  </Field>
);

export function CreditDialog({ isPrepaid, onClose }: { isPrepaid: boolean; onClose(): void }): JSX.Element {
  const { api, tenant } = useSession();
  const add = ({ dollars = "" }: Fields, headers: Fields): Promise<unknown> =>
    api.request("POST", route`/v1/tenants/${tenant}/credits`, { headers, body: { microUsd: microUsdOf(dollars) } });
  return (
    <Dialog title={`Add credit to ${tenant}`} confirm="Add the credit" onSubmit={add} onClose={onClose}>
      <DollarsField label="Amount" hint="in dollars" required />
      <p class={isPrepaid ? "muted" : "notice waiting"}>
        {isPrepaid
          ? "Runs that are out of credit go on by themselves."
          : "This makes the tenant prepaid for good: its runs will stop whenever the credit is spent."}
      </p>
    </Dialog>
  );
}

type Props = { terms: Terms; onClose(): void };

/** Only a limit that was edited is sent, so a colleague's change to the other one stands. */
export function LimitsDialog({ terms, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const [{ id, limits = {}, stripeCustomerId = "" }] = useState(terms);
  function save({ customer = "", ...fields }: Fields): Promise<unknown> {
    const edited = Object.entries(fields).filter(
      ([name, text]) => text !== String(limits[name as keyof TenantLimits] ?? ""),
    );
    const body = {
      limits: Object.fromEntries(edited.map(([name, text]) => [name, text ? Number(text) : null])),
      stripeCustomerId: customer === stripeCustomerId ? undefined : customer.trim(),
    };
    return api.request("PATCH", route`/v1/tenants/${id}`, { body });
  }
  return (
    <Dialog title={`Limits and billing of ${id}`} confirm="Save" onSubmit={save} onClose={onClose}>
      <Field label="Runs at once" hint="empty for no limit">
        <input name="concurrentRuns" type="number" min="1" max="1000" defaultValue={limits.concurrentRuns} />
      </Field>
      <Field label="Model cost a month" hint="in dollars, empty for no limit">
        <input name="monthlyModelCostUsd" type="number" min="0" step="any" defaultValue={limits.monthlyModelCostUsd} />
      </Field>
      <Field label="Stripe customer" hint="whose meter its steps are sent to">
        <input name="customer" defaultValue={stripeCustomerId} required={!!stripeCustomerId} />
      </Field>
    </Dialog>
  );
}

/** What was added and removed is applied to the list as it is now, so a grant that a colleague has taken back stays so. */
export function GrantsDialog({ terms, onClose }: Props): JSX.Element {
  const { api } = useSession();
  const [{ id, tools: before = [] }] = useState(terms);
  async function save({ tools = "" }: Fields): Promise<void> {
    const path = route`/v1/tenants/${id}`;
    const typed = tools.split(/[\s,]+/).filter(Boolean);
    const { tools: now = [] } = await api.request<Terms>("GET", path);
    const kept = now.filter((name) => typed.includes(name) || !before.includes(name));
    const added = typed.filter((name) => !before.includes(name));
    await api.request("PATCH", path, { body: { tools: [...new Set([...kept, ...added])] } });
  }
  return (
    <Dialog title={`Grants of ${id}`} confirm="Save" onSubmit={save} onClose={onClose}>
      <Field label="Tools, patterns and connections" hint="one on each line">
        <textarea name="tools" rows={6} defaultValue={before.join("\n")} />
      </Field>
      <p class="muted">The tenant's own manifests may name only these. Runs that have begun go on.</p>
    </Dialog>
  );
}
