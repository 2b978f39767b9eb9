// Saying who has a lock, from all that can be asked.
import {
  Caller,
  LockError,
  runAsync,
  setImmediate,
  type Contender,
  type Holder,
  type Steps,
} from './core';
import { bridge, evidence } from './lazy';
import type { Request } from './options';
import type { LockState } from './types';

export interface Findings {
  state: LockState;
  /** What to say of old code's directory, if that is what holds the lock. */
  oldCode?: string | undefined;
}

export function* examine(caller: Caller, request: Request): Steps<Findings> {
  const state = yield* evidence().inspect(caller, request.file, request.anchor);
  const old = request.bridge && (yield* bridge().findOldHolder(caller, request.bridge));
  if (!old) return { state };
  const holders = [old.holder];
  return { state: { ...state, locked: true, shared: false, holders }, oldCode: old.description };
}

export function* stateOf(request: Request, sync: boolean): Steps<LockState> {
  return (yield* examine(new Caller(request.given, sync), request)).state;
}

function* examineOrShrug(request: Request, sync: boolean): Steps<Findings> {
  try {
    return yield* examine(new Caller(request.given, sync), request);
  } catch {
    return { state: { locked: null, shared: false, holders: [] } };
  }
}

const upcoming = new Map<string, Promise<Findings>>();

/** Tasks that ask in one turn of the event loop, as thousands may on a timeout, share one look. */
function* findings(request: Request, sync: boolean): Steps<Findings> {
  if (sync) return yield* examineOrShrug(request, true);
  const { file } = request;
  let look = upcoming.get(file);
  if (!look) {
    look = new Promise((resolve) => setImmediate(resolve)).then(() => {
      upcoming.delete(file);
      return runAsync(examineOrShrug(request, false));
    });
    upcoming.set(file, look);
  }
  let found: Findings | undefined;
  yield look.then((result) => (found = result));
  return found!;
}

function withOwnThread(holders: Holder[], contender: Contender): Holder[] {
  const isListed = holders.some((holder) => holder.pid === process.pid);
  const own = contender.isBehindOwnThread && !isListed ? [evidence().processHere(process.pid)] : [];
  return [...own, ...holders.map((holder) => ({ ...holder }))];
}

export function* holdersAround(request: Request, contender: Contender): Steps<Holder[]> {
  const { state } = yield* findings(request, contender.caller.sync);
  return withOwnThread(state.holders, contender);
}

export function* busyError(request: Request, contender: Contender): Steps<LockError> {
  const { state, oldCode } = yield* findings(request, contender.caller.sync);
  const holders = withOwnThread(state.holders, contender);
  const waited = request.timeout > 0 ? `after ${request.timeout} ms, ` : '';
  const advice = contender.isBehindOwnThread
    ? 'This process is the holder: if one call is nested in the other, pass the Lock inward'
    : 'Try again later, or wait longer';
  const reason = oldCode ?? `it is held by ${evidence().describeHolders(holders)}. ${advice}`;
  return Object.assign(new LockError('ELOCKED', request.given, waited + reason), { holders });
}
