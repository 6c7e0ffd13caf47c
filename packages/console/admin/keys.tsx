import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { KeyView } from "../../engine/tenants/keys.ts";
import { route } from "../../sdk/engines/api.ts";
import { Dialog, Field, type Fields, Opener } from "../parts/dialog.tsx";
import { Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";
import { NewKey } from "./new-key.tsx";

type Made = KeyView & { apiKey: string };

const COLUMNS: Column<KeyView>[] = [
  { title: "Name", kind: "prose", cell: ({ name }) => name ?? "Unnamed" },
  { title: "Id", cell: ({ id }) => <code class="muted">{id}</code> },
  { title: "May", cell: ({ scope }) => (scope === "read" ? "Read" : "Read and act") },
  { title: "Made", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
];

function CreateDialog({ onMade, onClose }: { onMade(made: Made): void; onClose(): void }): JSX.Element {
  const { api } = useSession();
  const create = async ({ name, scope }: Fields): Promise<void> =>
    onMade(await api.request("POST", "/v1/keys", { body: { name: name?.trim() || undefined, scope } }));
  return (
    <Dialog title="Make a key" confirm="Make the key" onSubmit={create} onClose={onClose}>
      <Field label="Name" hint="shown beside the decisions that it makes">
        <input name="name" />
      </Field>
      <Field label="May">
        <select name="scope">
          <option value="full">Read and act</option>
          <option value="read">Read</option>
        </select>
      </Field>
    </Dialog>
  );
}

function RevokeDialog({ target: { id, name }, onClose }: { target: KeyView; onClose(): void }): JSX.Element {
  const { api, keyId } = useSession();
  const revoke = (): Promise<unknown> => api.request("DELETE", route`/v1/keys/${id}`);
  return (
    <Dialog title={`Revoke ${name ?? id}?`} confirm="Revoke the key" danger onSubmit={revoke} onClose={onClose}>
      <p>Whatever uses it is refused within a second. {id === keyId && "You are signed in with it."}</p>
    </Dialog>
  );
}

export function Keys(): JSX.Element {
  const mayAct = useSession().scope !== "read";
  const [made, setMade] = useState<Made>();
  const [target, setTarget] = useState<KeyView>();
  const resource = useResource<{ keys: KeyView[] }>("/v1/keys", { everyMs: 10_000 });
  const revoking: Column<KeyView> = {
    title: "",
    cell: (key) => (
      <button type="button" class="link" onClick={() => setTarget(key)}>
        Revoke
      </button>
    ),
  };
  return (
    <>
      <header class="heading">
        <h2>Keys</h2>
        {mayAct && (
          <div class="actions">
            <Opener label="Make a key">{(onClose) => <CreateDialog onMade={setMade} onClose={onClose} />}</Opener>
          </div>
        )}
      </header>
      {made && <NewKey apiKey={made.apiKey} owner={made.name ?? made.id} />}
      {target && <RevokeDialog target={target} onClose={() => setTarget(undefined)} />}
      <Loaded from={resource}>
        {({ keys }) =>
          keys.length ? (
            <Table
              label="Keys"
              rows={keys}
              columns={mayAct ? [...COLUMNS, revoking] : COLUMNS}
              keyOf={({ id }) => id}
            />
          ) : (
            <Empty title="This tenant has no keys" />
          )
        }
      </Loaded>
    </>
  );
}
