import type { LockOptions, RetryOptions } from './types';

/** Pauses past this many are taken to be as long as the last. */
const MOST_PAUSES = 1000;

export interface Schedule {
  pauses: number[];
  /** How long to go on for, in milliseconds. */
  total: number;
}

const NO_RETRIES: Schedule = { pauses: [], total: 0 };
const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);

export function scheduleOf(given: LockOptions['retries']): Schedule {
  if (!given) return NO_RETRIES;
  if (Array.isArray(given)) return { pauses: given, total: sum(given) };
  const options: RetryOptions = typeof given === 'number' ? { retries: given } : given;
  // As in the `retry` package, an explicit `undefined` is no retries.
  const retries = 'retries' in options ? (options.retries ?? 0) : 10;
  const { factor = 2, minTimeout = 1000, maxTimeout = Infinity } = options;
  if (minTimeout > maxTimeout) throw new Error('minTimeout is greater than maxTimeout');

  const length = Math.min(Math.max(retries, options.forever ? 1 : 0), MOST_PAUSES);
  const pauses = Array.from({ length }, (_, attempt) => {
    const stretch = options.randomize ? 1 + Math.random() : 1;
    return Math.min(Math.round(stretch * Math.max(minTimeout, 1) * factor ** attempt), maxTimeout);
  });
  const rest = retries > length ? (retries - length) * Math.max(pauses.at(-1)!, 1) : 0;
  const total = options.forever ? Infinity : sum(pauses) + rest;
  return { pauses, total: Math.min(total, options.maxRetryTime || Infinity) };
}

/** As in the original, only a count is refused; the sync calls ignore the other forms. */
export function asksForRetries(given: LockOptions['retries']): boolean {
  return Number(typeof given === 'object' ? (given as RetryOptions | null)?.retries : given) > 0;
}
