import {
  isAlive,
  isInLocalFolder,
  localOnlyOption,
  native,
  probeLock,
  Status,
  type Caller,
  type LockId,
  type Steps,
} from '../core';
import { Disk } from '../disk';
import type { LockState } from '../types';
import { processHere } from './describe';
import { listedLocks } from './kernel-table';
import { findRecords, latestHolder, recordPaths } from './record-files';

function* gather(caller: Caller, file: string, status: Status, id: LockId): Steps<LockState> {
  const disk = new Disk(caller, native.isLocal(id) || isInLocalFolder(file));
  const records = yield* findRecords(disk, yield* recordPaths(disk, file));
  const live = records.filter(({ isLive }) => isLive);
  const named = live.filter(({ holder }) => holder);
  const holders = named.map(({ holder }) => holder!);

  // A writer's record says all that there is to know.
  const isSettled = status === Status.Ok || named.some(({ shared }) => !shared);
  const listed = isSettled ? [] : yield* listedLocks(caller, id);
  const recorded = new Set(named.flatMap(({ holder, wrapperPid }) => [holder?.pid, wrapperPid]));
  for (const pid of new Set(listed?.map((lock) => lock.pid))) {
    // The table keeps the pid that took a lock, which may have passed it on and ended.
    if (!recorded.has(pid) && pid > 0 && isAlive(pid)) holders.push(processHere(pid));
  }

  const modes = [...named, ...(listed ?? [])].map(({ shared }) => shared);
  if (status === Status.Busy || status === Status.BusyShared) modes.push(status !== Status.Busy);
  const isSure = native.isLocal(id)
    ? status !== Status.CannotTell || listed !== undefined
    : status !== Status.CannotTell && localOnlyOption(id, 'file') === undefined;
  const locked = modes.length > 0 || (isSure ? false : null);
  const state: LockState = { locked, shared: locked === true && modes.every(Boolean), holders };
  const abandoned = latestHolder(records.filter(({ isLive }) => !isLive));
  return abandoned ? { ...state, abandoned } : state;
}

/** Asks the name guard, the kernel and the records. `file` is absolute. */
export function inspect(caller: Caller, file: string, anchor: number): Steps<LockState> {
  return probeLock(caller, file, anchor, (status, id) => gather(caller, file, status, id));
}
