import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import { checkShape } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { isObject, type Json, type JsonObject } from "../../core/values/json.ts";
import { parseJson } from "../../core/values/whole.ts";
import type { TriggerConfig } from "../host/config.ts";
import { decodeText } from "../net/charset.ts";

export type Source = TriggerConfig["source"];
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

/** Every sender signs `prefix + body` with HMAC-SHA256. They differ only in these details. */
interface Scheme {
  /** `timestamp` is left out only by a sender that has none. */
  claim(header: Header): { prefix: string; timestamp?: string; signatures: string[] };
  key?(secret: string): Buffer;
  encoding: "hex" | "base64";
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

const SCHEMES: Record<Source, Scheme> = {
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
  const { claim, key = Buffer.from, encoding } = SCHEMES[source];
  const { prefix, timestamp, signatures } = claim(header);
  const isFresh = (seconds: string): boolean =>
    /^\d+$/.test(seconds) && Math.abs(now - Number(seconds) * 1000) <= REPLAY_WINDOW_MS;
  if (timestamp !== undefined && !isFresh(timestamp)) return false;
  const offered = signatures.map((signature) => Buffer.from(signature));
  return secrets.some((secret) => {
    const bytes = key(secret);
    // Anyone can sign with an empty key.
    if (!bytes.length) return false;
    const expected = Buffer.from(createHmac("sha256", bytes).update(prefix).update(body).digest(encoding));
    return offered.some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));
  });
}

export function readDelivery(source: Source, { body, header }: { body: Uint8Array; header: Header }): Delivery {
  const parsed = parseBody(source, decodeText(body, header("content-type")), header("content-type") ?? "");
  const problem = checkShape(parsed, { maxNodes: Number.POSITIVE_INFINITY });
  if (problem) throw new StepwellError("invalid", "PAYLOAD_INVALID", problem.message);
  const digest = (): string => `body:${createHash("sha256").update(body).digest("hex")}`;
  return { body: parsed, ...SCHEMES[source].describe(fields(parsed), header, digest) };
}

function parseBody(source: Source, body: string, contentType: string): Json {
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
