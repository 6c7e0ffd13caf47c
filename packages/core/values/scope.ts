import { own } from "./json.ts";
import type { Ref, Slot, Values } from "./slots.ts";

/**
 * Variables by lower-cased name. The latest writes are in `vars`. When those outgrow their share of the record they
 * move to the log as a layer, and layers of like size merge, so n variables take about log n references.
 */
export type Scope = { vars?: Record<string, Slot>; layers?: { ref: Ref; count: number }[] };

type Slots = Record<string, Slot>;

const RECORD_SHARE_BYTES = 512;

/** `scopes` lists the innermost first. */
export function findSlot(values: Values, scopes: Scope[], name: string): Slot | undefined {
  for (const { vars, layers = [] } of scopes) {
    const recent = own(vars, name);
    if (recent) return recent;
    for (const { ref } of layers) {
      const older = own(values.load<Slots>(ref), name);
      if (older) return older;
    }
  }
  return undefined;
}

export const allSlots = (values: Values, scopes: Scope[]): Slots =>
  Object.assign(
    {},
    ...scopes.flatMap(({ vars, layers = [] }) => [vars, ...layers.map(({ ref }) => values.load<Slots>(ref))]).reverse(),
  );

export function setSlots(values: Values, scope: Scope, slots: Slots): void {
  scope.vars = { ...scope.vars, ...slots };
  if (JSON.stringify(scope.vars).length <= RECORD_SHARE_BYTES) return;
  let merged = scope.vars;
  const layers = [...(scope.layers ?? [])];
  for (let top = layers[0]; top && top.count <= 2 * Object.keys(merged).length; top = layers[0]) {
    merged = { ...values.load<Slots>(top.ref), ...merged };
    layers.shift();
  }
  scope.layers = [{ ref: values.store(merged), count: Object.keys(merged).length }, ...layers];
  delete scope.vars;
}
