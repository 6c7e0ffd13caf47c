import { defineAgent } from "stepwell";
import * as z from "zod";
import { findOrder, sendMail, sendReminder } from "./tools.ts";

export const collect = defineAgent({
  id: "collect-in-code",
  description: "Asks for a payment that has failed, waits a week for it, and then reminds.",
  model: "openai/gpt-5-mini",
  input: z.object({ invoice: z.string(), patience: z.string().default("7d") }),
  async run({ input: { invoice, patience }, step }) {
    const order = await step.tool("lookup", findOrder, { invoice });
    const text = await step.prompt("draft", {
      prompt: `Write a short, friendly mail that asks ${order.customer} to pay $${order.total} for ${order.item}.`,
    });
    await step.tool("send", sendMail, { to: order.email, text });
    const payment = await step.wait("payment", {
      signal: "invoice.paid",
      key: invoice,
      lookback: "1h",
      timeout: patience,
      onTimeout: "continue",
    });
    return payment.received ? payment : step.tool("remind", sendReminder, { to: order.email, invoice });
  },
});
