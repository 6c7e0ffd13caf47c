import { fileURLToPath } from "node:url";
import type { Config } from "../../packages/engine/host/config.ts";
import { loadProject, projectOf } from "../../packages/local/project/load.ts";
import { Client } from "./client.ts";
import { type LoopbackModel, startModel } from "./model.ts";
import { startWeb, type Web } from "./web.ts";

export const PROJECT = fileURLToPath(new URL("../fixtures/project", import.meta.url));
export const ADMIN_KEY = "test-admin-key-0123456789abcdef0123456789";

export const SECRETS = {
  MODEL_KEY: "model-key-for-tests",
  GITHUB_SECRET: "github secret",
  OLD_GITHUB_SECRET: "old github secret",
  STRIPE_HOOK_SECRET: "whsec_stripe_for_tests",
  SLACK_SECRET: "slack secret",
  STANDARD_SECRET: `whsec_${Buffer.from("a standard webhooks key for tests").toString("base64")}`,
  SHOP_SECRET: "shop-secret-for-tests",
  ERP_TOKEN: "erp-token-for-tests",
  STRIPE_KEY: "sk_test_for_tests",
};

/** The fixture project, served. */
export interface Server {
  url: string;
  /** Where the server does not take STEPWELL_ADMIN_KEY from its variables. */
  adminKey?: string;
  stop(): Promise<void>;
}

export interface Backend {
  url: string;
  adminKey: string;
  admin: Client;
  model: LoopbackModel;
  web: Web;
  stop(): Promise<void>;
}

export interface Redeployable extends Backend {
  /** Serves the fixture project with these fields of its config replaced, and keeps the store. */
  redeploy(changes: Config): Promise<void>;
}

export async function changedProject(changes: Config) {
  const { host } = await loadProject({ cwd: PROJECT });
  return projectOf({ agents: "agents", ...host.config, ...changes }, PROJECT);
}

/** The loopback servers that the fixture project talks to, and every variable that it reads. */
export async function startSurroundings() {
  const [model, web] = await Promise.all([startModel(), startWeb()]);
  const env = {
    ...SECRETS,
    MODEL_URL: model.url,
    WEB_URL: web.url,
    ERP_URL: `${web.url}/erp/v2?site=1`,
    STEPWELL_ADMIN_KEY: ADMIN_KEY,
  };
  return { model, web, env, stop: async () => void (await Promise.all([model.stop(), web.stop()])) };
}

/** `serve` runs the project in PROJECT with the given variables, and sweeps about once a second or more. */
export async function startBackend(serve: (env: Record<string, string>) => Promise<Server>): Promise<Backend> {
  const { model, web, env, stop } = await startSurroundings();
  const server = await serve(env);
  const { url, adminKey = ADMIN_KEY } = server;
  return { url, adminKey, admin: new Client(url, adminKey), model, web, stop: () => stop().then(() => server.stop()) };
}
