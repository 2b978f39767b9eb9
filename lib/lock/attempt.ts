// Taking a path lock: a turn in this thread's queue, then a try, then a wait in the kernel.
import {
  isTurnOverdue,
  isUnanswered,
  LockError,
  nextTurn,
  now,
  Operation,
  Status,
  statusError,
  systemError,
  type Deadline,
  type Steps,
} from '../system';
import { announceWait } from './busy';
import { awaitOwnThread, deadlockError } from './deadlock';
import { rivalsOf, type OwnLock } from './own-locks';
import { PathLock } from './path-lock';
import { stateOf, type PathState } from './path-state';
import type { Member } from './queue';
import type { LockSpec } from './spec';

/** The kernel's time for the guards of one directory grows with the square of their number. */
const MOST_LOCKS_IN_FOLDER = 8192;
const CROWDED =
  'this thread already holds or awaits 8,192 locks in that folder. Spread them over more folders';

/** One call's way to a lock. It holds its place in the queue from birth until leave(). */
export class Attempt implements Member {
  readonly shared: boolean;
  previous: Member | undefined;
  next: Member | undefined;
  /** Whether the holder last found was this thread. */
  isBehindOwnThread: boolean = false;
  private readonly state: PathState;
  private isGranted: boolean = false;
  private hasMetHolder: boolean = false;

  constructor(
    readonly spec: LockSpec,
    readonly deadline: Deadline,
  ) {
    this.shared = spec.shared;
    this.state = stateOf(spec.file, deadline.name);
    this.state.queue.enter(this);
  }

  wake(): void {
    this.deadline.wake();
  }

  grant(): void {
    this.isGranted = true;
    this.state.queue.grant(this);
  }

  /** Lets the next task go on, whether this one holds the lock or gives up. */
  leave(): void {
    if (this.isGranted) this.state.queue.release();
    else this.state.queue.leave(this);
  }

  /** Null if it stayed busy until the deadline. The caller checks the signal after a grant. */
  *take(): Steps<PathLock | null> {
    const { deadline, state } = this;
    if (!state.queue.hasTurn(this) && !(yield* this.awaitTurn())) return null;
    let time = now();
    if (isTurnOverdue(deadline, time)) yield nextTurn(deadline);
    const { readers, volume } = state;
    if (this.shared && readers && (yield* this.joins(readers))) return readers;
    if (volume.folder.locks >= MOST_LOCKS_IN_FOLDER) {
      throw new LockError('ENOLCK', deadline.name, CROWDED);
    }
    if (volume.silentSince !== undefined) this.answerLimit();

    const lock = new PathLock(state, this.spec);
    try {
      let status = yield* lock.take(deadline, Operation.Try, state.streak.mannerOfNextTry(time));
      if (status === Status.Busy) {
        status = yield* this.wait(lock);
        state.streak.restart((time = now()));
      }
      if (status === Status.Ok) {
        lock.grantedAt = time;
        if (this.shared) state.readers = lock;
        return lock;
      }
      deadline.signal?.throwIfAborted();
      if (status !== Status.Busy) throw statusError(status, deadline.name);
    } catch (error) {
      lock.abandon();
      throw error;
    }
    lock.abandon();
    return null;
  }

  /** Says that a holder is in the way. False if the time to wait for it is over. */
  *meetHolder(): Steps<boolean> {
    const { deadline, hasMetHolder } = this;
    if (this.state.queue.hasTurn(this)) this.state.queue.foundHolder();
    this.hasMetHolder = true;
    if (!hasMetHolder) yield* announceWait(this);
    deadline.signal?.throwIfAborted();
    return !deadline.isOver();
  }

  private *awaitTurn(): Steps<boolean> {
    const { deadline } = this;
    const { queue } = this.state;
    if (deadline.sync) throw deadlockError(deadline.name);
    // Nothing is busy while the task ahead is still on its first try.
    while (!queue.hasTurn(this) && !queue.isBlocked) {
      deadline.signal?.throwIfAborted();
      queue.wakeWhenBlocked(this);
      yield deadline.sleep(this.answerLimit());
    }
    while (!queue.hasTurn(this)) {
      this.isBehindOwnThread = queue.holders > 0;
      if (!(yield* this.meetHolder())) return queue.hasTurn(this);
      yield* awaitOwnThread(deadline, () => queue.hasTurn(this));
    }
    this.isBehindOwnThread = false;
    return true;
  }

  /** Throws once it has passed, so that the tasks behind a hung try don't each start over. */
  private answerLimit(): number {
    const limit = this.deadline.answerLimit(this.state.volume.silentSince);
    if (now() >= limit) throw systemError('ETIMEDOUT', this.deadline.name);
    return limit;
  }

  private *joins(lock: PathLock): Steps<boolean> {
    const isCurrent =
      lock.grantedAt >= this.deadline.startedAt ||
      (lock.volume.isLocal === true && (yield* lock.isCurrent(this.deadline)));
    if (isCurrent) lock.users++;
    return isCurrent;
  }

  private *wait(lock: PathLock): Steps<Status> {
    const { deadline } = this;
    let status = Status.Busy;
    for (let isFirst = true; status === Status.Busy; isFirst = false) {
      const rivals = rivalsOf(lock);
      if (deadline.sync && rivals.length > 0) throw deadlockError(deadline.name);
      const holder = rivals.find(({ isHeld }) => isHeld);
      this.isBehindOwnThread = holder !== undefined;
      // The time may have gone to onWait or a pause, so a call that may wait does so at least once.
      if (!(yield* this.meetHolder()) && !(isFirst && deadline.timeout > 0)) break;
      if (holder) yield* this.waitBehind(holder);
      status = yield* lock.take(deadline, holder ? Operation.Try : Operation.Wait);
      if (isUnanswered(status) && !holder) return Status.Busy;
    }
    return status;
  }

  private *waitBehind(holder: OwnLock): Steps<void> {
    const awaiters = (holder.awaiters ??= new Set()).add(this);
    try {
      yield* awaitOwnThread(this.deadline, () => !holder.isHeld);
    } finally {
      awaiters.delete(this);
    }
  }
}
