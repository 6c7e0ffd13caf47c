import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useTitle } from "../browser.ts";
import { Dialog, Field, type Fields, Opener } from "../parts/dialog.tsx";
import { Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { linkTo, type Query } from "../place.ts";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";
import { NewKey } from "./new-key.tsx";
import { DollarsField, microUsdOf } from "./terms.tsx";

type Made = { id: string; apiKey: string };

const COLUMNS: Column<string>[] = [
  { title: "Tenant", kind: "prose", cell: (tenant) => <a href={linkTo("account", { tenant })}>{tenant}</a> },
  { title: "Runs", cell: (tenant) => <a href={linkTo("runs", { tenant })}>Its runs</a> },
  { title: "Usage", cell: (tenant) => <a href={linkTo("usage", { tenant })}>Its usage</a> },
];

function CreateDialog({ onMade, onClose }: { onMade(made: Made): void; onClose(): void }): JSX.Element {
  const { api } = useSession();
  async function create({ id = "", dollars }: Fields): Promise<void> {
    const body = { id: id.trim(), creditMicroUsd: dollars ? microUsdOf(dollars) : undefined };
    onMade(await api.request("POST", "/v1/tenants", { body }));
  }
  return (
    <Dialog title="Create a tenant" confirm="Create the tenant" onSubmit={create} onClose={onClose}>
      <Field label="Id">
        <input name="id" required />
      </Field>
      <DollarsField label="Prepaid credit" hint="in dollars. Without it, the tenant is billed afterwards" />
    </Dialog>
  );
}

export function TenantsPage({ query: { after } }: { query: Query }): JSX.Element {
  const [made, setMade] = useState<Made>();
  const resource = useResource<{ tenants: { id: string }[]; next?: string }>("/v1/tenants", {
    query: { after },
    everyMs: 15_000,
  });
  useTitle("Tenants");
  return (
    <>
      <header class="heading">
        <h1>Tenants</h1>
        {resource.data && (
          <div class="actions">
            <Opener label="Create a tenant">{(onClose) => <CreateDialog onMade={setMade} onClose={onClose} />}</Opener>
          </div>
        )}
      </header>
      {made && <NewKey apiKey={made.apiKey} owner={made.id} />}
      <Loaded from={resource}>
        {({ tenants, next }) => (
          <>
            <Table
              label="Tenants"
              rows={[...new Set([...(after ? [] : ["default"]), ...tenants.map(({ id }) => id)])]}
              columns={COLUMNS}
              keyOf={(id) => id}
            />
            <Pager after={after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
