// A loop of locks keeps one lock's descriptors open, unlocked, until the event loop turns. That
// doubles its speed. Every take checks them against the path.
import { addon, type LockId } from './addon';
import { Mode, Operation, Status } from './codes';
import { isWindows } from './paths';

/** What a path lock is on. PathLock::aim in native/lock/path_lock.h explains each part. */
export interface Aim {
  readonly spellings: string;
  readonly opening: number;
  readonly anchor: number;
}

let keptId: LockId = -1;
let keptAim: Aim | undefined;

/** A lock that is aimed as asked: the one that was kept open, if there is one. */
export function aimedLock({ spellings, opening, anchor }: Aim): LockId {
  const id = keptId;
  keptId = -1;
  const isAimed =
    keptAim?.spellings === spellings && keptAim.opening === opening && keptAim.anchor === anchor;
  return id >= 0 && isAimed ? id : addon().aim(id, spellings, opening, anchor);
}

/** Releases and keeps a lock, if it can. Without `aim`, only its folders serve again. */
export function keepOpen(id: LockId, aim: Aim | undefined): boolean {
  // On Windows an open file can't be deleted.
  if (keptId >= 0 || isWindows) return false;
  if (addon().run(id, Operation.Release, Mode.Unlock, 0) !== Status.Ok) return false;
  keptId = id;
  keptAim = aim;
  return true;
}

export function closeKeptOpen(): void {
  if (keptId >= 0) addon().abandon(keptId);
  keptId = -1;
}
