import { defineTool, ToolError } from "stepwell";
import * as z from "zod";

const ORDERS = new Map([
  ["in_example", { customer: "Example Ltd", email: "pay@example.com", item: "a kettle", total: 49 }],
]);

/** Stands in for a mail service. */
function deliver(to: string, text: string): { to: string; text: string } {
  console.error(`Mail to ${to}: ${text}`);
  return { to, text };
}

export const findOrder = defineTool({
  name: "find_order",
  description: "Gives the order that an invoice is for.",
  input: z.object({ invoice: z.string() }),
  effect: "read",
  retries: 3,
  execute({ invoice }) {
    const order = ORDERS.get(invoice);
    if (!order) throw new ToolError(`No order has the invoice ${invoice}.`, { fatal: true });
    return order;
  },
});

export const sendMail = defineTool({
  name: "send_mail",
  description: "Sends a mail that a person has read.",
  input: z.object({ to: z.email(), text: z.string().min(1) }),
  requiresApproval: true,
  execute: ({ to, text }) => deliver(to, text),
});

export const sendReminder = defineTool({
  name: "send_reminder",
  description: "Sends the standard reminder.",
  input: z.object({ to: z.email(), invoice: z.string() }),
  execute: ({ to, invoice }) => deliver(to, `The invoice ${invoice} is still open.`),
});
