import {
  aimedLock,
  Deadline,
  isLooping,
  isUnanswered,
  keepOpen,
  Mode,
  NativeLock,
  now,
  Operation,
  refuseLocalOnlyMount,
  Status,
  type Aim,
  type Steps,
} from '../system';
import { delist, enlist, type OwnLock } from './own-locks';
import type { PathState } from './path-state';
import type { LockSpec } from './spec';

/** The kernel's lock on a path, from its first try to its release. This thread's readers share it. */
export class PathLock extends NativeLock implements OwnLock {
  readonly shared: boolean;
  readonly aim: Aim;
  isHeld: boolean = false;
  keys: number[] | undefined;
  awaiters: Set<{ wake(): void }> | undefined;
  /** Set by a holder that has removed the file, which is then not worth keeping open. */
  isUnlinked: boolean = false;
  users: number = 1;
  grantedAt: number = 0;

  constructor(
    private readonly state: PathState,
    { shared, opening = 0, anchor = 0 }: LockSpec,
  ) {
    const aim = { spellings: state.spellings, opening, anchor };
    super(aimedLock(aim), state.volume);
    this.aim = aim;
    this.shared = shared;
    state.volume.folder.locks++;
  }

  /** Tries or waits. */
  *take(deadline: Deadline, what: Operation, manner: number = 0): Steps<Status> {
    const mode = this.shared ? Mode.Shared : Mode.Exclusive;
    const status = yield* this.perform(deadline, what, mode, manner);
    if (isUnanswered(status)) return status;
    if (status !== Status.Ok && status !== Status.Busy) return status;
    this.isHeld = status === Status.Ok;
    enlist(this);
    if (!this.volume.isLocal) refuseLocalOnlyMount(this.identity().dev, 'file', deadline.name);
    return status;
  }

  /** Whether the path still names what is locked. */
  *isCurrent(deadline: Deadline): Steps<boolean> {
    return (yield* this.perform(deadline, Operation.Verify, Mode.Shared)) === Status.Ok;
  }

  /** Never fails. */
  *release(sync: boolean): Steps<void> {
    if (--this.users > 0) return;
    const { state } = this;
    if (state.readers === this) state.readers = undefined;
    delist(this);
    const isKept = isLooping() && keepOpen(this.id, this.isUnlinked ? undefined : this.aim);
    if (isKept) this.end();
    else yield* this.close(new Deadline('', sync));
    state.streak.noteHold(this.grantedAt, now());
  }

  override abandon(): void {
    delist(this);
    super.abandon();
    this.end();
  }

  private end(): void {
    this.isHeld = false;
    this.volume.folder.locks--;
    this.awaiters?.forEach((awaiter) => awaiter.wake());
  }
}
