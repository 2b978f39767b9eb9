import type { Caller } from './caller';
import { statusError } from './errors';
import { refuseLocalOnlyMount } from './mounts';
import { Action, Mode, native, Status, type LockId, type Offset } from './native';
import { discard, offThread, waitOffThread } from './orders';
import type { Steps } from './steps';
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

/** False if it stayed busy until the deadline. */
export function* lockDescriptor(
  caller: Caller,
  fd: number,
  mode: Mode,
  range: Range,
): Steps<boolean> {
  caller.signal?.throwIfAborted();
  const status = native.runOnDescriptor(fd, Action.Try, mode, range.start, range.length);
  if (status < Status.Ok) throw statusError(status, caller.path);
  if (status === Status.NeedsThread || (status === Status.Busy && caller.timeout > 0)) {
    return yield* lockOffThread(caller, adopt(caller, fd, range), mode, range, status);
  }
  // Only now: the caller may close the descriptor as soon as the call returns its promise.
  if (!caller.sync && mode !== Mode.Unlock && isTurnOverdue(caller, caller.startedAt)) {
    yield* nextTurn(caller);
  }
  return status === Status.Ok;
}

function* lockOffThread(
  caller: Caller,
  id: LockId,
  mode: Mode,
  range: Range,
  status: Status,
): Steps<boolean> {
  const isKnownLocal = status === Status.Busy;
  try {
    if (status === Status.NeedsThread) {
      status = yield* offThread(caller, id, Action.Try, mode);
      const answered = status === Status.Ok || status === Status.Busy;
      if (answered && mode !== Mode.Unlock && !native.isLocal(id)) {
        refuseLocalOnlyMount(id, range === WHOLE_FILE ? 'file' : 'range', caller.path);
      }
    }
    if (status === Status.Busy && !caller.hasGivenUp()) {
      status = yield* waitOffThread(caller, id, mode, caller.deadline);
      if (status === Status.Running) status = Status.Busy;
    }
    // Undoing a range would also unlock what was held in it before, so there a grant beats an abort.
    if (range === WHOLE_FILE || status !== Status.Ok) caller.signal?.throwIfAborted();
    if (status === Status.Ok || status === Status.Busy) return status === Status.Ok;
    throw statusError(status, caller.path);
  } catch (error) {
    if (status === Status.Ok) yield* offThread(caller.steadfast(), id, Action.Try, Mode.Unlock);
    throw error;
  } finally {
    // While the duplicate is open, closing the caller's descriptor would not unlock.
    if (
      status === Status.Ok &&
      !isKnownLocal &&
      !native.isLocal(id) &&
      native.result(id, 0) !== Status.Running
    ) {
      yield* offThread(caller.steadfast(), id, Action.Close, mode);
    }
    if (isKnownLocal || status === Status.Ok) native.abandon(id);
    else discard(id);
  }
}

/** Whether another open file has a lock in the range. It takes none. */
export function* isRangeLocked(caller: Caller, fd: number, range: Range): Steps<boolean> {
  let status = native.runOnDescriptor(fd, Action.Probe, Mode.Shared, range.start, range.length);
  if (status === Status.NeedsThread) {
    const id = adopt(caller, fd, range);
    status = yield* offThread(caller, id, Action.Probe, Mode.Shared);
    discard(id);
  }
  return status === Status.Busy || status === Status.BusyShared;
}
