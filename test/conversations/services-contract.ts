import { randomUUID } from "node:crypto";
import { describe, expect, it } from "vitest";
import { systemClock } from "../../packages/engine/host/clock.ts";
import { Locks } from "../../packages/engine/host/locks.ts";
import type { Blobs, Table } from "../../packages/engine/host/ports.ts";
import { forget, remember, searchMemory } from "../../packages/engine/sessions/memory/memory.ts";
import { appendEvent } from "../../packages/engine/sessions/store/append.ts";
import {
  deleteArtifact,
  listArtifactKeys,
  listArtifactVersions,
  loadArtifact,
  saveArtifact,
} from "../../packages/engine/sessions/store/artifacts.ts";
import { deleteCredential, loadCredential, saveCredential } from "../../packages/engine/sessions/store/credentials.ts";
import { createEvent } from "../../packages/engine/sessions/store/drafts.ts";
import { readHistory } from "../../packages/engine/sessions/store/history.ts";
import { hold } from "../../packages/engine/sessions/store/items.ts";
import { headKey } from "../../packages/engine/sessions/store/session-head.ts";
import {
  createSession,
  firstWanted,
  listSessions,
  sessionOf,
  since,
} from "../../packages/engine/sessions/store/sessions.ts";
import { readState } from "../../packages/engine/sessions/store/state.ts";
import { deleteSession } from "../../packages/engine/sessions/turns/delete-session.ts";

type Ports = { table: Table; blobs: Blobs };

const key = { appName: "desk", userId: "ana@example.com", sessionId: "s/1 #é" };
const said = (text: string, more = {}) =>
  createEvent({ author: "user", timestamp: 1000, content: { role: "user", parts: [{ text }] }, ...more });
async function appendEvents(store: any, session: typeof key, events: any[]) {
  for (const event of events) await appendEvent(store, session, event);
}
async function getSession(store: any, { config = {}, ...session }: any) {
  const { value: head } = await hold<any>(store, headKey(store, session));
  const events = head && (await readHistory(store, head, firstWanted(head, config)));
  return head && sessionOf(head, await readState(store, head), since(events, config));
}
const textsOf = (entries: any[]) => entries.map((entry) => entry.content.parts[0].text);

