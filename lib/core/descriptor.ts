import type { Caller } from './caller';
import { Action, Mode, Status } from './codes';
import { statusError } from './errors';
import { refuseLocalOnlyMount } from './mounts';
import { native, type LockId, type Offset } from './native';
import { closeIfRemote, discard, isUnanswered, perform, waitInKernel } from './orders';
import { done, type Steps } from './steps';
import { isTurnOverdue, nextTurn } from './turns';

export interface Range {
  start: Offset;
  /** 0 reaches past the end of the file. */
  length: Offset;
}

/** Stands for flock, where any other range is for fcntl. */
export const WHOLE_FILE: Range = { start: -1, length: 0 };

function adopt(caller: Caller, fd: number, range: Range): LockId {
  const id = native.adopt(fd, range.start, range.length);
  if (id < 0) throw statusError(id, caller.path);
  return id;
}

/** One try on this thread, unless it gives `NeedsThread`. */
export function tryDescriptor(fd: number, mode: Mode, range: Range): Status {
  return native.runOnDescriptor(fd, Action.Try, mode, range.start, range.length);
}

/** False if it stayed busy until the deadline. */
export function lockDescriptor(
  caller: Caller,
  fd: number,
  mode: Mode,
  range: Range,
): Steps<boolean> {
  caller.signal?.throwIfAborted();
  const status = tryDescriptor(fd, mode, range);
  if (status < Status.Ok) throw statusError(status, caller.path);
  if (status === Status.NeedsThread || (status === Status.Busy && caller.timeout > 0)) {
    return lockDuplicate(caller, adopt(caller, fd, range), mode, range, status);
  }
  // Only now: the caller may close the descriptor as soon as the call returns its promise.
  const isOverdue = !caller.sync && mode !== Mode.Unlock && isTurnOverdue(caller, caller.startedAt);
  return isOverdue ? afterTurn(caller, status === Status.Ok) : done(status === Status.Ok);
}

function* afterTurn(caller: Caller, result: boolean): Steps<boolean> {
  yield nextTurn(caller);
  return result;
}

/** `status` is how the try on the calling thread ended. */
function* lockDuplicate(
  caller: Caller,
  id: LockId,
  mode: Mode,
  range: Range,
  status: Status,
): Steps<boolean> {
  try {
    if (status === Status.NeedsThread) {
      status = yield* perform(caller, id, Action.Try, mode, false);
      const isAnswered = status === Status.Ok || status === Status.Busy;
      if (isAnswered && mode !== Mode.Unlock && !native.isLocal(id)) {
        refuseLocalOnlyMount(id, range === WHOLE_FILE ? 'file' : 'range', caller.path);
      }
    }
    if (status === Status.Busy && caller.timeout > 0 && !caller.signal?.aborted) {
      status = yield* waitInKernel(caller, id, mode, caller.deadline);
      if (isUnanswered(status)) status = Status.Busy;
    }
    // Undoing a range would also unlock what was held in it before, so there a grant beats an abort.
    if (range === WHOLE_FILE || status !== Status.Ok) caller.signal?.throwIfAborted();
    if (status === Status.Busy) return false;
    if (status !== Status.Ok) throw statusError(status, caller.path);
    // While the duplicate is open, closing the caller's descriptor would not unlock.
    yield* closeIfRemote(caller.steadfast(), id);
    return true;
  } catch (error) {
    if (status === Status.Ok)
      yield* perform(caller.steadfast(), id, Action.Try, Mode.Unlock, false);
    throw error;
  } finally {
    discard(id);
  }
}

/** Whether another open file has a lock in the range. It takes none. */
export function* isRangeLocked(caller: Caller, fd: number, range: Range): Steps<boolean> {
  let status = native.runOnDescriptor(fd, Action.Probe, Mode.Shared, range.start, range.length);
  if (status === Status.NeedsThread) {
    const id = adopt(caller, fd, range);
    status = yield* perform(caller, id, Action.Probe, Mode.Shared, false);
    discard(id);
  }
  return status === Status.Busy || status === Status.BusyShared;
}
