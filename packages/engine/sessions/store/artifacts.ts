import * as z from "zod";
import { type Part, part, values } from "../../../core/sessions/event-schema.ts";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { digest, randomId } from "../../host/ids.ts";
import type { Key } from "../../host/ports.ts";
import { CONFLICT } from "../../store/documents.ts";
import { type Keyed, once } from "../../store/receipts.ts";
import { discard, erase, hold, overwrite, type Packed, pack, remove, replace, unpack, valuesIn } from "./items.ts";
import { ordinal, partition, type Store } from "./keys.ts";

export const artifactUpload = z.strictObject({
  artifact: part.refine(
    ({ text, inlineData, fileData }) => (text ?? inlineData ?? fileData) !== undefined,
    "An artifact needs text, inlineData or fileData",
  ),
  customMetadata: values
    .refine((metadata) => JSON.stringify(metadata).length <= 16_000, "Keep this under 16,000 characters of JSON")
    .optional(),
});

export const artifactVersion = z.object({
  version: z.int(),
  mimeType: z.string().optional(),
  customMetadata: values.optional(),
});

export type ArtifactKey = SessionKey & { filename: string };
export type SaveArtifactRequest = ArtifactKey & z.infer<typeof artifactUpload>;
export type LoadArtifactRequest = ArtifactKey & { version?: number };
export type ArtifactVersion = z.infer<typeof artifactVersion>;

/** `home` is the partition of its versions. It is random, so a file saved again after a delete starts clean. `session` is the home of the session whose turn made it. */
type File = { filename: string; home: string; count: number; session?: string };
type Version = { about: ArtifactVersion; content: Packed<Part> };

const shelfOf = (store: Store, { appName, userId, sessionId }: SessionKey, shared: boolean): string =>
  partition(store, "artifacts", appName, userId, ...(shared ? [] : [sessionId]));

const fileKey = (store: Store, key: ArtifactKey): Key => ({
  pk: shelfOf(store, key, key.filename.startsWith("user:")),
  sk: digest(key.filename),
});

export function saveArtifact(
  store: Store,
  { artifact, customMetadata, ...key }: SaveArtifactRequest,
  { session, request }: { session?: string; request?: Keyed } = {},
): Promise<number> {
  const mimeType = (artifact.inlineData ?? artifact.fileData)?.mimeType;
  return once<number>(store, request, async (receipt) => {
    const held = await hold<File>(store, fileKey(store, key));
    const { home, count: version } = held.value ?? { home: partition(store, "artifact", randomId()), count: 0 };
    const content = await pack(store, home, artifact, 0);
    const written = await store.table.write([
      replace(held, {
        filename: key.filename,
        home,
        count: version + 1,
        session: held.value ? held.value.session : session,
      }),
      ...receipt(version),
      overwrite({ pk: home, sk: ordinal(version) }, { about: { version, mimeType, customMetadata }, content }),
    ]);
    if (!written) await discard(store, content);
    return written ? version : CONFLICT;
  });
}

async function findVersion(store: Store, request: LoadArtifactRequest): Promise<Version | undefined> {
  const { value: file } = await hold<File>(store, fileKey(store, request));
  return file && (await hold<Version>(store, { pk: file.home, sk: ordinal(request.version ?? file.count - 1) })).value;
}

export async function loadArtifact(store: Store, request: LoadArtifactRequest): Promise<Part | undefined> {
  const found = await findVersion(store, request);
  return found && unpack(store, found.content);
}

export async function listArtifactVersions(store: Store, key: ArtifactKey): Promise<ArtifactVersion[]> {
  const { value: file } = await hold<File>(store, fileKey(store, key));
  return file ? (await valuesIn<Version>(store, { pk: file.home })).map(({ about }) => about) : [];
}

export async function listArtifactKeys(store: Store, key: SessionKey): Promise<string[]> {
  const shelves = [false, true].map((shared) => valuesIn<File>(store, { pk: shelfOf(store, key, shared) }));
  return (await Promise.all(shelves)).flatMap((files) => files.map(({ filename }) => filename)).sort();
}

export async function deleteArtifact(store: Store, key: ArtifactKey): Promise<void> {
  const file = await remove<File>(store, fileKey(store, key));
  if (file) await erase(store, file.home);
}

/** Deletes a session's own files, and not its user's. With `session`, only those that its turns made. */
export async function deleteFiles(store: Store, key: SessionKey, session?: string): Promise<void> {
  for (const file of await valuesIn<File>(store, { pk: shelfOf(store, key, false) })) {
    if (session !== undefined && file.session !== session) continue;
    // The versions go first, so that a delete which is cut short can find them again.
    await erase(store, file.home);
    await deleteArtifact(store, { ...key, filename: file.filename });
  }
}
