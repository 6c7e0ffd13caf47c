import { randomBytes, randomUUID } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import type { Blobs } from "../../packages/engine/host/ports.ts";

/** What every Blobs does. Each test keeps to a folder of its own, so `makeBlobs` may give the same store again. */
export function blobsContract(name: string, makeBlobs: () => Blobs | Promise<Blobs>) {
  describe(`${name} as Blobs`, () => {
    let blobs: Blobs;
    let root: string;
    beforeEach(async () => {
      blobs = await makeBlobs();
      root = randomUUID();
    });

    const put = (key: string, text: string) => blobs.put(`${root}/${key}`, Buffer.from(text));
    const get = async (key: string) => {
      const bytes = await blobs.get(`${root}/${key}`);
      return bytes && Buffer.from(bytes).toString();
    };

    it("gives back the same bytes, and nothing for another key", async () => {
      const bytes = randomBytes(1_000_000);
      await blobs.put(`${root}/a/b`, bytes);
      expect(bytes.equals((await blobs.get(`${root}/a/b`))!)).toBe(true);
      expect([await get("a/c"), await get("a"), await get("a/b/c")]).toEqual([undefined, undefined, undefined]);
    });

    it("tells an empty blob from a missing one", async () => {
      await put("empty", "");
      expect(await get("empty")).toBe("");
    });

    it("keeps one whole value when writers race", async () => {
      const values = [..."abcd"].map((letter) => letter.repeat(100_000));
      await Promise.all(values.map((value) => put("key", value)));
      expect(values.includes((await get("key"))!)).toBe(true);
      await put("key", "last");
      expect(await get("key")).toBe("last");
    });

    it("clears a folder at every depth, and not the keys that only start like it", async () => {
      const keys = ["run/a", "run/deep/b", "run", "run2/a"];
      for (const key of keys) await put(key, key);
      await blobs.clear(`${root}/run`);
      await blobs.clear(`${root}/absent`);
      expect(await Promise.all(keys.map(get))).toEqual([undefined, undefined, "run", "run2/a"]);
      await put("run/a", "again");
      expect(await get("run/a")).toBe("again");
    });

    it("tells apart keys that differ only in case", async () => {
      await put("Run/a", "upper");
      await put("run/a", "lower");
      await blobs.clear(`${root}/run`);
      expect(await get("Run/a")).toBe("upper");
    });
  });
}
