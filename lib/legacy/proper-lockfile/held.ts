// The drop-in's lock on the real disk: the bridge, with an empty directory.
import { dirname, sep } from 'node:path';
import { acquire, examine, type LockSpec } from '../../lock';
import {
  absolute,
  codeOf,
  Deadline,
  done,
  Files,
  isWindows,
  probeLock,
  Status,
  Volume,
  type Steps,
} from '../../system';
import { Bridge, EmptyDirectory } from '../bridge';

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

function specFor({ file, directory, stale }: Place): LockSpec {
  const bridge = new Bridge(absolute(directory), stale, EmptyDirectory);
  // Callers delete and recreate a target that has the lock inside, so its own name is guarded too.
  const isInside = !isWindows && bridge.directory.startsWith(file + sep);
  const anchor = isInside ? Buffer.byteLength(dirname(file).replace(/\/$/, '')) + 1 : 0;
  return { file: bridge.sideFile, shared: false, anchor, bridge };
}

/** Null if it stayed busy. */
export function* takeOnDisk(place: Place, timeout: number, sync: boolean): Steps<Held | null> {
  try {
    const hold = yield* acquire(specFor(place), new Deadline(place.directory, sync, timeout), true);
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

export function* isHeldOnDisk(deadline: Deadline, place: Place): Steps<boolean> {
  const spec = specFor(place);
  const status = yield* probeLock(deadline, spec.file, spec.anchor ?? 0, done<Status>);
  if (status === Status.Busy || status === Status.BusyShared) return true;
  const found = yield* new Files(deadline, new Volume(spec.file)).look(place.directory);
  if (!found && status === Status.Ok) return false;
  const { locked } = (yield* examine(spec, deadline)).state;
  // Where the kernel can't be asked, a live holder still keeps its directory fresh.
  return locked ?? (found !== undefined && isFresh(found.mtime, place));
}
