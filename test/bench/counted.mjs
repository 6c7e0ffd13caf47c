import { createJiti } from "jiti";
import { folder } from "./processes.mjs";

const jiti = createJiti(import.meta.url);
export const source = (file) => jiti.import(`../../packages/${file}.ts`);

/** The engine's source in this process, on SQLite. `readsOf` counts each request to the table and each item that it gives. */
export async function countedEngine() {
  const [{ openLocal }, { diskStore }, { submit }] = await Promise.all(
    ["local/open", "local/store", "engine/submit/submit"].map(source),
  );
  const store = diskStore(folder());
  let reads = 0;
  const counted =
    (name) =>
    async (...given) => {
      const found = await store.table[name](...given);
      reads += 1 + (found?.length ?? 0);
      return found;
    };
  const counting = Object.fromEntries(["get", "query", "due", "list"].map((name) => [name, counted(name)]));
  const table = { ...counting, write: (writes) => store.table.write(writes) };
  const host = { config: {}, env: {}, agents: {}, module: {} };
  const { engine, close } = openLocal({ store: { ...store, table }, host, background: false });

  async function readsOf(work) {
    reads = 0;
    await work();
    return reads;
  }

  async function submitMany(runs, requestOf) {
    for (let n = 0; n < runs; n += 50) {
      const one = (_, at) => submit(engine, { tenant: "default", request: requestOf(n + at) });
      await Promise.all(Array.from({ length: 50 }, one));
      await engine.drivers.idle();
    }
  }

  return { engine, close, readsOf, submitMany };
}
