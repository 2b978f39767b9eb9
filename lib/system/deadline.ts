import { clearTimeout, now, setImmediate, setTimeout } from './clock';
import type { Pause } from './steps';

/** How long a file system may take over one answer, however short the timeout. */
const ANSWER_MS = 5000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

// One listener for each signal: adding many to one takes quadratic time, and draws a warning.
const sleepersBySignal = new WeakMap<AbortSignal, Set<Deadline>>();

function sleepersOn(signal: AbortSignal): Set<Deadline> {
  const known = sleepersBySignal.get(signal);
  if (known) return known;
  const sleepers = new Set<Deadline>();
  sleepersBySignal.set(signal, sleepers);
  const wakeAll = (): void => sleepers.forEach((sleeper) => sleeper.wake());
  // From Node 20.5. Unlike a plain listener, it runs even if another stops the event.
  const { addAbortListener } = require('node:events') as Partial<typeof import('node:events')>;
  if (addAbortListener) addAbortListener(signal, wakeAll);
  else signal.addEventListener('abort', wakeAll);
  return sleepers;
}

/** How long a call may wait, and how it sleeps meanwhile. One routine at a time sleeps on it. */
export class Deadline {
  readonly at: number;
  private resolve: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    /** What errors name: a path as it was passed, or `fd N`. */
    readonly name: string,
    readonly sync: boolean,
    readonly timeout: number = 0,
    readonly signal?: AbortSignal,
    readonly startedAt: number = now(),
  ) {
    this.at = startedAt + timeout;
  }

  /** For work that must not be left half done when this call gives up. */
  forCleanUp(): Deadline {
    return new Deadline(this.name, this.sync);
  }

  isOver(): boolean {
    return this.signal?.aborted === true || (this.at !== Infinity && now() >= this.at);
  }

  /** When to give up on a file system that has been silent since `askedAt`. */
  answerLimit(askedAt: number = now()): number {
    return Math.max(this.at, Math.max(askedAt, this.startedAt) + ANSWER_MS);
  }

  /** Yield it. It ends at `limit`, on wake() or on an abort, and may end early: check in a loop. */
  sleep(limit: number = this.at): Pause {
    if (this.sync) return limit;
    if (limit !== Infinity) {
      // Timers run before I/O. The immediate lets an answer that is already there come first.
      const wakeSoon = (): unknown => setImmediate(() => this.wake());
      const duration = Math.max(0, Math.ceil(limit - now()));
      this.timer = setTimeout(wakeSoon, Math.min(duration, LONGEST_TIMER_MS));
    }
    if (this.signal) sleepersOn(this.signal).add(this);
    return new Promise<void>((resolve) => (this.resolve = resolve));
  }

  wake(): void {
    if (!this.resolve) return;
    this.resolve();
    if (this.timer) clearTimeout(this.timer);
    if (this.signal) sleepersOn(this.signal).delete(this);
    this.resolve = this.timer = undefined;
  }
}
