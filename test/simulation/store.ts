import type { Run } from "../../packages/core/record/run.ts";
import type { Blobs, Item, Table } from "../../packages/engine/host/ports.ts";
import { memoryBlobs, memoryTable } from "../../packages/local/memory.ts";

const runIdOf = (pk: string) => pk.split("#")[2] ?? "";

/** The in-memory store, with a view of all that it holds and a count of what it was asked to do. */
export class Store {
  readonly table: Table;
  readonly blobs: Blobs;
  /** By partition and sort key. */
  readonly items = new Map<string, Item>();
  readonly blobKeys = new Set<string>();
  /** By run id. Each is parsed when it is first asked for. */
  readonly #records = new Map<string, { data: string; run?: Run }>();
  #runs: Map<string, Run> | undefined;
  /** Each is told of every item that is written, and of the one that it replaces. */
  readonly observers: ((item: Item, replaced?: Item) => void)[] = [];
  readonly meter = { reads: 0, bytesRead: 0, writes: 0, bytesWritten: 0, largestRecord: 0 };

  constructor() {
    const [table, blobs, { meter }] = [memoryTable(), memoryBlobs(), this];
    const read = (bytes = 0) => {
      meter.reads += 1;
      meter.bytesRead += bytes;
    };
    this.table = {
      ...table,
      async get(key) {
        const item = await table.get(key);
        read(item?.data.length);
        return item;
      },
      async query(range) {
        const page = await table.query(range);
        read(page.reduce((sum, { data }) => sum + data.length, 0));
        return page;
      },
      write: async (writes) => {
        meter.writes += 1;
        if (!(await table.write(writes))) return false;
        for (const write of writes) {
          if ("put" in write) this.#keep(write.put);
          else this.#forget(write.delete.pk, write.delete.sk);
        }
        return true;
      },
    };
    this.blobs = {
      async get(key) {
        const bytes = await blobs.get(key);
        read(bytes?.length);
        return bytes;
      },
      put: (key, bytes) => {
        meter.writes += 1;
        meter.bytesWritten += bytes.length;
        this.blobKeys.add(key);
        return blobs.put(key, bytes);
      },
      clear: (folder) => {
        for (const key of this.blobKeys) if (key.startsWith(`${folder}/`)) this.blobKeys.delete(key);
        return blobs.clear(folder);
      },
    };
  }

  /** By run id. */
  get runs(): Map<string, Run> {
    this.#runs ??= new Map([...this.#records.keys()].map((runId) => [runId, this.run(runId)!]));
    return this.#runs;
  }

  run(runId: string): Run | undefined {
    const record = this.#records.get(runId);
    if (record) record.run ??= JSON.parse(record.data);
    return record?.run;
  }

  /** The items whose partition starts with `kind` and a hash sign. */
  itemsOf(kind: string): Item[] {
    return [...this.items.values()].filter(({ pk }) => pk.startsWith(`${kind}#`));
  }

  #keep(item: Item): void {
    const { pk, sk, data } = item;
    const replaced = this.items.get(`${pk} ${sk}`);
    this.items.set(`${pk} ${sk}`, item);
    this.meter.bytesWritten += data.length;
    if (sk === "run") {
      this.#records.set(runIdOf(pk), { data });
      this.#runs = undefined;
      this.meter.largestRecord = Math.max(this.meter.largestRecord, data.length);
    }
    for (const observe of this.observers) observe(item, replaced);
  }

  #forget(pk: string, sk: string): void {
    this.items.delete(`${pk} ${sk}`);
    if (sk === "run" && this.#records.delete(runIdOf(pk))) this.#runs = undefined;
  }
}
