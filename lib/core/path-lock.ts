// Taking a path lock: a turn in this thread's queue, then a try, then a wait in the kernel.
import { now, type Caller } from './caller';
import { Action, Status } from './codes';
import { awaitOwnThread } from './deadlock';
import { crowdedError, deadlockError, statusError, systemError } from './errors';
import { awaitersOf, KernelLock, type Wish } from './kernel-lock';
import { native, type LockId } from './native';
import { hasAsyncOrders, isUnanswered, waitInKernel } from './orders';
import type { Member } from './queue';
import type { Steps } from './steps';
import type { Target } from './targets';
import { isTurnOverdue, nextTurn } from './turns';

/** The kernel's time for the guards of one directory grows with the square of their number. */
const MOST_LOCKS_IN_FOLDER = 8192;
/** An async wait of this thread may be granted what a sync one waits for, and could never use it. */
const DEADLOCK_CHECK_MS = 100;

/** One call's way to a lock. It holds its place in the queue from birth until release(). */
export class Contender implements Member {
  readonly shared: boolean;
  previous: Member | undefined;
  next: Member | undefined;
  /** Runs once, when a holder is first found. */
  onBusy: (() => Steps<void>) | undefined;
  /** Whether the holder last found was this thread. */
  isBehindOwnThread: boolean = false;
  private isGranted: boolean = false;
  /** A try that takeAtOnce() began, for take() to finish. */
  private begun: KernelLock | undefined;

  constructor(
    readonly caller: Caller,
    private readonly target: Target,
    private readonly wish: Wish,
  ) {
    this.shared = wish.shared;
    target.queue.enter(this);
  }

  wake(): void {
    this.caller.wake();
  }

  grant(): void {
    this.isGranted = true;
    this.target.queue.grant(this);
  }

  /** Lets the next task go on, whether this one holds the lock or gives up. */
  release(): void {
    if (this.isGranted) this.target.queue.release();
    else this.target.queue.leave(this);
  }

  /** Gives the lock if there is nothing to wait for. If not, call take() next. Never throws. */
  takeAtOnce(): KernelLock | undefined {
    const { caller, target } = this;
    const time = caller.startedAt;
    const mayTry = target.queue.hasTurn(this) && target.folder.locks < MOST_LOCKS_IN_FOLDER;
    if (!mayTry || target.readers || isTurnOverdue(caller, time)) return undefined;
    const lock = new KernelLock(target, this.wish);
    if (lock.beginTry(caller, target.streak.nextTry(time)) || lock.isGrantedSoon()) {
      return this.keep(lock, time);
    }
    this.begun = lock;
    return undefined;
  }

  /** Null if it stayed busy until the deadline. The caller checks the signal after a grant. */
  *take(): Steps<KernelLock | null> {
    const { caller, target } = this;
    let lock = this.begun;
    this.begun = undefined;
    if (!lock) {
      if (!target.queue.hasTurn(this) && !(yield* this.awaitTurn())) return null;
      const time = now();
      if (isTurnOverdue(caller, time)) yield nextTurn(caller);
      const { readers } = target;
      if (this.shared && readers && (yield* this.joins(readers))) return readers;
      if (target.folder.locks >= MOST_LOCKS_IN_FOLDER) throw crowdedError(caller.path);
      if (target.askedAt !== undefined) this.answerLimit();
      lock = new KernelLock(target, this.wish);
      if (lock.beginTry(caller, target.streak.nextTry(time))) return this.keep(lock, time);
    }

    try {
      let status = yield* lock.finishTry(caller);
      if (status === Status.Busy) status = yield* this.wait(lock);
      const time = now();
      target.streak.restart(time);
      if (status === Status.Ok) return this.keep(lock, time);
      caller.signal?.throwIfAborted();
      if (status !== Status.Busy) throw statusError(status, caller.path);
    } catch (error) {
      lock.discard();
      throw error;
    }
    lock.discard();
    return null;
  }

  /** Says that a holder is in the way. False if the time to wait for it is over. */
  *meetHolder(): Steps<boolean> {
    const { caller, target, onBusy } = this;
    if (target.queue.hasTurn(this)) target.queue.foundHolder();
    this.onBusy = undefined;
    if (onBusy) yield* onBusy();
    caller.signal?.throwIfAborted();
    return !caller.hasGivenUp();
  }

  private keep(lock: KernelLock, time: number): KernelLock {
    lock.grantedAt = time;
    if (this.shared) this.target.readers = lock;
    return lock;
  }

  private *awaitTurn(): Steps<boolean> {
    const { caller, target } = this;
    const { queue } = target;
    if (caller.sync) throw deadlockError(caller.path);
    // Nothing is busy while the task ahead is still on its first try.
    while (!queue.hasTurn(this) && !queue.isBlocked) {
      caller.signal?.throwIfAborted();
      queue.wakeWhenBlocked(this);
      yield caller.sleep(this.answerLimit());
    }
    while (!queue.hasTurn(this)) {
      this.isBehindOwnThread = queue.holders > 0;
      if (!(yield* this.meetHolder())) return queue.hasTurn(this);
      yield* awaitOwnThread(caller, () => queue.hasTurn(this));
    }
    this.isBehindOwnThread = false;
    return true;
  }

  /** Throws once it has passed, so that the tasks behind a hung try don't each start over. */
  private answerLimit(): number {
    const limit = this.caller.answerLimit(this.target.askedAt);
    if (now() >= limit) throw systemError('ETIMEDOUT', this.caller.path);
    return limit;
  }

  private *joins(lock: KernelLock): Steps<boolean> {
    const isCurrent =
      lock.grantedAt >= this.caller.startedAt ||
      (lock.local && (yield* lock.isCurrent(this.caller)));
    if (isCurrent) lock.users++;
    return isCurrent;
  }

  private *wait(lock: KernelLock): Steps<Status> {
    const { caller } = this;
    let status = Status.Busy;
    for (let isFirst = true; status === Status.Busy; isFirst = false) {
      this.isBehindOwnThread = native.blocker(lock.id, caller.sync) >= 0;
      if (this.isBehindOwnThread && caller.sync) throw deadlockError(caller.path);
      // The time may have gone to onWait or a pause, so a call that may wait does so at least once.
      if (!(yield* this.meetHolder()) && !(isFirst && caller.timeout > 0)) break;

      // This thread's holder may have left meanwhile.
      const blocker = this.isBehindOwnThread ? native.blocker(lock.id, false) : -1;
      if (blocker >= 0) {
        status = yield* this.waitBehind(blocker, lock);
        continue;
      }
      const mayDeadlock = caller.sync && hasAsyncOrders();
      const limit = Math.min(caller.deadline, mayDeadlock ? now() + DEADLOCK_CHECK_MS : Infinity);
      status = yield* waitInKernel(caller, lock.id, lock.mode, limit);
      if (isUnanswered(status)) return Status.Busy;
      if (status === Status.Ok && !native.isLocal(lock.id)) lock.learnVolume(caller);
    }
    return status;
  }

  /** A wait in the kernel for this very thread would keep the process alive for ever. */
  private *waitBehind(blocker: LockId, lock: KernelLock): Steps<Status> {
    const { caller } = this;
    const awaiters = awaitersOf(blocker).add(caller);
    try {
      yield* awaitOwnThread(caller, () => !awaiters.has(caller));
    } finally {
      awaiters.delete(caller);
    }
    lock.beginTry(caller, Action.Try);
    return yield* lock.finishTry(caller);
  }
}
