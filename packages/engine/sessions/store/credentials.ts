import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { type Fields, values } from "../../../core/sessions/event-schema.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { digest } from "../../host/ids.ts";
import type { Key } from "../../host/ports.ts";
import { writeUntilTaken } from "../../store/documents.ts";
import { hold, overwrite, remove } from "./items.ts";
import { partition, type Store, type UserKey } from "./keys.ts";

export const credential = values.refine(
  (value) => JSON.stringify(value).length <= 32_000,
  "A credential is at most 32,000 characters of JSON",
);

export type CredentialKey = UserKey & { credentialKey: string };

type Sealed = { iv: string; tag: string; data: string };

const CIPHER = "aes-256-gcm";
const TAG = { authTagLength: 16 };

const keyOf = (store: Store, { appName, userId, credentialKey }: CredentialKey): Key => ({
  pk: partition(store, "credentials", appName, userId),
  sk: digest(credentialKey),
});

/** Each item has a secret of its own, so a ciphertext copied to another user or tenant does not open. */
const secretOf = (store: Store, { pk, sk }: Key): Buffer =>
  Buffer.from(hkdfSync("sha256", store.masterKey, "stepwell credential", `${pk}/${sk}`, 32));

export async function saveCredential(store: Store, name: CredentialKey, value: Fields): Promise<void> {
  const key = keyOf(store, name);
  const iv = randomBytes(12);
  const cipher = createCipheriv(CIPHER, secretOf(store, key), iv, TAG);
  const data = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]).toString("base64");
  const sealed: Sealed = { iv: iv.toString("base64"), tag: cipher.getAuthTag().toString("base64"), data };
  await writeUntilTaken(store, [overwrite(key, sealed)]);
}

export async function loadCredential(store: Store, name: CredentialKey): Promise<Fields | undefined> {
  const { key, value: sealed } = await hold<Sealed>(store, keyOf(store, name));
  if (!sealed) return undefined;
  const decipher = createDecipheriv(CIPHER, secretOf(store, key), Buffer.from(sealed.iv, "base64"), TAG);
  try {
    decipher.setAuthTag(Buffer.from(sealed.tag, "base64"));
    return JSON.parse(Buffer.concat([decipher.update(sealed.data, "base64"), decipher.final()]).toString()) as Fields;
  } catch {
    const message = `The credential "${name.credentialKey}" was altered, or sealed with another master key. Save it again.`;
    throw new StepwellError("internal", "CREDENTIAL_UNREADABLE", message);
  }
}

export async function deleteCredential(store: Store, name: CredentialKey): Promise<void> {
  await remove(store, keyOf(store, name));
}
