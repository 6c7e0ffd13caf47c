import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import { checkShape } from "../../core/schema/parse.ts";
import type { TriggerConfig } from "../../core/schema/trigger.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { asText, exactJson, isObject, type Json, type JsonObject, own } from "../../core/values/json.ts";
import { parseJson } from "../../core/values/whole.ts";
import type { VerifiedDelivery } from "../host/host.ts";
import { decodeText } from "../net/charset.ts";

/** A built-in source, with the fields that hmac and token take. */
export type Source = Pick<TriggerConfig, "source" | "header" | "algorithm" | "encoding" | "prefix" | "idHeader">;
/** Looks a header up by its lower-case name. */
type Header = (name: string) => string | undefined;

export interface Delivery {
  body: Json;
  /** A delivery that shares any one of these with an earlier one is a redelivery. Never empty. */
  ids: string[];
  event?: string;
  /** Slack is checking the URL, and wants this back. */
  challenge?: string;
  /** The receiving Slack app wrote this message itself. Answering it would loop. */
  ownMessage?: boolean;
}

const REPLAY_WINDOW_MS = 300_000;

/** A sender signs `prefix + body` with an HMAC, unless it sends the secret itself. They differ only in these details. */
interface Scheme {
  /** `timestamp` is left out only by a sender that has none. */
  claim(header: Header): { prefix: string; timestamp?: string; signatures: string[] };
  key?(secret: string): Buffer;
  algorithm?: string;
  encoding: "hex" | "base64" | "secret";
  describe(body: JsonObject, header: Header, digest: () => string): Omit<Delivery, "body">;
}

const tagged = (entries: string[], tag: string): string[] =>
  entries.filter((entry) => entry.startsWith(tag)).map((entry) => entry.slice(tag.length));
const text = (value: Json | undefined): string | undefined => (typeof value === "string" && value ? value : undefined);
const fields = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
const byId = (id: Json | undefined): string | undefined => text(id) && `id:${id}`;

/** Senders that use Svix, such as Resend and Clerk, give the same headers under its name. */
const standard = (header: Header, name: string): string | undefined =>
  header(`webhook-${name}`) ?? header(`svix-${name}`);

/** For a sender that the trigger describes. Unless it has a header for ids, only its body tells a redelivery. */
function describedScheme({ source, header: name = "", algorithm, encoding = "hex", prefix, idHeader }: Source): Scheme {
  return {
    claim(header) {
      const value = header(name)?.trim() ?? "";
      const usual = source === "token" ? [value, value.replace(/^bearer +/i, "")] : [value];
      const signatures = prefix ? tagged([value], prefix) : usual;
      const isHex = source === "hmac" && encoding === "hex";
      return { prefix: "", signatures: isHex ? signatures.map((one) => one.toLowerCase()) : signatures };
    },
    algorithm,
    encoding: source === "token" ? "secret" : encoding,
    describe: (body, header, digest) => ({
      ids: [byId(idHeader && header(idHeader)) ?? digest()],
      event: text(body.type) ?? text(body.event),
    }),
  };
}

const schemeOf = (source: Source): Scheme => own(SCHEMES, source.source) ?? describedScheme(source);

const SCHEMES: Record<string, Scheme> = {
  github: {
    claim: (header) => ({ prefix: "", signatures: tagged([header("x-hub-signature-256") ?? ""], "sha256=") }),
    encoding: "hex",
    // The delivery id is not signed, so a replay could change it. It cannot change the body.
    describe(body, header, digest) {
      const [id, event] = [byId(header("x-github-delivery")), header("x-github-event")];
      return { ids: !id ? [digest()] : isDispatch(event, body) ? [id] : [id, digest()], event };
    },
  },
  stripe: {
    claim(header) {
      const entries = (header("stripe-signature") ?? "").split(",");
      const [timestamp = ""] = tagged(entries, "t=");
      return { prefix: `${timestamp}.`, timestamp, signatures: tagged(entries, "v1=") };
    },
    encoding: "hex",
    describe: (body, _, digest) => ({ ids: [byId(body.id) ?? digest()], event: text(body.type) }),
  },
  slack: {
    claim(header) {
      const timestamp = header("x-slack-request-timestamp") ?? "";
      return { prefix: `v0:${timestamp}:`, timestamp, signatures: tagged([header("x-slack-signature") ?? ""], "v0=") };
    },
    encoding: "hex",
    describe: (body, _, digest) => ({
      ids: [byId(body.event_id) ?? byId(body.trigger_id) ?? digest()],
      event: text(fields(body.event).type) ?? text(body.command) ?? text(body.type),
      ...(body.type === "url_verification" && { challenge: text(body.challenge) }),
      ...(isOwnMessage(body) && { ownMessage: true }),
    }),
  },
  standard: {
    claim(header) {
      const timestamp = standard(header, "timestamp") ?? "";
      const id = standard(header, "id");
      const signatures = id ? tagged((standard(header, "signature") ?? "").split(" "), "v1,") : [];
      return { prefix: `${id}.${timestamp}.`, timestamp, signatures };
    },
    key: (secret) => Buffer.from(secret.replace(/^whsec_/, ""), "base64"),
    encoding: "base64",
    describe: (body, header, digest) => ({ ids: [byId(standard(header, "id")) ?? digest()], event: text(body.type) }),
  },
};

