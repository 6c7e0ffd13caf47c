import * as z from "zod";
import { parseDocument } from "../../../core/schema/parse.ts";
import { eventDraft, part } from "../../../core/sessions/event-schema.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { forget, memories, remember, searchMemory } from "../../sessions/memory/memory.ts";
import {
  type ArtifactKey,
  artifactUpload,
  artifactVersion,
  deleteArtifact,
  listArtifactKeys,
  listArtifactVersions,
  loadArtifact,
  saveArtifact,
} from "../../sessions/store/artifacts.ts";
import { type CredentialKey, credential, deleteCredential, saveCredential } from "../../sessions/store/credentials.ts";
import { createEvent } from "../../sessions/store/drafts.ts";
import { readHistory } from "../../sessions/store/history.ts";
import { label, type UserKey, userKey } from "../../sessions/store/keys.ts";
import { holdHead } from "../../sessions/store/session-head.ts";
import { type Call, keyed, ONCE, type Route, route } from "../api/route.ts";
import { keyOf, roomy, SESSION, storeFor, whole } from "./sessions.ts";

const ARTIFACT = `${SESSION}/artifacts/:filename`;
const MEMORY = "/v1/memory/:appName/:userId";
const CREDENTIAL = "/v1/credentials/:appName/:userId/:credentialKey";

const nameIn = ({ param }: Call, name: string): string => parseDocument(label, param(name), "REQUEST_INVALID");
const userOf = ({ param }: Call): UserKey =>
  parseDocument(userKey, { appName: param("appName"), userId: param("userId") }, "REQUEST_INVALID");
const artifactOf = (call: Call): ArtifactKey => ({ ...keyOf(call), filename: nameIn(call, "filename") });
const credentialOf = (call: Call): CredentialKey => ({ ...userOf(call), credentialKey: nameIn(call, "credentialKey") });

export const serviceRoutes: Route[] = [
  route({
    method: "GET",
    path: `${SESSION}/artifacts`,
    summary: "List the session's artifacts and its user's",
    result: z.object({ filenames: z.array(z.string()) }),
    handle: async (call) => ({ filenames: await listArtifactKeys(storeFor(call), keyOf(call)) }),
  }),
  route({
    method: "POST",
    path: ARTIFACT,
    summary: "Save a new version of an artifact",
    headers: ONCE,
    body: artifactUpload,
    status: 201,
    result: z.object({ version: z.int() }),
    handle: async (call) => ({
      version: await saveArtifact(storeFor(call), { ...artifactOf(call), ...call.body }, { request: keyed(call) }),
    }),
  }),
  route({
    method: "GET",
    path: ARTIFACT,
    summary: "Load an artifact, by default its latest version",
    query: z.strictObject({ version: whole.optional() }),
    result: part,
    async handle(call) {
      const found = await loadArtifact(storeFor(call), { ...artifactOf(call), ...call.query });
      if (found) return found;
      const message = `There is no such version of the artifact "${call.param("filename")}". List its versions.`;
      throw new StepwellError("not_found", "ARTIFACT_NOT_FOUND", message);
    },
  }),
  route({
    method: "GET",
    path: `${ARTIFACT}/versions`,
    summary: "List an artifact's versions",
    result: z.object({ versions: z.array(artifactVersion) }),
    handle: async (call) => ({ versions: await listArtifactVersions(storeFor(call), artifactOf(call)) }),
  }),
  route({
    method: "DELETE",
    path: ARTIFACT,
    summary: "Delete every version of an artifact",
    status: 204,
    handle: (call) => deleteArtifact(storeFor(call), artifactOf(call)),
  }),
  route({
    method: "PUT",
    path: `${MEMORY}/:sessionId`,
    summary: "Remember a session, in place of what was remembered of it",
    body: z.strictObject({ events: z.array(eventDraft).optional().describe("The session's stored events by default") }),
    bound: roomy,
    status: 204,
    async handle(call) {
      const [store, key] = [storeFor(call), keyOf(call)];
      const given = call.body.events?.map((draft) => createEvent(draft));
      await remember(store, key, given ?? (await readHistory(store, (await holdHead(store, key)).value)));
    },
  }),
  route({
    method: "DELETE",
    path: `${MEMORY}/:sessionId`,
    summary: "Forget a session",
    status: 204,
    handle: (call) => forget(storeFor(call), keyOf(call)),
  }),
  route({
    method: "POST",
    path: MEMORY,
    summary: "Search a user's memory, best match first",
    access: "read",
    body: z.strictObject({ query: z.string().max(100_000), limit: z.int().min(1).max(1000).optional() }),
    result: memories,
    handle: (call) => searchMemory(storeFor(call), { ...userOf(call), ...call.body }),
  }),
  route({
    method: "PUT",
    path: CREDENTIAL,
    summary: "Store a user's credential, encrypted. Only tools can read it",
    body: z.strictObject({ credential }),
    status: 204,
    handle: (call) => saveCredential(storeFor(call), credentialOf(call), call.body.credential),
  }),
  route({
    method: "DELETE",
    path: CREDENTIAL,
    summary: "Delete a user's credential",
    status: 204,
    handle: (call) => deleteCredential(storeFor(call), credentialOf(call)),
  }),
];
