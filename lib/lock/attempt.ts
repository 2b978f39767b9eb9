// Taking a path lock: a turn in this thread's queue, then a try, then a wait in the kernel.
import {
  done,
  GRANTED,
  isLooping,
  LockError,
  Manner,
  now,
  Operation,
  overdueTurn,
  SOON,
  Status,
  stayInLoop,
  systemError,
  type Deadline,
  type Pause,
  type Steps,
} from '../system';
import { announceWait } from './busy';
import { awaitOwnThread, deadlockAtCaller, deadlockError, type OwnThreadWait } from './deadlock';
import type { OwnLock } from './own-locks';
import { PathLock } from './path-lock';
import { heldHere, stateOf, type PathState } from './path-state';
import type { Member } from './queue';
import { Retries } from './retries';
import type { LockSpec } from './spec';

/** The kernel's time for the guards of one directory grows with the square of their number. */
const MOST_LOCKS_IN_FOLDER = 8192;
const CROWDED =
  'this thread already holds or awaits 8,192 locks in that folder. Spread them over more folders';

/** One call's way to a lock. It holds its place in the queue from birth until leave(). */
export class Attempt implements Member, OwnThreadWait {
  readonly shared: boolean;
  previous: Member | undefined = undefined;
  next: Member | undefined = undefined;
  /** Whether the holder last found was this thread. */
  isBehindOwnThread: boolean = false;
  deadlock: LockError | undefined = undefined;
  private readonly state: PathState;
  private place: 'queued' | 'granted' | 'left' = 'queued';
  private lock: PathLock | undefined = undefined;
  private hasMetHolder: boolean = false;
  private askedAt: number;
  private hasPaused: boolean = false;
  private wasLooping: boolean = false;

  constructor(
    readonly spec: LockSpec,
    readonly deadline: Deadline,
  ) {
    this.shared = spec.shared;
    this.askedAt = deadline.startedAt;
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

  /** Null if it stayed busy until the deadline. A lock is not the caller's until accept(). */
  take(): Steps<PathLock | null> {
    if (!this.state.queue.hasTurn(this)) return this.takeInTurn();
    // Reading the clock is a tenth of a free lock's time in JavaScript.
    return this.takeAsFirst(this.lock ? now() : this.deadline.startedAt);
  }

  /** Whether to pause before accept(), so that an async call's `fn` doesn't start inside the call. */
  get mustPause(): boolean {
    return !this.deadline.sync && !this.deadline.hasSlept && !this.hasPaused;
  }

  /** False if the grant has been given back meanwhile, and must be taken again. */
  accept(lock: PathLock): boolean {
    if (this.wasLooping) stayInLoop();
    if (lock.isHeld) return true;
    if (!lock.accept(this.deadline)) return false;
    lock.grantedAt = this.askedAt;
    if (this.shared) this.state.readers = lock;
    return true;
  }

  get mannerOfWait(): number {
    return this.state.streak.mannerOfWait;
  }

  /** Others have had the lock during a wait. */
  restartStreak(): void {
    this.state.streak.restart((this.askedAt = now()));
  }

  noteCaller(): void {
    if (!this.isOneOfMany) this.deadlock ??= deadlockAtCaller(this.deadline);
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

  private *takeInTurn(): Steps<PathLock | null> {
    return (yield* this.awaitTurn()) ? yield* this.takeAsFirst(now()) : null;
  }

  private takeAsFirst(time: number): Steps<PathLock | null> {
    const turn = overdueTurn((this.askedAt = time));
    // One call's tries of many locks are no loop.
    this.wasLooping = isLooping() && !this.isOneOfMany;
    const mayJoin = this.shared && this.state.readers;
    return turn || mayJoin ? this.joinOrAsk(turn) : this.askKernel();
  }

  private *joinOrAsk(overdue: Pause | undefined): Steps<PathLock | null> {
    // Before it joins, since one reader's share of a lock can't be given back.
    if (this.mustPause || (overdue && !this.deadline.sync)) yield overdue ?? SOON;
    this.hasPaused = true;
    // An aborted call may have been withdrawn from the queue meanwhile.
    this.deadline.signal?.throwIfAborted();
    const { readers } = this.state;
    if (this.shared && readers && (yield* this.joins(readers))) return (this.lock = readers);
    return yield* this.askKernel();
  }

  private askKernel(): Steps<PathLock | null> {
    const { deadline, manner } = this;
    const lock = this.createLock();
    const fairness = this.state.streak.mannerOfNextTry(this.askedAt);
    const answer = lock.ask(deadline, Operation.Try, manner | fairness);
    if (answer !== GRANTED) return new Retries(this, lock, manner).after(answer);
    lock.hear(Status.Ok, deadline);
    return done(lock);
  }

  private get manner(): number {
    const { deadline } = this;
    // A sync reader that finds this thread's readers inside is nested, and they wait for it.
    const mayWait = this.askedAt < deadline.at && !(deadline.sync && this.state.readers);
    return this.shared && mayWait ? Manner.StandsBack : 0;
  }

  private *awaitTurn(): Steps<boolean> {
    const { deadline } = this;
    const { queue } = this.state;
    // The reader ahead may only be standing back for a writer, which must not fail this call.
    const mayPass = (): boolean => queue.hasTurn(this) || queue.hasOnlyReadersBefore(this);
    if (deadline.sync && mayPass()) return true;
    if (deadline.sync) throw deadlockError(deadline.name);
    if (queue.holders > 0) this.noteCaller();
    yield* queue.awaitFirstTry(this, () => {
      deadline.signal?.throwIfAborted();
      return deadline.sleep(this.answerLimit());
    });
    while (!queue.hasTurn(this)) {
      this.isBehindOwnThread = queue.holders > 0;
      if (!(yield* this.meetHolder())) return mayPass();
      yield* awaitOwnThread(this, () => queue.hasTurn(this));
    }
    this.isBehindOwnThread = false;
    return true;
  }

  private createLock(): PathLock {
    const { volume } = this.state;
    if (volume.folder.locks >= MOST_LOCKS_IN_FOLDER) {
      throw new LockError('ENOLCK', this.deadline.name, CROWDED);
    }
    if (volume.silentSince !== undefined) this.answerLimit();
    return (this.lock = new PathLock(this.state, this.spec));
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
      (lock.volume.isLocal === true && (yield* lock.isCurrent(this.deadline, this.manner)));
    if (!isCurrent || lock.users === 0) return false;
    lock.users++;
    return true;
  }
}
