// A loop of free locks never leaves the microtask queue. This notices, and lets the event loop turn.
import { setImmediate } from './clock';
import type { Deadline } from './deadline';
import { closeKeptOpen } from './kept-open';
import type { Pause } from './steps';

/** How long a loop of locks may keep out timers and I/O. */
const SLICE_MS = 2;
/** Fewer locks than this in one turn leave nothing open, so the next line may unmount the disk. */
const LOOP_LOCKS = 8;

let turnStartedAt = Infinity;
let locksThisTurn = 0;
let sleepers: Deadline[] = [];

function endTurn(): void {
  turnStartedAt = Infinity;
  locksThisTurn = 0;
  closeKeptOpen();
  for (const deadline of sleepers) deadline.wake();
  sleepers = [];
}

/** Counts a call, and says whether its caller should first let the event loop turn. */
export function isTurnOverdue(deadline: Deadline, time: number): boolean {
  // From the second call, so that a lone lock schedules nothing.
  if (++locksThisTurn === 2) {
    turnStartedAt = time;
    setImmediate(endTurn);
  }
  return !deadline.sync && time - turnStartedAt > SLICE_MS;
}

export function nextTurn(deadline: Deadline): Pause {
  sleepers.push(deadline);
  return deadline.sleep(Infinity);
}

export function isLooping(): boolean {
  return locksThisTurn > LOOP_LOCKS;
}
