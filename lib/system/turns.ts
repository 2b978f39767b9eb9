// A loop of calls that never have to wait never leaves the microtask queue. This notices, and lets
// the event loop turn.
import { afterTurn, now } from './clock';
import { closeKeptOpen } from './kept-open';
import type { Steps } from './steps';

/** How long a loop of calls may keep out timers and I/O. */
const SLICE_MS = 2;
/** Fewer calls than this in one turn leave nothing open, so the next line may unmount the disk. */
const LOOP_CALLS = 8;

let callsThisTurn = 0;
let turnEndsAt = Infinity;
let keptOpenUntil = 0;
let turn: Promise<void> | undefined;

function watchTurn(time: number): void {
  turnEndsAt = time + SLICE_MS;
  keptOpenUntil = turnEndsAt + SLICE_MS;
  turn = afterTurn().then(endTurn);
}

function endTurn(): void {
  turn = undefined;
  turnEndsAt = Infinity;
  callsThisTurn = 0;
  closeKeptOpen();
}

/** Counts a call. Gives the end of this turn of the event loop, if an async call should await it. */
export function overdueTurn(time: number = now()): Promise<void> | undefined {
  // From the second call, so that a lone lock schedules nothing.
  if (++callsThisTurn === 2) watchTurn(time);
  // A sync loop never ends its turn.
  if (time > keptOpenUntil) {
    keptOpenUntil = time + SLICE_MS;
    closeKeptOpen();
  }
  return time > turnEndsAt ? turn : undefined;
}

export function* letLoopTurn(sync: boolean): Steps<void> {
  const overdue = !sync && overdueTurn();
  if (overdue) yield overdue;
}

/** However a call fails, a loop of such calls must not keep timers and I/O out. */
export async function failInTurn(error: unknown): Promise<never> {
  await overdueTurn();
  throw error;
}

export function isLooping(): boolean {
  return callsThisTurn > LOOP_CALLS;
}

/** For a call that was part of a loop before it had to wait. The loop goes on in the new turn. */
export function stayInLoop(): void {
  if (!turn) watchTurn(now());
  callsThisTurn = LOOP_CALLS + 1;
}
