import {
  aimedLock,
  DONE,
  isLooping,
  keepOpen,
  Mode,
  NativeLock,
  now,
  Operation,
  pendingGrants,
  refuseLocalOnlyMount,
  SOON,
  Status,
  type Aim,
  type Deadline,
  type Pause,
  type Steps,
} from '../system';
import { delist, enlist, rivalsOf, type OwnLock } from './own-locks';
import type { PathState } from './path-state';
import type { Ask } from './retries';
import type { LockSpec } from './spec';

/** The kernel's lock on a path, from its first try to its release. This thread's readers share it. */
export class PathLock extends NativeLock implements OwnLock {
  readonly shared: boolean;
  readonly aim: Aim;
  isHeld: boolean = false;
  keys: number[] | undefined = undefined;
  awaiters: Set<{ wake(): void }> | undefined = undefined;
  bodyAwaits: OwnLock['bodyAwaits'] = undefined;
  /** Set by a holder that has removed the file, which is then not worth keeping open. */
  isUnlinked: boolean = false;
  users: number = 1;
  grantedAt: number = 0;
  /** What an async call has asked for, until it has the answer in hand. */
  private asked: Operation | undefined = undefined;
  private signal: AbortSignal | undefined = undefined;

  constructor(
    private readonly state: PathState,
    spec: LockSpec,
  ) {
    const aim = state.aimFor(spec);
    super(aimedLock(aim), state.volume);
    this.aim = aim;
    this.shared = spec.shared;
    state.volume.folder.locks++;
    state.locks.push(this);
  }

  /** Tries or waits. Until accept(), an async call's grant may be given back. */
  ask({ what, manner, deadline }: Ask): Steps<Status> {
    this.asked = what;
    this.signal = deadline.signal;
    if (!deadline.sync) pendingGrants.add(this);
    return this.perform(deadline, what, this.shared ? Mode.Shared : Mode.Exclusive, manner);
  }

  /** For a grant that has come at once, since an async call's `fn` must not start inside the call. */
  pause(): Pause {
    enlist(this);
    return SOON;
  }

  /** Whether the lock is held now. Call it when the task can go on to use a grant without a pause. */
  accept(status: Status, deadline: Deadline): boolean {
    const wasGivenBack = !deadline.sync && !pendingGrants.delete(this);
    this.asked = this.signal = undefined;
    if (status !== Status.Ok && status !== Status.Busy) return false;
    if (status === Status.Ok && wasGivenBack) {
      delist(this);
      return false;
    }
    enlist(this);
    if (!this.volume.isLocal) refuseLocalOnlyMount(this.identity().dev, 'file', deadline.name);
    this.isHeld = status === Status.Ok;
    if (this.isHeld && !pendingGrants.isEmpty) {
      for (const rival of rivalsOf(this)) rival.interrupt();
    }
    return this.isHeld;
  }

  giveBack(): void {
    if (!this.isRunning && pendingGrants.delete(this)) this.undo();
  }

  forsake(signal: AbortSignal): void {
    if (this.signal !== signal) return;
    this.refuseGrant();
    this.giveBack();
  }

  withdraw(): boolean {
    if (!this.signal?.aborted) return false;
    this.cancel(false);
    this.settle();
    this.giveBack();
    delist(this);
    return true;
  }

  interrupt(): void {
    if (this.asked === Operation.Wait && this.isRunning) {
      this.cancel(true);
      this.settle();
    }
    if (this.asked !== undefined && !this.isRunning) enlist(this);
  }

  /** Whether the path still names what is locked, and with `StandsBack`, that no writer waits. */
  *isCurrent(deadline: Deadline, manner: number = 0): Steps<boolean> {
    return (yield* this.perform(deadline, Operation.Verify, Mode.Shared, manner)) === Status.Ok;
  }

  /** Never fails. */
  release(sync: boolean): Steps<void> {
    if (--this.users > 0) return DONE;
    const { state } = this;
    if (state.readers === this) state.readers = undefined;
    delist(this);
    const isKept = isLooping() && keepOpen(this.id, this.isUnlinked ? undefined : this.aim);
    if (!isKept) return this.close(sync);
    this.end();
    return DONE;
  }

  override abandon(): void {
    delist(this);
    super.abandon();
    this.end();
  }

  private end(): void {
    if (this.isHeld) this.state.streak.noteHold(this.grantedAt, now());
    this.isHeld = false;
    this.volume.folder.locks--;
    const { locks } = this.state;
    const last = locks.pop()!;
    if (last !== this) locks[locks.indexOf(this)] = last;
    this.awaiters?.forEach((awaiter) => awaiter.wake());
  }
}
