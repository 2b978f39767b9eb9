// Running a native lock's orders: on this thread where that can't hang, or else on the addon's.
import { now, type Caller } from './caller';
import { Action, Mode, Status } from './codes';
import { native, type LockId } from './native';
import { done, type Steps } from './steps';

/** A cancelled order answers in microseconds, unless its file system hangs. */
const CANCEL_GRACE_MS = 50;
/** worker.terminate() can't interrupt native code, so a Worker's sync wait comes up for air. */
const WORKER_SLICE_MS = 20;

interface Sleepers {
  /** For an order to end. */
  byTicket: Map<number, Caller>;
  /** For a lock that this thread holds by another spelling of its path. */
  byBlocker: Map<LockId, Set<Caller>>;
}

function listen(): Sleepers {
  const byTicket = new Map<number, Caller>();
  native.listen((ticket) => byTicket.get(ticket)?.wake());
  return { byTicket, byBlocker: new Map() };
}

export const sleepers: Sleepers = (native.sleepers ??= listen()) as Sleepers;
const asyncCallers = sleepers.byTicket;

export function hasAsyncOrders(): boolean {
  return asyncCallers.size > 0;
}

function ticketFor(caller: Caller, id: LockId): number {
  return caller.sync ? 0 : id + 1;
}

function isMainThread(): boolean {
  return (require('node:worker_threads') as typeof import('node:worker_threads')).isMainThread;
}

function blockOn(id: LockId, limit: number, isFirstSlice: boolean): Status {
  // Most orders end within one slice, and so never load worker_threads.
  const mayBlock = !isFirstSlice && isMainThread();
  const duration = Math.min(Math.max(0, limit - now()), mayBlock ? Infinity : WORKER_SLICE_MS);
  return native.result(id, duration > 2 ** 40 ? -1 : duration);
}

/** If this gives `Running`, call finish() before the event loop turns. */
export function begin(
  caller: Caller,
  id: LockId,
  action: Action,
  mode: Mode,
  mayRunHere: boolean,
): Status {
  const status = mayRunHere ? native.run(id, action, mode) : Status.NeedsThread;
  if (status !== Status.NeedsThread) return status;
  return native.start(id, action, mode, ticketFor(caller, id));
}

/**
 * Awaits a running order, and cancels it at `limit` or on an abort. A grant can beat the cancel, and
 * is then returned. After `Running`, the lock is good for nothing but discard().
 */
export function* finish(caller: Caller, id: LockId, limit: number): Steps<Status> {
  const ticket = ticketFor(caller, id);
  if (ticket && asyncCallers.set(ticket, caller).size === 1) native.keepAlive(true);
  let status = Status.Running;
  let isCancelled = false;
  for (let slices = 0; status === Status.Running; slices++) {
    const isLate = slices > 0 && now() >= limit;
    if (isCancelled && isLate) break;
    if (!isCancelled && (isLate || caller.signal?.aborted)) {
      native.cancel(id, !caller.signal?.aborted);
      isCancelled = true;
      limit = now() + CANCEL_GRACE_MS;
    }
    if (ticket) yield caller.sleep(limit);
    status = ticket ? native.result(id, 0) : blockOn(id, limit, slices === 0);
  }
  if (asyncCallers.delete(ticket) && asyncCallers.size === 0) native.keepAlive(false);
  return status;
}

/** Runs an order that needs only the file system's answer. */
export function perform(
  caller: Caller,
  id: LockId,
  action: Action,
  mode: Mode,
  isLocal: boolean,
): Steps<Status> {
  const status = begin(caller, id, action, mode, isLocal);
  return status === Status.Running ? finish(caller, id, caller.answerLimit()) : done(status);
}

/** Sleeps in the kernel until the holder lets go. See isUnanswered() for the other endings. */
export function waitInKernel(caller: Caller, id: LockId, mode: Mode, limit: number): Steps<Status> {
  // Nothing could cancel such a wait, so it needs no second thread to wake.
  const blocksHere = caller.sync && limit === Infinity && isMainThread();
  const status = begin(caller, id, Action.Wait, mode, blocksHere);
  return status === Status.Running ? finish(caller, id, limit) : done(status);
}

/** Whether the order was given up on before its file system answered. */
export function isUnanswered(status: Status): boolean {
  return status === Status.Running || status === Status.Cancelled;
}

// Even closing a file can hang.
function needsThreadToClose(id: LockId): boolean {
  return native.result(id, 0) !== Status.Running && !native.isLocal(id);
}

/** After this, abandon() won't hang. If the close does, a thread is left to finish it. */
export function* closeIfRemote(caller: Caller, id: LockId): Steps<void> {
  if (needsThreadToClose(id)) yield* perform(caller, id, Action.Close, Mode.Unlock, false);
}

/** Frees a lock without waiting. */
export function discard(id: LockId): void {
  if (needsThreadToClose(id)) native.start(id, Action.Close, Mode.Unlock, 0);
  native.abandon(id);
}
