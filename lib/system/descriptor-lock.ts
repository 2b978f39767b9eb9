// flock and range locks on a descriptor that the caller owns.
import { addon, type LockId, type Offset } from './addon';
import { pendingGrants } from './blocking';
import { Mode, Operation, Status } from './codes';
import type { Deadline } from './deadline';
import { statusError } from './errors';
import { refuseLocalOnlyMount } from './mounts';
import { isUnanswered, NativeLock } from './native-lock';
import type { Steps } from './steps';
import { threadWide } from './thread-wide';
import { letLoopTurn } from './turns';
import { Volume } from './volume';

export interface Range {
  start: Offset;
  /** 0 reaches past the end of the file. */
  length: Offset;
}

/** Stands for flock, where any other range is for fcntl. */
export const WHOLE_FILE: Range = { start: -1, length: 0 };

/** The calls that have gone to a thread, by descriptor. */
const running = threadWide('descriptorCalls', new Map<number, Set<{ isAlone: boolean }>>());

function duplicate(deadline: Deadline, fd: number, range: Range): LockId {
  const id = addon().adopt(fd, range.start, range.length);
  if (id < 0) throw statusError(id, deadline.name);
  return id;
}

/**
 * One call that needs a thread. The lock belongs to the open file, so an unlock would also take what
 * any other call has been given. A grant therefore beats an abort, and is undone only if its caller
 * can't use it and no other call has touched the descriptor.
 */
class DescriptorCall extends NativeLock {
  isAlone: boolean;
  private status: Status = Status.Running;
  private wasGivenBack: boolean = false;

  constructor(
    private readonly deadline: Deadline,
    private readonly fd: number,
    private readonly mode: Mode,
    private readonly range: Range,
  ) {
    super(duplicate(deadline, fd, range), new Volume());
    this.isAlone = !running.has(fd);
    running.set(fd, (running.get(fd) ?? new Set()).add(this));
  }

  /** False if it stayed busy. With `isBusy`, a try on a local disk has been refused already. */
  *run(isBusy: boolean): Steps<boolean> {
    const { deadline } = this;
    if (isBusy) this.volume.learn(true);
    let status = Status.Busy;
    try {
      if (!isBusy) status = yield* this.take(Operation.Try);
      if (status === Status.Busy && deadline.timeout > 0 && !deadline.signal?.aborted) {
        status = yield* this.take(Operation.Wait);
        if (isUnanswered(status)) status = Status.Busy;
      }
      if (status !== Status.Ok) deadline.signal?.throwIfAborted();
      if (status !== Status.Ok && status !== Status.Busy) throw statusError(status, deadline.name);
      // While the duplicate is open, closing the caller's descriptor would not unlock.
      if (status === Status.Ok)
        yield* this.perform(deadline.forCleanUp(), Operation.Close, Mode.Unlock);
      return status === Status.Ok;
    } finally {
      if (this.isRunning && this.status === Status.Running) this.onLateAnswer(() => this.end());
      else this.end();
    }
  }

  giveBack(): void {
    if (this.isRunning) return;
    pendingGrants.delete(this);
    // An unlock of a range would also take the bytes that were held in it before.
    const mayUndo = this.isAlone && this.range === WHOLE_FILE && this.mode !== Mode.Unlock;
    this.wasGivenBack = mayUndo && addon().result(this.id) === Status.Ok;
    if (this.wasGivenBack) this.unlockNow();
  }

  private *take(what: Operation): Steps<Status> {
    const { deadline, mode } = this;
    do {
      this.wasGivenBack = false;
      if (!deadline.sync) pendingGrants.add(this);
      this.status = yield* this.perform(deadline, what, mode);
      pendingGrants.delete(this);
    } while (this.wasGivenBack);
    if (this.volume.isLocal === false && mode !== Mode.Unlock && !isUnanswered(this.status)) {
      const kind = this.range === WHOLE_FILE ? 'file' : 'range';
      try {
        refuseLocalOnlyMount(this.identity().dev, kind, deadline.name);
      } catch (error) {
        this.unlockNow(); // No call on such a mount is ever given a lock.
        throw error;
      }
    }
    return this.status;
  }

  private end(): void {
    if (this.status === Status.Running) this.giveBack();
    const calls = running.get(this.fd)!;
    if (calls.delete(this) && calls.size === 0) running.delete(this.fd);
    this.abandon();
  }
}

/** False if it stayed busy until the deadline. */
export function* lockDescriptor(
  deadline: Deadline,
  fd: number,
  mode: Mode,
  range: Range,
): Steps<boolean> {
  deadline.signal?.throwIfAborted();
  running.get(fd)?.forEach((call) => (call.isAlone = false));
  const status = addon().runOnDescriptor(fd, Operation.Try, mode, range.start, range.length);
  if (status < Status.Ok) throw statusError(status, deadline.name);
  if (status === Status.NeedsThread || (status === Status.Busy && deadline.timeout > 0)) {
    return yield* new DescriptorCall(deadline, fd, mode, range).run(status === Status.Busy);
  }
  // Only now: the caller may close the descriptor as soon as the call returns its promise.
  if (!deadline.sync) yield* letLoopTurn(false);
  return status === Status.Ok;
}

/** Whether another open file has a lock in the range. It takes none. */
export function* isRangeLocked(deadline: Deadline, fd: number, range: Range): Steps<boolean> {
  let status = addon().runOnDescriptor(fd, Operation.Probe, Mode.Shared, range.start, range.length);
  if (status === Status.NeedsThread) {
    const lock = new NativeLock(duplicate(deadline, fd, range), new Volume());
    status = yield* lock.perform(deadline, Operation.Probe, Mode.Shared);
    lock.abandon();
  }
  return status === Status.Busy || status === Status.BusyShared;
}
