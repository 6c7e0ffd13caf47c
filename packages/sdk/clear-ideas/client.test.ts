import { expect, onTestFinished, test } from "vitest";
import { manifestOf, sayEach } from "../../../test/support/manifests.ts";
import { startWeb } from "../../../test/support/web.ts";
import { EMBEDDED } from "../engines/api.ts";
import { openEmbedded } from "../engines/embedded.ts";
import { ExecutionClient, RemoteExecutionEngine } from "../index.ts";

const request: any = { manifest: manifestOf(sayEach(3), { model: "echo/echo" }) };

/** A client whose event streams pass through `cut`, which gets the whole text and says how the connection ends. */
function flaky(cut: (text: string) => { text: string; drop?: boolean }) {
  const { fetch, close } = openEmbedded({ host: { config: {}, env: {}, agents: {}, module: {} }, log() {} });
  onTestFinished(close);
  async function through(sent: Request) {
    const response = await fetch(sent);
    if (!response.ok || !sent.url.includes("/events")) return response;
    const { text, drop } = cut(await response.text());
    async function* body() {
      yield Buffer.from(text);
      // An error discards whatever a stream still holds, so the reader gets a turn first.
      await new Promise(setImmediate);
      if (drop) throw new Error("socket hang up");
    }
    return new Response(ReadableStream.from(body()), response);
  }
  return new ExecutionClient(new RemoteExecutionEngine({ ...EMBEDDED, fetch: through }));
}

test.each([
  ["drops", true],
  ["is ended by the server", false],
])("a stream that %s every few events, mid-frame, has no gap and no repeat", async (_, drop) => {
  const client = flaky((text) => ({ text: text.slice(0, 900), drop: drop && text.length > 900 }));
  const seen: number[] = [];
  const onEvent = ({ sequence }) => seen.push(sequence);
  const { status } = await client.follow(await client.submit(request), { onEvent, reconnectDelayMs: 0 });
  expect(seen).toEqual(Array.from({ length: status.lastEventCursor!.sequence }, (_, at) => at + 1));
});

test("following gives up after maximumReconnects with no event between them", async () => {
  let connections = 0;
  const client = flaky(() => ({ text: `: ${++connections}\n`, drop: true }));
  const following = client.follow(await client.submit(request), { maximumReconnects: 2, reconnectDelayMs: 0 });
  await expect(following).rejects.toMatchObject({ code: "SERVER_UNREACHABLE" });
  expect(connections).toBe(3);
});

test("an error in onEvent reaches the caller, and is not taken for a lost connection", async () => {
  const client = flaky((text) => ({ text }));
  let calls = 0;
  const onEvent = () => Promise.reject(new Error(`call ${++calls}`));
  await expect(client.follow(await client.submit(request), { onEvent })).rejects.toThrow("call 1");
});

test("a server that is not Stepwell, or is gone, is named, and an id stays one segment of the path", async () => {
  const web = await startWeb();
  web.rule = () => ({ status: 502, body: "<html>Bad gateway</html>" });
  const client = new ExecutionClient(new RemoteExecutionEngine({ url: new URL(web.url), apiKey: "key" }));
  await expect(client.status({ runId: "../keys?a" })).rejects.toThrow(`${web.url} answered 502`);
  await expect(client.status({ runId: ".." })).rejects.toThrow(/not an id/);
  expect(web.requests.map(({ path }) => path)).toEqual(["/v1/runs/..%2Fkeys%3Fa"]);
  await web.stop();
  await expect(client.status({ runId: "a" })).rejects.toThrow(`The connection to ${web.url} failed`);
});
