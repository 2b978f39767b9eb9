import { acquire, type Hold } from './acquire';
import { LockError, runAsync, runSync, whileHolding, type Holder } from './core';
import { changeLock, changeLockSync, toDescriptorRequest } from './descriptors';
import { HeldLock, RELEASED } from './held-lock';
import { stateOf } from './holders';
import { checkFunction, toInspectRequest, toRequest, type Request } from './options';
import type {
  Descriptor,
  InspectOptions,
  Lock,
  LockMode,
  LockOptions,
  LockPath,
  LockState,
  RangeOptions,
  SyncLock,
  WaitOptions,
} from './types';

export { LockError, type Holder };
export type * from './types';

function isPromise(value: unknown): boolean {
  return typeof (value as PromiseLike<unknown> | null)?.then === 'function';
}

/** The signal may have fired between the grant and now. */
async function refuseAborted(held: Lock, signal: AbortSignal): Promise<never> {
  await held.release();
  throw signal.reason;
}

async function lockAsync(path: LockPath, request: Request, orNull: boolean): Promise<Lock | null> {
  const hold = await runAsync(acquire(request, false, orNull));
  const held = hold && new HeldLock<Promise<void>>(path, hold, false);
  return held && request.signal?.aborted ? refuseAborted(held, request.signal) : held;
}

function lockNow(path: LockPath, request: Request, orNull: boolean): SyncLock | null {
  const hold = runSync(acquire(request, true, orNull));
  return hold && new HeldLock<void>(path, hold, true);
}

/**
 * Runs `fn` while holding the lock on `path`, and releases it when `fn` settles. A missing file is
 * created empty. A number in place of the options is the timeout, in milliseconds.
 */
export async function withLock<Result>(
  path: LockPath,
  fn: (lock: Lock) => Result,
  timeoutOrOptions?: number | LockOptions,
): Promise<Awaited<Result>> {
  const request = toRequest(path, timeoutOrOptions, Infinity);
  checkFunction('fn', fn);
  const hold = (await runAsync(acquire(request, false, false))) as Hold;
  const held = new HeldLock<Promise<void>>(path, hold, false);
  try {
    request.signal?.throwIfAborted();
    const result = fn(held);
    return (isPromise(result) ? await whileHolding(result) : result) as Awaited<Result>;
  } finally {
    const released = held.release();
    if (released !== RELEASED) await released;
  }
}

/** Like `withLock`, but blocks. Throws a `TypeError` if `fn` returns a promise. */
export function withLockSync<Result>(
  path: LockPath,
  fn: (lock: SyncLock) => Result,
  timeoutOrOptions?: number | LockOptions,
): Result {
  const request = toRequest(path, timeoutOrOptions, Infinity);
  checkFunction('fn', fn);
  const refuse = (): never => {
    throw new TypeError('fn must not return a promise, which would outlive the lock; use withLock');
  };
  // Refused before it starts: the rest of an async function would run unlocked.
  if ((fn as { [Symbol.toStringTag]?: string })[Symbol.toStringTag] === 'AsyncFunction') refuse();
  const held = lockNow(path, request, false)!;
  try {
    const result = fn(held);
    return isPromise(result) ? refuse() : result;
  } finally {
    held.release();
  }
}

/** Waits for the lock on `path`. Release it yourself, or with `await using`. */
export async function lock(path: LockPath, timeoutOrOptions?: number | LockOptions): Promise<Lock> {
  return (await lockAsync(path, toRequest(path, timeoutOrOptions, Infinity), false))!;
}

/** Like `lock`, but blocks. */
export function lockSync(path: LockPath, timeoutOrOptions?: number | LockOptions): SyncLock {
  return lockNow(path, toRequest(path, timeoutOrOptions, Infinity), false)!;
}

/** The lock, or `null` if it is busy. Its timeout defaults to 0. This is the way to skip a run. */
export async function tryLock(
  path: LockPath,
  timeoutOrOptions?: number | LockOptions,
): Promise<Lock | null> {
  return await lockAsync(path, toRequest(path, timeoutOrOptions, 0), true);
}

/** Like `tryLock`, but blocks. */
export function tryLockSync(
  path: LockPath,
  timeoutOrOptions?: number | LockOptions,
): SyncLock | null {
  return lockNow(path, toRequest(path, timeoutOrOptions, 0), true);
}

/** Who has the lock. It only asks: it takes nothing and creates nothing. */
export async function inspect(path: LockPath, options?: InspectOptions): Promise<LockState> {
  return await runAsync(stateOf(toInspectRequest(path, options), false));
}

/** Like `inspect`, but blocks. */
export function inspectSync(path: LockPath, options?: InspectOptions): LockState {
  return runSync(stateOf(toInspectRequest(path, options), true));
}

/** flock(2) on a descriptor that you own. The lock lasts until `'unlock'`, or the file's last close. */
export async function flock(
  fd: Descriptor,
  mode: LockMode,
  options?: number | WaitOptions,
): Promise<void> {
  await changeLock(toDescriptorRequest(fd, mode, options, false));
}

/** Like `flock`, but blocks. */
export function flockSync(fd: Descriptor, mode: LockMode, options?: number | WaitOptions): void {
  changeLockSync(toDescriptorRequest(fd, mode, options, false));
}

/** A byte-range lock (fcntl). It belongs to the open file, so closing another descriptor keeps it. */
export async function lockf(fd: Descriptor, mode: LockMode, options?: RangeOptions): Promise<void> {
  await changeLock(toDescriptorRequest(fd, mode, options, true));
}

/** Like `lockf`, but blocks. */
export function lockfSync(fd: Descriptor, mode: LockMode, options?: RangeOptions): void {
  changeLockSync(toDescriptorRequest(fd, mode, options, true));
}
