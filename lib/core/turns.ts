// A loop of free locks never leaves the microtask queue. This notices, and lets the event loop turn.
import type { Caller } from './caller';
import { closeSpare } from './spare';
import type { Pause } from './steps';
import { setImmediate } from './timers';

/** How long a loop of locks may keep out timers and I/O. */
const SLICE_MS = 2;
/** Fewer locks than this in one turn leave nothing open, so the next line may unmount the disk. */
const LOOP_LOCKS = 8;

let turnStartedAt = Infinity;
let locksThisTurn = 0;
let sleepers: Caller[] = [];

function endTurn(): void {
  turnStartedAt = Infinity;
  locksThisTurn = 0;
  closeSpare();
  for (const caller of sleepers) caller.wake();
  sleepers = [];
}

/** Counts a call, and says whether its caller should first let the event loop turn. */
export function isTurnOverdue(caller: Caller, time: number): boolean {
  // From the second call, so that a lone lock schedules nothing.
  if (++locksThisTurn === 2) {
    turnStartedAt = time;
    setImmediate(endTurn);
  }
  return !caller.sync && time - turnStartedAt > SLICE_MS;
}

export function nextTurn(caller: Caller): Pause {
  sleepers.push(caller);
  return caller.sleep(Infinity);
}

export function isLooping(): boolean {
  return locksThisTurn > LOOP_LOCKS;
}
