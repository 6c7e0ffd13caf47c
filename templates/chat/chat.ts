// A conversation in the terminal. It is stored in .stepwell, and goes on at the next start.
import { createInterface } from "node:readline";
import { isFinalResponse, Runner, stringifyContent } from "stepwell";
import { app } from "./app.ts";

// For a server or a deployment, add `engine: new RemoteExecutionEngine({ url, apiKey })`.
const runner = new Runner({ app });
const session = { userId: "me", sessionId: "terminal" };
await runner.sessionService.getOrCreateSession({ appName: app.name, ...session });

console.error("Say something. Ctrl-D ends the chat.");
for await (const text of createInterface({ input: process.stdin })) {
  if (!text.trim()) continue;
  for await (const event of runner.runAsync({ ...session, newMessage: { role: "user", parts: [{ text }] } }))
    if (isFinalResponse(event)) console.log(event.errorMessage ?? stringifyContent(event));
}
