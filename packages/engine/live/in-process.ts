import { PassThrough } from "node:stream";
import type { Engine } from "../host/engine.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";
import { converse } from "./converse.ts";
import type { Link } from "./socket/link.ts";

/** Messages still go through JSON, so they arrive as they would over a socket. */
function linkPair(): [Link, Link] {
  const there = new PassThrough({ objectMode: true });
  const back = new PassThrough({ objectMode: true });
  const end = (from: PassThrough, to: PassThrough): Link => ({
    incoming: from.iterator({ destroyOnReturn: false }),
    send: (message) => void (to.writable && to.write(JSON.parse(JSON.stringify(message)))),
    close() {
      there.end();
      back.end();
    },
  });
  return [end(back, there), end(there, back)];
}

/** The client's end of a connection to an engine in this process. It is in `open` for as long as it lasts. */
export function linkInProcess(engine: Engine, open: Set<Link>): Link {
  const [client, server] = linkPair();
  open.add(server);
  void converse(engine, { tenant: DEFAULT_TENANT, keyId: "admin", scope: "admin" }, server).then(() => {
    open.delete(server);
    server.close();
  });
  return client;
}
