import { createHmac, timingSafeEqual } from "node:crypto";
import * as z from "zod";
import { StepwellError } from "../../core/values/errors.ts";
import { deriveKey } from "../host/ids.ts";
import { hashKey } from "./keys.ts";

/* A token for one run is signed and not stored. It ends at its time, with its run, or with the key that made it. */

export const permission = z.enum(["read", "approve", "signal", "cancel"]);
export type Permission = z.infer<typeof permission>;

export type RunToken = {
  tenant: string;
  runId: string;
  uid: string;
  keyId: string;
  allow: Permission[];
  expiresAt: number;
};

const PREFIX = "swt_";

const signatureOf = (masterKey: string, claims: string): string =>
  createHmac("sha256", deriveKey(masterKey, "run token")).update(claims).digest("base64url");

export const isRunToken = (text: string): boolean => text.startsWith(PREFIX);

export function signToken(masterKey: string, token: RunToken): string {
  const claims = Buffer.from(JSON.stringify(token)).toString("base64url");
  return `${PREFIX}${claims}.${signatureOf(masterKey, claims)}`;
}

export const tokenInvalid = (why: string): StepwellError =>
  new StepwellError("unauthorized", "TOKEN_INVALID", `The token ${why}. Get a new one from POST /v1/runs/:id/tokens.`);

export function readToken(masterKey: string, text: string): RunToken {
  if (!isRunToken(text)) throw tokenInvalid(`does not begin with ${PREFIX}, and a key is never taken from a URL`);
  const claims = text.slice(PREFIX.length).split(".")[0] ?? "";
  const expected = `${PREFIX}${claims}.${signatureOf(masterKey, claims)}`;
  if (!timingSafeEqual(Buffer.from(hashKey(text)), Buffer.from(hashKey(expected))))
    throw tokenInvalid("is not one of this server's");
  return JSON.parse(Buffer.from(claims, "base64url").toString()) as RunToken;
}
