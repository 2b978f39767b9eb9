import {
  aimedLock,
  DONE,
  isLooping,
  keepOpen,
  Mode,
  NativeLock,
  Operation,
  pendingGrants,
  refuseLocalOnlyMount,
  SOON,
  Status,
  type Aim,
  type Deadline,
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
    state.locks.add(this);
  }

  /** Tries or waits. Pass the answer to hear(). */
  ask(deadline: Deadline, what: Operation, manner: number = 0): Steps<Status> {
    this.asked = what;
    this.signal = deadline.signal;
    if (!deadline.sync) pendingGrants.add(this);
    return this.perform(deadline, what, this.shared ? Mode.Shared : Mode.Exclusive, manner);
  }

  /** A grant stays pending, and an async call's may be given back, until accept(). */
  hear(status: Status, deadline: Deadline): void {
    if (status !== Status.Ok) this.stopAsking();
    if (status !== Status.Ok && status !== Status.Busy) return;
    enlist(this);
    if (!this.volume.isLocal) refuseLocalOnlyMount(this.identity().dev, 'file', deadline.name);
  }

  /** Call it when the task can use the grant without a pause. If that is gone, the lock ends. */
  accept(deadline: Deadline): boolean {
    if (!this.stopAsking() && !deadline.sync) {
      this.abandon();
      deadline.signal?.throwIfAborted();
      return false;
    }
    this.isHeld = true;
    if (!pendingGrants.isEmpty) void this.interruptRivals();
    return true;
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
    const isKept = isLooping() && keepOpen(this.id, this.isUnlinked ? undefined : this.aim);
    const closing = isKept ? DONE : this.close(sync);
    // After the unlock, which a waiter may be waiting for, but before a thread gets the lock.
    delist(this);
    if (isKept) this.end();
    return closing;
  }

  override abandon(): void {
    if (this.asked !== undefined) this.stopAsking();
    delist(this);
    super.abandon();
    this.end();
  }

  /** Those that sleep in the kernel are now behind their own thread, and must learn of it. */
  private async interruptRivals(): Promise<void> {
    // Finding them takes a third of a handoff, so the holder goes first, even from a race for slots.
    await SOON;
    await SOON;
    if (this.isHeld && this.users > 0) for (const rival of rivalsOf(this)) rival.interrupt();
  }

  /** False if it was not pending. */
  private stopAsking(): boolean {
    this.asked = this.signal = undefined;
    return pendingGrants.delete(this);
  }

  private end(): void {
    if (this.isHeld) this.state.streak.noteRelease(this.grantedAt);
    this.isHeld = false;
    this.volume.folder.locks--;
    this.state.locks.delete(this);
    this.awaiters?.forEach((awaiter) => awaiter.wake());
  }
}
