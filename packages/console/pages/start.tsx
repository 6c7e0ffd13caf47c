import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Variable } from "../../core/schema/manifest.ts";
import { asText } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { Select } from "../parts/choice.tsx";
import { Dialog, Field, type Fields } from "../parts/dialog.tsx";
import { Loaded } from "../parts/states.tsx";
import { go, runLink } from "../place.ts";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";
import { type Agent, fieldOf, isGoal, startRequest } from "./start-request.ts";

export function StartDialog({ onClose }: { onClose(): void }): JSX.Element {
  const { api } = useSession();
  const resource = useResource<{ agents: Agent[] }>("/v1/agents");
  const [chosen, setChosen] = useState<string>();
  const agent = resource.data?.agents.find(({ id }) => id === (chosen ?? id));
  async function start(fields: Fields, headers: Fields): Promise<void> {
    const body = startRequest(agent as Agent, fields);
    go(runLink((await api.request<RunView>("POST", "/v1/runs", { body, headers })).runId));
  }

  return (
    <Dialog title="Start a run" confirm="Start" disabled={!agent} onSubmit={start} onClose={onClose}>
      <Loaded from={resource}>
        {({ agents }) =>
          agent ? (
            <>
              <Field label="Agent">
                <Select
                  label="Agent"
                  value={agent.id}
                  options={agents.map(({ id }) => [id, id])}
                  onChange={setChosen}
                />
                <small>{agent.description}</small>
              </Field>
              <input type="hidden" name="agent" value={agent.id} />
              <AgentFields key={agent.id} agent={agent} focus={chosen === undefined} />
            </>
          ) : (
            <p>
              This server has no agents. Put a manifest in the project's <code>agents</code> folder.
            </p>
          )
        }
      </Loaded>
    </Dialog>
  );
}

function AgentFields({ agent: { variables, takesGoal }, focus }: { agent: Agent; focus: boolean }): JSX.Element {
  const group = useRef<HTMLDivElement>(null);
  const goal = variables.find(isGoal);
  useEffect(() => {
    if (focus) group.current?.querySelector<HTMLElement>("textarea, input")?.focus();
  }, []);
  return (
    <div class="fields" ref={group}>
      {(takesGoal || goal) && (
        <Field label="Goal" hint={goal?.description}>
          <textarea name="goal" rows={3} required={goal?.requiresOverride} placeholder={asText(goal?.value)} />
        </Field>
      )}
      {variables.map((variable) => !isGoal(variable) && <VariableField key={variable.key} variable={variable} />)}
      <div class="pair">
        <Field label="Model" hint="optional">
          <input name="model" placeholder="provider/model" />
        </Field>
        <Field label="Token budget" hint="optional">
          <input name="tokens" type="number" min="1" />
        </Field>
      </div>
    </div>
  );
}

function VariableField({ variable }: { variable: Variable }): JSX.Element {
  const { key, type, value, description, requiresOverride: required } = variable;
  const shared = { name: fieldOf(variable), required };
  const placeholder = required ? undefined : asText(value);
  return (
    <Field label={key} hint={[type, description].filter(Boolean).join(" · ")}>
      {type === "boolean" ? (
        <select {...shared}>
          <option value="">{placeholder && `${placeholder} (default)`}</option>
          <option>true</option>
          <option>false</option>
        </select>
      ) : type === "number" ? (
        <input {...shared} placeholder={placeholder} type="number" step="any" />
      ) : (
        <textarea {...shared} placeholder={placeholder} rows={type === "string" ? 1 : 3} />
      )}
    </Field>
  );
}
