import type { Tool } from "stepwell";

const localTime: Tool<{ timeZone: string }> = {
  name: "local_time",
  description: "Gives the time now in an IANA time zone, such as Asia/Kolkata.",
  // A zod 4 schema works here too.
  input: { type: "object", properties: { timeZone: { type: "string" } }, required: ["timeZone"] },
  // "read" and "idempotent" tools are run again after a crash. An "irreversible" one never is.
  effect: "read",
  execute: ({ timeZone }) => new Date().toLocaleTimeString("en-GB", { timeZone }),
};

export const tools = [localTime];
