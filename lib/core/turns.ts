// A loop of free locks never leaves the microtask queue. This notices, and keeps for such a loop
// one lock's descriptors, which are closed as soon as the event loop turns.
import { setImmediate } from './timers';
import type { Caller } from './caller';
import { isWindows, native, type Flag, type LockId } from './native';
import type { Pause } from './steps';
import type { Target } from './targets';

/** How long a loop of locks may keep out timers and I/O. */
const SLICE_MS = 2;
/** Fewer locks than this in one turn leave nothing open, so the next line may unmount the disk. */
const LOOP_LOCKS = 8;

let turnStartedAt = Infinity;
let locksThisTurn = 0;
let sleepers: Caller[] = [];

let spareId: LockId = -1;
let spareTarget: Target | undefined;
let spareFlags: Flag | undefined;

function endTurn(): void {
  turnStartedAt = Infinity;
  locksThisTurn = 0;
  if (spareId >= 0) native.abandon(spareId);
  spareId = -1;
  spareTarget = undefined;
  for (const caller of sleepers) caller.wake();
  sleepers = [];
}

/** Counts a call, and says whether its caller should first let the event loop turn. */
export function isTurnOverdue(caller: Caller, time: number): boolean {
  if (locksThisTurn++ === 0) {
    turnStartedAt = time;
    setImmediate(endTurn);
  }
  return !caller.sync && time - turnStartedAt > SLICE_MS;
}

export function nextTurn(caller: Caller): Pause {
  sleepers.push(caller);
  return caller.sleep(Infinity);
}

/** A native lock that is aimed at the target. Every take checks its descriptors against the path. */
export function aimedLock(target: Target, flags: Flag, anchor: number): LockId {
  const id = spareId;
  spareId = -1;
  const isAimed = id >= 0 && target === spareTarget && flags === spareFlags && anchor === 0;
  return isAimed ? id : native.aim(id, target.spellings, flags, anchor);
}

/** Whether a lock on a local disk would be kept. On Windows an open file can't be deleted. */
export function wantsSpare(): boolean {
  return locksThisTurn >= LOOP_LOCKS && spareId < 0 && !isWindows;
}

/** Without a target, the lock is aimed again before its next use. */
export function keepSpare(id: LockId, target: Target | undefined, flags: Flag): void {
  spareId = id;
  spareTarget = target;
  spareFlags = flags;
}
