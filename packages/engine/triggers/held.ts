import { randomInt } from "node:crypto";
import { messageOf } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { pad, randomId } from "../host/ids.ts";
import type { Item, Key, Write } from "../host/ports.ts";
import { scan, writeUntilTaken } from "../store/documents.ts";
import { partMissing } from "../store/log-items.ts";
import type { Result } from "./act.ts";
import { act, type Verified } from "./act.ts";
import { LOG_LIFE_MS, noteDelivery, tenantOf } from "./deliveries.ts";

/*
 * GitHub never sends a delivery twice by itself. So one that cannot start, for a fault of the host's, is kept and
 * started once that is mended. A trigger has a row for each, oldest first, and one marker that is due while any is left.
 */

const markerKey = (trigger: string): Key => ({ pk: `holding#${trigger}`, sk: "holding" });
const rowsOf = (trigger: string): string => `held#${trigger}`;

/** The version is random, so that a sweep which has found no row left cannot remove the marker of a new one. */
const marker = (trigger: string, dueAt: number): { put: Item } => ({
  put: { ...markerKey(trigger), data: "{}", version: randomInt(1, 2 ** 47), dueAt },
});

type Row = { at: number; folder: string };

const FIRST_TRY_MS = 2000;
const LAST_TRY_MS = 60_000;
/** One call starts runs for this long, and leaves the rest to the next sweep. */
const RELEASE_MS = 2000;

export async function hold(engine: Engine, trigger: string, delivery: Verified): Promise<void> {
  const { blobs, clock } = engine;

  const [at, id] = [clock.now(), randomId()];
  const row: Row = { at, folder: `held/${id}` };
  await blobs.put(`${row.folder}/json`, Buffer.from(JSON.stringify(delivery)));
  const writes: Write[] = [
    { put: { pk: rowsOf(trigger), sk: `${pad(at, 14)}#${id}`, data: JSON.stringify(row), version: 1 } },
    marker(trigger, at + FIRST_TRY_MS),
  ];
  await writeUntilTaken(engine, writes);
}

/** Gives why the delivery must go on waiting, if it must. */
async function release(engine: Engine, name: string, { at, folder }: Row): Promise<string | undefined> {
  const trigger = own(engine.host.config.triggers, name);
  if (!trigger) return engine.clock.now() - at < LOG_LIFE_MS ? "The config no longer has this trigger." : undefined;
  const bytes = await engine.blobs.get(`${folder}/json`);
  const delivery = bytes && (JSON.parse(new TextDecoder().decode(bytes)) as Verified);
  const about = { event: delivery?.event, deliveryId: delivery?.ids[0] };
  const results: Result[] = delivery
    ? await act(engine, name, trigger, { ...delivery, isHeld: true })
    : [{ outcome: "failed", reason: partMissing(`The held delivery ${folder}`).message }];
  const held = results.find(({ outcome }) => outcome === "held");
  if (held) return held.reason;
  for (const { error: _, ...result } of results) await noteDelivery(engine, name, { ...about, ...result });
  return undefined;
}

/** Starts the runs of a trigger's held deliveries, in order, as far as that has become possible. */
export async function releaseHeld(engine: Engine, trigger: string): Promise<void> {
  const { table, blobs, clock } = engine;
  const began = clock.now();
  const seen = await table.get(markerKey(trigger));
  if (!seen) return;
  for await (const { pk, sk, data } of scan(table, { pk: rowsOf(trigger) })) {
    if (clock.now() - began > RELEASE_MS) return;
    const row = JSON.parse(data) as Row;
    const problem = await release(engine, trigger, row);
    if (problem) {
      const gapMs = Math.min(Math.max(FIRST_TRY_MS, (clock.now() - row.at) / 10), LAST_TRY_MS);
      if (gapMs === LAST_TRY_MS)
        engine.log("error", "A trigger's deliveries are still held.", { trigger, error: problem });
      return void (await table.write([marker(trigger, Math.ceil(clock.now() + gapMs))]));
    }
    if (!(await table.write([{ delete: { pk, sk } }]))) return;
    await blobs.clear(row.folder);
  }
  await table.write([{ delete: markerKey(trigger), ifVersion: seen.version }]);
}

/** A tenant has just been created. What goes wrong here is left to the sweeper. */
export async function releaseFor(engine: Engine, tenant: string): Promise<void> {
  for (const [name, trigger] of Object.entries(engine.host.config.triggers ?? {})) {
    if (tenantOf(trigger) !== tenant) continue;
    await releaseHeld(engine, name).catch((error: unknown) => {
      engine.log("warn", "Held deliveries were not started. The sweeper will start them.", {
        trigger: name,
        error: messageOf(error),
      });
    });
  }
}
