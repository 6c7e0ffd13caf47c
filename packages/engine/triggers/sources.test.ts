import { createHmac } from "node:crypto";
import { sign as signGitHub } from "@octokit/webhooks-methods";
import fc from "fast-check";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";
import { describe, expect, test } from "vitest";
import { readDelivery, verifyDelivery } from "./sources.ts";

type Headers = Record<string, string>;
const SECONDS = 1_700_000_000;
const SECRET = `whsec_${btoa("a secret of thirty-two bytes....")}`;
const OTHER = `whsec_${btoa("another one, just as long as it.")}`;
const FORM = { "content-type": "application/x-www-form-urlencoded; charset=utf-8" };

const verify = (source: Source, body: string | Buffer, headers: Headers, secrets = [SECRET], seconds = SECONDS) =>
  verifyDelivery(
    { source },
    { body: Buffer.from(body), header: (name) => headers[name], secrets, now: seconds * 1000 },
  );
const read = (source: Source, body: unknown, headers: Headers = {}) =>
  readDelivery(
    { source },
    {
      body: Buffer.from(typeof body === "string" ? body : JSON.stringify(body)),
      header: (name) => headers[name],
    },
  );

const SIGNERS: Record<string, (body: string, secret: string) => Promise<Headers>> = {
  github: async (body, secret) => ({ "x-hub-signature-256": await signGitHub(secret, body) }),
  stripe: async (payload, secret) => ({
    "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp: SECONDS }),
  }),
  slack: async (body, secret) => ({
    "x-slack-request-timestamp": `${SECONDS}`,
    "x-slack-signature": `v0=${createHmac("sha256", secret).update(`v0:${SECONDS}:${body}`).digest("hex")}`,
  }),
  standard: async (body, secret) => ({
    "webhook-id": "msg_1",
    "webhook-timestamp": `${SECONDS}`,
    "webhook-signature": new Webhook(secret).sign("msg_1", new Date(SECONDS * 1000), body),
  }),
};

describe("the published vectors verify", () => {
  test("GitHub", () => {
    const headers = {
      "x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
    };
    expect(verify("github", "Hello, World!", headers, ["It's a Secret to Everybody"])).toBe(true);
  });

  test("Standard Webhooks", () => {
    const headers = {
      "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
      "webhook-timestamp": "1614265330",
      "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    };
    const secrets = ["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"];
    expect(verify("standard", '{"test": 2432232314}', headers, secrets, 1614265330)).toBe(true);
  });

  test("Slack", () => {
    const body =
      "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    const headers = {
      "x-slack-request-timestamp": "1531420618",
      "x-slack-signature": "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
    };
    expect(verify("slack", body, headers, ["8f742231b10e8888abcd99yyyzzz85a5"], 1531420618)).toBe(true);
    expect(read("slack", body, FORM)).toMatchObject({
      body: { user_name: "roadrunner" },
      event: "/webhook-collect",
      ids: [expect.stringContaining("398738663015.")],
    });
  });
});

