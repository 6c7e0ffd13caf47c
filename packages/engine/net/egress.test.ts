import dns from "node:dns";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { checkDestination, guardedLookup, isAllowedAddress, type Outgoing, send } from "./egress.ts";

describe("the rules, with no connection made", () => {
  test.each(
    `127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255
     :: ::1 fe80::1 fe80::1%eth0 fd00::1 ff02::1 ::ffff:10.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:a00:1:: nonsense`.split(
      /\s+/,
    ),
  )("%s is refused", (address) => {
    expect(isAllowedAddress(address, [])).toBe(false);
  });

  test.each(["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1", "::ffff:93.184.216.34"])(
    "%s is public",
    (address) => {
      expect(isAllowedAddress(address, [])).toBe(true);
    },
  );

  test("the allow-list opens its addresses and ranges, and nothing beside them", () => {
    const allow = ["127.0.0.1", "10.1.0.0/16", "fd00::/8", "intranet.test"];
    const opened = ["127.0.0.1", "::ffff:127.0.0.1", "10.1.9.9", "fd12::1"];
    const addresses = [...opened, "127.0.0.2", "10.2.0.1", "::1"];
    expect(addresses.filter((address) => isAllowedAddress(address, allow))).toEqual(opened);
  });

  test.each(
    `http://127.1 http://2130706433 http://0x7f.0.0.1 http://[::1]:80 http://[::ffff:7f00:1] http://LOCALHOST.
     http://a.localhost http://example.com@10.0.0.1 file:///tmp/a ftp://example.com example.com`.split(/\s+/),
  )("%s is refused from its URL alone", (url) => {
    expect(checkDestination(url, [])).toMatchObject({ code: "EGRESS_REFUSED", retryable: false });
  });

  test("a public or allowed destination passes", () => {
    expect(checkDestination("https://example.com/hook", [])).toBeUndefined();
    expect(checkDestination("http://localhost:3000", ["127.0.0.1"])).toBeUndefined();
    expect(checkDestination("http://localhost:3000", ["LocalHost"])).toBeUndefined();
  });

  test("a name yields only its allowed addresses, and an error when it has none", async () => {
    const lookUp = (addresses: string[], allow: string[] = []) =>
      new Promise((resolve) => {
        const resolver: any = async () => addresses.map((address) => ({ address, family: 4 }));
        guardedLookup(allow, resolver)("hook.test", { all: true }, (error, found) => resolve(error ?? found));
      });
    expect(await lookUp(["10.0.0.1", "93.184.216.34"])).toEqual([{ address: "93.184.216.34", family: 4 }]);
    expect(await lookUp(["10.0.0.1"])).toBeInstanceOf(Error);
    expect(await lookUp(["10.0.0.1"], ["hook.test"])).toEqual([{ address: "10.0.0.1", family: 4 }]);
  });
});

describe("sending", async () => {
  let handle: http.RequestListener;
  let connections = 0;
  const server = http
    .createServer((request, response) => handle(request, response))
    .on("connection", () => connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterAll(() => server.close().closeAllConnections());
  beforeEach(() => {
    connections = 0;
    handle = async (request, response) =>
      response.writeHead(201, { "X-Seen": request.method }).end(await text(request));
  });
  const { port } = server.address() as AddressInfo;
  const post = (changes: Partial<Outgoing> = {}) =>
    send({
      url: `http://127.0.0.1:${port}/`,
      method: "POST",
      headers: {},
      signal: new AbortController().signal,
      allow: ["127.0.0.1"],
      maxResponseBytes: 100,
      ...changes,
    });
  const failed = (code: string, retryable: boolean) => ({ ok: false, error: { code, retryable } });

  test("a body arrives whole, whatever its headers claim", async () => {
    const headers = { "Content-Length": "1", "Transfer-Encoding": "chunked" };
    const sent = await post({ method: "DELETE", body: "héllo", headers });
    expect(sent).toMatchObject({ ok: true, status: 201, headers: { "x-seen": "DELETE" }, body: "héllo" });
  });

  test("a destination reached under one allow-list is refused under another, with no connection", async () => {
    expect(await post()).toMatchObject({ ok: true });
    expect(await post({ allow: [] })).toMatchObject(failed("EGRESS_REFUSED", false));
    expect(connections).toBe(1);
  });

  test("a name is checked when connecting", async () => {
    const resolver = vi.spyOn(dns.promises, "lookup").mockResolvedValue([{ address: "127.0.0.1", family: 4 }] as any);
    onTestFinished(() => resolver.mockRestore());
    const url = `http://hook.test:${port}/`;
    expect(await post({ url })).toMatchObject({ ok: true });
    expect(await post({ url, allow: [] })).toMatchObject(failed("EGRESS_REFUSED", false));
    expect(connections).toBe(1);
  });

  test("a redirect is not followed", async () => {
    handle = (_, response) => response.writeHead(307, { location: "/next" }).end();
    expect(await post()).toMatchObject({ status: 307, headers: { location: "/next" } });
    expect(connections).toBe(1);
  });

  test("reading stops at the size limit", async () => {
    expect(await post({ body: "x".repeat(100) })).toMatchObject({ ok: true });
    handle = (_, response) => response.write("x".repeat(101));
    expect(await post()).toMatchObject(failed("RESPONSE_TOO_LARGE", false));
  });

  test.each<[string, http.RequestListener]>([
    ["a reset", (request) => request.socket.destroy()],
    ["half a body", (_, response) => response.write("ha", () => response.destroy())],
    ["a switch of protocols", (_, response) => response.writeHead(101, { connection: "upgrade", upgrade: "x" }).end()],
  ])("%s can be retried", async (_, listener) => {
    handle = listener;
    expect(await post()).toMatchObject(failed("NETWORK_ERROR", true));
  });

  test("the signal ends a stalled response", async () => {
    const stop = new AbortController();
    handle = (_, response) => response.write("ha", () => setImmediate(() => stop.abort()));
    expect(await post({ signal: stop.signal })).toMatchObject(failed("NETWORK_ERROR", true));
  });

  test("a header value cannot add a header", async () => {
    expect(await post({ headers: { a: "b\r\nc: d" } })).toMatchObject(failed("REQUEST_INVALID", false));
  });
});
