// A loop of locks keeps one native lock's descriptors open, unlocked, until the event loop turns.
// Every take checks them against the path.
import { Action, Mode, type Flag } from './codes';
import { isWindows, native, type LockId } from './native';
import type { Target } from './targets';

let spareId: LockId = -1;
let spareTarget: Target | undefined;
let spareFlags: Flag | undefined;

/** A native lock that is aimed at the target: the spare if there is one. */
export function aimedLock(target: Target, flags: Flag, anchor: number): LockId {
  const id = spareId;
  spareId = -1;
  const isAimed = id >= 0 && target === spareTarget && flags === spareFlags && anchor === 0;
  return isAimed ? id : native.aim(id, target.spellings, flags, anchor);
}

/** Releases a lock on a local disk. Without a target, it is aimed again before its next use. */
export function releaseToSpare(id: LockId, target: Target | undefined, flags: Flag): void {
  // On Windows an open file can't be deleted.
  if (spareId >= 0 || isWindows) return native.abandon(id);
  native.run(id, Action.Release, Mode.Unlock);
  spareId = id;
  spareTarget = target;
  spareFlags = flags;
}

export function closeSpare(): void {
  if (spareId >= 0) native.abandon(spareId);
  spareId = -1;
  spareTarget = undefined;
}
