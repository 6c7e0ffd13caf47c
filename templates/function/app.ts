import { defineAgent, defineTool } from "stepwell";
import * as z from "zod";

const sendMail = defineTool({
  name: "send_mail",
  description: "Sends a mail.",
  input: z.object({ to: z.string(), text: z.string() }),
  // A tool is irreversible unless it says otherwise, so no crash makes it run twice.
  execute({ to, text }) {
    console.error(`To ${to}: ${text}`);
    return { sent: true };
  },
});

export const welcome = defineAgent({
  id: "welcome",
  model: "openai/gpt-5-mini",
  input: z.object({ email: z.email() }),
  async run({ input: { email }, step }) {
    const text = await step.prompt("draft", { prompt: `Write two lines that welcome ${email}.` });
    await step.tool("welcome", sendMail, { to: email, text });

    const login = await step.wait("login", { signal: "login", key: email, timeout: "3d", onTimeout: "continue" });
    if (login.received) return "active";
    await step.tool("remind", sendMail, { to: email, text: "Can we help you to get started?" });
    return "reminded";
  },
});

export const agents = [welcome];
export const tools = [sendMail];
