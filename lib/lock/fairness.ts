import { Manner, now } from '../system';

/** Holds that are closer together than this make one streak. */
const GAP_MS = 1;
/** Between holds as brief as this, the lock is free so often that a waiter slips in by itself. */
const BRIEF_HOLD_MS = 0.05;
const SLICE_OF_BRIEF_HOLDS_MS = 2;
const SLICE_MS = 0.5;
/** Giving way to waiters that can't be seen costs a pause, whether or not there are any. */
const BLIND_EVERY_SLICES = 16;
/** Reading the clock is a twentieth of such a hold. Past this many, the next is taken to be brief. */
const TIMED_BRIEF_HOLDS = 256;

/** This thread's holds of one path, one right after another. It says when others get their turn. */
export class HoldStreak {
  private pausedAt: number = -Infinity;
  private offeredAt: number = -Infinity;
  private askedAt: number = -Infinity;
  private releasedAt: number = -Infinity;
  private sliceMs: number = SLICE_MS;
  private followsBriefHold: boolean = false;
  private followsGap: boolean = true;
  private briefHolds: number = 0;

  restart(time: number): void {
    this.pausedAt = this.offeredAt = time;
    this.briefHolds = 0;
  }

  noteRelease(grantedAt: number): void {
    const isTimed = !this.followsBriefHold || this.briefHolds < TIMED_BRIEF_HOLDS;
    this.releasedAt = isTimed ? now() : grantedAt;
    const isBrief = this.releasedAt - grantedAt < BRIEF_HOLD_MS;
    this.sliceMs = isBrief ? SLICE_OF_BRIEF_HOLDS_MS : SLICE_MS;
    if (isBrief) this.briefHolds++;
  }

  /** Loops that each cut in at the first chance would spend their time on handoffs. */
  get mannerOfWait(): number {
    return this.followsGap ? 0 : Manner.InStreak;
  }

  mannerOfNextTry(time: number): number {
    this.followsBriefHold = time - this.askedAt < BRIEF_HOLD_MS;
    this.askedAt = time;
    this.followsGap = time - this.releasedAt > GAP_MS;
    if (this.followsGap) this.restart(time);
    if (time - this.offeredAt < this.sliceMs) return 0;
    this.offeredAt = time;
    if (time - this.pausedAt <= BLIND_EVERY_SLICES * this.sliceMs) return Manner.GivesWay;
    this.pausedAt = time;
    return Manner.GivesWay | Manner.GivesWayBlindly;
  }
}
