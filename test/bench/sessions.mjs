import { LlmAgent, Runner } from "../../dist/index.js";
import { folder, median, timed } from "./processes.mjs";
import { providers } from "./workload.mjs";

const ROUNDS = 21;
const said = (text) => ({ role: "user", parts: [{ text: text.padEnd(200, ".") }] });

/** One turn after a short history and after a long one, for a model with a window that either of them fills. */
export async function sessions(modelUrl, report) {
  const [provider] = Object.keys(providers(modelUrl));
  const models = { small: { provider, model: "instant", capabilities: { maxInputTokens: 2000 } } };
  const runner = new Runner({
    appName: "bench",
    agent: new LlmAgent({ name: "desk", model: { ref: "small" } }),
    storeDirectory: folder(),
    configuration: { providers: providers(modelUrl), models },
  });
  const samples = { 60: [], 3000: [] };
  for (const sessionId of Object.keys(samples)) {
    const session = await runner.sessionService.createSession({ appName: "bench", userId: "u", sessionId });
    for (let n = 0; n < Number(sessionId); n++)
      await runner.sessionService.appendEvent({ session, event: { author: "user", content: said(`${n}`) } });
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const [sessionId, times] of Object.entries(samples)) {
      const turn = async () => {
        for await (const { errorMessage } of runner.runAsync({ userId: "u", sessionId, newMessage: said("Next") }))
          if (errorMessage) throw new Error(errorMessage);
      };
      times.push(await timed(turn));
    }
  }
  await runner.close();
  report.target("A turn at 3,000 events of history, over one at 60", median(samples[3000]) / median(samples[60]), {
    atMost: 1.5,
  });
}
