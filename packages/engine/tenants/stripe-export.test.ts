import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Stage } from "../../../test/simulation/stage.ts";
import { DAY, HOUR, MINUTE } from "../../../test/simulation/timeline.ts";
import { manifestOf, sayEach } from "../../../test/support/manifests.ts";
import { startWeb } from "../../../test/support/web.ts";
import { labelOf } from "../../core/schema/models.ts";
import { exportUsage, wakeRows } from "./stripe-export.ts";

const refusal = (status, code, message = code) => ({
  status,
  body: { error: { type: "invalid_request_error", code, message } },
});

/** Runs of so many steps, and a Stripe that takes one event at a time and each identifier once. */
async function billed(stepCounts, customer = "cus_1", pricing = undefined) {
  const web = await startWeb();
  onTestFinished(web.stop);
  const stripe = { counted: new Map(), refused: 0, before: () => undefined, after: () => undefined };
  let isBusy = false;
  web.rule = async ({ path, text }) => {
    if (path.startsWith("/v1/customers")) return path.endsWith("cus_1") ? undefined : refusal(404, "resource_missing");
    if (!path.endsWith("meter_events"))
      return { body: { has_more: false, data: [{ event_name: "steps" }, { event_name: "models" }] } };
    const form = new URLSearchParams(text);
    if (isBusy) return refusal(429, "rate_limit", `${++stripe.refused} refused`);
    isBusy = true;
    await nextTurn();
    isBusy = false;
    const early = stripe.before(form);
    if (early) return early;
    if (stripe.counted.has(form.get("identifier")))
      return refusal(400, undefined, "An event already exists with identifier x.");
    stripe.counted.set(form.get("identifier"), Number(form.get("payload[value]")));
    return stripe.after();
  };
  const stage = new Stage({
    sweeps: false,
    config: {
      pricing,
      billing: { stripe: { apiKey: { env: "KEY" }, eventName: "steps", modelEventName: "models", baseURL: web.url } },
    },
  });
  const setCustomer = (stripeCustomerId) => stage.call("PATCH", "/v1/tenants/default", { stripeCustomerId });
  if (customer) await setCustomer(customer);
  for (const count of stepCounts) await stage.run({ manifest: manifestOf(sayEach(count)) });

  /** Gives each due item to a process of its own, all at once. */
  async function sweepAfter(ms = 0) {
    stage.timeline.now += ms;
    const due = [...stage.store.items.values()].filter(({ dueAt }) => dueAt <= stage.timeline.now);
    const attend = (item) => {
      const engine = stage.inspector();
      engine.host = { ...engine.host, env: { KEY: "sk_test_0123456789" } };
      return (item.pk.startsWith("ledger#") ? exportUsage : wakeRows)(engine, "default", item);
    };
    await Promise.all(due.map(attend));
  }
  const sent = () => web.at("/v1/billing/meter_events").length;
  const state = async () => ({
    counted: [...stripe.counted.values()].sort(),
    ...(await stage.get("/v1/usage")).unexported,
  });
  return { stripe, sweepAfter, sent, state, setCustomer };
}

test("rows that are due together go one at a time, and once", async () => {
  const { stripe, sweepAfter, sent, state } = await billed([1, 2, 3, 4]);
  expect(await state()).toMatchObject({ counted: [], steps: 10 });
  await sweepAfter();
  await sweepAfter(DAY);
  expect([await state(), sent(), stripe.refused]).toMatchObject([{ counted: [1, 2, 3, 4], steps: 0 }, 4, 0]);
});

test("an event that was counted though its answer was an error is a success at the next try", async () => {
  const { stripe, sweepAfter, state } = await billed([2]);
  stripe.after = () => ({ status: 500, body: { error: { message: "Try again" } } });
  await sweepAfter();
  expect(await state()).toMatchObject({ steps: 2, problem: "Try again" });
  await sweepAfter(6 * MINUTE);
  expect(await state()).toMatchObject({ counted: [2], steps: 0, setAsideSteps: 0 });
});

test("the charge on model cost goes to a meter of its own, once, although the first try fails half way", async () => {
  const { provider, model } = labelOf(manifestOf([]).model);
  const models = { [`${provider}/${model}`]: { inputUsdPerMillion: 0, outputUsdPerMillion: 1 } };
  const { stripe, sweepAfter, state } = await billed([1], "cus_1", { modelMultiplier: 2, models });
  stripe.before = (form) => form.get("event_name") === "models" && refusal(429, "rate_limit");
  await sweepAfter();
  expect(await state()).toMatchObject({ counted: [1], steps: 1 });
  stripe.before = () => undefined;
  await sweepAfter(6 * MINUTE);
  expect(await state()).toMatchObject({ counted: [1, 6], steps: 0 });
});

test("a row in doubt is set aside once Stripe would no longer know it, and one that was refused is not", async () => {
  for (const [status, end] of [
    [500, { counted: [], setAsideSteps: 2 }],
    [429, { counted: [2], setAsideSteps: 0 }],
  ]) {
    const { stripe, sweepAfter, state } = await billed([2]);
    stripe.before = () => refusal(status, "busy");
    await sweepAfter();
    stripe.before = () => undefined;
    await sweepAfter(DAY);
    expect(await state()).toMatchObject({ ...end, steps: 0 });
  }
});

test("what Stripe will never take is shown, is not sent again, and holds nothing back", async () => {
  const { stripe, sweepAfter, sent, state } = await billed([1, 2]);
  stripe.before = (form) => form.get("payload[value]") === "1" && refusal(400, "timestamp_too_far_in_past");
  await sweepAfter();
  await sweepAfter(DAY);
  expect([await state(), sent()]).toMatchObject([
    { counted: [2], setAside: [{ steps: 1, reason: "timestamp_too_far_in_past" }] },
    2,
  ]);
});

test.each([
  ["", "no stripeCustomerId"],
  ["cus_mistyped", "no customer cus_mistyped"],
])("rows wait while the tenant's customer is %j, and go when it is right", async (customer, problem) => {
  const { sweepAfter, state, setCustomer } = await billed([1, 2], customer);
  await sweepAfter(HOUR);
  expect(await state()).toMatchObject({ counted: [], steps: 3, problem: expect.stringContaining(problem) });
  await setCustomer("cus_1");
  await sweepAfter();
  await sweepAfter();
  expect(await state()).toMatchObject({ counted: [1, 2], steps: 0 });
});
