// The drop-in's lock on the real disk: the bridge, with an empty directory.
import { dirname, sep } from 'node:path';
import { acquire, examine, type Hold, type LockSpec } from '../../lock';
import {
  absolute,
  codeOf,
  done,
  Files,
  isWindows,
  LockError,
  probeLock,
  Status,
  Volume,
  type Deadline,
  type Steps,
} from '../../system';
import { Bridge, type LockDirectory } from '../bridge';
import { CallersDirectory } from './callers-directory';
import type { CustomFs } from './custom-fs';
import { asNodeError } from './errors';
import { isFresh, type Held, type Place } from './place';

function specFor({ file, directory, asSpelled, stale, custom }: Place): LockSpec {
  const bridge = new Bridge(absolute(directory), stale, {
    hasPidFile: false,
    create: (files, lock, place): LockDirectory => new CallersDirectory(files, lock, place, custom),
  });
  // Callers delete and recreate a target that has the lock inside, so its own name is guarded too.
  const isInside = !isWindows && bridge.directory.startsWith(file + sep);
  const anchor = isInside ? Buffer.byteLength(dirname(file).replace(/\/$/, '')) + 1 : 0;
  const alias =
    asSpelled === directory || isWindows ? undefined : `${absolute(asSpelled)}.kernlock`;
  return { file: bridge.sideFile, shared: false, anchor, alias, bridge };
}

/** Null if it stayed busy. */
export function* takeOnDisk(place: Place, deadline: Deadline): Steps<Held | null> {
  try {
    const hold = yield* acquire((place.spec ??= specFor(place)), deadline, true);
    return hold && new HeldOnDisk(hold);
  } catch (error) {
    // To proper-lockfile, a lock that this very process holds is just busy.
    if (codeOf(error) === 'EDEADLK') return null;
    throw asNodeError(error, 'mkdir', place.directory);
  }
}

class HeldOnDisk implements Held {
  private readonly directory: CallersDirectory;

  constructor(private readonly hold: Hold) {
    this.directory = hold.directory as CallersDirectory;
  }

  isIntact(): Steps<boolean> {
    return this.directory.isIntact();
  }

  *staysFresh(place: Place): Steps<boolean> {
    const mtime = yield* this.directory.mtime();
    return mtime !== undefined && isFresh(mtime, place);
  }

  *release(sync: boolean, through?: CustomFs): Steps<void> {
    const { directory } = this;
    if (through) directory.custom = through;
    yield* this.hold.release(sync);
    if (directory.removalError) throw directory.removalError;
  }
}

export function* isHeldOnDisk(deadline: Deadline, place: Place): Steps<boolean> {
  const { directory, custom } = place;
  const spec = (place.spec ??= specFor(place));
  try {
    if (custom?.has('stat')) yield* custom.stat(directory);
    const status = yield* probeLock(deadline, spec, done<Status>);
    if (status === Status.Busy || status === Status.BusyShared) return true;
    const isThere = yield* new Files(deadline, new Volume(spec.file)).look(directory);
    if (!isThere && status === Status.Ok) return false;
    const { locked } = (yield* examine(spec, deadline)).state;
    if (locked !== null) return locked;
  } catch (error) {
    // Another user's side file is private for a moment, under a strict umask.
    const isPrivate = error instanceof LockError && error.code === 'EACCES';
    if (!isPrivate) throw asNodeError(error, 'stat', directory);
  }
  // Where the kernel can't be asked, a live holder still keeps its directory fresh.
  const files = new Files(deadline, new Volume(spec.file));
  const found = yield* files.attempt(['ENOENT'], 'stat', directory);
  return found !== undefined && isFresh(found.mtime, place);
}
