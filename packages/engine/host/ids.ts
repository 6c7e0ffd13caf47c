import { createHash, createHmac, randomUUID } from "node:crypto";

/** 96 random bits. The version and variant digits of the UUID are left out. */
export function randomId(): string {
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(9, 13) + uuid.slice(24);
}

export const digest = (...parts: (string | number)[]): string =>
  createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 32);

/** A key for one purpose, so that nothing secret has to be stored. */
export const deriveKey = (masterKey: string, ...purpose: (string | number)[]): Buffer =>
  createHmac("sha256", masterKey).update(purpose.join("\0")).digest();

/** Makes numbers sort as text. */
export const pad = (value: number, width: number): string => String(value).padStart(width, "0");
