import {
  Files,
  isAlive,
  localOnlyOption,
  probeLock,
  Status,
  type Deadline,
  type Holder,
  type NativeLock,
  type Steps,
} from '../system';
import { processHere } from './describe';
import { listedLocks } from './kernel-table';
import { findRecords, latestHolder, recordPaths } from './record-files';

export interface LockState {
  /** `null` where the system can't tell. */
  locked: boolean | null;
  /** Whether only readers have it. */
  shared: boolean;
  holders: Holder[];
  /** A labelled holder that died with the lock. */
  abandoned?: Holder;
  /** With `slots`: the state of each. `locked` then says that none is free. */
  slots?: LockState[];
}

function* gather(
  deadline: Deadline,
  file: string,
  status: Status,
  lock: NativeLock,
): Steps<LockState> {
  const files = new Files(deadline, lock.volume);
  const records = yield* findRecords(files, yield* recordPaths(files, file));
  const live = records.filter(({ isLive }) => isLive);
  const named = live.filter(({ holder }) => holder);
  const holders = named.map(({ holder }) => holder!);

  // A writer's record says all that there is to know.
  const isSettled = status === Status.Ok || named.some(({ shared }) => !shared);
  const listed = isSettled ? [] : yield* listedLocks(deadline, lock);
  const recorded = new Set(named.flatMap(({ holder, wrapperPid }) => [holder?.pid, wrapperPid]));
  for (const pid of new Set(listed?.map((entry) => entry.pid))) {
    // The table keeps the pid that took a lock, which may have passed it on and ended.
    if (!recorded.has(pid) && pid > 0 && isAlive(pid)) holders.push(processHere(pid));
  }

  const modes = [...named, ...(listed ?? [])].map(({ shared }) => shared);
  if (status === Status.Busy || status === Status.BusyShared) modes.push(status !== Status.Busy);
  const isSure = lock.volume.isLocal
    ? status !== Status.CannotTell || listed !== undefined
    : status !== Status.CannotTell && localOnlyOption(lock.identity().dev, 'file') === undefined;
  const locked = modes.length > 0 || (isSure ? false : null);
  const state: LockState = { locked, shared: locked === true && modes.every(Boolean), holders };
  const abandoned = latestHolder(records.filter(({ isLive }) => !isLive));
  return abandoned ? { ...state, abandoned } : state;
}

/** Asks the name guard, the kernel and the records. `file` is absolute. */
export function inspect(deadline: Deadline, file: string, anchor: number): Steps<LockState> {
  return probeLock(deadline, file, anchor, (status, lock) => gather(deadline, file, status, lock));
}
