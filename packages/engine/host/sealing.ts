import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";

export type Sealed = { iv: string; tag: string; data: string };

const CIPHER = "aes-256-gcm";
const TAG = { authTagLength: 16 };

/** Each `owner` has a secret of its own, so a ciphertext that is copied to another user or tenant does not open. */
const secretOf = (masterKey: string, owner: string): Buffer =>
  Buffer.from(hkdfSync("sha256", masterKey, "stepwell credential", owner, 32));

export function seal(masterKey: string, owner: string, text: string): Sealed {
  const iv = randomBytes(12);
  const cipher = createCipheriv(CIPHER, secretOf(masterKey, owner), iv, TAG);
  const data = Buffer.concat([cipher.update(text), cipher.final()]).toString("base64");
  return { iv: iv.toString("base64"), tag: cipher.getAuthTag().toString("base64"), data };
}

/** Throws if it was sealed with another master key, or for another owner. */
export function unseal(masterKey: string, owner: string, { iv, tag, data }: Sealed): string {
  const decipher = createDecipheriv(CIPHER, secretOf(masterKey, owner), Buffer.from(iv, "base64"), TAG);
  decipher.setAuthTag(Buffer.from(tag, "base64"));
  return Buffer.concat([decipher.update(data, "base64"), decipher.final()]).toString();
}
