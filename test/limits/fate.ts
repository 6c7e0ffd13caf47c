import { type Script, Stage } from "../simulation/stage.ts";

/** Each case, with what must come of it. */
export type Cases = Record<string, [() => Promise<string>, RegExp]>;

export const MB = 1024 * 1024;

/** How a request was answered or, if it was accepted, how its run ended. */
export async function fate(request: unknown, script?: Script): Promise<string> {
  const stage = new Stage(script);
  const { status, body } = await stage.call("POST", "/v1/runs", request);
  if (status !== 202) return `${status} ${body.error.code}: ${body.error.message}`;
  await stage.until(() => stage.idle && stage.record(body.runId).stopReason);
  const { status: end, error, output } = await stage.get(`/v1/runs/${body.runId}`);
  return error ? `${end} ${error.code}: ${error.message}` : `${end}: ${JSON.stringify(output)?.slice(0, 200)}`;
}
