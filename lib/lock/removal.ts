// `remove`. Only an exclusive holder unlinks, and whoever wakes on the old file finds that the path
// no longer names it, and starts over.
import {
  Deadline,
  Files,
  isWindows,
  LockError,
  Opening,
  Operation,
  Status,
  type Steps,
} from '../system';
import { PathLock } from './path-lock';
import { stateOf } from './path-state';
import type { LockSpec } from './spec';

function* findEmptyFile(files: Files, file: string): Steps<bigint | undefined> {
  const stats = yield* files.attempt([], 'lstat', file, { bigint: true, throwIfNoEntry: false });
  return stats?.isFile() && stats.size === 0n ? stats.ino : undefined;
}

export function refuseUnsafeRemoval(lock: PathLock, name: string): void {
  if (lock.mayUnlink()) return;
  throw new LockError(
    'ENOLCK',
    name,
    '"remove" is unsafe on an SMB share. Leave it out, or keep the lock file on a local disk',
  );
}

/** Call it while the lock is held. False if the file stays. Never fails. */
export function* unlinkHeld(lock: PathLock, file: string, sync: boolean): Steps<boolean> {
  if (lock.shared || isWindows || !lock.mayUnlink()) return false;
  const files = new Files(new Deadline(file, sync), lock.volume);
  if ((yield* findEmptyFile(files, file)) !== lock.identity().ino) return false;
  try {
    yield* files.call('unlink', file);
    return (lock.isUnlinked = true);
  } catch {
    return false;
  }
}

/**
 * Removes the file if nobody holds it. That shows a reader to be the last, and clears a file that
 * was made by a call which then gave up. Never fails.
 */
export function* removeIfFree(spec: LockSpec, sync: boolean): Steps<void> {
  const { file } = spec;
  const state = stateOf(file, file);
  const { volume } = state;
  if (volume.silentSince !== undefined || volume.isLocal === undefined) return;
  // On a local disk, a release is over when it returns.
  const deadline = new Deadline(file, sync || volume.isLocal);
  const files = new Files(deadline, volume);
  while ((yield* findEmptyFile(files, file)) !== undefined) {
    // Windows refuses for as long as a holder or a waiter has the file open.
    if (isWindows) return yield* files.attempt([], 'unlink', file);
    const lock = new PathLock(state, { ...spec, shared: false, opening: Opening.MustExist });
    let status = Status.Busy;
    try {
      const answer = yield* lock.ask(deadline, Operation.Try);
      lock.hear(answer, deadline);
      status = answer;
    } catch {
      // A mount that can't lock can't show the file to be free.
    }
    if (status !== Status.Ok) return lock.abandon();
    if (!lock.accept(deadline)) continue;
    const isRemoved = yield* unlinkHeld(lock, file, deadline.sync);
    yield* lock.release(deadline.sync);
    if (!isRemoved) return;
  }
}
