import type { JSX } from "preact";
import type { UsageView } from "../../engine/billing/statements.ts";
import { useTitle } from "../browser.ts";
import { count, money } from "../format.ts";
import { Opener } from "../parts/dialog.tsx";
import { Stat } from "../parts/figures.tsx";
import { Loaded, ReadProblem } from "../parts/states.tsx";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";
import { Keys } from "./keys.tsx";
import { CreditDialog, GrantsDialog, LimitsDialog, type Terms } from "./terms.tsx";

function Figures({ usage, terms }: { usage: UsageView; terms?: Terms }): JSX.Element {
  const { balanceMicroUsd: balance, reservedMicroUsd: reserved, limits = {}, monthModelCostMicroUsd: used } = usage;
  return (
    <dl class="card stats">
      <Stat label="Credit" detail={!!reserved && `${money(reserved)} reserved`}>
        {balance === undefined ? "Billed afterwards" : money(balance)}
      </Stat>
      <Stat label="Runs at once">{limits.concurrentRuns ? count(limits.concurrentRuns) : "No limit"}</Stat>
      <Stat label="Model cost a month" detail={used !== undefined && `${money(used)} used`}>
        {limits.monthlyModelCostUsd ? money(limits.monthlyModelCostUsd * 1e6) : "No limit"}
      </Stat>
      {terms?.stripeCustomerId && <Stat label="Stripe customer">{terms.stripeCustomerId}</Stat>}
    </dl>
  );
}

/** A tenant sees its own terms, and only the admin changes them. */
export function AccountPage(): JSX.Element {
  const { tenant, scope } = useSession();
  const usage = useResource<UsageView>("/v1/usage", { everyMs: 10_000 });
  const path = scope === "admin" ? `/v1/tenants/${encodeURIComponent(tenant)}` : undefined;
  const { data: terms, error } = useResource<Terms>(path, { everyMs: 10_000 });
  useTitle("Account");
  return (
    <>
      <header class="heading">
        <h1>Account of {tenant}</h1>
        {terms && usage.data && (
          <div class="actions">
            <Opener label="Add credit">
              {(onClose) => <CreditDialog isPrepaid={usage.data?.balanceMicroUsd !== undefined} onClose={onClose} />}
            </Opener>
            <Opener label="Change limits">{(onClose) => <LimitsDialog {...{ terms, onClose }} />}</Opener>
            <Opener label="Change grants">{(onClose) => <GrantsDialog {...{ terms, onClose }} />}</Opener>
          </div>
        )}
      </header>
      {!usage.error && <ReadProblem error={error} />}
      <Loaded from={usage}>
        {(usage) => (
          <>
            <Figures {...{ usage, terms }} />
            {terms && (
              <section class="card panel" aria-label="Grants">
                <h2>Grants</h2>
                <p class="text">
                  {terms.tools?.join(", ") || "None. It can run the deployed agents, with their tools."}
                </p>
              </section>
            )}
            <Keys />
          </>
        )}
      </Loaded>
    </>
  );
}
