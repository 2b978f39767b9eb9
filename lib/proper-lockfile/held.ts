// The drop-in's lock on the real disk: the bridge, with an empty directory.
import { dirname, sep } from 'node:path';
import { acquire } from '../acquire';
import {
  Caller,
  codeOf,
  done,
  isInLocalFolder,
  isWindows,
  probeLock,
  Status,
  type Steps,
} from '../core';
import { Disk } from '../disk';
import { stateOf } from '../holders';
import { toRequest, type Request } from '../options';

export interface Place {
  /** The canonical path of what is locked. */
  file: string;
  directory: string;
  stale: number;
}

export function isFresh(mtime: Date, { stale }: Place): boolean {
  return mtime.getTime() >= Date.now() - stale;
}

export interface Held {
  isIntact(): Steps<boolean>;
  release(sync: boolean): Steps<void>;
}

function requestFor({ file, directory, stale }: Place, timeout: number): Request {
  const request = toRequest(directory, { timeout, legacyMkdir: { staleMs: stale } }, 0);
  const bridge = request.bridge!;
  bridge.hasPidFile = false;
  // Callers delete and recreate a target that has the lock inside, so its own name is guarded too.
  const isInside =
    !isWindows && bridge.directory[file.length] === sep && bridge.directory.startsWith(file);
  if (!isInside) return request;
  return { ...request, anchor: Buffer.byteLength(dirname(file).replace(/\/$/, '')) + 1 };
}

/** Null if it stayed busy. */
export function* takeOnDisk(place: Place, timeout: number, sync: boolean): Steps<Held | null> {
  try {
    const hold = yield* acquire(requestFor(place, timeout), sync, true);
    return (
      hold && {
        isIntact: (): Steps<boolean> => hold.directory!.isIntact(),
        release: (isSync): Steps<void> => hold.release(isSync),
      }
    );
  } catch (error) {
    // To proper-lockfile, a lock that this very process holds is just busy.
    if (codeOf(error) === 'EDEADLK') return null;
    throw (error as Error).cause ?? error;
  }
}

export function* isHeldOnDisk(caller: Caller, place: Place): Steps<boolean> {
  const request = requestFor(place, 0);
  const status = yield* probeLock(caller, request.file, request.anchor, done<Status>);
  if (status === Status.Busy || status === Status.BusyShared) return true;
  const found = yield* new Disk(caller, isInLocalFolder(request.file)).look(place.directory);
  if (!found && status === Status.Ok) return false;
  const { locked } = yield* stateOf(request, caller.sync);
  // Where the kernel can't be asked, a live holder still keeps its directory fresh.
  return locked ?? (found !== undefined && isFresh(found.mtime, place));
}
