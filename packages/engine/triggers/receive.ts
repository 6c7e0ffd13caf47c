import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import { readSetting, type TriggerConfig } from "../host/config.ts";
import type { Engine } from "../host/engine.ts";
import type { Host } from "../host/host.ts";
import { patiently } from "../store/patience.ts";
import type { Delivery } from "./deliveries.ts";
import { noteDelivery, noteUnread } from "./deliveries.ts";
import { hold } from "./held.ts";
import { readDelivery, verifyDelivery } from "./sources.ts";
import { isHostFault, startRun, type Verified } from "./start.ts";

export type Incoming = { body: Uint8Array; headers: Record<string, string>; origin: string };

export const triggerNotFound = (name: string): StepwellError =>
  new StepwellError(
    "not_found",
    "TRIGGER_NOT_FOUND",
    `There is no trigger ${name}. Add it under triggers in the config.`,
  );

function authenticate(
  { env }: Host,
  name: string,
  { source, secret }: TriggerConfig,
  delivery: Omit<Parameters<typeof verifyDelivery>[1], "secrets">,
): void {
  const configured = [secret].flat();
  const live = configured.filter((one) => env[one.env]);
  const secrets = (live.length ? live : configured).map((one) =>
    readSetting(one, env, `the signing secret of the trigger ${name}`),
  );
  if (verifyDelivery(source, { ...delivery, secrets })) return;
  throw new StepwellError(
    "unauthorized",
    "SIGNATURE_INVALID",
    "The signature is wrong, missing or too old. Check that the sender and the trigger have the same secret.",
  );
}

async function startOrHold(
  engine: Engine,
  name: string,
  trigger: TriggerConfig,
  delivery: Verified,
): Promise<Omit<Delivery, "at">> {
  try {
    return await startRun(engine, name, trigger, delivery);
  } catch (error) {
    if (!isHostFault(error)) throw error;
    engine.log("error", "A delivery is held until its trigger is mended.", { trigger: name, error: error.message });
    return { outcome: "held", runId: await hold(engine, name, delivery), reason: error.message };
  }
}

/** Verifies a delivery, stores its run and logs what became of it. Nothing slower than a write comes before the answer. */
export async function receive(
  engine: Engine,
  name: string,
  { body, headers, origin }: Incoming,
): Promise<Delivery | { challenge: string }> {
  const trigger = own(engine.host.config.triggers, name);
  if (!trigger) throw triggerNotFound(name);
  const header = (field: string): string | undefined => own(headers, field.toLowerCase());
  try {
    authenticate(engine.host, name, trigger, { body, header, now: engine.clock.now() });
  } catch (error) {
    await noteUnread(engine, name, "signature", messageOf(error));
    throw error;
  }

  let about: Pick<Delivery, "event" | "deliveryId"> = {};
  const note = (what: Omit<Delivery, "at">): Promise<Delivery> => noteDelivery(engine, name, { ...about, ...what });
  try {
    const { body: payload, ids, event, challenge, ownMessage } = readDelivery(trigger.source, { body, header });
    if (challenge !== undefined) return { challenge };
    about = { event, deliveryId: ids[0] };
    if (ownMessage) return await note({ outcome: "filtered", reason: "The message is the app's own." });
    const delivery = { body: payload, headers, event, ids, origin };
    return await note(await patiently(engine, () => startOrHold(engine, name, trigger, delivery)));
  } catch (error) {
    await note({ outcome: "failed", reason: messageOf(error) });
    throw error;
  }
}
