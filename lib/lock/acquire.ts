// The one way to a path lock, for the library, the command and the drop-in alike.
import { record, type HolderRecord } from '../holders';
import { letLoopTurn, type Deadline, type Steps } from '../system';
import { Attempt } from './attempt';
import { busyError } from './busy';
import type { PathLock } from './path-lock';
import type { HeldDirectory, LockSpec } from './spec';
import { refuseIfStopped } from './stop-file';

/** All that one call has taken. */
export class Hold {
  record: HolderRecord | undefined;
  isReleased: boolean = false;

  constructor(
    private readonly attempt: Attempt,
    readonly lock: PathLock,
    readonly directory: HeldDirectory | undefined,
  ) {}

  /** Call it once. It never fails. `hasFailed` says that the work under the lock did. */
  *release(sync: boolean, _hasFailed: boolean = false): Steps<void> {
    this.isReleased = true;
    if (this.record) yield* this.record.remove(sync);
    yield* (this.directory ?? this.lock).release(sync);
    this.attempt.leave();
  }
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
    const lock = bridge ? directory?.lock : yield* attempt.take();
    if (lock) {
      hold = new Hold(attempt, lock, directory);
      if (stopFile !== undefined) yield* refuseIfStopped(deadline, stopFile);
      if (label !== undefined) {
        // A record replaces a dead holder's, which an aborted call could tell nobody about.
        signal?.throwIfAborted();
        hold.record = yield* record(deadline, lock, spec.file, label, spec.shared);
      }
      signal?.throwIfAborted();
      attempt.grant();
      return hold;
    }
  } catch (error) {
    if (hold) yield* hold.release(deadline.sync, true);
    else attempt.leave();
    throw error;
  }
  attempt.leave();
  if (!orNull) throw yield* busyError(attempt);
  // A loop of refused tries must not keep a holder in this very thread from finishing.
  yield* letLoopTurn(deadline.sync);
  return null;
}
