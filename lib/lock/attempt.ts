// Taking a path lock: a turn in this thread's queue, then a try, then a wait in the kernel.
import {
  errnoName,
  Files,
  isUnanswered,
  LockError,
  Manner,
  now,
  Operation,
  overdueTurn,
  SOON,
  Status,
  statusError,
  systemError,
  type Deadline,
  type Steps,
} from '../system';
import { announceWait } from './busy';
import { awaitOwnThread, deadlockError, type OwnThreadWait } from './deadlock';
import { makeMissing } from './missing';
import { rivalsOf, type OwnLock } from './own-locks';
import { PathLock } from './path-lock';
import { heldHere, stateOf, type PathState } from './path-state';
import type { Member } from './queue';
import { outlastRemoval } from './removal';
import type { LockSpec } from './spec';

/** The kernel's time for the guards of one directory grows with the square of their number. */
const MOST_LOCKS_IN_FOLDER = 8192;
/** Ends a try whose file is still missing each time that it has been made. */
const MOST_REMAKES = 100;
const CROWDED =
  'this thread already holds or awaits 8,192 locks in that folder. Spread them over more folders';

/** One call's way to a lock. It holds its place in the queue from birth until leave(). */
export class Attempt implements Member, OwnThreadWait {
  readonly shared: boolean;
  previous: Member | undefined;
  next: Member | undefined;
  /** Whether the holder last found was this thread. */
  isBehindOwnThread: boolean = false;
  deadlock: LockError | undefined;
  private readonly state: PathState;
  private place: 'queued' | 'granted' | 'left' = 'queued';
  private lock: PathLock | undefined;
  private hasMetHolder: boolean = false;

  constructor(
    readonly spec: LockSpec,
    readonly deadline: Deadline,
  ) {
    this.shared = spec.shared;
    this.state = stateOf(spec.file, deadline.name);
    this.state.queue.enter(this);
  }

  get isOneOfMany(): boolean {
    return this.spec.isOneOfMany === true;
  }

  wake(): void {
    this.deadline.wake();
  }

  grant(): void {
    this.place = 'granted';
    this.state.queue.grant(this);
  }

  /** Lets the next task go on, whether this one holds the lock or gives up. */
  leave(): void {
    if (this.place === 'granted') this.state.queue.release();
    if (this.place === 'queued') this.state.queue.leave(this);
    this.place = 'left';
  }

  withdraw(): boolean {
    if (!this.deadline.signal?.aborted || this.lock?.isHeld) return false;
    this.lock?.withdraw();
    this.leave();
    return true;
  }

  blockers(): OwnLock[] {
    const held = heldHere(this.spec.file);
    // A reader waits for other readers only behind a writer that will never give up.
    let ahead = this.previous as Attempt | undefined;
    while (this.shared && ahead && (ahead.shared || ahead.deadline.at !== Infinity)) {
      ahead = ahead.previous as Attempt | undefined;
    }
    return this.shared && !ahead ? held.filter(({ shared }) => !shared) : held;
  }