describe.each(Object.keys(SIGNERS))("%s", (source) => {
  const body = '{ "title": "naïve 漢字" }';

  test("either live secret verifies, and no other secret or body does", async () => {
    const headers = await SIGNERS[source](body, SECRET);
    expect(verify(source, body, headers, [OTHER, SECRET])).toBe(true);
    expect(verify(source, body, headers, [OTHER])).toBe(false);
    expect(verify(source, `${body}\n`, headers)).toBe(false);
    expect(verify(source, body, {})).toBe(false);
  });

  test("bytes that decode to the same text are still different", async () => {
    expect(verify(source, Buffer.from([0xff]), await SIGNERS[source]("\ufffd", SECRET))).toBe(false);
  });

  test("a timestamp, where there is one, counts for five minutes either way", async () => {
    const headers = await SIGNERS[source](body, SECRET);
    const verdicts = [-301, -300, 300, 301].map((off) => verify(source, body, headers, [SECRET], SECONDS + off));
    expect(verdicts).toEqual([source === "github", true, true, source === "github"]);
  });

  test("no damaged or invented header verifies or throws", async () => {
    const headers = await SIGNERS[source](body, SECRET);
    const name = fc.constantFrom(...Object.keys(headers));
    const property = fc.property(name, fc.nat(), fc.string({ unit: "binary" }), (name, place, noise) => {
      const good = headers[name]!;
      const at = place % good.length;
      const swapped = good.slice(0, at) + (good[at] === "0" ? "é" : "0") + good.slice(at + 1);
      return [swapped, good.slice(0, at), noise].every((bad) => !verify(source, body, { ...headers, [name]: bad }));
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

test("a sender that signs with two secrets verifies under either", async () => {
  const both = async (source: Source, name: string, join: (a: string, b: string) => string) => {
    const [first, second] = await Promise.all([OTHER, SECRET].map((secret) => SIGNERS[source]("{}", secret)));
    const headers = { ...first, [name]: join(first![name]!, second![name]!) };
    return [OTHER, SECRET].map((secret) => verify(source, "{}", headers, [secret]));
  };
  expect(await both("stripe", "stripe-signature", (a, b) => `${a},${b.split(",")[1]}`)).toEqual([true, true]);
  expect(await both("standard", "webhook-signature", (a, b) => `${a} ${b}`)).toEqual([true, true]);
});

test("a secret that decodes to nothing verifies nothing", () => {
  const signature = `v1,${createHmac("sha256", "").update(`a.${SECONDS}.{}`).digest("base64")}`;
  const headers = { "webhook-id": "a", "webhook-timestamp": `${SECONDS}`, "webhook-signature": signature };
  expect(verify("standard", "{}", headers, ["whsec_"])).toBe(false);
});

describe("reading", () => {
  test("a GitHub replay under a new delivery id shares an id with the first", () => {
    const deliver = (id: string, body: object) => read("github", body, { "x-github-delivery": id }).ids;
    const shared = (ids: string[]) => ids.filter((id) => deliver("a", { n: 1 }).includes(id)).length;
    expect([deliver("b", { n: 1 }), deliver("a", { n: 2 }), deliver("b", { n: 2 })].map(shared)).toEqual([1, 1, 0]);
  });

  test("other senders are known by their own id, or else by the body", () => {
    expect(read("stripe", { id: "evt_1", type: "charge.failed" })).toMatchObject({
      ids: ["id:evt_1"],
      event: "charge.failed",
    });
    expect(read("slack", { event_id: "Ev1", event: { type: "message" } })).toMatchObject({
      ids: ["id:Ev1"],
      event: "message",
    });
    expect(read("standard", [], { "webhook-id": "msg_1" }).ids).toEqual(["id:msg_1"]);
    expect(read("stripe", { n: 1 }).ids).not.toEqual(read("stripe", { n: 2 }).ids);
  });

  test("a form's payload field is JSON from GitHub and Slack only", () => {
    const form = `payload=${encodeURIComponent('{"a":"b c"}')}`;
    expect(read("github", form, { ...FORM, "x-github-event": "issues" })).toMatchObject({
      body: { a: "b c" },
      event: "issues",
    });
    expect(read("slack", form, FORM).body).toEqual({ a: "b c" });
    expect(read("standard", form, FORM).body).toEqual({ payload: '{"a":"b c"}' });
  });

  test("JSON that is labelled as a form is read as JSON", () => {
    expect(read("standard", { title: "a+b & c" }, FORM).body).toEqual({ title: "a+b & c" });
  });

  test("Slack's challenge is picked out", () => {
    expect(read("slack", { type: "url_verification", challenge: "abc" }).challenge).toBe("abc");
    expect(read("stripe", { type: "url_verification", challenge: "abc" }).challenge).toBeUndefined();
  });

  test.each([
    [{ bot_id: "B1", app_id: "A1" }, true],
    [{ bot_id: "B1", user: "U1" }, true],
    [{ subtype: "message_changed", message: { bot_id: "B1", bot_profile: { app_id: "A1" } } }, true],
    [{ bot_id: "B2", app_id: "A2" }, undefined],
    [{ user: "U2" }, undefined],
  ])("whether the Slack event %j is the app's own: %s", (event, own) => {
    expect(read("slack", { api_app_id: "A1", authorizations: [{ user_id: "U1" }], event }).ownMessage).toBe(own);
  });

  test("a body that does not parse, or nests without end, is refused", () => {
    for (const body of ["", "{", "[".repeat(5000) + "]".repeat(5000)])
      expect(() => read("github", body)).toThrow(expect.objectContaining({ kind: "invalid" }));
  });
});
