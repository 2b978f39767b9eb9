import { whileHolding } from '../lock';
import { failInTurn, runSync } from '../system';
import { HeldLock, RELEASED } from './held-lock';
import { features } from './load-features';
import { checkFunction, toBodyRequest } from './options';
import { take } from './take';
import type { Lock, LockPath, LockTarget, PathOf, SyncLock, WithLockOptions } from './types';

function isPromise(value: unknown): boolean {
  return typeof (value as PromiseLike<unknown> | null)?.then === 'function';
}

function promiseError(asyncTwin: string): TypeError {
  return new TypeError(
    `fn must not return a promise, which would outlive the lock; use ${asyncTwin}`,
  );
}

/** Before it starts, since the rest of an async function would run unlocked. */
export function refuseAsync(fn: object, asyncTwin: string): void {
  if (Reflect.get(fn, Symbol.toStringTag) === 'AsyncFunction') throw promiseError(asyncTwin);
}

export function refusePromise<Result>(result: Result, asyncTwin: string): Result {
  if (isPromise(result)) throw promiseError(asyncTwin);
  return result;
}

/**
 * Runs `fn` while holding the lock on `path`, and releases it when `fn` settles. A missing file is
 * created empty. A number in place of the options is the timeout, in milliseconds.
 */
export async function withLock<Result, Path extends LockTarget = LockPath>(
  path: Path,
  fn: (lock: Lock<Promise<void>, PathOf<Path>>) => Result,
  timeoutOrOptions?: number | WithLockOptions,
): Promise<Awaited<Result>> {
  let held: HeldLock<Promise<void>, Path> | undefined;
  try {
    checkFunction('fn', fn, timeoutOrOptions);
    const request = toBodyRequest(path, timeoutOrOptions, false);
    const reentry = request.isReentrant ? new (features().Reentry)(request) : undefined;
    // Driven from here, so that no other task can run between the grant and `fn`.
    const steps = reentry?.take() ?? take(request, false);
    let step = steps.next();
    for (; !step.done; step = steps.next()) await step.value;
    const grant = step.value!;
    held = new HeldLock(path, grant, false);
    let result = reentry ? reentry.run(fn, held) : fn(held);
    if (isPromise(result)) result = await whileHolding(reentry?.bodyHolds ?? grant.holds, result);
    const released = held.release();
    if (released !== RELEASED) await released;
    return result as Awaited<Result>;
  } catch (error) {
    if (held) await HeldLock.releaseFailed(held);
    return await failInTurn(error);
  }
}

/** Like `withLock`, but blocks. Throws a `TypeError` if `fn` returns a promise. */
export function withLockSync<Result, Path extends LockTarget = LockPath>(
  path: Path,
  fn: (lock: SyncLock<PathOf<Path>>) => Result,
  timeoutOrOptions?: number | WithLockOptions,
): Result {
  checkFunction('fn', fn, timeoutOrOptions);
  const request = toBodyRequest(path, timeoutOrOptions, true);
  refuseAsync(fn, 'withLock');
  const reentry = request.isReentrant ? new (features().Reentry)(request) : undefined;
  const held = new HeldLock<void, Path>(
    path,
    runSync(reentry?.take() ?? take(request, false))!,
    true,
  );
  try {
    return refusePromise(reentry ? reentry.run(fn, held) : fn(held), 'withLock');
  } catch (error) {
    HeldLock.releaseFailed(held);
    throw error;
  } finally {
    held.release();
  }
}
