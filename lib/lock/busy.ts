// Saying who has a lock, from all that can be asked.
import type { Inspection, Survey } from '../holders';
import { afterTurn, Deadline, LockError, now, runAsync, type Holder, type Steps } from '../system';
import type { Attempt } from './attempt';
import { evidence } from './evidence';
import type { LockSpec } from './spec';

const NAMING_MS = 100;

export interface Findings extends Inspection {
  /** What to say of old code's directory, if that is what holds the lock. */
  oldCode?: string | undefined;
}

type Asker = Pick<Attempt, 'spec' | 'deadline' | 'isBehindOwnThread'>;

export function* examine(
  spec: LockSpec,
  deadline: Deadline,
  survey: Survey = new (evidence().Survey)(),
): Steps<Findings> {
  const found = yield* evidence().inspect(deadline, spec, survey);
  const old = spec.bridge && (yield* spec.bridge.findOldHolder(deadline));
  if (!old) return found;
  const state = { ...found.state, locked: true, shared: false, holders: [old.holder] };
  return { ...found, state, oldCode: old.description };
}

function* examineOrShrug({ spec, deadline }: Asker): Steps<Findings> {
  try {
    return yield* examine(spec, deadline.forCleanUp(), new (evidence().Survey)(false));
  } catch {
    return { state: { locked: null, shared: false, holders: [] }, records: [], flocks: [] };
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

/**
 * A holder writes its record just after it gets the lock. So when copies of one labelled program
 * start together, those that give up allow the winner a moment to name itself.
 */
function* lookForLabel(attempt: Asker): Steps<Findings> {
  const { spec, deadline, isBehindOwnThread } = attempt;
  const mayLinger = spec.label !== undefined && !isBehindOwnThread && deadline.isOver();
  const limit = mayLinger ? deadline.startedAt + NAMING_MS : 0;
  for (let pause = 1; ; pause *= 2) {
    const found = yield* (deadline.sync ? examineOrShrug : sharedLook)(attempt);
    const isUnnamed = found.state.locked && found.records.length === 0 && !found.oldCode;
    if (!isUnnamed || now() >= limit) return found;
    yield deadline.forCleanUp().sleep(Math.min(limit, now() + pause));
  }
}

export function* inTheWay(attempt: Asker): Steps<[Holder[], Findings['oldCode']]> {
  const { state, oldCode } = yield* lookForLabel(attempt);
  const isListed = state.holders.some((holder) => holder.pid === process.pid);
  const own = attempt.isBehindOwnThread && !isListed ? [evidence().processHere(process.pid)] : [];
  return [[...own, ...state.holders.map((holder) => ({ ...holder }))], oldCode];
}

/** For when a call first finds a holder. */
export function* announceWait(attempt: Attempt): Steps<void> {
  const { spec, deadline } = attempt;
  if (!spec.ignoresWrappers && process.env.KERNLOCK_HELD) {
    yield* evidence().refuseOwnWrapper(deadline, spec.file, spec.shared);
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
    ? 'This process is the holder: if one call is nested in the other, move it outside'
    : 'Try again later, or wait longer';
  const reason = oldCode ?? `it is held by ${evidence().describeHolders(holders)}. ${advice}`;
  return Object.assign(new LockError('ELOCKED', name, waited + reason), { holders });
}
