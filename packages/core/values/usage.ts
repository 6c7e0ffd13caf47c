export type Usage = {
  inputTokens: number;
  /** Reasoning tokens included. */
  outputTokens: number;
  totalTokens: number;
  reasoningTokens?: number;
  cachedInputTokens?: number;
  cacheWriteTokens?: number;
  /** The model provider's price, estimated from the config. Not what Stepwell charges. */
  costMicroUsd?: number;
};

/** What a run has used. `steps` counts settled work tasks. */
export type Meter = Usage & {
  steps: number;
  /** What is charged on model cost, and the part of that cost which a tenant's own key has borne. */
  modelChargeMicroUsd?: number;
  ownKeyCostMicroUsd?: number;
};

export const chargeFor = ({ steps, modelChargeMicroUsd = 0 }: Meter, stepMicroUsd: number): number =>
  steps * stepMicroUsd + modelChargeMicroUsd;

export const hostsCost = ({ costMicroUsd = 0, ownKeyCostMicroUsd = 0 }: Meter): number =>
  costMicroUsd - ownKeyCostMicroUsd;

export const emptyMeter = (): Meter => ({ inputTokens: 0, outputTokens: 0, totalTokens: 0, steps: 0 });

export function addUsage(total: Meter, more: Partial<Meter>, sign: 1 | -1 = 1): Meter {
  const sum: Meter = { ...total };
  for (const [key, amount] of Object.entries(more) as [keyof Meter, number | undefined][]) {
    if (amount) sum[key] = (sum[key] ?? 0) + sign * amount;
  }
  return sum;
}
