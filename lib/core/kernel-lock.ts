import { Caller, now } from './caller';
import { Action, Flag, Mode, Status } from './codes';
import { refuseLocalOnlyMount } from './mounts';
import { native, type LockId } from './native';
import { begin, closeIfRemote, discard, finish, isUnanswered, perform, sleepers } from './orders';
import { aimedLock, releaseToSpare } from './spare';
import type { Steps } from './steps';
import type { Target } from './targets';
import { isLooping } from './turns';

/** A local disk answers a thread within this, which is sooner than the event loop would hear of it. */
const FIRST_ANSWER_MS = 1;

export interface Wish {
  readonly shared: boolean;
  readonly flags: Flag;
  /** See PathLock::aim in native/path_lock.h. */
  readonly anchor: number;
}

const awaitedById = sleepers.byBlocker;

/** The callers to wake when a lock of this thread ends. The set is emptied then. */
export function awaitersOf(id: LockId): Set<Caller> {
  let awaiters = awaitedById.get(id);
  if (!awaiters) awaitedById.set(id, (awaiters = new Set()));
  return awaiters;
}

/** One native path lock, from its first try to its release. This thread's readers share it. */
export class KernelLock {
  readonly id: LockId;
  readonly mode: Mode;
  readonly anchor: number;
  local: boolean;
  /** Set by a holder that has removed the file, which is then not worth keeping open. */
  isUnlinked: boolean = false;
  users: number = 1;
  grantedAt: number = 0;
  private readonly flags: Flag;
  private tried: Status = Status.Running;

  constructor(
    private readonly target: Target,
    { shared, flags, anchor }: Wish,
  ) {
    this.mode = shared ? Mode.Shared : Mode.Exclusive;
    this.anchor = anchor;
    this.local = target.folder.local === true;
    this.flags = flags | (target.local ? Flag.LinksAreLocal : 0);
    this.id = aimedLock(target, this.flags, anchor);
    target.folder.locks++;
  }

  /** True if that got the lock. If not, call finishTry(). */
  beginTry(caller: Caller, action: Action): boolean {
    this.tried = begin(caller, this.id, action, this.mode, this.local);
    return this.tried === Status.Ok;
  }

  /** Blocks briefly for the first try in a folder. True if it got the lock, on a local disk. */
  isGrantedSoon(): boolean {
    const { id, target } = this;
    if (this.tried !== Status.Running || target.folder.local !== undefined) return false;
    if (native.result(id, FIRST_ANSWER_MS) !== Status.Ok || !native.isLocal(id)) return false;
    return (this.local = target.local = target.folder.local = true);
  }

  *finishTry(caller: Caller): Steps<Status> {
    if (this.tried !== Status.Running) return this.tried;
    const { target } = this;
    target.askedAt ??= now();
    const status = yield* finish(caller, this.id, caller.answerLimit(target.askedAt));
    if (!isUnanswered(status)) target.askedAt = undefined;
    if (status === Status.Ok || status === Status.Busy) this.learnVolume(caller);
    return status;
  }

  learnVolume(caller: Caller): void {
    const { id, target } = this;
    this.local = target.local = target.folder.local = native.isLocal(id);
    if (!this.local) refuseLocalOnlyMount(id, 'file', caller.path);
  }

  /** Whether the path still names what is locked. */
  *isCurrent(caller: Caller): Steps<boolean> {
    return (yield* perform(caller, this.id, Action.Verify, this.mode, this.local)) === Status.Ok;
  }

  /** Never fails. */
  *release(sync: boolean): Steps<void> {
    const { target } = this;
    if (!this.local && this.users === 1) {
      if (target.readers === this) target.readers = undefined;
      yield* closeIfRemote(new Caller(target.path, sync), this.id);
    }
    this.releaseHere();
  }

  /** All of release() that a local lock needs. */
  releaseHere(): void {
    if (--this.users > 0) return;
    const { id, target } = this;
    if (this.local && isLooping()) {
      releaseToSpare(id, this.anchor === 0 && !this.isUnlinked ? target : undefined, this.flags);
    } else {
      native.abandon(id);
    }
    if (target.readers === this) target.readers = undefined;
    target.streak.noteHold(this.grantedAt, now());
    this.ended();
  }

  /** Ends a lock that was not granted. */
  discard(): void {
    discard(this.id);
    this.ended();
  }

  private ended(): void {
    this.target.folder.locks--;
    const awaiters = awaitedById.size > 0 ? awaitedById.get(this.id) : undefined;
    if (!awaiters) return;
    awaitedById.delete(this.id);
    for (const caller of awaiters) caller.wake();
    awaiters.clear();
  }
}
