import type { EventType } from "../../core/record/events.ts";
import type { Status } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { RunEvent } from "./events.ts";

type About = {
  runId: string;
  status: Status;
  agent?: string;
  cursor: string;
  stepId?: string;
  stepPath?: string;
  metadata?: JsonObject;
};

/** A callback's body. `id` is the same in each attempt to deliver it. */
export type Callback = {
  [T in EventType]: { id: string; type: T; timestamp: string; data: RunEvent<T>["data"] & About };
}[EventType];

/** A request whose body has been read, and not parsed. */
export type ReceivedCallback = {
  body: string | Uint8Array | ArrayBuffer;
  headers: Headers | Record<string, string | string[] | undefined>;
};

const TOLERANCE_MS = 300_000;

const refuse = (why: string): StepwellError => new StepwellError("unauthorized", "SIGNATURE_INVALID", why);

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  try {
    return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  } catch {
    return new Uint8Array();
  }
}

function keyOf(secret: string | undefined): ReturnType<typeof crypto.subtle.importKey> {
  const bytes = fromBase64(`${secret ?? ""}`.trim().replace(/^whsec_/, ""));
  if (!bytes.length)
    throw new StepwellError(
      "invalid",
      "SECRET_MISSING",
      "This is not a callback secret. Give the one from GET /v1/callback-secret.",
    );
  return crypto.subtle.importKey("raw", bytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
}

async function textOf(request: Request | ReceivedCallback): Promise<string> {
  if ("text" in request) {
    if (!request.bodyUsed) return request.text();
    const message = "The request's body has been read already. Verify it first, or give { body, headers }.";
    throw new StepwellError("invalid", "REQUEST_INVALID", message);
  }
  const { body } = request;
  if (typeof body === "string") return body;
  if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return new TextDecoder().decode(body);
  throw new StepwellError(
    "invalid",
    "REQUEST_INVALID",
    "The signature is of the body as it came. Give its text or its bytes, unparsed.",
  );
}

/** Gives the callback if it was signed with the secret, or one of them, in the last five minutes. Otherwise it throws. */
export async function verifyCallback(
  request: Request | ReceivedCallback,
  secret: string | (string | undefined)[],
): Promise<Callback> {
  // The old secret of a rotation is unset most of the time.
  const [first, ...others] = [secret].flat().filter(Boolean);
  const keys = await Promise.all([first, ...others].map(keyOf));
  const [text, headers] = [await textOf(request), new Headers(request.headers as Headers)];
  const [id, seconds, signatures] = ["id", "timestamp", "signature"].map((name) => headers.get(`webhook-${name}`));
  if (!id || !seconds || !signatures)
    throw refuse("The request lacks the webhook- headers of a callback. Pass on all of its headers.");
  if (!(Math.abs(Date.now() - Number(seconds) * 1000) <= TOLERANCE_MS))
    throw refuse(
      "The callback was not sent in the last five minutes. It is a replay, or this machine's clock is wrong.",
    );
  const signed = new TextEncoder().encode(`${id}.${seconds}.${text}`);
  for (const signature of signatures.split(" ", 8).filter((one) => one.startsWith("v1,")))
    for (const key of keys)
      if (await crypto.subtle.verify("HMAC", key, fromBase64(signature.slice(3)), signed))
        return { id, ...JSON.parse(text) };
  throw refuse("The callback's signature is wrong. Check the secret, and that the body is as it came.");
}
