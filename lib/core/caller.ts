import type { Pause } from './steps';
import { clearTimeout, setImmediate, setTimeout } from './timers';

/** How long a file system may take over one answer, however short the timeout. */
const ANSWER_MS = 5000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Monotonic milliseconds. Unlike performance.now(), it loads nothing and fake timers leave it be. */
export function now(): number {
  return process.uptime() * 1000;
}

// One listener for each signal: adding many to one takes quadratic time, and draws a warning.
const sleepersBySignal = new WeakMap<AbortSignal, Set<Caller>>();

function sleepersOn(signal: AbortSignal): Set<Caller> {
  const known = sleepersBySignal.get(signal);
  if (known) return known;
  const sleepers = new Set<Caller>();
  sleepersBySignal.set(signal, sleepers);
  const wakeAll = (): void => sleepers.forEach((caller) => caller.wake());
  // From Node 20.5. Unlike a plain listener, it runs even if another stops the event.
  const { addAbortListener } = require('node:events') as Partial<typeof import('node:events')>;
  if (addAbortListener) addAbortListener(signal, wakeAll);
  else signal.addEventListener('abort', wakeAll);
  return sleepers;
}

/** One call's patience, and the place where it sleeps. */
export class Caller {
  readonly startedAt: number = now();
  readonly deadline: number;
  private resolve: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    /** What errors name. */
    readonly path: string,
    readonly sync: boolean,
    readonly timeout: number = 0,
    readonly signal?: AbortSignal,
  ) {
    this.deadline = this.startedAt + timeout;
  }

  /** For work that must not be left half done when this caller gives up. */
  steadfast(): Caller {
    return new Caller(this.path, this.sync);
  }

  hasGivenUp(): boolean {
    return this.signal?.aborted === true || (this.timeout !== Infinity && now() >= this.deadline);
  }

  /** When to give up on a file system that has been silent since `askedAt`. */
  answerLimit(askedAt: number = now()): number {
    return Math.max(this.deadline, Math.max(askedAt, this.startedAt) + ANSWER_MS);
  }

  /** Yield it. It ends at `limit`, on wake() or on an abort, and may end early: check in a loop. */
  sleep(limit: number): Pause {
    const duration = limit === Infinity ? limit : Math.max(0, Math.ceil(limit - now()));
    if (this.sync) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, duration);
      return undefined;
    }
    if (limit !== Infinity) {
      // Timers run before I/O. The immediate lets an answer that is already there come first.
      const wakeSoon = (): unknown => setImmediate(() => this.wake());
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
