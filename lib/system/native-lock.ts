import { addon, keepAlive, type GuardByte, type Identity, type LockId } from './addon';
import { mayBlockForEver } from './blocking';
import { now } from './clock';
import { Manner, Mode, Operation, Status } from './codes';
import { Deadline } from './deadline';
import { DONE, done, type Steps } from './steps';
import type { Volume } from './volume';

/** A local disk answers a thread within this, which is sooner than the event loop would hear of it. */
const FIRST_ANSWER_MS = 1;
/** A cancelled operation answers in microseconds, unless its file system hangs. */
const CANCEL_GRACE_MS = 50;
/** A local disk doesn't, but on a busy machine the thread may have to wait for a processor. */
const LOCAL_CANCEL_GRACE_MS = 2000;

/** The answer to an operation that has succeeded at once. */
export const GRANTED: Steps<Status> = done(Status.Ok);

let lackedThreads = false;

/** If so, libuv's pool may not start either, and libuv then aborts the process. */
export function hasLackedThreads(): boolean {
  return lackedThreads;
}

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
    if (this.volume.hasLocalLinks) manner |= Manner.FollowsLinks;
    const status = this.performHere(what, mode, manner);
    if (status === Status.NeedsThread) return this.performSlowly(deadline, what, mode, manner);
    return status === Status.Ok ? GRANTED : done(status);
  }

  /** Frees the lock. If its file system hangs, a thread is left to finish that. Never fails. */
  close(sync: boolean): Steps<void> {
    const status = this.performHere(Operation.Close, Mode.Unlock, 0);
    if (status === Status.NeedsThread) return this.closeSlowly(new Deadline('', sync));
    this.abandon();
    return DONE;
  }

  /** Frees the lock without waiting. */
  abandon(): void {
    addon().abandon(this.id);
  }

  /** Closes it without unlocking: the lock stays with whoever has inherited it. */
  disown(): void {
    addon().run(this.id, Operation.Disown, Mode.Unlock, Manner.MayHang);
  }

  /** False on an SMB share, where deleting a lock file is unsafe. */
  mayUnlink(): boolean {
    return addon().mayUnlink(this.id);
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

  /** The bytes that a holder of this path lock marks, as a writer or as a reader. */
  heldBytes(): GuardByte[] {
    return addon().heldBytes(this.id);
  }

  /** Those who have marked themselves as waiting for a path lock. A pid of 0 is in another namespace. */
  waiters(): { pid: number; shared: boolean }[] {
    const found = addon().waiters(this.id);
    return found.map((waiter) => ({ pid: waiter >> 1, shared: waiter % 2 === 1 }));
  }

  get isRunning(): boolean {
    return addon().result(this.id) === Status.Running;
  }

  /** Ends a running operation. With `withLastTry`, a wait tries once more first. */
  cancel(withLastTry: boolean): void {
    addon().cancel(this.id, withLastTry);
  }

  /** Has a running wait let go of a grant on a local disk, but doesn't end it. */
  refuseGrant(): void {
    addon().refuseGrant(this.id);
  }

  /** Blocks until the running operation has answered, but not for long. */
  settle(milliseconds: number = this.cancelGrace): void {
    const limit = now() + milliseconds;
    while (this.isRunning && now() < limit) addon().sleep(Math.max(0, limit - now()));
  }

  /** Undoes a grant on the calling thread, if that is safe. No operation may be running. */
  undo(): boolean {
    return addon().run(this.id, Operation.Release, Mode.Unlock, Manner.MayHang) === Status.Ok;
  }

  /** Calls back once an operation that was given up on has answered after all. Keeps nothing alive. */
  onLateAnswer(callback: () => void): void {
    const { sleepers } = addon();
    const wake = (): void => {
      if (this.isRunning) return;
      sleepers[this.id] = undefined;
      callback();
    };
    sleepers[this.id] = { wake };
  }

  private get cancelGrace(): number {
    return this.volume.isLocal ? LOCAL_CANCEL_GRACE_MS : CANCEL_GRACE_MS;
  }

  private performHere(what: Operation, mode: Mode, manner: number): Status {
    const { volume } = this;
    if (!volume.isLocal || what === Operation.Wait) return Status.NeedsThread;
    const status = addon().run(this.id, what, mode, manner);
    if (status === Status.Ok && what === Operation.Try) volume.confirm();
    return status;
  }

  private *closeSlowly(deadline: Deadline): Steps<void> {
    yield* this.performSlowly(deadline, Operation.Close, Mode.Unlock, 0);
    this.abandon();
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
    // With no thread to be had, only a wait or a volume that is known to be remote must fail.
    if (status < Status.Ok && !isWait && volume.isLocal !== false) {
      lackedThreads = true;
      status = addon().run(id, what, mode, manner | Manner.MayHang);
    } else if (status === Status.Running) {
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
    const { signal } = deadline;
    const calls = addon();
    if (this.volume.isLocal === undefined) this.settle(FIRST_ANSWER_MS);
    calls.sleepers[id] = deadline;
    keepAlive(1);
    let status = calls.result(id);
    // Sleeps once even if the time is over, so that a wait that has only just begun can end by itself.
    while (status === Status.Running && !signal?.aborted) {
      yield deadline.sleep(limit);
      status = calls.result(id);
      if (status === Status.Running && now() >= limit) break;
    }
    if (status === Status.Running) {
      this.cancel(!signal?.aborted);
      limit = now() + this.cancelGrace;
      while ((status = calls.result(id)) === Status.Running && now() < limit)
        yield deadline.sleep(limit);
    }
    keepAlive(-1);
    calls.sleepers[id] = undefined;
    return status;
  }
}