/** What sessions, artifacts, memory and credentials promise on any store. `open` may give the same store each time. */
export function servicesContract(name: string, open: () => Ports | Promise<Ports>) {
  /** A new tenant on a frozen clock, and a record of what it has in the store. */
  async function fresh() {
    const { table, blobs } = await open();
    const items = new Map<string, any>();
    const blobKeys: string[] = [];
    const read = { items: 0 };
    const counted = <T>(found: T[]) => {
      read.items += found.length;
      return found;
    };
    const store = {
      locks: new Locks(),
      tenant: randomUUID(),
      masterKey: "a long random secret",
      clock: { ...systemClock, now: () => 1000 },
      table: {
        get: (key) => table.get(key).then((item) => counted([item])[0]),
        query: (range) => table.query(range).then(counted),
        list: (range) => table.list(range).then(counted),
        write(writes) {
          for (const write of writes) if ("put" in write) items.set(write.put.pk + write.put.sk, write.put);
          return table.write(writes);
        },
      } as Table,
      blobs: {
        get: (key) => blobs.get(key),
        clear: (folder) => blobs.clear(folder),
        put(key, bytes) {
          blobKeys.push(key);
          return blobs.put(key, bytes);
        },
      } as Blobs,
    };
    const left = async () => ({
      items: (await Promise.all([...items.values()].map(({ pk, sk }) => table.get({ pk, sk })))).filter(Boolean),
      blobs: (await Promise.all(blobKeys.map((key) => blobs.get(key)))).filter(Boolean).length,
    });
    /** What the work gives, and how many items it read. */
    async function reading<T>(work: () => Promise<T>) {
      read.items = 0;
      return [await work(), read.items] as const;
    }
    return { store, other: { ...store, tenant: randomUUID() }, left, reading };
  }

  describe(`sessions ${name}`, () => {
    it("refuses an id that exists and leaves that session as it was", async () => {
      const { store } = await fresh();
      await createSession(store, { ...key, state: { a: 1 } });
      await expect(createSession(store, { ...key, state: { a: 2, "app:b": 2 } })).rejects.toMatchObject({
        code: "SESSION_EXISTS",
      });
      expect((await getSession(store, key))?.state).toEqual({ a: 1 });
    });

    it("shares app: and user: state, from the start and from events, and never stores temp: state", async () => {
      const { store, left } = await fresh();
      await createSession(store, { ...key, state: { own: 1, "user:plan": "pro", "app:open": true, "temp:x": "gone" } });
      await appendEvents(store, key, [said("hi", { actions: { stateDelta: { "user:n": 2, "temp:y": "gone" } } })]);
      const shared = { "user:plan": "pro", "user:n": 2, "app:open": true };
      expect((await getSession(store, key))?.state).toEqual({ own: 1, ...shared });
      expect((await createSession(store, { ...key, sessionId: "2" })).state).toEqual(shared);
      expect((await createSession(store, { ...key, userId: "bo" })).state).toEqual({ "app:open": true });
      expect((await createSession(store, { ...key, appName: "shop" })).state).toEqual({});
      expect(JSON.stringify(await left())).not.toContain("gone");
    });

    it("keeps 100 events in order on a frozen clock", async () => {
      const { store } = await fresh();
      await createSession(store, key);
      const texts = Array.from({ length: 100 }, (_, at) => `message ${at}`);
      for (const text of texts) await appendEvents(store, key, [said(text)]);
      expect(textsOf((await getSession(store, key))!.events)).toEqual(texts);
      const recent = await getSession(store, { ...key, config: { numRecentEvents: 2 } });
      expect(textsOf(recent!.events)).toEqual(texts.slice(-2));
    });

    it("loses no event and no state to writers at the same moment", async () => {
      const { store } = await fresh();
      await createSession(store, key);
      const names = ["a", "b", "c", "d", "e", "f"];
      const change = (name: string) => ({ actions: { stateDelta: { [name]: 1, [`app:${name}`]: 1 } } });
      await Promise.all(names.map((name) => appendEvents(store, key, [said(name, change(name))])));
      const session = (await getSession(store, key))!;
      expect(textsOf(session.events).sort()).toEqual(names);
      expect(Object.keys(session.state)).toHaveLength(12);
    });

    it("drops partial events, replaces an event by its id, and filters by time", async () => {
      const { store } = await fresh();
      await createSession(store, key);
      await appendEvents(store, key, [
        said("a", { id: "1" }),
        said("b", { partial: true }),
        said("c", { timestamp: 2000 }),
      ]);
      await appendEvents(store, key, [said("A", { id: "1" })]);
      expect(textsOf((await getSession(store, key))!.events)).toEqual(["A", "c"]);
      expect(textsOf((await getSession(store, { ...key, config: { afterTimestamp: 1500 } }))!.events)).toEqual(["c"]);
    });

    it("lets the same event again change nothing, not even the state that a later one set", async () => {
      const { store } = await fresh();
      await createSession(store, key);
      const set = (n: number) => said(`set ${n}`, { id: `e${n}`, actions: { stateDelta: { n } } });
      await appendEvents(store, key, [set(1), set(2), set(1)]);
      const session = (await getSession(store, key))!;
      expect([textsOf(session.events), session.state]).toEqual([["set 1", "set 2"], { n: 2 }]);
    });

    it("gives back 3 MB of small CJK messages across pages", async () => {
      const { store } = await fresh();
      await createSession(store, key);
      const texts = Array.from({ length: 250 }, (_, at) => `${at}${"会話の履歴".repeat(850)}`);
      await appendEvents(
        store,
        key,
        texts.map((text) => said(text)),
      );
      expect(textsOf((await getSession(store, key))!.events)).toEqual(texts);
    });

    it("holds an event and a state larger than an item, and leaves nothing once deleted", async () => {
      const { store, left } = await fresh();
      await createSession(store, key);
      const big = "語".repeat(150_000);
      await appendEvents(store, key, [said(big, { actions: { stateDelta: { big } } })]);
      await appendEvents(store, key, [said("more", { actions: { stateDelta: { small: 1 } } })]);
      const session = (await getSession(store, key))!;
      expect([textsOf(session.events), session.state]).toEqual([[big, "more"], { big, small: 1 }]);
      expect((await left()).blobs).toBe(2);
      await saveArtifact(store, { ...key, filename: "notes", artifact: { text: big } });
      await deleteSession(store as any, store.tenant, key);
      await deleteSession(store as any, store.tenant, key);
      expect(await left()).toMatchObject({ items: [{ sk: "whole", data: "{}" }], blobs: 0 });
      await expect(appendEvents(store, key, [said("late")])).rejects.toMatchObject({ code: "SESSION_NOT_FOUND" });
    });

    it("lists by user, order and page, without events or state", async () => {
      const { store } = await fresh();
      for (const [at, sessionId] of ["c", "a", "b"].entries()) {
        await createSession(store, { ...key, sessionId, state: { x: 1 } });
        await appendEvents(store, { ...key, sessionId }, [said("hi", { timestamp: 2000 + at })]);
      }
      await createSession(store, { ...key, userId: "bo" });
      const { appName, userId } = key;
      expect((await listSessions(store, { appName })).totalItems).toBe(4);
      expect(await listSessions(store, { appName, userId, order: "desc", limit: 2, page: 2 })).toEqual({
        sessions: [{ id: "c", appName, userId, state: {}, events: [], lastUpdateTime: 2000 }],
        page: 2,
        limit: 2,
        totalItems: 3,
        totalPages: 2,
      });
    });

    it("reads one page of a long list, an app's or a user's, and counts the whole", async () => {
      const { store, reading } = await fresh();
      const { appName, userId } = key;
      const ids = Array.from({ length: 56 }, (_, at) => `s${String(at).padStart(2, "0")}`);
      for (const sessionId of ids) await createSession(store, { ...key, sessionId });
      await createSession(store, { ...key, userId: "bo", sessionId: "t" });
      await appendEvents(store, { ...key, sessionId: "s07" }, [said("hi", { timestamp: 2000 })]);
      await deleteSession(store as any, store.tenant, { ...key, sessionId: "s55" });
      const page = async (request: object) => {
        const [{ sessions, totalItems }, read] = await reading(() =>
          listSessions(store, { appName, limit: 3, ...request }),
        );
        expect(read).toBeLessThan(20);
        return [totalItems, ...sessions.map(({ id }) => id)];
      };
      expect(await page({ order: "desc" })).toEqual([56, "s07", "t", "s54"]);
      expect(await page({ order: "desc", userId })).toEqual([55, "s07", "s54", "s53"]);
      expect(await page({ userId, page: 2 })).toEqual([55, "s03", "s04", "s05"]);
    });

    it("shows one tenant nothing of another", async () => {
      const { store, other } = await fresh();
      await createSession(store, { ...key, state: { "app:a": 1, "user:b": 2 } });
      await saveArtifact(store, { ...key, filename: "user:a", artifact: { text: "a" } });
      await remember(store, key, [said("kettle")]);
      await saveCredential(store, { ...key, credentialKey: "crm" }, { apiKey: "k" });
      expect(await getSession(other, key)).toBeUndefined();
      expect((await listSessions(other, key)).sessions).toEqual([]);
      expect((await createSession(other, key)).state).toEqual({});
      expect(await listArtifactKeys(other, key)).toEqual([]);
      expect(await searchMemory(other, { ...key, query: "kettle" })).toEqual({ memories: [] });
      expect(await loadCredential(other, { ...key, credentialKey: "crm" })).toBeUndefined();
    });
  });

  describe(`artifacts ${name}`, () => {
    const file = { ...key, filename: "../report 1.txt" };

    it("numbers versions from 0 and loads any of them, empty text included", async () => {
      const { store } = await fresh();
      const image = { inlineData: { mimeType: "image/png", data: "AAEC".repeat(150_000) } };
      expect(await saveArtifact(store, { ...file, artifact: { text: "" } })).toBe(0);
      expect(await saveArtifact(store, { ...file, artifact: image, customMetadata: { by: "ana" } })).toBe(1);
      expect(await loadArtifact(store, file)).toEqual(image);
      expect(await loadArtifact(store, { ...file, version: 0 })).toEqual({ text: "" });
      expect(await loadArtifact(store, { ...file, version: 2 })).toBeUndefined();
      expect(await listArtifactVersions(store, file)).toEqual([
        { version: 0 },
        { version: 1, mimeType: "image/png", customMetadata: { by: "ana" } },
      ]);
    });

    it("gives saves at the same moment a version each, and deletes them all", async () => {
      const { store, left } = await fresh();
      const texts = ["a", "b", "c", "d"];
      const versions = await Promise.all(texts.map((text) => saveArtifact(store, { ...file, artifact: { text } })));
      const loaded = await Promise.all(versions.map((version) => loadArtifact(store, { ...file, version })));
      expect(loaded).toEqual(texts.map((text) => ({ text })));
      await deleteArtifact(store, file);
      expect(await left()).toEqual({ items: [], blobs: 0 });
      expect(await saveArtifact(store, { ...file, artifact: { text: "again" } })).toBe(0);
    });

    it("shares user: files between that user's sessions", async () => {
      const { store } = await fresh();
      for (const filename of ["z", "user:photo", "a"])
        await saveArtifact(store, { ...key, filename, artifact: { text: "x" } });
      expect(await listArtifactKeys(store, key)).toEqual(["a", "user:photo", "z"]);
      expect(await listArtifactKeys(store, { ...key, sessionId: "2" })).toEqual(["user:photo"]);
      expect(await listArtifactKeys(store, { ...key, userId: "bo" })).toEqual([]);
    });
  });

  describe(`memory ${name}`, () => {
    const search = async (store: any, query: string) =>
      textsOf((await searchMemory(store, { ...key, query })).memories);

    it("finds words through punctuation and in other scripts, best match first", async () => {
      const { store } = await fresh();
      const texts = [
        "A kettle, order B-17",
        "My kettle (order A-17) leaks.",
        "我的电水壶坏了",
        "Сломался ЧАЙНИК!",
        "Hello",
      ];
      await remember(
        store,
        key,
        texts.map((text) => said(text)),
      );
      expect(await search(store, "kettle?")).toHaveLength(2);
      expect(await search(store, "A-17")).toEqual([texts[1], texts[0]]);
      expect(await search(store, "水壶")).toEqual([texts[2]]);
      expect((await searchMemory(store, { ...key, query: "чайник" })).memories).toEqual([
        {
          content: { role: "user", parts: [{ text: texts[3] }] },
          author: "user",
          timestamp: "1970-01-01T00:00:01.000Z",
        },
      ]);
    });

    it("finds an old session among many without reading them all, and forgets one wholly", async () => {
      const { store, reading, left } = await fresh();
      const sessions = Array.from({ length: 40 }, (_, at) => ({ ...key, sessionId: `s${at}` }));
      for (const [at, session] of sessions.entries())
        await remember(store, session, [said(`order n${at}`, { timestamp: at })]);
      const [found, read] = await reading(() => search(store, "n3"));
      expect([found, read < 20]).toEqual([["order n3"], true]);
      expect((await search(store, "order n2")).slice(0, 2)).toEqual(["order n2", "order n39"]);
      await remember(store, sessions[3]!, [said("mended", { timestamp: 3 })]);
      expect([await search(store, "n3"), await search(store, "mended")]).toEqual([[], ["mended"]]);
      for (const session of sessions) await forget(store, session);
      expect((await left()).items).toEqual([]);
    });

    it("replaces a session's entry, however large, and keeps users apart", async () => {
      const { store, left } = await fresh();
      await remember(store, key, [said(`old ${"filler ".repeat(60_000)}`)]);
      expect(await search(store, "old")).toHaveLength(1);
      await remember(store, key, [said("new")]);
      await remember(store, { ...key, userId: "bo" }, [said("new to bo")]);
      expect(await search(store, "old new")).toEqual(["new"]);
      expect((await left()).blobs).toBe(0);
      await forget(store, key);
      expect(await search(store, "new")).toEqual([]);
    });
  });

  describe(`credentials ${name}`, () => {
    const crm = { ...key, credentialKey: "crm" };

    it("stores only ciphertext, which opens for one user under one master key", async () => {
      const { store, left } = await fresh();
      await saveCredential(store, crm, { apiKey: "sk-very-secret" });
      expect(await loadCredential(store, crm)).toEqual({ apiKey: "sk-very-secret" });
      const { data } = JSON.parse((await left()).items[0]!.data);
      expect(JSON.stringify(await left()) + Buffer.from(data, "base64")).not.toContain("very-secret");
      expect(await loadCredential(store, { ...crm, userId: "bo" })).toBeUndefined();
      await expect(loadCredential({ ...store, masterKey: "another" }, crm)).rejects.toMatchObject({
        code: "CREDENTIAL_UNREADABLE",
      });
      await deleteCredential(store, crm);
      expect(await loadCredential(store, crm)).toBeUndefined();
    });
  });
}
