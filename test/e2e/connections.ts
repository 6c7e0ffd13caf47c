import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { declare, manifestOf } from "../support/manifests.ts";
import { suite } from "./suite.ts";

const post = (url, more = {}) => ({ id: "post", type: "webhook", connection: "erp", url, ...more });

export const connections = suite("HTTP connections", (t) => {
  const runOf = (step, values = {}) => t.api.run({ manifest: manifestOf([step], declare(values)) });

  it("add their address and credentials, which a step cannot replace and no answer gives back", async () => {
    t.web.rule = ({ headers }) => ({ body: { seen: headers.authorization } });
    const step = post("/orders/{{ id }}?site=2", { headers: { Authorization: "mine", "X-Account": "other" } });
    const run = await runOf(step, { id: "../a b" });
    expect(t.web.at("/erp")).toMatchObject([
      {
        path: "/erp/v2/orders/..%2Fa%20b?site=1",
        headers: { authorization: `Bearer ${SECRETS.ERP_TOKEN}`, "x-account": "main" },
      },
    ]);
    expect(run.status).toBe("completed");
    expect(JSON.stringify([run, await t.api.events(run.runId)])).not.toContain(SECRETS.ERP_TOKEN);
  });

  it.each(["http://127.0.0.1/x", "//127.0.0.1/x", "/../admin", "/%2e%2E/admin", "/a\\..\\..\\admin", "{{ id }}"])(
    "are not left by the url %s",
    async (url) => {
      const { body } = await t.api.call("POST", "/v1/runs", {
        manifest: manifestOf([post(url)], declare({ id: "x" })),
      });
      expect(body.error.message).toContain("a path below it");
    },
  );

  it("are not left by a value, or by what a URL's parser drops", async () => {
    for (const url of ["/{{ id }}/admin", "/.\t./admin"])
      expect((await runOf(post(url), { id: ".." })).error.code).toBe("WEBHOOK_URL_INVALID");
    expect(t.web.requests.filter(({ path }) => path.includes("admin"))).toEqual([]);
  });

  it("need a grant, and show a call in doubt without its secret", async () => {
    const stranger = await t.admin.newTenant({ tools: ["lookup", "*__read"] });
    expect((await stranger.call("POST", "/v1/runs", { manifest: manifestOf([post("/a")]) })).status).toBe(403);
    t.web.rule = () => ({ drop: true });
    const { error } = await runOf(post("/a", { body: { n: 1 } }));
    expect(error.details.input).toEqual({ method: "POST", connection: "erp", url: "/a", body: '{"n":1}' });
  });

  it("hide their client's credentials when the token's server repeats them", async () => {
    const { url } = t.web;
    t.web.rule = ({ path, headers }) =>
      path === "/token"
        ? { status: 401, body: { error: "invalid_client", error_description: `Bad: ${headers.authorization}` } }
        : {
            body: {
              issuer: url,
              token_endpoint: `${url}/token`,
              authorization_endpoint: url,
              response_types_supported: [],
            },
          };
    expect((await runOf(post("/entries", { connection: "ledger" }))).error.message).toContain("Bad: Basic [REDACTED]");
  });

  it("get a token with their client's credentials, and a new one when it is refused", async () => {
    const { url } = t.web;
    const metadata = {
      issuer: url,
      token_endpoint: `${url}/token`,
      authorization_endpoint: `${url}/a`,
      response_types_supported: [],
    };
    let issued = 0;
    t.web.rule = ({ path, headers }) => {
      if (path.startsWith("/.well-known")) return { body: metadata };
      if (path === "/token")
        return { body: { access_token: `token-number-${++issued}`, token_type: "Bearer", expires_in: 3600 } };
      return headers.authorization === "Bearer token-number-2" ? { body: headers.authorization } : { status: 401 };
    };
    const run = await runOf(post("/entries", { connection: "ledger" }));
    expect([run.output, t.web.at("/entries").length]).toEqual(["Bearer [REDACTED]", 2]);
    expect(t.web.at("/token")[0].text).toBe("grant_type=client_credentials&scope=write");
  });
});