/** Two dispatches can rightly have one body. The event's name is not signed either, so the body must be a dispatch's. */
const isDispatch = (event: string | undefined, body: JsonObject): boolean =>
  (event === "repository_dispatch" && "client_payload" in body) ||
  (event === "workflow_dispatch" && (typeof body.workflow === "string" || "inputs" in body));

function isOwnMessage(body: JsonObject): boolean {
  const event = fields(body.event);
  // An edit carries the message one level down.
  const message = isObject(event.message) ? event.message : event;
  const app = text(message.app_id) ?? text(fields(message.bot_profile).app_id);
  if (!text(message.bot_id)) return false;
  if (app) return app === body.api_app_id;
  const installs = Array.isArray(body.authorizations) ? body.authorizations.map(fields) : [];
  // A bot's message that names no author could be ours, and a loop costs more than a missed message.
  return !text(message.user) || !installs.length || installs.some(({ user_id }) => user_id === message.user);
}

export function verifyDelivery(
  source: Source,
  { body, header, secrets, now }: { body: Uint8Array; header: Header; secrets: string[]; now: number },
): boolean {
  const { claim, key = Buffer.from, algorithm = "sha256", encoding } = schemeOf(source);
  const { prefix, timestamp, signatures } = claim(header);
  const isFresh = (seconds: string): boolean =>
    /^\d+$/.test(seconds) && Math.abs(now - Number(seconds) * 1000) <= REPLAY_WINDOW_MS;
  if (timestamp !== undefined && !isFresh(timestamp)) return false;
  // Hashes are compared, so that the time taken shows nothing of a token, not even its length.
  const hash = (value: string): Buffer => createHash("sha256").update(value).digest();
  const offered = signatures.map(hash);
  return secrets.some((secret) => {
    const bytes = key(secret);
    // Anyone can sign with an empty key.
    if (!bytes.length) return false;
    const expected = hash(
      encoding === "secret" ? secret : createHmac(algorithm, bytes).update(prefix).update(body).digest(encoding),
    );
    return offered.some((signature) => timingSafeEqual(signature, expected));
  });
}

/** `said` is what the module's verifier knows of the delivery. */
export function readDelivery(
  source: Source,
  { body, header }: { body: Uint8Array; header: Header },
  said: VerifiedDelivery = {},
): Delivery {
  const contentType = header("content-type") ?? "";
  const parsed =
    said.body === undefined
      ? parseBody(source, decodeText(body, contentType), contentType)
      : parsePayload(exactJson(said.body));
  const problem = checkShape(parsed, { maxNodes: Number.POSITIVE_INFINITY });
  if (problem) throw new StepwellError("invalid", "PAYLOAD_INVALID", problem.message);
  const digest = (): string => `body:${createHash("sha256").update(body).digest("hex")}`;
  const { ids, event, ...rest } = schemeOf(source).describe(fields(parsed), header, digest);
  const id = byId(asText(said.id));
  return { body: parsed, ids: id ? [id] : ids, event: said.event ?? event, ...rest };
}

function parseBody({ source }: Source, body: string, contentType: string): Json {
  if (source === "token" && !body.trim()) return {};
  // curl -d calls anything a form, and a real form has its braces encoded.
  if (!/^application\/x-www-form-urlencoded/i.test(contentType) || /^\s*\{/.test(body)) return parsePayload(body);
  const form = new URLSearchParams(body);
  const payload = source === "github" || source === "slack" ? form.get("payload") : null;
  return payload === null ? Object.fromEntries(form) : parsePayload(payload);
}

function parsePayload(body: string): Json {
  try {
    return parseJson(body) as Json;
  } catch {
    const fix = "Send JSON, or a form with the content type application/x-www-form-urlencoded";
    throw new StepwellError("invalid", "PAYLOAD_INVALID", `The payload is not valid JSON. ${fix}.`);
  }
}

/** The event that a delivery with this body would have. */
export const eventOf = (source: Source, body: Json, header: Header): string | undefined =>
  schemeOf(source).describe(fields(body), header, () => "").event;
