import { defineTool } from "stepwell";
import * as z from "zod";

const pastOrders = defineTool({
  name: "past_orders",
  description: "Counts a customer's earlier orders.",
  input: z.object({ customer: z.string() }),
  // A tool that only reads is run again after a crash.
  effect: "read",
  // Ask your database here.
  execute: ({ customer }) => ({ customer, count: 0 }),
});

export const tools = [pastOrders];
