import { Action } from './native';

/** Holds that are closer together than this make one streak. */
const GAP_MS = 1;
const SHORTEST_SLICE_MS = 0.25;
const LONGEST_SLICE_MS = 4;
/** Giving way to waiters that can't be seen costs a pause, whether or not there are any. */
const BLIND_EVERY_MS = 8;

/** This thread's holds of one path, one right after another. It says when others get their turn. */
export class Streak {
  releasedAt: number = -Infinity;
  private startedAt: number = -Infinity;
  private sliceEndsAt: number = -Infinity;

  /**
   * A streak may last as long as it was waited for. So busy processes change places seldom, and
   * one that wants a brief hold gets in soon.
   */
  restart(time: number, waitedMs: number): void {
    this.startedAt = time;
    this.sliceEndsAt = time + Math.min(Math.max(waitedMs, SHORTEST_SLICE_MS), LONGEST_SLICE_MS);
  }

  nextTry(time: number): Action {
    if (time - this.releasedAt > GAP_MS) this.restart(time, 0);
    if (time < this.sliceEndsAt) return Action.Try;
    this.sliceEndsAt = time + SHORTEST_SLICE_MS;
    return time - this.startedAt > BLIND_EVERY_MS ? Action.TryAfterAll : Action.TryAfterMarked;
  }
}
