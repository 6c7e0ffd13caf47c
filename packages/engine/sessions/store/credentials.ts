import { type Fields, values } from "../../../core/sessions/event-schema.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { digest } from "../../host/ids.ts";
import type { Key } from "../../host/ports.ts";
import type { Sealed } from "../../host/sealing.ts";
import { seal, unseal } from "../../host/sealing.ts";
import { writeUntilTaken } from "../../store/documents.ts";
import { hold, overwrite, remove } from "./items.ts";
import { partition, type Store, type UserKey } from "./keys.ts";

export const credential = values.refine(
  (value) => JSON.stringify(value).length <= 32_000,
  "A credential is at most 32,000 characters of JSON",
);

export type CredentialKey = UserKey & { credentialKey: string };

const keyOf = (store: Store, { appName, userId, credentialKey }: CredentialKey): Key => ({
  pk: partition(store, "credentials", appName, userId),
  sk: digest(credentialKey),
});

const ownerOf = ({ pk, sk }: Key): string => `${pk}/${sk}`;

export async function saveCredential(store: Store, name: CredentialKey, value: Fields): Promise<void> {
  const key = keyOf(store, name);
  const sealed = seal(store.masterKey, ownerOf(key), JSON.stringify(value));
  await writeUntilTaken(store, [overwrite(key, sealed)]);
}

export async function loadCredential(store: Store, name: CredentialKey): Promise<Fields | undefined> {
  const { key, value: sealed } = await hold<Sealed>(store, keyOf(store, name));
  if (!sealed) return undefined;
  try {
    return JSON.parse(unseal(store.masterKey, ownerOf(key), sealed));
  } catch {
    const message = `The credential "${name.credentialKey}" was altered, or sealed with another master key. Save it again.`;
    throw new StepwellError("internal", "CREDENTIAL_UNREADABLE", message);
  }
}

export async function deleteCredential(store: Store, name: CredentialKey): Promise<void> {
  await remove(store, keyOf(store, name));
}
