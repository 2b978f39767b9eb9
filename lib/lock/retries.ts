// What a call does after each answer of the kernel that is no grant: wait for the holder, make a
// missing file, or give up.
import {
  Deadline,
  errnoName,
  Files,
  isUnanswered,
  Operation,
  Status,
  statusError,
  type Steps,
} from '../system';
import type { Attempt } from './attempt';
import { awaitOwnThread, deadlockError } from './deadlock';
import { makeMissing } from './missing';
import { rivalsOf, type OwnLock } from './own-locks';
import type { PathLock } from './path-lock';

/** Ends a try whose file is still missing each time that it has been made. */
const MOST_REMAKES = 100;
/** How long the last reader may take to remove the file. */
const REMOVAL_MS = 50;

/** What the kernel will say. Undefined if it is not asked again. */
type Answer = Steps<Status> | undefined;

export class Retries {
  /** How the last question was put. */
  private what: Operation = Operation.Try;
  private limit: Deadline;
  private isFirstRefusal: boolean = true;
  private hasWaited: boolean = false;
  private remakes: number = 0;

  constructor(
    private readonly attempt: Attempt,
    private readonly lock: PathLock,
    private readonly firstManner: number,
  ) {
    this.limit = attempt.deadline;
  }

  /** Goes on from the first try, to a grant. Null, and the lock ends, if it stayed busy. */
  *after(firstAnswer: Steps<Status>): Steps<PathLock | null> {
    const { attempt, lock } = this;
    const { deadline } = attempt;
    let status: Status = Status.Busy;
    try {
      for (let answer: Answer = firstAnswer; answer; answer = yield* this.askAgain(status)) {
        lock.hear((status = yield* answer), deadline);
        if (status !== Status.Ok) continue;
        if (this.hasWaited) attempt.restartStreak();
        return lock;
      }
      deadline.signal?.throwIfAborted();
      const hasTimedOut = this.what === Operation.Wait && isUnanswered(status);
      if (status !== Status.Busy && !hasTimedOut) throw statusError(status, deadline.name);
    } catch (error) {
      lock.abandon();
      throw error;
    }
    lock.abandon();
    return null;
  }

  private *askAgain(status: Status): Steps<Answer> {
    const { deadline } = this.attempt;
    if (status === Status.Busy && this.limit === deadline) return yield* this.behindHolder();
    const isRemade = status < Status.Ok && (yield* this.remake(status));
    return isRemade ? this.ask(Operation.Try, deadline, this.firstManner) : undefined;
  }

  private ask(what: Operation, limit: Deadline = this.attempt.deadline, manner?: number): Answer {
    return this.lock.ask((this.limit = limit), (this.what = what), manner);
  }

  /** Whether what was missing has been made. The call keeps its place in the queue meanwhile. */
  private *remake(failure: Status): Steps<boolean> {
    const { spec, deadline } = this.attempt;
    const mayMake = spec.createFolder || spec.mode !== undefined;
    if (!mayMake || errnoName(failure) !== 'ENOENT' || this.remakes++ === MOST_REMAKES)
      return false;
    this.isFirstRefusal = true;
    return yield* makeMissing(new Files(deadline.forCleanUp(), this.lock.volume), spec);
  }

  private *behindHolder(): Steps<Answer> {
    const { attempt, lock, isFirstRefusal } = this;
    const { deadline, shared } = attempt;
    this.isFirstRefusal = false;
    this.hasWaited = true;
    this.remakes = 0;
    // A rival that waits may have moved on from a deleted file, whose number this one now has.
    if (deadline.sync) for (const rival of rivalsOf(lock)) rival.interrupt();
    const rivals = rivalsOf(lock);
    // A sync reader must not stand back for a writer of its own thread.
    const mayPass = isFirstRefusal && shared && deadline.sync && rivals.length > 0;
    if (rivals.filter((rival) => rival.withdraw()).length > 0 || mayPass) {
      return this.ask(Operation.Try);
    }
    if (deadline.sync && rivals.length > 0) throw deadlockError(deadline.name);
    const holder = rivals.find(({ isHeld }) => isHeld);
    attempt.isBehindOwnThread = holder !== undefined;
    if (holder) attempt.noteCaller();
    // The time may have gone to onWait or a pause, so a call that may wait does so at least once.
    if (!(yield* attempt.meetHolder()) && !(isFirstRefusal && deadline.timeout > 0)) {
      if (holder || !shared || !attempt.spec.remove) return undefined;
      // What has refused this reader may only be the last reader's removal.
      const { name, sync, signal } = deadline;
      return this.ask(Operation.Wait, new Deadline(name, sync, REMOVAL_MS, signal));
    }
    // A rival of this thread may have got the lock during that.
    const own = holder ?? rivalsOf(lock).find(({ isHeld }) => isHeld);
    if (own) yield* this.waitBehind(own);
    return own ? this.ask(Operation.Try) : this.ask(Operation.Wait, deadline, attempt.mannerOfWait);
  }

  private *waitBehind(holder: OwnLock): Steps<void> {
    const awaiters = (holder.awaiters ??= new Set()).add(this.attempt);
    try {
      yield* awaitOwnThread(this.attempt, () => !holder.isHeld);
    } finally {
      awaiters.delete(this.attempt);
    }
  }
}
