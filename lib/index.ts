import { changeLock } from './api/descriptors';
import { HeldLock } from './api/held-lock';
import { toInspectRequest, toRequest } from './api/options';
import { look, take } from './api/take';
import type {
  Descriptor,
  InspectOptions,
  Lock,
  LockMode,
  LockOptions,
  LockPath,
  LockState,
  LockTarget,
  PathOf,
  RangeOptions,
  SyncLock,
  WaitOptions,
} from './api/types';
import { failInTurn, overdueTurn, runAsync, runSync } from './system';
// By its own file, or the package would have to ship the declarations of the whole layer.
import { LockError, type Holder, type LockErrorCode } from './system/errors';

export { LockError, type Holder, type LockErrorCode };
export { keyPath } from './api/key-path';
export { updateFile, updateFileSync } from './api/update-file';
export { withLock, withLockSync } from './api/with-lock';
export type * from './api/types';

async function lockAsync<Path extends LockTarget>(
  path: Path,
  timeoutOrOptions: unknown,
  orNull: boolean,
): Promise<HeldLock<Promise<void>, Path> | null> {
  try {
    const request = toRequest(path, timeoutOrOptions, false, orNull ? 0 : Infinity);
    const grant = await runAsync(take(request, orNull));
    const held = grant && new HeldLock<Promise<void>, Path>(path, grant, false);
    const { signal } = request.deadline;
    // The signal may have fired between the grant and now.
    if (!held || !signal?.aborted) return held;
    await HeldLock.releaseFailed(held);
    throw signal.reason;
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

function lockNow<Path extends LockTarget>(
  path: Path,
  timeoutOrOptions: unknown,
  orNull: boolean,
): HeldLock<void, Path> | null {
  const request = toRequest(path, timeoutOrOptions, true, orNull ? 0 : Infinity);
  const grant = runSync(take(request, orNull));
  return grant && new HeldLock<void, Path>(path, grant, true);
}

/** Waits for the lock on `path`. Release it yourself, or with `await using`. */
export async function lock<Path extends LockTarget = LockPath>(
  path: Path,
  timeoutOrOptions?: number | LockOptions,
): Promise<Lock<Promise<void>, PathOf<Path>>> {
  return (await lockAsync(path, timeoutOrOptions, false))!;
}

/** Like `lock`, but blocks. */
export function lockSync<Path extends LockTarget = LockPath>(
  path: Path,
  timeoutOrOptions?: number | LockOptions,
): SyncLock<PathOf<Path>> {
  return lockNow(path, timeoutOrOptions, false)!;
}

/** The lock, or `null` if it is busy. Its timeout defaults to 0. This is the way to skip a run. */
export async function tryLock<Path extends LockTarget = LockPath>(
  path: Path,
  timeoutOrOptions?: number | LockOptions,
): Promise<Lock<Promise<void>, PathOf<Path>> | null> {
  return await lockAsync(path, timeoutOrOptions, true);
}

/** Like `tryLock`, but blocks. */
export function tryLockSync<Path extends LockTarget = LockPath>(
  path: Path,
  timeoutOrOptions?: number | LockOptions,
): SyncLock<PathOf<Path>> | null {
  return lockNow(path, timeoutOrOptions, true);
}

/** Who has the lock. It only asks: it takes nothing and creates nothing. */
export async function inspect(path: LockPath, options?: InspectOptions): Promise<LockState> {
  try {
    return await runAsync(look(toInspectRequest(path, false, options)));
  } finally {
    await overdueTurn();
  }
}

/** Like `inspect`, but blocks. */
export function inspectSync(path: LockPath, options?: InspectOptions): LockState {
  return runSync(look(toInspectRequest(path, true, options)));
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
