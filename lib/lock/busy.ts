// Saying who has a lock, from all that can be asked.
import {
  describeHolders,
  inspect,
  processHere,
  refuseOwnWrapper,
  type LockState,
} from '../holders';
import { afterTurn, Deadline, LockError, runAsync, type Holder, type Steps } from '../system';
import type { Attempt } from './attempt';
import type { LockSpec } from './spec';

export interface Findings {
  state: LockState;
  /** What to say of old code's directory, if that is what holds the lock. */
  oldCode?: string | undefined;
}

type Asker = Pick<Attempt, 'spec' | 'deadline' | 'isBehindOwnThread'>;

export function* examine(spec: LockSpec, deadline: Deadline): Steps<Findings> {
  const state = yield* inspect(deadline, spec.file, spec.anchor ?? 0);
  const old = spec.bridge && (yield* spec.bridge.findOldHolder(deadline));
  if (!old) return { state };
  const holders = [old.holder];
  return { state: { ...state, locked: true, shared: false, holders }, oldCode: old.description };
}

function* examineOrShrug({ spec, deadline }: Asker): Steps<Findings> {
  try {
    return yield* examine(spec, deadline.forCleanUp());
  } catch {
    return { state: { locked: null, shared: false, holders: [] } };
  }
}

const upcoming = new Map<string, Promise<Findings>>();

/** Tasks that ask in one turn of the event loop, as thousands may on a timeout, share one look. */
function* sharedLook(attempt: Asker): Steps<Findings> {
  const { file } = attempt.spec;
  let look = upcoming.get(file);
  if (!look) {
    look = afterTurn().then(() => {
      upcoming.delete(file);
      return runAsync(examineOrShrug(attempt));
    });
    upcoming.set(file, look);
  }
  let found: Findings | undefined;
  yield look.then((result) => (found = result));
  return found!;
}

export function* inTheWay(attempt: Asker): Steps<[Holder[], Findings['oldCode']]> {
  const { state, oldCode } = yield* (attempt.deadline.sync ? examineOrShrug : sharedLook)(attempt);
  const isListed = state.holders.some((holder) => holder.pid === process.pid);
  const own = attempt.isBehindOwnThread && !isListed ? [processHere(process.pid)] : [];
  return [[...own, ...state.holders.map((holder) => ({ ...holder }))], oldCode];
}

/** For when a call first finds a holder. */
export function* announceWait(attempt: Attempt): Steps<void> {
  const { spec, deadline } = attempt;
  if (!spec.ignoresWrappers && process.env.KERNLOCK_HELD) {
    yield* refuseOwnWrapper(deadline, spec.file, spec.shared);
  }
  if (spec.onWait && deadline.timeout > 0) spec.onWait((yield* inTheWay(attempt))[0]);
}

export function* busyError(attempt: Attempt): Steps<LockError> {
  const [holders, oldCode] = yield* inTheWay(attempt);
  return lockedError(attempt.deadline, holders, attempt.isBehindOwnThread, oldCode);
}

export function lockedError(
  { name, timeout }: Deadline,
  holders: Holder[],
  isBehindOwnThread: boolean,
  oldCode?: string,
): LockError {
  const waited = timeout > 0 ? `after ${timeout} ms, ` : '';
  const advice = isBehindOwnThread
    ? 'This process is the holder: if one call is nested in the other, pass the Lock inward'
    : 'Try again later, or wait longer';
  const reason = oldCode ?? `it is held by ${describeHolders(holders)}. ${advice}`;
  return Object.assign(new LockError('ELOCKED', name, waited + reason), { holders });
}
