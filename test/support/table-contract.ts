import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import { type Item, MAX_ITEM_BYTES, MAX_WRITES, type Range, type Table } from "../../packages/engine/host/ports.ts";

/** What every Table does. Each test keeps to partitions of its own, so `makeTable` may give the same table again. */
export function tableContract(name: string, makeTable: () => Table | Promise<Table>) {
  describe(`${name} as a Table`, () => {
    let table: Table;
    let pk: string;
    beforeEach(async () => {
      table = await makeTable();
      pk = `contract#${randomUUID()}`;
    });

    const item = (sk: string, more: Partial<Item> = {}): Item => ({ pk, sk, data: "{}", version: 1, ...more });
    const put = (...items: Item[]) => table.write(items.map((put) => ({ put })));
    const get = (sk: string) => table.get({ pk, sk });
    const sortKeys = async (range: Partial<Range> = {}) =>
      (await table.query({ pk, limit: 100, ...range })).map(({ sk }) => sk);
    const dueKeys = async (now: number) =>
      (await table.due(now, 1000)).filter((key) => key.pk === pk).map(({ sk }) => sk);
    const positions = async (range: Partial<Range> = {}) =>
      (await table.list({ pk: `list#${pk}`, limit: 100, ...range })).map(({ position }) => position);
    const listed = (sk: string) => ({ listed: { pk: `list#${pk}`, sk } });

    it("gives back exactly what was put, and nothing for another key", async () => {
      const data = JSON.stringify({ text: "naïve 日本語 🙂 '; --\u0000" });
      const full = item("full", { data, version: 7, dueAt: 1_900_000_000_000, ...listed("a") });
      expect(await put(full, item("bare"))).toBe(true);
      expect(await get("full")).toEqual(full);
      expect(await get("bare")).toEqual(item("bare"));
      expect(await table.query({ pk, limit: 5 })).toEqual([item("bare"), full]);
      expect(await get("other")).toBeUndefined();
      expect(await table.get({ pk: `${pk}x`, sk: "full" })).toBeUndefined();
    });

    it("creates an item once when the condition is version 0", async () => {
      expect(await table.write([{ put: item("a", { data: "1" }), ifVersion: 0 }])).toBe(true);
      expect(await table.write([{ put: item("a", { data: "2" }), ifVersion: 0 }])).toBe(false);
      expect((await get("a"))?.data).toBe("1");
    });

    it("replaces an item only at the expected version, or with no condition", async () => {
      expect(await table.write([{ put: item("a"), ifVersion: 1 }])).toBe(false);
      await put(item("a"));
      expect(await table.write([{ put: item("a", { version: 3 }), ifVersion: 2 }])).toBe(false);
      expect(await table.write([{ put: item("a", { version: 2 }), ifVersion: 1 }])).toBe(true);
      expect(await put(item("a", { version: 9 }))).toBe(true);
      expect((await get("a"))?.version).toBe(9);
    });

    it("deletes under the same conditions, and deleting nothing succeeds", async () => {
      await put(item("a"), item("b"));
      expect(await table.write([{ delete: { pk, sk: "a" }, ifVersion: 2 }])).toBe(false);
      expect(await table.write([{ delete: { pk, sk: "a" }, ifVersion: 0 }])).toBe(false);
      expect(await table.write([{ delete: { pk, sk: "a" }, ifVersion: 1 }])).toBe(true);
      expect(await table.write([{ delete: { pk, sk: "a" }, ifVersion: 1 }])).toBe(false);
      expect(await table.write([{ delete: { pk, sk: "a" } }, { delete: item("b") }])).toBe(true);
      expect(await sortKeys()).toEqual([]);
    });

    it("writes nothing when one condition of several fails", async () => {
      await put(item("kept"), item("guard"));
      const writes = [
        { put: item("new", { dueAt: 5, ...listed("new") }) },
        { delete: { pk, sk: "kept" } },
        { put: item("guard", { version: 6 }), ifVersion: 5 },
      ];
      expect(await table.write(writes)).toBe(false);
      expect([await sortKeys(), await dueKeys(10), await positions()]).toEqual([["guard", "kept"], [], []]);
    });

    it("lets exactly one of several racing writers win, with all of its items", async () => {
      await put(item("record"));
      const race = (n: number) =>
        table.write([{ put: item(`log${n}`) }, { put: item("record", { version: 2, data: `${n}` }), ifVersion: 1 }]);
      const won = await Promise.all([0, 1, 2, 3, 4].map(race));
      expect(won.filter(Boolean)).toHaveLength(1);
      expect(await sortKeys()).toEqual([`log${won.indexOf(true)}`, "record"]);
      expect((await get("record"))?.data).toBe(`${won.indexOf(true)}`);
    });

    it("orders sort keys by their UTF-8 bytes", async () => {
      const ordered = ["#", "10", "9", "B", "a", "a#", "aa", "é", "\uffee", "🙂"];
      await put(...ordered.toReversed().map((sk) => item(sk)));
      expect(await sortKeys()).toEqual(ordered);
      expect(await sortKeys({ from: "é", to: "\uffff" })).toEqual(["é", "\uffee"]);
    });

    it("reads a range with inclusive bounds, in either direction, up to the limit", async () => {
      await put(...["a", "b", "c", "d"].map((sk) => item(sk)), { ...item("b"), pk: `${pk}x` });
      expect(await sortKeys({ from: "b", to: "c" })).toEqual(["b", "c"]);
      expect(await sortKeys({ from: "bb" })).toEqual(["c", "d"]);
      expect(await sortKeys({ to: "b" })).toEqual(["a", "b"]);
      expect(await sortKeys({ limit: 2 })).toEqual(["a", "b"]);
      expect(await sortKeys({ reverse: true, to: "c", limit: 2 })).toEqual(["c", "b"]);
      expect(await sortKeys({ from: "c", to: "b" })).toEqual([]);
      expect(await sortKeys({ pk: `${pk}none` })).toEqual([]);
    });

    it("fills a page even with items of the largest size", async () => {
      const data = JSON.stringify("x".repeat(MAX_ITEM_BYTES - 2));
      for (const sk of "abcde") await put(item(sk, { data }));
      const page = await table.query({ pk, limit: 4 });
      expect(page.map((found) => [found.sk, found.data === data])).toEqual([..."abcd"].map((sk) => [sk, true]));
    });

    it("takes the most writes allowed, and no writes at all", async () => {
      expect(await put(...Array.from({ length: MAX_WRITES }, (_, n) => item(`${n}`)))).toBe(true);
      expect(await sortKeys({ limit: MAX_WRITES + 1 })).toHaveLength(MAX_WRITES);
      expect(await table.write([])).toBe(true);
    });

    it.each([
      ["an item that is too large", () => [item("a"), item("b", { data: `"${"é".repeat(MAX_ITEM_BYTES * 0.6)}"` })]],
      ["too many writes", () => Array.from({ length: MAX_WRITES + 1 }, (_, n) => item(`${n}`))],
      ["over 4 MB in all", () => [..."abcdefghijklm"].map((sk) => item(sk, { data: "1".repeat(MAX_ITEM_BYTES) }))],
      ["an empty key", () => [item("a"), item("")]],
      ["a sort key over 1,024 bytes", () => [item("a"), item("é".repeat(513))]],
      ["two writes to one key", () => [item("a"), item("a")]],
    ])("refuses %s as invalid and writes nothing", async (_, items) => {
      await expect(put(...items())).rejects.toMatchObject({ name: "StepwellError", kind: "invalid" });
      expect(await sortKeys()).toEqual([]);
    });

    it("names the items that are due, earliest first, until they are moved, cleared or deleted", async () => {
      await put(item("a", { dueAt: 300 }), item("b", { dueAt: 100 }), item("c", { dueAt: 200 }), item("never"));
      expect(await dueKeys(99)).toEqual([]);
      expect(await dueKeys(200)).toEqual(["b", "c"]);
      expect(await table.due(300, 2)).toEqual([
        { pk, sk: "b" },
        { pk, sk: "c" },
      ]);
      await table.write([{ put: item("b", { dueAt: 400 }) }, { put: item("c") }]);
      expect(await dueKeys(400)).toEqual(["a", "b"]);
      await table.write([{ delete: { pk, sk: "a" } }, { delete: { pk, sk: "b" } }]);
      expect(await dueKeys(400)).toEqual([]);
    });

    it("lists items under their second key, until they are moved, cleared or deleted", async () => {
      await put(item("x", listed("3")), item("y", listed("1")), item("z", listed("2")));
      expect(await table.list({ pk: `list#${pk}`, limit: 1 })).toEqual([{ key: { pk, sk: "y" }, position: "1" }]);
      expect(await positions({ from: "2", to: "3", reverse: true })).toEqual(["3", "2"]);
      await table.write([{ put: item("y", listed("4")) }, { put: item("z") }]);
      expect(await positions()).toEqual(["3", "4"]);
      await table.write([{ delete: { pk, sk: "x" } }]);
      expect(await positions()).toEqual(["4"]);
    });

    it("lists every item that shares a position", async () => {
      await put(item("x", listed("1")), item("y", listed("1")));
      await put(item("z", listed("1")));
      await table.write([{ delete: { pk, sk: "y" } }]);
      const found = await table.list({ pk: `list#${pk}`, from: "1", to: "1", limit: 5 });
      expect(found.map(({ key }) => key.sk).sort()).toEqual(["x", "z"]);
    });
  });
}
