// Running a native lock's orders on the addon's threads.
import { Caller, now } from './caller';
import { Action, Mode, native, Status, type LockId } from './native';
import type { Steps } from './steps';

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

function blockOn(id: LockId, limit: number, isFirstSlice: boolean): Status {
  // Most orders end within one slice, and so never load worker_threads.
  const mayBlock =
    !isFirstSlice &&
    (require('node:worker_threads') as typeof import('node:worker_threads')).isMainThread;
  const duration = Math.min(Math.max(0, limit - now()), mayBlock ? Infinity : WORKER_SLICE_MS);
  return native.result(id, duration > 2 ** 40 ? -1 : duration);
}

function* resultBy(caller: Caller, id: LockId, limit: number, signal?: AbortSignal): Steps<Status> {
  let status = Status.Running;
  for (let slices = 0; status === Status.Running && !signal?.aborted; slices++) {
    if (!caller.sync) yield* caller.sleep(limit);
    status = caller.sync ? blockOn(id, limit, slices === 0) : native.result(id, 0);
    if (status === Status.Running && now() >= limit) break;
  }
  return status;
}

/**
 * Runs one order, and cancels it at `limit` or on an abort. A grant can beat the cancel, and is then
 * returned. After `Running`, the lock is good for nothing but discard().
 */
export function* offThread(
  caller: Caller,
  id: LockId,
  action: Action,
  mode: Mode,
  limit: number = caller.answerLimit(),
): Steps<Status> {
  const ticket = caller.sync ? 0 : id + 1;
  let status = native.start(id, action, mode, ticket);
  if (status !== Status.Running) return status;

  if (ticket && asyncCallers.set(ticket, caller).size === 1) native.keepAlive(true);
  status = yield* resultBy(caller, id, limit, caller.signal);
  if (status === Status.Running) {
    native.cancel(id);
    status = yield* resultBy(caller, id, now() + CANCEL_GRACE_MS);
  }
  if (asyncCallers.delete(ticket) && asyncCallers.size === 0) native.keepAlive(false);
  return status;
}

/** Waits until `limit` or an abort, and then gives `Busy`, or `Running` as offThread() does. */
export function* waitOffThread(
  caller: Caller,
  id: LockId,
  mode: Mode,
  limit: number,
): Steps<Status> {
  const status = yield* offThread(caller, id, Action.Wait, mode, limit);
  if (status !== Status.Cancelled) return status;
  if (caller.signal?.aborted) return Status.Busy;
  // If this process was paused past its deadline, the holder may be long gone.
  return yield* offThread(caller, id, Action.Try, mode);
}

/** Frees a lock without waiting. Even closing a file can hang, so a thread closes a remote one. */
export function discard(id: LockId): void {
  if (native.result(id, 0) !== Status.Running && !native.isLocal(id)) {
    native.start(id, Action.Close, Mode.Unlock, 0);
  }
  native.abandon(id);
}
