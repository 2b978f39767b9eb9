// Checks what callers pass to flock and lockf.
import { Mode, WHOLE_FILE, type Range } from './core';
import { milliseconds, WAIT_OPTIONS, waitOptions, wrong } from './options';
import type { RangeOptions } from './types';

const LARGEST_OFFSET = 2n ** 63n - 1n;
const RANGE_OPTIONS = [...WAIT_OPTIONS, 'start', 'length'];

export interface DescriptorRequest {
  readonly fd: number;
  readonly mode: Mode;
  readonly range: Range;
  readonly timeout: number;
  readonly signal: AbortSignal | undefined;
}

function toMode(mode: unknown): Mode {
  if (mode === 'exclusive') return Mode.Exclusive;
  if (mode === 'shared') return Mode.Shared;
  if (mode === 'unlock') return Mode.Unlock;
  throw wrong('mode', "'exclusive', 'shared' or 'unlock'", mode);
}

function toOffset(name: string, value: unknown = 0): number | bigint {
  const isWhole = typeof value === 'bigint' ? value <= LARGEST_OFFSET : Number.isSafeInteger(value);
  if (isWhole && (value as number) >= 0) return value as number | bigint;
  const isNumeric = typeof value === 'number' || typeof value === 'bigint';
  throw wrong(name, 'a whole number of bytes below 2^63, as a bigint from 2^53', value, isNumeric);
}

function toRange(options: RangeOptions): Range {
  const start = toOffset('start', options.start);
  const length = toOffset('length', options.length);
  const mayOverflow = typeof start === 'bigint' || typeof length === 'bigint';
  if (mayOverflow && BigInt(start) + BigInt(length) > LARGEST_OFFSET + 1n) {
    throw wrong('length', 'such that the range ends below 2^63', length, true);
  }
  return { start, length };
}

export function toDescriptorRequest(
  descriptor: unknown,
  mode: unknown,
  timeoutOrOptions: unknown,
  isRange: boolean,
): DescriptorRequest {
  const fd: unknown =
    typeof descriptor === 'object' && descriptor && 'fd' in descriptor ? descriptor.fd : descriptor;
  if (typeof fd !== 'number' || (fd | 0) !== fd || fd < 0) {
    throw wrong('fd', 'an open file descriptor or FileHandle', fd, typeof fd === 'number');
  }
  const options = waitOptions<RangeOptions>(
    timeoutOrOptions,
    isRange ? RANGE_OPTIONS : WAIT_OPTIONS,
  );
  return {
    fd,
    mode: toMode(mode),
    range: isRange ? toRange(options) : WHOLE_FILE,
    timeout: milliseconds('timeout', options.timeout, Infinity),
    // An unlock never waits, and often runs in a `finally` after the abort.
    signal: mode === 'unlock' ? undefined : options.signal,
  };
}
