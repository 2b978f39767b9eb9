// flock and lockf: checks what callers pass, and makes an error of a lock that stays busy.
import {
  Caller,
  lockDescriptor,
  LockError,
  Mode,
  runAsync,
  runSync,
  Status,
  tryDescriptor,
  WHOLE_FILE,
  type Range,
  type Steps,
} from './core';
import { milliseconds, WAIT_OPTIONS, waitOptions, wrong } from './options';
import type { RangeOptions } from './types';

const LARGEST_OFFSET = 2n ** 63n - 1n;
const RANGE_OPTIONS = [...WAIT_OPTIONS, 'start', 'length'];

interface DescriptorRequest {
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

function steps(
  { fd, mode, range, timeout, signal }: DescriptorRequest,
  sync: boolean,
): Steps<boolean> {
  return lockDescriptor(new Caller(`fd ${fd}`, sync, timeout, signal), fd, mode, range);
}

function refuseBusy(fd: number): never {
  const reason = 'another open file has the lock. Try again later, or wait longer';
  throw new LockError('ELOCKED', `fd ${fd}`, reason);
}

export async function changeLock(request: DescriptorRequest): Promise<void> {
  if (!(await runAsync(steps(request, false)))) refuseBusy(request.fd);
}

export function changeLockSync(request: DescriptorRequest): void {
  const { fd, mode, range, signal } = request;
  // Setting up a wait would cost as much as the system call.
  if (!signal?.aborted && tryDescriptor(fd, mode, range) === Status.Ok) return;
  if (!runSync(steps(request, true))) refuseBusy(fd);
}
