// Taking a path lock: a turn in this thread's queue, then a try, then a wait in the kernel.
import { now, type Caller } from './caller';
import { awaitOwnThread } from './deadlock';
import { deadlockError, LockError, statusError, systemError } from './errors';
import { awaitersOf, KernelLock } from './kernel-lock';
import { refuseLocalOnlyMount } from './mounts';
import { Action, Flag, Mode, native, Status } from './native';
import { hasAsyncOrders, offThread, waitOffThread } from './orders';
import type { Member } from './queue';
import type { Steps } from './steps';
import type { Target } from './targets';
import { isTurnOverdue, nextTurn } from './turns';

/** The kernel's time for the guards of one directory grows with the square of their number. */
const MOST_LOCKS_IN_FOLDER = 8192;
/** Holds that are closer together than this make one run. */
const RUN_GAP_MS = 1;
/** After a run this long, other processes get their turn. */
const LONGEST_RUN_MS = 4;
/** An async wait of this thread may be granted what a sync one waits for, and could never use it. */
const DEADLOCK_CHECK_MS = 100;

export interface Wish {
  readonly shared: boolean;
  readonly flags: Flag;
  /** See PathLock::aim in native/path_lock.h. */
  readonly anchor: number;
}

/** One call's way to a lock. It holds its place in the queue from birth until release(). */
export class Contender implements Member {
  readonly shared: boolean;
  previous: Member | undefined;
  next: Member | undefined;
  /** Runs once, when a holder is first found. */
  onBusy: (() => Steps<void>) | undefined;
  /** Whether the holder last found was this thread. */
  isBehindOwnThread: boolean = false;
  private hasMetHolder: boolean = false;
  private isGranted: boolean = false;

  constructor(
    readonly caller: Caller,
    readonly target: Target,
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

  /** Null if it stayed busy until the deadline. The caller checks the signal after a grant. */
  *take(): Steps<KernelLock | null> {
    const { caller, target } = this;
    if (!target.queue.hasTurn(this) && !(yield* this.awaitTurn())) return null;
    let time = now();
    if (isTurnOverdue(caller, time)) {
      yield* nextTurn(caller);
      time = now();
    }
    if (this.shared && target.readers && (yield* this.joins(target.readers))) return target.readers;

    const lock = this.newLock();
    try {
      const action = this.mustGiveWay(time) ? Action.GiveWayAndTry : Action.Try;
      const isQuick = target.folder.local && action === Action.Try;
      let status = isQuick ? native.run(lock.id, action, this.mode) : Status.NeedsThread;
      if (status !== Status.Ok) {
        if (status === Status.NeedsThread) status = yield* this.tryOffThread(lock, action);
        if (status === Status.Busy) status = yield* this.wait(lock);
        time = target.runStartedAt = now();
      }
      if (status === Status.Ok) {
        lock.grantedAt = time;
        if (this.shared) target.readers = lock;
        return lock;
      }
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
    if (this.target.queue.hasTurn(this)) this.target.queue.foundHolder();
    if (!this.hasMetHolder) {
      this.hasMetHolder = true;
      if (this.onBusy) yield* this.onBusy();
    }
    this.caller.signal?.throwIfAborted();
    return !this.caller.hasGivenUp();
  }

  private get mode(): Mode {
    return this.shared ? Mode.Shared : Mode.Exclusive;
  }

  private *awaitTurn(): Steps<boolean> {
    const { caller, target } = this;
    const { queue } = target;
    if (caller.sync) throw deadlockError(caller.path);
    // Nothing is busy while the task ahead is still on its first try.
    while (!queue.hasTurn(this) && !queue.isBlocked) {
      caller.signal?.throwIfAborted();
      queue.wakeWhenBlocked(this);
      yield* caller.sleep(this.answerLimit());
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

  private newLock(): KernelLock {
    const { target, wish } = this;
    if (target.folder.locks >= MOST_LOCKS_IN_FOLDER) {
      throw new LockError(
        'ENOLCK',
        this.caller.path,
        'this thread already holds or awaits 8,192 locks in that folder. Spread them over more folders',
      );
    }
    return new KernelLock(
      target,
      wish.flags | (target.local ? Flag.LinksAreLocal : 0),
      wish.anchor,
    );
  }

  private mustGiveWay(time: number): boolean {
    const { target } = this;
    if (time - target.releasedAt > RUN_GAP_MS) target.runStartedAt = time;
    return time - target.runStartedAt > LONGEST_RUN_MS;
  }

  private *tryOffThread(lock: KernelLock, action: Action): Steps<Status> {
    const { caller, target } = this;
    const limit = this.answerLimit();
    target.askedAt ??= now();
    const status = yield* offThread(caller, lock.id, action, this.mode, limit);
    if (status !== Status.Running && status !== Status.Cancelled) target.askedAt = undefined;
    if (status === Status.Ok || status === Status.Busy) this.learnVolume(lock);
    return status;
  }

  private learnVolume(lock: KernelLock): void {
    const { target } = this;
    lock.local = target.local = target.folder.local = native.isLocal(lock.id);
    if (!lock.local) refuseLocalOnlyMount(lock.id, 'file', this.caller.path);
  }

  private *wait(lock: KernelLock): Steps<Status> {
    const { caller } = this;
    for (let isFirst = true; ; isFirst = false) {
      if (caller.sync && native.blocker(lock.id, true) >= 0) throw deadlockError(caller.path);
      this.isBehindOwnThread = native.blocker(lock.id, false) >= 0;
      // The time may have gone to onWait or a pause, so a call that may wait does so at least once.
      const hasTime = yield* this.meetHolder();
      if (!hasTime && !(isFirst && caller.timeout > 0)) return Status.Busy;

      // A wait in the kernel for this very thread would keep the process alive for ever.
      const blocker = this.isBehindOwnThread ? native.blocker(lock.id, false) : -1;
      if (blocker >= 0) {
        const awaiters = awaitersOf(blocker).add(caller);
        try {
          yield* awaitOwnThread(caller, () => !awaiters.has(caller));
        } finally {
          awaiters.delete(caller);
        }
        const tried = lock.local
          ? native.run(lock.id, Action.Try, this.mode)
          : yield* this.tryOffThread(lock, Action.Try);
        if (tried !== Status.Busy && tried !== Status.NeedsThread) return tried;
        continue;
      }

      const limit =
        caller.sync && hasAsyncOrders()
          ? Math.min(caller.deadline, now() + DEADLOCK_CHECK_MS)
          : caller.deadline;
      const status = yield* waitOffThread(caller, lock.id, this.mode, limit);
      if (status === Status.Ok && !native.isLocal(lock.id)) this.learnVolume(lock);
      if (status === Status.Running) return Status.Busy;
      if (status !== Status.Busy) return status;
    }
  }
}
