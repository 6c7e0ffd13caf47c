import dns from "node:dns";
import http from "node:http";
import https from "node:https";
import { isIP, type LookupFunction } from "node:net";
import decompressResponse from "decompress-response";
import ipaddr from "ipaddr.js";
import { type Failure, failure, messageOf } from "../../core/values/errors.ts";
import { bytesOf } from "./body.ts";

/** Addresses, CIDR ranges and host names that may be reached although they are not public. */
type Allow = readonly string[];

export interface Outgoing {
  url: string;
  method: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
  allow: Allow;
  maxResponseBytes: number;
  /** Called once the server could have the request. */
  onConnect?(): void;
}

export type Sent =
  { ok: true; status: number; headers: Record<string, string>; body: string } | { ok: false; error: Failure };

const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

export function isAllowedAddress(address: string, allow: Allow): boolean {
  if (!ipaddr.isValid(address)) return false;
  // An IPv4 address written as IPv6 is judged as IPv4.
  const ip = ipaddr.process(address);
  if (ip.range() === "unicast" && (ip.kind() === "ipv4" || ip.match(GLOBAL_IPV6))) return true;
  return allow.some((entry) => {
    if (isIP(entry)) return ipaddr.process(entry).toNormalizedString() === ip.toNormalizedString();
    if (!ipaddr.isValidCIDR(entry)) return false;
    const range = ipaddr.parseCIDR(entry);
    return range[0].kind() === ip.kind() && ip.match(range);
  });
}

const bareHost = (host: string): string => host.toLowerCase().replace(/^\[|[\].]$/g, "");
const isNamed = (host: string, allow: Allow): boolean => allow.some((entry) => bareHost(entry) === host);

const refusal = (host: string): Failure =>
  failure(
    "EGRESS_REFUSED",
    `${host} is a private, loopback or link-local destination. Use a public one, or add it to egress.allow in the config.`,
  );

/** What can be told from the URL alone. Where a name leads is checked when `send` connects. */
export function checkDestination(url: string, allow: Allow): Failure | undefined {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (parsed?.protocol !== "http:" && parsed?.protocol !== "https:")
    return failure("EGRESS_REFUSED", "The destination is not a web address. Give a whole http:// or https:// URL.");
  const host = bareHost(parsed.hostname);
  if (isNamed(host, allow)) return undefined;
  const known = isIP(host) ? [host] : /(^|\.)localhost$/.test(host) ? ["127.0.0.1", "::1"] : undefined;
  return !known || known.some((address) => isAllowedAddress(address, allow)) ? undefined : refusal(host);
}

class Refused extends Error {}

/** The socket connects to the very addresses that were checked, so a name cannot change its answer in between. */
export const guardedLookup =
  (allow: Allow, resolve: typeof dns.promises.lookup = dns.promises.lookup): LookupFunction =>
  (host, options, done) => {
    resolve(host, { ...options, all: true }).then(
      (found) => {
        const named = isNamed(bareHost(host), allow);
        const allowed = found.filter(({ address }) => named || isAllowedAddress(address, allow));
        const [first] = allowed;
        if (!first) done(new Refused(host), []);
        else if (options.all) done(null, allowed);
        else done(null, first.address, first.family);
      },
      (error) => done(error, []),
    );
  };

/** One request to a destination that a tenant chose. It follows no redirect and never throws. */
export async function send(outgoing: Outgoing): Promise<Sent> {
  const { url, method, headers, body, signal, allow } = outgoing;
  // Node does not call `lookup` for a literal address.
  const refused = checkDestination(url, allow);
  if (refused) return { ok: false, error: refused };
  const target = new URL(url);
  let request: http.ClientRequest | undefined;
  try {
    // With no agent there is no pool, so no request inherits a socket that was checked under other rules.
    const options = { method, headers, signal, agent: false, lookup: guardedLookup(allow) };
    request = (target.protocol === "https:" ? https : http).request(target, options);
    const connected = target.protocol === "https:" ? "secureConnect" : "connect";
    request.once("socket", (socket) => socket.once(connected, () => outgoing.onConnect?.()));
    return await read(await respond(request, body), outgoing.maxResponseBytes);
  } catch (error) {
    if (error instanceof Refused) return { ok: false, error: refusal(target.hostname) };
    if (!request)
      return { ok: false, error: failure("REQUEST_INVALID", `The request cannot be sent: ${messageOf(error)}.`) };
    const cause = signal.aborted ? "no answer in time" : ((error as NodeJS.ErrnoException).code ?? messageOf(error));
    const message = `The request to ${target.host} failed (${cause}). Check that the server is up.`;
    return { ok: false, error: { code: "NETWORK_ERROR", message, retryable: true } };
  } finally {
    request?.destroy();
  }
}

function respond(request: http.ClientRequest, body: string | undefined): Promise<http.IncomingMessage> {
  // The framing is ours: a caller's own could make one body read as two requests.
  if (request.hasHeader("transfer-encoding")) request.removeHeader("transfer-encoding");
  if (body !== undefined || request.hasHeader("content-length"))
    request.setHeader("content-length", Buffer.byteLength(body ?? ""));
  return new Promise((resolve, reject) => {
    request.on("response", resolve).on("error", reject);
    request.on("close", () => reject(new Error("closed with no answer"))).end(body);
  });
}

async function read(response: http.IncomingMessage, maxBytes: number): Promise<Sent> {
  const status = response.statusCode ?? 0;
  const unreadable = (why: string): Sent => {
    const message = `The server answered ${status} with a body that cannot be read (${why}).`;
    return { ok: false, error: { code: "RESPONSE_UNREADABLE", message, retryable: true, details: { status } } };
  };
  const unpacked = decompressResponse(response);
  const bytes = await bytesOf(unpacked, maxBytes).catch((error: Error) =>
    response.complete ? error : Promise.reject(error),
  );
  if (bytes instanceof Error) return unreadable(bytes.message);
  const encoding = unpacked.headers["content-encoding"] ?? "";
  if (bytes?.length && /zstd|compress|gzip|deflate|\bbr\b/i.test(encoding)) return unreadable(`it is in ${encoding}`);
  if (!bytes) {
    const message = `The server answered ${status} with a body over the limit of ${maxBytes} bytes. Have the server answer with less.`;
    return { ok: false, error: failure("RESPONSE_TOO_LARGE", message, { status }) };
  }
  const headers = Object.fromEntries(Object.entries(response.headers).map(([name, value]) => [name, String(value)]));
  // Its tables are large, and a model step has no use for them.
  const { decodeText } = await import("./charset.ts");
  return { ok: true, status, headers, body: decodeText(bytes, headers["content-type"]) };
}

/** Node sends none, and GitHub's API and many firewalls refuse a request without one. */
export const USER_AGENT = "Stepwell";
