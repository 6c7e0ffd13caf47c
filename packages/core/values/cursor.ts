/** An event's place in a run's log. A resume raises `attempt` and restarts `sequence` at 1. */
export type Cursor = { attempt: number; sequence: number };

export const START: Cursor = { attempt: 1, sequence: 0 };

export const compareCursors = (a: Cursor, b: Cursor): number => a.attempt - b.attempt || a.sequence - b.sequence;

export const formatCursor = ({ attempt, sequence }: Cursor): string => `${attempt}:${sequence}`;

export function parseCursor(text: string): Cursor | undefined {
  const [, attempt, sequence] = /^(\d{1,9}):(\d{1,9})$/.exec(text) ?? [];
  return attempt && sequence ? { attempt: Number(attempt), sequence: Number(sequence) } : undefined;
}
