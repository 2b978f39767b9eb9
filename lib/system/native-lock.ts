import { addon, type Identity, type LockId } from './addon';
import { block, mayBlockForEver } from './blocking';
import { now } from './clock';
import { Manner, Mode, Operation, Status } from './codes';
import type { Deadline } from './deadline';
import { done, type Steps } from './steps';
import type { Volume } from './volume';

/** A local disk answers a thread within this, which is sooner than the event loop would hear of it. */
const FIRST_ANSWER_MS = 1;
/** A cancelled operation answers in microseconds, unless its file system hangs. */
const CANCEL_GRACE_MS = 50;

/** Whether an operation was given up on before its file system answered. */
export function isUnanswered(status: Status): boolean {
  return status === Status.Running || status === Status.Cancelled;
}

/** One of the addon's locks. Its operations run here where that can't hang, or else on a thread. */
export class NativeLock {
  constructor(
    protected readonly id: LockId,
    readonly volume: Volume,
  ) {}

  /**
   * A wait ends at the deadline, and anything else when the file system has been silent too long.
   * A grant can beat an abort, and is then returned. After `Running`, only abandon() may follow.
   */
  perform(deadline: Deadline, what: Operation, mode: Mode, manner: number = 0): Steps<Status> {
    const { volume } = this;
    if (volume.hasLocalLinks) manner |= Manner.FollowsLinks;
    const runsHere = volume.isLocal && what !== Operation.Wait;
    const status = runsHere ? addon().run(this.id, what, mode, manner) : Status.NeedsThread;
    if (status === Status.NeedsThread) return this.performSlowly(deadline, what, mode, manner);
    if (status === Status.Ok && what === Operation.Try) volume.confirm();
    return done(status);
  }

  /** Frees the lock. If its file system hangs, a thread is left to finish that. Never fails. */
  *close(deadline: Deadline): Steps<void> {
    yield* this.perform(deadline, Operation.Close, Mode.Unlock);
    this.abandon();
  }

  /** Frees the lock without waiting. */
  abandon(): void {
    addon().abandon(this.id);
  }

  /** Closes it without unlocking: the lock stays with whoever has inherited it. */
  disown(): void {
    addon().run(this.id, Operation.Disown, Mode.Unlock, Manner.MayHang);
  }

  identity(): Identity {
    return addon().identity(this.id);
  }

  /** A path lock's file, then its guards' folders. Not descriptors on Windows. */
  descriptors(): number[] {
    return addon().descriptors(this.id);
  }

  /** Numbers for a path lock's file and names. Two spellings of one lock have some in common. */
  readKeys(): number[] {
    return addon().keys(this.id);
  }

  private *performSlowly(
    deadline: Deadline,
    what: Operation,
    mode: Mode,
    manner: number,
  ): Steps<Status> {
    const { id, volume } = this;
    const isWait = what === Operation.Wait;
    // Nothing could end such a wait, so it needs no second thread to wake.
    const isEndless = isWait && deadline.sync && deadline.at === Infinity && !deadline.signal;
    let status =
      isEndless && mayBlockForEver()
        ? addon().run(id, what, mode, manner | Manner.MayHang)
        : addon().start(id, what, mode, manner, !deadline.sync);
    if (status === Status.Running) {
      const limit = isWait ? deadline.at : deadline.answerLimit((volume.silentSince ??= now()));
      status = yield* this.answer(deadline, limit);
    }
    if (isUnanswered(status)) return status;
    volume.silentSince = undefined;
    const hasFile = what <= Operation.Probe && status >= Status.Ok && status <= Status.CannotTell;
    // A probe of a missing folder finds nothing local.
    if (hasFile && (what !== Operation.Probe || addon().isLocal(id))) {
      volume.learn(addon().isLocal(id));
    }
    return status;
  }

  /** Awaits the running operation, and cancels it at `limit` or on an abort. */
  private *answer(deadline: Deadline, limit: number): Steps<Status> {
    const { id } = this;
    const calls = addon();
    const isRunning = (): boolean => calls.result(id) === Status.Running;
    const briefLimit = this.volume.isLocal === undefined ? now() + FIRST_ANSWER_MS : 0;
    while (isRunning() && now() < briefLimit) block(briefLimit);

    if (!deadline.sync && calls.sleepers.set(id, deadline).size === 1) calls.keepAlive(true);
    if (isRunning() && !deadline.signal?.aborted) yield deadline.sleep(limit);
    while (isRunning() && !deadline.signal?.aborted && now() < limit) yield deadline.sleep(limit);
    if (isRunning()) {
      calls.cancel(id, !deadline.signal?.aborted);
      limit = now() + CANCEL_GRACE_MS;
      while (isRunning() && now() < limit) yield deadline.sleep(limit);
    }
    if (calls.sleepers.delete(id) && calls.sleepers.size === 0) calls.keepAlive(false);
    return calls.result(id);
  }
}
