import OpenAI from "openai";

const PROMPT = "Continue from here: ";

/** One step of the chain, for contenders whose steps are code. */
function throughSdk(options) {
  const client = new OpenAI(options);
  return (body) => client.chat.completions.create(body);
}

export function asker(modelUrl, senderFor = throughSdk) {
  const send = senderFor({ baseURL: `${modelUrl}/v1`, apiKey: "none", maxRetries: 0 });
  return async (text) => {
    const reply = await send({
      model: "instant",
      messages: [{ role: "user", content: PROMPT + text }],
    });
    return reply.choices[0].message.content;
  };
}

/** The same chain as a manifest: each step is given the 1 KB answer of the one before. */
export const chain = (steps, model = "instant") => ({
  schemaVersion: "1.0",
  model: { provider: "bench", model },
  steps: Array.from({ length: steps }, (_, at) => ({
    id: `s${at}`,
    type: "prompt",
    prompt: `${PROMPT}{{text}}`,
    outputVariable: "text",
  })),
});

export const providers = (modelUrl) => ({ bench: { driver: "openai-compatible", baseURL: `${modelUrl}/v1` } });

const chainOf = (id, next) => ({
  id,
  model: "bench/instant",
  async run({ input, step }) {
    let text = "";
    for (let n = 0; n < input.steps; n++) text = await next(step, text);
    return text;
  },
});

/** The same chain as functions: with the engine's own model calls, and with the SDK in `step.run`, as Restate has it. */
export function chainAgents(modelUrl) {
  const ask = asker(modelUrl);
  return [
    chainOf("prompts", (step, text) => step.prompt("ask", { prompt: PROMPT + text })),
    chainOf("runs", (step, text) => step.run("ask", () => ask(text))),
  ];
}
