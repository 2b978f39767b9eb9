import { Manner } from '../system';

/** Holds that are closer together than this make one streak. */
const GAP_MS = 1;
/** Between holds as brief as this, the lock is free so often that a waiter slips in by itself. */
const BRIEF_HOLD_MS = 0.05;
const SLICE_OF_BRIEF_HOLDS_MS = 2;
const SLICE_MS = 0.5;
/** Giving way to waiters that can't be seen costs a pause, whether or not there are any. */
const BLIND_EVERY_MS = 8;

/** This thread's holds of one path, one right after another. It says when others get their turn. */
export class HoldStreak {
  private pausedAt: number = -Infinity;
  private offeredAt: number = -Infinity;
  private releasedAt: number = -Infinity;
  private sliceMs: number = SLICE_MS;

  restart(time: number): void {
    this.pausedAt = this.offeredAt = time;
  }

  noteHold(grantedAt: number, releasedAt: number): void {
    this.releasedAt = releasedAt;
    this.sliceMs = releasedAt - grantedAt < BRIEF_HOLD_MS ? SLICE_OF_BRIEF_HOLDS_MS : SLICE_MS;
  }

  mannerOfNextTry(time: number): number {
    if (time - this.releasedAt > GAP_MS) this.restart(time);
    if (time - this.offeredAt < this.sliceMs) return 0;
    this.offeredAt = time;
    if (time - this.pausedAt <= BLIND_EVERY_MS) return Manner.GivesWay;
    this.pausedAt = time;
    return Manner.GivesWay | Manner.GivesWayBlindly;
  }
}
