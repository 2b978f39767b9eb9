// The one way to a path lock, for the library, the command and the drop-in alike.
import type { HolderRecord } from '../holders';
import { DONE, letLoopTurn, SOON, type Deadline, type Steps } from '../system';
import { Attempt } from './attempt';
import { busyError } from './busy';
import { evidence } from './evidence';
import type { PathLock } from './path-lock';
import { refuseUnsafeRemoval, removeIfFree, unlinkHeld } from './removal';
import type { HeldDirectory, LockSpec } from './spec';
import { refuseIfStopped } from './stop-file';

/** All that one call has been given. */
export interface Grant {
  readonly holds: readonly Hold[];
  readonly slot: number;
  /** Call it once. It never fails. `hasFailed` says that the work under the lock did. */
  release(sync: boolean, hasFailed?: boolean): Steps<void>;
}

/** One path's lock, with its record and its directory. */
export class Hold implements Grant {
  slot: number = 0;
  record: HolderRecord | undefined = undefined;
  isReleased: boolean = false;

  constructor(
    private readonly attempt: Attempt,
    readonly lock: PathLock,
    readonly directory: HeldDirectory | undefined,
  ) {}

  get holds(): readonly Hold[] {
    return [this];
  }

  get spec(): LockSpec {
    return this.attempt.spec;
  }

  release(sync: boolean, hasFailed: boolean = false): Steps<void> {
    this.isReleased = true;
    const hasFiles = this.record || this.directory || this.spec.remove;
    const unlocking = hasFiles ? undefined : this.lock.release(sync);
    if (unlocking !== DONE) return this.releaseSlowly(sync, hasFailed, unlocking);
    this.attempt.leave();
    return DONE;
  }

  private *releaseSlowly(sync: boolean, hasFailed: boolean, unlocking?: Steps<void>): Steps<void> {
    if (this.record) yield* this.record.remove(sync, hasFailed);
    const { spec, lock } = this;
    if (spec.remove) yield* unlinkHeld(lock, spec.file, sync);
    yield* unlocking ?? (this.directory ?? lock).release(sync);
    if (spec.remove && lock.users === 0) yield* removeIfFree(spec, sync);
    this.attempt.leave();
  }
}

function* giveUp(attempt: Attempt): Steps<void> {
  attempt.leave();
  if (attempt.spec.remove) yield* removeIfFree(attempt.spec, attempt.deadline.sync);
}

/** If the lock stays busy, gives null with `orNull` and throws ELOCKED without. */
export function* acquire(spec: LockSpec, deadline: Deadline, orNull: boolean): Steps<Hold | null> {
  const { bridge, stopFile, label } = spec;
  const { signal } = deadline;
  signal?.throwIfAborted();
  const attempt = new Attempt(spec, deadline);
  let hold: Hold | undefined;
  try {
    if (stopFile !== undefined) yield* refuseIfStopped(deadline, stopFile);
    const directory = bridge && (yield* bridge.take(attempt));
    let lock: PathLock | null | undefined = directory?.lock;
    while (!bridge && (lock = yield* attempt.take())) {
      if (attempt.mustPause) yield SOON;
      if (attempt.accept(lock)) break;
    }
    if (lock) {
      hold = new Hold(attempt, lock, directory);
      if (spec.remove) refuseUnsafeRemoval(lock, deadline.name);
      if (stopFile !== undefined) yield* refuseIfStopped(deadline, stopFile);
      if (label !== undefined) {
        // A record replaces a dead holder's, which an aborted call could tell nobody about.
        signal?.throwIfAborted();
        hold.record = yield* evidence().record(deadline, lock, spec.file, label, spec.shared);
      }
      signal?.throwIfAborted();
      attempt.grant();
      return hold;
    }
  } catch (error) {
    if (hold) yield* hold.release(deadline.sync, true);
    else yield* giveUp(attempt);
    throw error;
  }
  yield* giveUp(attempt);
  if (!orNull) throw yield* busyError(attempt);
  // A loop of refused tries must not keep a holder in this very thread from finishing.
  yield* letLoopTurn(deadline.sync);
  return null;
}
