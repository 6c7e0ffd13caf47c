import {
  GetParameterCommand,
  ParameterNotFound,
  paginateGetParametersByPath,
  type SSMClient,
} from "@aws-sdk/client-ssm";
import { StepwellError } from "../core/values/errors.ts";
import type { Clock } from "../engine/host/ports.ts";

export interface Stored {
  value: string;
  version: number;
}

export async function findParameter(client: SSMClient, Name: string): Promise<Stored | undefined> {
  try {
    const { Parameter } = await client.send(new GetParameterCommand({ Name, WithDecryption: true }));
    return { value: Parameter?.Value as string, version: Parameter?.Version as number };
  } catch (error) {
    if (error instanceof ParameterNotFound) return undefined;
    throw error;
  }
}

export async function readKey(client: SSMClient, name: string): Promise<string> {
  const stored = await findParameter(client, name);
  if (stored) return stored.value;
  throw new StepwellError(
    "invalid",
    "SECRET_MISSING",
    `The parameter ${name} does not exist. Run \`stepwell deploy\`, which creates it.`,
  );
}

/** The parameters directly under `Path`, by the last part of their names. */
export async function readVariables(client: SSMClient, Path: string): Promise<Map<string, Stored>> {
  const variables = new Map<string, Stored>();
  for await (const page of paginateGetParametersByPath({ client }, { Path, WithDecryption: true })) {
    for (const { Name = "", Value = "", Version = 0 } of page.Parameters ?? []) {
      variables.set(Name.slice(Path.length + 1), { value: Value, version: Version });
    }
  }
  return variables;
}

const THROTTLED_FOR_MS = 120_000;

/**
 * Parameter Store serves 40 reads a second, so a burst of 500 cold starts needs half a minute. Each read waits its turn,
 * at random gaps that grow to a few seconds.
 */
export function waitOutThrottling(client: SSMClient, clock: Clock): SSMClient {
  client.middlewareStack.add(
    (next) => async (request) => {
      const end = clock.now() + THROTTLED_FOR_MS;
      for (let tries = 0; ; tries++) {
        try {
          return await next(request);
        } catch (error) {
          if ((error as Error).name !== "ThrottlingException" || clock.now() > end) throw error;
          await clock.sleep(Math.random() * Math.min(500 * 2 ** tries, 8000));
        }
      }
    },
    { step: "initialize" },
  );
  return client;
}
