import { changeLock } from './api/descriptors';
import { HeldLock, RELEASED } from './api/held-lock';
import { checkFunction, toInspectRequest, toRequest, type Request } from './api/options';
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
} from './api/types';
import { acquire, examine, whileHolding } from './lock';
import { LockError, overdueTurn, runAsync, runSync, type Holder } from './system';

export { LockError, type Holder };
export type * from './api/types';

function isPromise(value: unknown): boolean {
  return typeof (value as PromiseLike<unknown> | null)?.then === 'function';
}

/** However a call fails, a loop of such calls must not keep timers and I/O out. */
async function failInTurn(error: unknown): Promise<never> {
  await overdueTurn();
  throw error;
}

async function lockAsync(
  path: LockPath,
  timeoutOrOptions: unknown,
  orNull: boolean,
): Promise<Lock | null> {
  try {
    const { spec, deadline } = toRequest(path, timeoutOrOptions, false, orNull ? 0 : Infinity);
    const hold = await runAsync(acquire(spec, deadline, orNull));
    const held = hold && new HeldLock<Promise<void>>(path, hold, false);
    // The signal may have fired between the grant and now.
    if (!held || !deadline.signal?.aborted) return held;
    await HeldLock.releaseFailed(held);
    throw deadline.signal.reason;
  } catch (error) {
    return await failInTurn(error);
  }
}

async function changeLockAsync(
  fd: unknown,
  mode: unknown,
  options: unknown,
  isRange: boolean,
): Promise<void> {
  try {
    await runAsync(changeLock(fd, mode, options, isRange, false));
  } catch (error) {
    await failInTurn(error);
  }
}

function lockNow(
  path: LockPath,
  { spec, deadline }: Request,
  orNull: boolean,
): HeldLock<void> | null {
  const hold = runSync(acquire(spec, deadline, orNull));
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
  let held: HeldLock<Promise<void>> | undefined;
  try {
    const { spec, deadline } = toRequest(path, timeoutOrOptions, false);
    checkFunction('fn', fn);
    // Driven from here, so that no other task can run between the grant and `fn`.
    const steps = acquire(spec, deadline, false);
    let step = steps.next();
    for (; !step.done; step = steps.next()) await step.value;
    held = new HeldLock(path, step.value!, false);
    let result = fn(held);
    if (isPromise(result)) result = await whileHolding([step.value!], result);
    const released = held.release();
    if (released !== RELEASED) await released;
    return result as Awaited<Result>;
  } catch (error) {
    if (held) await HeldLock.releaseFailed(held);
    return await failInTurn(error);
  }
}

/** Like `withLock`, but blocks. Throws a `TypeError` if `fn` returns a promise. */
export function withLockSync<Result>(
  path: LockPath,
  fn: (lock: SyncLock) => Result,
  timeoutOrOptions?: number | LockOptions,
): Result {
  const request = toRequest(path, timeoutOrOptions, true);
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
  } catch (error) {
    HeldLock.releaseFailed(held);
    throw error;
  } finally {
    held.release();
  }
}

/** Waits for the lock on `path`. Release it yourself, or with `await using`. */
export async function lock(path: LockPath, timeoutOrOptions?: number | LockOptions): Promise<Lock> {
  return (await lockAsync(path, timeoutOrOptions, false))!;
}

/** Like `lock`, but blocks. */
export function lockSync(path: LockPath, timeoutOrOptions?: number | LockOptions): SyncLock {
  return lockNow(path, toRequest(path, timeoutOrOptions, true), false)!;
}

/** The lock, or `null` if it is busy. Its timeout defaults to 0. This is the way to skip a run. */
export async function tryLock(
  path: LockPath,
  timeoutOrOptions?: number | LockOptions,
): Promise<Lock | null> {
  return await lockAsync(path, timeoutOrOptions, true);
}

/** Like `tryLock`, but blocks. */
export function tryLockSync(
  path: LockPath,
  timeoutOrOptions?: number | LockOptions,
): SyncLock | null {
  return lockNow(path, toRequest(path, timeoutOrOptions, true, 0), true);
}

/** Who has the lock. It only asks: it takes nothing and creates nothing. */
export async function inspect(path: LockPath, options?: InspectOptions): Promise<LockState> {
  try {
    const { spec, deadline } = toInspectRequest(path, false, options);
    return (await runAsync(examine(spec, deadline))).state;
  } finally {
    await overdueTurn();
  }
}

/** Like `inspect`, but blocks. */
export function inspectSync(path: LockPath, options?: InspectOptions): LockState {
  const { spec, deadline } = toInspectRequest(path, true, options);
  return runSync(examine(spec, deadline)).state;
}

/** flock(2) on a descriptor that you own. The lock lasts until `'unlock'`, or the file's last close. */
export async function flock(
  fd: Descriptor,
  mode: LockMode,
  options?: number | WaitOptions,
): Promise<void> {
  await changeLockAsync(fd, mode, options, false);
}

/** Like `flock`, but blocks. */
export function flockSync(fd: Descriptor, mode: LockMode, options?: number | WaitOptions): void {
  runSync(changeLock(fd, mode, options, false, true));
}

/** A byte-range lock (fcntl). It belongs to the open file, so closing another descriptor keeps it. */
export async function lockf(fd: Descriptor, mode: LockMode, options?: RangeOptions): Promise<void> {
  await changeLockAsync(fd, mode, options, true);
}

/** Like `lockf`, but blocks. */
export function lockfSync(fd: Descriptor, mode: LockMode, options?: RangeOptions): void {
  runSync(changeLock(fd, mode, options, true, true));
}
