import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type Json, parseValue } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { useSession } from "../session.ts";

function dataOf({ data = "" }: Fields): Json | undefined {
  const value = data ? parseValue(data) : undefined;
  if (value === undefined && /^\s*[[{]/.test(data))
    throw new Error("The data begins as JSON does, and is not JSON. Correct it.");
  return value ?? (data || undefined);
}

const DataField = (): JSX.Element => (
  <Field label="Data" hint="text or JSON, optional">
    <textarea name="data" rows={3} />
  </Field>
);

const signalsOf = ({ waits }: RunView): string[] => [...new Set(waits.flatMap(({ signal = [] }) => signal))];

export function SignalDialog({ run: latest, onClose }: { run: RunView; onClose(): void }): JSX.Element {
  const { api } = useSession();
  const [run] = useState(latest);
  const path = route`/v1/runs/${run.runId}`;
  async function send(fields: Fields, headers: Fields): Promise<void> {
    const { name = "" } = fields;
    const waitsFor = ({ waits }: RunView): string =>
      JSON.stringify(waits.filter(({ signal }) => [signal].flat().includes(name)));
    // The server would keep it for the run's next wait.
    if (waitsFor(await api.request("GET", path)) !== waitsFor(run))
      throw new Error(`The wait for ${name} has ended since you opened this, so nothing was sent.`);
    await api.request("POST", path + route`/signals/${name}`, { headers, body: { data: dataOf(fields) } });
  }
  return (
    <Dialog title="Send a signal to this run" confirm="Send the signal" onSubmit={send} onClose={onClose}>
      <Field label="Signal">
        <select name="name">
          {signalsOf(run).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </Field>
      <DataField />
    </Dialog>
  );
}

export function BroadcastDialog({ onClose }: { onClose(): void }): JSX.Element {
  const { api } = useSession();
  const send = async (fields: Fields, headers: Fields): Promise<unknown> => {
    const body = { name: fields.name?.trim(), key: fields.key?.trim() || undefined, data: dataOf(fields) };
    return api.request("POST", "/v1/signals", { headers, body });
  };
  return (
    <Dialog title="Send a signal" confirm="Send the signal" onSubmit={send} onClose={onClose}>
      <p class="muted">It reaches every run that waits, or will wait, for this name and key.</p>
      <div class="pair">
        <Field label="Name">
          <input name="name" required />
        </Field>
        <Field label="Key" hint="optional">
          <input name="key" />
        </Field>
      </div>
      <DataField />
    </Dialog>
  );
}
