import { Caller, now } from './caller';
import { Action, Mode, native, Status, type Flag, type LockId } from './native';
import { discard, offThread, sleepers } from './orders';
import type { Steps } from './steps';
import type { Target } from './targets';
import { aimedLock, keepSpare, wantsSpare } from './turns';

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
  local: boolean = true;
  /** Set by a holder that has removed the file, which is then not worth keeping open. */
  isUnlinked: boolean = false;
  users: number = 1;
  grantedAt: number = 0;

  constructor(
    private readonly target: Target,
    private readonly flags: Flag,
    readonly anchor: number,
  ) {
    this.id = aimedLock(target, flags, anchor);
    target.folder.locks++;
  }

  /** Whether the path still names what is locked. */
  *isCurrent(caller: Caller): Steps<boolean> {
    const status = this.local
      ? native.run(this.id, Action.Verify, Mode.Exclusive)
      : yield* offThread(caller, this.id, Action.Verify, Mode.Exclusive);
    return status === Status.Ok;
  }

  /** Never fails. If a remote unlock hangs, a thread is left to finish it. */
  *release(sync: boolean): Steps<void> {
    const { id, target } = this;
    if (!this.local && this.users === 1 && native.result(id, 0) !== Status.Running) {
      if (target.readers === this) target.readers = undefined;
      yield* offThread(new Caller(target.path, sync), id, Action.Close, Mode.Unlock);
    }
    this.releaseHere();
  }

  /** All of release() that a local lock needs. */
  releaseHere(): void {
    if (--this.users > 0) return;
    const { id, target } = this;
    if (this.local && wantsSpare()) {
      native.run(id, Action.Release, Mode.Unlock);
      keepSpare(id, this.anchor === 0 && !this.isUnlinked ? target : undefined, this.flags);
    } else {
      native.abandon(id);
    }
    if (target.readers === this) target.readers = undefined;
    target.releasedAt = now();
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
