// flock and range locks on a descriptor that the caller owns.
import { addon, type Offset } from './addon';
import { Mode, Operation, Status } from './codes';
import type { Deadline } from './deadline';
import { statusError } from './errors';
import { refuseLocalOnlyMount } from './mounts';
import { isUnanswered, NativeLock } from './native-lock';
import type { Steps } from './steps';
import { isTurnOverdue, nextTurn } from './turns';
import { Volume } from './volume';

export interface Range {
  start: Offset;
  /** 0 reaches past the end of the file. */
  length: Offset;
}

/** Stands for flock, where any other range is for fcntl. */
export const WHOLE_FILE: Range = { start: -1, length: 0 };

function duplicate(deadline: Deadline, fd: number, range: Range): NativeLock {
  const id = addon().adopt(fd, range.start, range.length);
  if (id < 0) throw statusError(id, deadline.name);
  return new NativeLock(id, new Volume());
}

/** False if it stayed busy until the deadline. */
export function* lockDescriptor(
  deadline: Deadline,
  fd: number,
  mode: Mode,
  range: Range,
): Steps<boolean> {
  deadline.signal?.throwIfAborted();
  const status = addon().runOnDescriptor(fd, Operation.Try, mode, range.start, range.length);
  if (status < Status.Ok) throw statusError(status, deadline.name);
  if (status === Status.NeedsThread || (status === Status.Busy && deadline.timeout > 0)) {
    return yield* lockDuplicate(deadline, duplicate(deadline, fd, range), mode, range, status);
  }
  // Only now: the caller may close the descriptor as soon as the call returns its promise.
  const isOverdue = !deadline.sync && isTurnOverdue(deadline, deadline.startedAt);
  if (isOverdue) yield nextTurn(deadline);
  return status === Status.Ok;
}

/** `status` is how the try on the calling thread ended. */
function* lockDuplicate(
  deadline: Deadline,
  lock: NativeLock,
  mode: Mode,
  range: Range,
  status: Status,
): Steps<boolean> {
  try {
    if (status === Status.NeedsThread) {
      status = yield* lock.perform(deadline, Operation.Try, mode);
      if (lock.volume.isLocal === false && mode !== Mode.Unlock) {
        const kind = range === WHOLE_FILE ? 'file' : 'range';
        refuseLocalOnlyMount(lock.identity().dev, kind, deadline.name);
      }
    }
    if (status === Status.Busy && deadline.timeout > 0 && !deadline.signal?.aborted) {
      status = yield* lock.perform(deadline, Operation.Wait, mode);
      if (isUnanswered(status)) status = Status.Busy;
    }
    // Undoing a range would also unlock what was held in it before, so there a grant beats an abort.
    if (range === WHOLE_FILE || status !== Status.Ok) deadline.signal?.throwIfAborted();
    if (status !== Status.Ok && status !== Status.Busy) throw statusError(status, deadline.name);
  } catch (error) {
    if (status === Status.Ok)
      yield* lock.perform(deadline.forCleanUp(), Operation.Try, Mode.Unlock);
    lock.abandon();
    throw error;
  }
  // While the duplicate is open, closing the caller's descriptor would not unlock.
  if (status === Status.Ok) yield* lock.close(deadline.forCleanUp());
  else lock.abandon();
  return status === Status.Ok;
}

/** Whether another open file has a lock in the range. It takes none. */
export function* isRangeLocked(deadline: Deadline, fd: number, range: Range): Steps<boolean> {
  let status = addon().runOnDescriptor(fd, Operation.Probe, Mode.Shared, range.start, range.length);
  if (status === Status.NeedsThread) {
    const lock = duplicate(deadline, fd, range);
    status = yield* lock.perform(deadline, Operation.Probe, Mode.Shared);
    lock.abandon();
  }
  return status === Status.Busy || status === Status.BusyShared;
}
