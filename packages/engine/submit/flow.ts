import type { RunFlow } from "../../core/schema/flow.ts";
import { MAX_PRIORITY } from "../../core/schema/flow.ts";
import type { Manifest } from "../../core/schema/manifest.ts";
import type { Overrides } from "../../core/schema/request.ts";
import { invalid, messageOf } from "../../core/values/errors.ts";
import { parseExpression } from "../../core/values/expression.ts";
import { descend } from "../../core/values/paths.ts";
import { msOf } from "../../core/values/time.ts";
import { digest } from "../host/ids.ts";

const SHOWN_OF_KEY = 200;

/** Works out a manifest's flow for one run. `inherited` are the queues in which its ancestors have their places. */
export function flowFor(
  tenant: string,
  manifest: Manifest,
  given: Overrides,
  inherited?: string[],
): RunFlow | undefined {
  const { flow, id: agent, variables: declared = [] } = manifest;
  if (!flow) return inherited?.length ? { inherited } : undefined;
  const values = new Map([...declared, ...given].map(({ key, value }) => [key.toLowerCase(), value]));
  const refuse = (path: string[], message: string): never => {
    throw invalid("VARIABLES_INVALID", [{ path: ["manifest", "flow", ...path], message }]);
  };
  const evaluate = (source: string, path: string[]): unknown => {
    try {
      return parseExpression(source).evaluate(([root = "", ...rest], exact) =>
        descend(values.get(root.toLowerCase()), rest, exact),
      );
    } catch (error) {
      return refuse(path, `${source} cannot be worked out (${messageOf(error)}). Make it simpler`);
    }
  };
  const shown = (value: unknown): string => JSON.stringify(value)?.slice(0, 80) ?? "nothing";

  const queueOf = (
    kind: string,
    source: string | undefined,
  ): { name: string; label: { agent?: string; key?: string } } => {
    const value = source === undefined ? undefined : evaluate(source, [kind, "key"]);
    const isKey = typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
    if (source !== undefined && !isKey)
      refuse(
        [kind, "key"],
        `${source} gives ${shown(value)} for this run. Give variables from which it makes a text or a number`,
      );
    const key = source === undefined ? undefined : String(value);
    // A manifest with no id shares its limits with those that are the same.
    const name = `${kind}/${digest(tenant, agent ?? JSON.stringify(manifest), key ?? "")}`;
    return { name, label: { agent, key: key?.slice(0, SHOWN_OF_KEY).toWellFormed() } };
  };

  const { concurrency, throttle, debounce } = flow;
  const priority = typeof flow.priority === "string" ? evaluate(flow.priority, ["priority"]) : (flow.priority ?? 0);
  if (typeof priority !== "number" || Number.isNaN(priority))
    return refuse(
      ["priority"],
      `${flow.priority} gives ${shown(priority)} for this run. Give variables from which it makes a number`,
    );
  const limited = concurrency && {
    ...queueOf("concurrency", concurrency.key),
    places: concurrency.limit,
    whenFull: concurrency.whenFull === "queue" ? undefined : concurrency.whenFull,
    releaseWhileWaiting: concurrency.releaseWhileWaiting,
  };
  return {
    inherited,
    priority: Math.max(-MAX_PRIORITY, Math.min(Math.round(priority), MAX_PRIORITY)) || undefined,
    concurrency: limited && !inherited?.includes(limited.name) ? limited : undefined,
    throttle: throttle && {
      ...queueOf("throttle", throttle.key),
      rate: { requests: throttle.limit, perMs: msOf(throttle.per) ?? 0 },
    },
    debounce: debounce && {
      name: queueOf("debounce", debounce.key).name,
      periodMs: msOf(debounce.period) ?? 0,
      maxWaitMs: msOf(debounce.maxWait),
    },
  };
}

/** What a run's sub-runs need not wait for. */
export const handedDown = ({ inherited = [], concurrency }: RunFlow = {}): string[] | undefined =>
  concurrency ? [...inherited, concurrency.name] : inherited.length ? inherited : undefined;
