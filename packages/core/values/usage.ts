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
export type Meter = Usage & { steps: number };

export const emptyMeter = (): Meter => ({ inputTokens: 0, outputTokens: 0, totalTokens: 0, steps: 0 });

export function addUsage(total: Meter, more: Partial<Meter>, sign: 1 | -1 = 1): Meter {
  const sum: Meter = { ...total };
  for (const [key, amount] of Object.entries(more) as [keyof Meter, number | undefined][]) {
    if (amount) sum[key] = (sum[key] ?? 0) + sign * amount;
  }
  return sum;
}
