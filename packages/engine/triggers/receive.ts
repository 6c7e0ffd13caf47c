import type { TriggerConfig } from "../../core/schema/trigger.ts";
import { BUILT_IN_SOURCES } from "../../core/schema/trigger.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { isObject, own } from "../../core/values/json.ts";
import { readSetting } from "../host/config.ts";
import type { Engine } from "../host/engine.ts";
import type { Host, VerifiedDelivery } from "../host/host.ts";
import { decodeText } from "../net/charset.ts";
import { conceal, redact } from "../net/redact.ts";
import { patiently } from "../store/patience.ts";
import type { Result } from "./act.ts";
import { act, type Verified } from "./act.ts";
import type { Delivery } from "./deliveries.ts";
import { noteDelivery, noteUnread } from "./deliveries.ts";
import { hold } from "./held.ts";
import { dedupeKeyOf } from "./match.ts";
import { readDelivery, verifyDelivery } from "./sources.ts";

/** A test in this process has no signature, and says in `trusted` what a verifier would. No request can. */
export type Incoming = {
  body: Uint8Array;
  headers: Record<string, string>;
  origin: string;
  trusted?: VerifiedDelivery;
};

/** With routes, it is what the first to act has done, and `routes` has every one that matched. */
export type Answered = Delivery & { routes?: Delivery[] };

export const triggerNotFound = (name: string): StepwellError =>
  new StepwellError(
    "not_found",
    "TRIGGER_NOT_FOUND",
    `There is no trigger ${name}. Add it under triggers in the config.`,
  );

function secretsOf({ env }: Host, name: string, { secret = [] }: TriggerConfig): string[] {
  const configured = [secret].flat();
  const live = configured.filter((one) => env[one.env]);
  return (live.length ? live : configured).map((one) =>
    readSetting(one, env, `the signing secret of the trigger ${name}`),
  );
}

/** Throws unless the delivery is the sender's own. */
async function authenticate(
  { host, clock, log }: Engine,
  trigger: TriggerConfig,
  { body, headers }: Incoming,
  secrets: string[],
): Promise<VerifiedDelivery> {
  const header = (field: string): string | undefined => own(headers, field.toLowerCase());
  const verify = async (): Promise<unknown> =>
    (BUILT_IN_SOURCES as readonly string[]).includes(trigger.source)
      ? verifyDelivery(trigger, { body, header, secrets, now: clock.now() })
      : own(
          host.module.sources,
          trigger.source,
        )?.({ body, text: decodeText(body, header("content-type")), headers, secrets });
  const said = await verify().catch((error: unknown) => {
    log("warn", "A trigger's verifier threw.", { source: trigger.source, error: redact(messageOf(error), secrets) });
    throw new StepwellError(
      "unauthorized",
      "SIGNATURE_INVALID",
      "The trigger's verifier threw. The server's log has the error.",
    );
  });
  if (said === true || isObject(said)) return said === true ? {} : said;
  throw new StepwellError(
    "unauthorized",
    "SIGNATURE_INVALID",
    `The ${trigger.source === "token" ? "token is wrong or missing" : "signature is wrong, missing or too old"}. Check that the sender and the trigger have the same secret.`,
  );
}

async function actOrHold(engine: Engine, name: string, trigger: TriggerConfig, delivery: Verified): Promise<Result[]> {
  const results = await act(engine, name, trigger, delivery);
  const held = results.find(({ outcome }) => outcome === "held");
  if (!held) return results;
  engine.log("error", "A delivery is held until its run can start.", { trigger: name, error: held.reason });
  await hold(engine, name, delivery);
  return results;
}

/** Verifies a delivery, does what it asks and logs what became of it. Only the store comes before the answer. */
export async function receive(
  engine: Engine,
  name: string,
  incoming: Incoming,
): Promise<Answered | { challenge: string }> {
  const trigger = own(engine.host.config.triggers, name);
  if (!trigger) throw triggerNotFound(name);
  const { body, origin } = incoming;
  const header = (field: string): string | undefined => own(incoming.headers, field.toLowerCase());
  let secrets: string[];
  let said: VerifiedDelivery;
  try {
    secrets = incoming.trusted ? [] : secretsOf(engine.host, name, trigger);
    said = incoming.trusted ?? (await authenticate(engine, trigger, incoming, secrets));
  } catch (error) {
    await noteUnread(engine, name, "signature", messageOf(error));
    throw error;
  }

  let about: Pick<Delivery, "event" | "deliveryId" | "dedupeKey"> = {};
  const note = (what: Omit<Delivery, "at">): Promise<Delivery> => noteDelivery(engine, name, { ...about, ...what });
  let results: Result[];
  try {
    const { body: payload, ids, event, challenge, ownMessage } = readDelivery(trigger, { body, header }, said);
    if (challenge !== undefined) return { challenge };
    about = { event, deliveryId: ids[0] };
    if (ownMessage) return await note({ outcome: "filtered", reason: "The message is the app's own." });
    // A delivery may be stored, and the secret must not be.
    const headers = conceal(incoming.headers, secrets);
    about.dedupeKey = dedupeKeyOf(trigger, { body: payload, headers, event });
    results = await patiently(engine, () =>
      actOrHold(engine, name, trigger, { body: payload, headers, event, ids, origin }),
    );
  } catch (error) {
    await note({ outcome: "failed", reason: messageOf(error) });
    throw error;
  }

  const noted: Delivery[] = [];
  for (const { error: _, ...result } of results) noted.push(await note(result));
  const first = noted.find(({ outcome }) => outcome !== "failed");
  if (!first) throw results[0]?.error;
  return trigger.routes ? { ...first, routes: noted } : first;
}
