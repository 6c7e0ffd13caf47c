import { setTimeout } from "node:timers/promises";
import type { Config } from "../../packages/engine/host/config.ts";
import { changedProject, startBackend } from "../support/backend.ts";
import { type Cloud, startCloud } from "./stand-ins/cloud.ts";
import { fixtureGraph } from "./stand-ins/graph.ts";

/** The fixture project on the stand-ins. Without `sweeping`, a lost wake-up stays lost until the test sweeps. */
export async function startAwsBackend({ sweeping = true } = {}) {
  let cloud!: Cloud;
  const backend = await startBackend(async ({ STEPWELL_ADMIN_KEY, ...secrets }) => {
    cloud = await startCloud(await fixtureGraph(), secrets, STEPWELL_ADMIN_KEY);
    async function sweepEachSecond() {
      while (sweeping) await cloud.sweep().then(() => setTimeout(1000));
    }
    const sweeps = sweepEachSecond();
    return {
      url: cloud.url,
      async stop() {
        sweeping = false;
        await sweeps.finally(cloud.stop);
      },
    };
  });
  return { ...backend, cloud, redeploy: async (changes: Config) => cloud.redeploy(await changedProject(changes)) };
}

export type AwsBackend = Awaited<ReturnType<typeof startAwsBackend>>;
