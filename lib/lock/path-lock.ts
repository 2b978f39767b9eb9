import {
  aimedLock,
  Deadline,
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
  withAlias,
  type Aim,
  type Steps,
} from '../system';
import { delist, enlist, rivalsOf, type OwnLock } from './own-locks';
import type { PathState } from './path-state';
import type { LockSpec } from './spec';

/** The kernel's lock on a path, from its first try to its release. This thread's readers share it. */
export class PathLock extends NativeLock implements OwnLock {
  readonly shared: boolean;
  readonly aim: Aim;
  isHeld: boolean = false;
  keys: number[] | undefined;
  awaiters: Set<{ wake(): void }> | undefined;
  bodyAwaits: OwnLock['bodyAwaits'];
  /** Set by a holder that has removed the file, which is then not worth keeping open. */
  isUnlinked: boolean = false;
  users: number = 1;
  grantedAt: number = 0;
  /** What an async call has asked for, until it has the answer in hand. */
  private asked: Operation | undefined;
  private signal: AbortSignal | undefined;

  constructor(
    private readonly state: PathState,
    spec: LockSpec,
  ) {
    const { shared, opening = 0, anchor = 0 } = spec;
    const aim = { spellings: withAlias(state.spellings, spec), opening, anchor };
    super(aimedLock(aim), state.volume);
    this.aim = aim;
    this.shared = shared;
    state.volume.folder.locks++;
    state.locks.push(this);
  }

  /** Tries or waits. An async call gets a grant only when it can go on to use it without a pause. */
  *take(deadline: Deadline, what: Operation, manner: number = 0): Steps<Status> {
    this.asked = what;
    this.signal = deadline.signal;
    if (!deadline.sync) pendingGrants.add(this);
    const mode = this.shared ? Mode.Shared : Mode.Exclusive;
    const status = yield* this.perform(deadline, what, mode, manner);
    if (status === Status.Ok || status === Status.Busy) enlist(this);
    if (status === Status.Ok && !deadline.sync && !deadline.signal?.aborted) yield SOON;
    const wasGivenBack = !deadline.sync && !pendingGrants.delete(this);
    this.asked = this.signal = undefined;
    if (status === Status.Ok && wasGivenBack) {
      delist(this);
      return deadline.signal?.aborted
        ? Status.Cancelled
        : yield* this.take(deadline, Operation.Try);
    }
    if ((status === Status.Ok || status === Status.Busy) && !this.volume.isLocal) {
      refuseLocalOnlyMount(this.identity().dev, 'file', deadline.name);
    }
    this.isHeld = status === Status.Ok;
    if (this.isHeld && !pendingGrants.isEmpty) {
      for (const rival of rivalsOf(this)) rival.interrupt();
    }
    return status;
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
    if (!isKept) return this.close(new Deadline('', sync));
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
    locks[locks.indexOf(this)] = locks[locks.length - 1]!;
    locks.pop();
    this.awaiters?.forEach((awaiter) => awaiter.wake());
  }
}
