import { keepAlive } from './addon';
import { afterTurn, clearTimeout, now, setTimeout } from './clock';
import { Few } from './few';
import type { Pause } from './steps';

/** How long a file system may take over one answer, however short the timeout. */
const ANSWER_MS = 5000;
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

interface Sleeper {
  wake(): void;
}

// One listener for each signal: adding many to one takes quadratic time, and draws a warning.
const listeners = new WeakMap<AbortSignal, { sleepers: Few<Sleeper>; wakeAll: () => void }>();

export function wakeOnAbort(signal: AbortSignal, sleeper: Sleeper): void {
  const known = listeners.get(signal);
  if (known) return known.sleepers.add(sleeper);
  const sleepers = new Few<Sleeper>();
  sleepers.add(sleeper);
  const wakeAll = (): void => sleepers.forEach((each) => each.wake());
  listeners.set(signal, { sleepers, wakeAll });
  // From Node 20.5. Unlike a plain listener, it runs even if another stops the event.
  const { addAbortListener } = require('node:events') as Partial<typeof import('node:events')>;
  if (addAbortListener) addAbortListener(signal, wakeAll);
  else signal.addEventListener('abort', wakeAll);
}

// Node keeps a signal from AbortSignal.any() or timeout() alive while it has a listener.
export function stopListening(signal: AbortSignal, sleeper: Sleeper): void {
  const known = listeners.get(signal);
  if (!known?.sleepers.delete(sleeper) || !known.sleepers.isEmpty) return;
  listeners.delete(signal);
  signal.removeEventListener('abort', known.wakeAll);
}

/** How long a call may wait, and how it sleeps meanwhile. One routine at a time sleeps on it. */
export class Deadline {
  readonly at: number;
  hasSlept: boolean = false;
  private resolve: (() => void) | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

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

  /** The same limit, for a routine that sleeps beside this one, or on another path. */
  alongside(name: string, signal: AbortSignal | undefined = this.signal): Deadline {
    return new Deadline(name, this.sync, this.timeout, signal, this.startedAt);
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
    this.hasSlept = true;
    if (this.sync) return limit;
    if (limit !== Infinity) {
      // Timers run before I/O. The turn lets an answer that is already there come first.
      const wakeSoon = (): unknown => afterTurn().then(() => this.wake());
      const duration = Math.max(0, Math.ceil(limit - now()));
      this.timer = setTimeout(wakeSoon, Math.min(duration, LONGEST_TIMER_MS));
      keepAlive(1); // The timer may be a fake one, which would let the process end in silence.
    }
    if (this.signal?.aborted === false) wakeOnAbort(this.signal, this);
    return new Promise<void>((resolve) => (this.resolve = resolve));
  }

  wake(): void {
    if (!this.resolve) return;
    this.resolve();
    if (this.timer) {
      clearTimeout(this.timer);
      keepAlive(-1);
    }
    if (this.signal) stopListening(this.signal, this);
    this.resolve = this.timer = undefined;
  }
}