  /** Null if it stayed busy until the deadline. The caller checks the signal after a grant. */
  *take(): Steps<PathLock | null> {
    const { deadline, state } = this;
    const hadTurn = state.queue.hasTurn(this);
    if (!hadTurn && !(yield* this.awaitTurn())) return null;
    // Reading the clock is a tenth of a free lock's time in JavaScript.
    let time = hadTurn && !this.lock ? deadline.startedAt : now();
    const turn = overdueTurn(time);
    if (turn && !deadline.sync) yield turn;
    const { readers, volume } = state;
    // A sync reader that finds this thread's readers inside is nested, and they wait for it.
    const standsBack = this.shared && time < deadline.at && !(deadline.sync && readers);
    const manner = standsBack ? Manner.StandsBack : 0;
    if (this.shared && readers && (yield* this.joins(readers, manner)))
      return (this.lock = readers);
    if (volume.folder.locks >= MOST_LOCKS_IN_FOLDER) {
      throw new LockError('ENOLCK', deadline.name, CROWDED);
    }
    if (volume.silentSince !== undefined) this.answerLimit();

    const lock = (this.lock = new PathLock(state, this.spec));
    try {
      let status = yield* lock.take(
        deadline,
        Operation.Try,
        manner | state.streak.mannerOfNextTry(time),
      );
      for (let remakes = 0; status !== Status.Ok; remakes++) {
        if (status === Status.Busy) {
          status = yield* this.wait(lock);
          state.streak.restart((time = now()));
          remakes = 0;
        }
        if (status >= Status.Ok || remakes === MOST_REMAKES || !(yield* this.remakes(status)))
          break;
        status = yield* lock.take(deadline, Operation.Try, manner);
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
    // The reader ahead may only be standing back for a writer, which must not fail this call.
    const mayPass = (): boolean => queue.hasTurn(this) || queue.hasOnlyReadersBefore(this);
    if (deadline.sync && mayPass()) return true;
    if (deadline.sync) throw deadlockError(deadline.name);
    if (queue.holders > 0) this.noteCaller();
    // Nothing is busy while the task ahead is still on its first try.
    while (!queue.hasTurn(this) && !queue.isBlocked) {
      deadline.signal?.throwIfAborted();
      queue.wakeWhenBlocked(this);
      yield deadline.sleep(this.answerLimit());
      if (!queue.isUnsure(this)) break;
    }
    while (!queue.hasTurn(this)) {
      this.isBehindOwnThread = queue.holders > 0;
      if (!(yield* this.meetHolder())) return mayPass();
      yield* awaitOwnThread(this, () => queue.hasTurn(this));
    }
    this.isBehindOwnThread = false;
    return true;
  }

  /** Whether what was missing has been made. The call keeps its place in the queue meanwhile. */
  private *remakes(failure: Status): Steps<boolean> {
    const { spec } = this;
    if ((!spec.createFolder && spec.mode === undefined) || errnoName(failure) !== 'ENOENT')
      return false;
    return yield* makeMissing(new Files(this.deadline.forCleanUp(), this.state.volume), spec);
  }

  /** Throws once it has passed, so that the tasks behind a hung try don't each start over. */
  private answerLimit(): number {
    const limit = this.deadline.answerLimit(this.state.volume.silentSince);
    if (now() >= limit) throw systemError('ETIMEDOUT', this.deadline.name);
    return limit;
  }

  /** By the time that a deadlock is found, the caller's line is no longer on the stack. */
  private noteCaller(): void {
    if (this.deadline.at === Infinity && !this.isOneOfMany)
      this.deadlock ??= deadlockError(this.deadline.name);
  }

  private *joins(lock: PathLock, manner: number): Steps<boolean> {
    const isCurrent =
      lock.grantedAt >= this.deadline.startedAt ||
      (lock.volume.isLocal === true && (yield* lock.isCurrent(this.deadline, manner)));
    if (!isCurrent || lock.users === 0) return false;
    lock.users++;
    if (!this.deadline.sync) yield SOON;
    return true;
  }

  private *wait(lock: PathLock): Steps<Status> {
    const { deadline } = this;
    let status = Status.Busy;
    for (let isFirst = true; status === Status.Busy; isFirst = false) {
      // A rival that waits may have moved on from a deleted file, whose number this one now has.
      if (deadline.sync) for (const rival of rivalsOf(lock)) rival.interrupt();
      const rivals = rivalsOf(lock);
      // A sync reader must not stand back for a writer of its own thread.
      const mayPass = isFirst && this.shared && deadline.sync && rivals.length > 0;
      if (rivals.filter((rival) => rival.withdraw()).length > 0 || mayPass) {
        status = yield* lock.take(deadline, Operation.Try);
        continue;
      }
      if (deadline.sync && rivals.length > 0) throw deadlockError(deadline.name);
      const holder = rivals.find(({ isHeld }) => isHeld);
      this.isBehindOwnThread = holder !== undefined;
      if (holder) this.noteCaller();
      // The time may have gone to onWait or a pause, so a call that may wait does so at least once.
      if (!(yield* this.meetHolder()) && !(isFirst && deadline.timeout > 0)) {
        if (this.shared && this.spec.remove && !holder)
          status = yield* outlastRemoval(lock, deadline);
        return isUnanswered(status) ? Status.Busy : status;
      }
      // A rival of this thread may have got the lock during that.
      const own = holder ?? rivalsOf(lock).find(({ isHeld }) => isHeld);
      if (own) yield* this.waitBehind(own);
      status = yield* lock.take(deadline, own ? Operation.Try : Operation.Wait);
      if (isUnanswered(status) && !own) return Status.Busy;
    }
    return status;
  }

  private *waitBehind(holder: OwnLock): Steps<void> {
    const awaiters = (holder.awaiters ??= new Set()).add(this);
    try {
      yield* awaitOwnThread(this, () => !holder.isHeld);
    } finally {
      awaiters.delete(this);
    }
  }
}
