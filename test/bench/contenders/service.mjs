// The contenders that are libraries, each behind a small HTTP server: service.mjs NAME MODEL_URL FOLDER
import http from "node:http";
import http2 from "node:http2";
import { json } from "node:stream/consumers";
import { asker, chain, providers } from "../workload.mjs";

// The peers are written for Node 22.
Promise.withResolvers ??= () => {
  const resolvers = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

const [name, modelUrl, folder] = process.argv.slice(2);
const ask = asker(modelUrl);

const serve = (run) =>
  http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) =>
    response.end(JSON.stringify(await run((await json(request)).steps))),
  );

async function loop(steps, step) {
  let text = "";
  for (let at = 0; at < steps; at++) text = await step(text);
  return text;
}

const SERVERS = {
  bare: async () => serve((steps) => loop(steps, ask)),

  /** Stepwell has a lighter transport than the SDK. This shows how much of its figure is owed to that. */
  async lean() {
    const { createJiti } = await import("jiti");
    const { post } = await createJiti(import.meta.url).import("../../../packages/engine/models/openai/post.ts");
    const askLeanly = asker(modelUrl, (options) => (body) => post(options, "/chat/completions", body));
    return serve((steps) => loop(steps, askLeanly));
  },

  async restate() {
    const restate = await import("@restatedev/restate-sdk");
    const handlers = { run: (context, { steps }) => loop(steps, (text) => context.run(() => ask(text))) };
    return http2.createServer(
      restate.createEndpointHandler({ services: [restate.service({ name: "chain", handlers })] }),
    );
  },

  async clearIdeas() {
    const { createAgentRuntime, FileRunStore, parseAgentRuntimeConfig } = await import("@clearideas/agent-runtime");
    const config = parseAgentRuntimeConfig({ version: "1.0", providers: providers(modelUrl) });
    const runStore = new FileRunStore(folder);
    return serve(
      async (steps) => (await createAgentRuntime({ manifest: chain(steps), config, runStore }).run({})).output,
    );
  },
};

const server = await SERVERS[name]();
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
