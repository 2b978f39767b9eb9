// The directory that old code sees. Only the holder of the side file's kernel lock touches it.
// Nothing is ever removed recursively.
import type { BigIntStats } from 'node:fs';
import type { HeldDirectory, PathLock } from '../../lock';
import {
  codeOf,
  Deadline,
  directoryCalls,
  done,
  DONE,
  errnoName,
  Files,
  isWindows,
  Status,
  statusError,
  type Steps,
} from '../../system';
import { releasedAtExit } from '../at-exit';
import { OpenDirectory } from './open-directory';
import { isOurs, judgeOldOwner, NOTED_MODE, pidFileIn, stamp, type Place } from './owner';
import { SideFile } from './side-file';

/** A directory that goes stale sooner than this is cleared by age after a reboot, noted or not. */
const REBOOT_MS = 60_000;
const NOT_EMPTY = ['ENOTEMPTY', 'EEXIST'];

/** A kind of directory. */
export interface Kind {
  readonly hasPidFile: boolean;
  create(files: Files, lock: PathLock, place: Place): LockDirectory;
}

/** What the two kinds of directory share. */
export abstract class LockDirectory implements HeldDirectory {
  protected readonly path: string;
  protected readonly side: SideFile;
  /** Where the directory is built, so that it appears whole and already noted. */
  protected readonly draft: string;
  protected own: OpenDirectory | undefined;
  /** Why the release left the directory standing. */
  removalError: Error | undefined;
  /** Whether the directory in the way has been shown to be old code's, so no note speaks of it. */
  private isOldCodes: boolean = false;
  private isReleased: boolean = false;

  constructor(
    protected files: Files,
    readonly lock: PathLock,
    private readonly place: Place,
  ) {
    this.path = place.directory;
    this.side = new SideFile(place.sideFile);
    this.draft = `${place.sideFile}.new`;
  }

  name(_pid: number): Steps<void> {
    return DONE;
  }

  /** Puts into a new directory what old code expects there. */
  protected fill(_directory: string): Steps<void> {
    return DONE;
  }

  /** Readies a dead holder's directory for removal. False if its contents are not ours to inherit. */
  protected abstract inherit(found: BigIntStats, isOurs: boolean): Steps<boolean>;

  /** False if old code has the directory. */
  *claim(): Steps<boolean> {
    if (!(yield* this.obtain())) return false;
    if (this.place.staleMs > REBOOT_MS) this.side.flushSoon();
    releasedAtExit().add(this);
    return true;
  }

  /** Unlocks with no claim. The side file stays only if it speaks of a directory that stands. */
  *forgo(): Steps<void> {
    try {
      const found = yield* this.files.look(this.path);
      if (found) this.isOldCodes = !(yield* this.isKernlocks(found));
    } finally {
      yield* this.release(this.files.deadline.sync);
    }
  }

  isIntact(): Steps<boolean> {
    return this.own?.isAt(this.files, this.path) ?? done(false);
  }

  *release(sync: boolean): Steps<void> {
    if (this.isReleased) return;
    this.isReleased = true;
    releasedAtExit().delete(this);
    const { lock } = this;
    const files = (this.files = new Files(new Deadline(this.path, sync), lock.volume));
    let wasIntact = false;
    // The side file may be all that shows a standing directory to be dead, so in doubt it stays.
    let keepsNote = true;
    try {
      wasIntact = yield* this.isIntact();
      if (wasIntact) yield* this.remove();
      const mayBeDeadHolders = !this.own && !this.isOldCodes;
      keepsNote = mayBeDeadHolders && (yield* files.look(this.path))?.isDirectory() === true;
    } catch (error) {
      this.removalError = error as Error;
    }
    yield* this.disown();
    yield* this.side.close(files);

    // If the folder has been replaced, the side file in it may be another holder's, unless an
    // anchor has guarded the name throughout.
    const isSpent =
      !keepsNote && (wasIntact || lock.aim.anchor !== 0 || (yield* lock.isCurrent(files.deadline)));
    lock.isUnlinked = isSpent && lock.mayUnlink();
    if (isSpent && !lock.isUnlinked) yield* this.side.empty(files);
    if (lock.isUnlinked && !isWindows) yield* files.attempt([], 'unlink', this.side.path);
    yield* lock.release(sync);
    if (lock.isUnlinked && isWindows) yield* files.attempt([], 'unlink', this.side.path);
  }

  /** Looks first: a draft costs too much to build in vain, and would write over a dead holder's note. */
  protected *obtain(): Steps<boolean> {
    const found = yield* this.files.look(this.path);
    if (found && !(yield* this.takeOver(found))) return false;
    if (this.own || (yield* this.publish())) return true;
    this.isOldCodes = true;
    return false;
  }

  /** False if its maker lives. */
  protected *takeOver(found: BigIntStats): Steps<boolean> {
    const { files, place } = this;
    const isKernlocks = yield* this.isKernlocks(found);
    this.isOldCodes = !isKernlocks;
    if (!isKernlocks && !(yield* judgeOldOwner(files, place, found)).isDead) return false;
    const mayInherit = yield* this.inherit(found, isKernlocks);
    this.isOldCodes = !mayInherit;
    try {
      yield* this.remove();
      this.isOldCodes = false;
    } catch (error) {
      if (!mayInherit || !NOT_EMPTY.includes(codeOf(error) ?? '')) throw error;
      // Other files are never removed, so hold the directory as it is.
      yield* this.adopt(this.path);
      yield* this.name(process.pid);
    }
    return true;
  }

  /** False if old code was quicker. */
  protected *publish(): Steps<boolean> {
    // The rename runs on this thread, so it is for local disks. NFS has none that refuses to replace.
    const status = this.files.volume.isLocal ? yield* this.publishDraft() : Status.CannotTell;
    if (status === Status.Ok || errnoName(status) === 'EEXIST') return status === Status.Ok;
    return yield* this.makeInPlace(NOTED_MODE);
  }

  /** False if the name is taken. */
  protected *makeInPlace(mode: number): Steps<boolean> {
    if (!(yield* this.makeDirectory(mode))) return false;
    try {
      yield* this.adopt(this.path);
    } finally {
      if (!this.own) yield* this.files.attempt([], 'rmdir', this.path);
    }
    yield* this.name(process.pid);
    return true;
  }

  /** Makes the directory this holder's own, notes that, and keeps it fresh. */
  protected *adopt(path: string): Steps<void> {
    const { files } = this;
    const own = (this.own = yield* OpenDirectory.open(files, path));
    if (!(own.mode & 0o004)) yield* this.side.share(files);
    if (isWindows) yield* stamp(files, path, yield* own.stats(files));
    yield* this.note(own);
    // Before a draft gets its name, since a Worker may be terminated between any two steps.
    const status = directoryCalls().startTending(own.fd, this.path);
    if (status !== Status.Ok) throw statusError(status, files.deadline.name);
  }

  /** Leaves proof that the directory is a kernlock holder's. */
  protected *note(own: OpenDirectory): Steps<void> {
    yield* this.side.note(this.files, yield* own.stats(this.files));
  }

  protected makeDirectory(mode: number): Steps<boolean> {
    return this.files.makeDirectory(this.path, mode);
  }

  protected remove(): Steps<void> {
    return this.files.attempt(['ENOENT'], 'rmdir', this.path);
  }

  /** A holder that died may have left a directory or a pid file under the draft's name. */
  protected *clearDraft(): Steps<void> {
    const { files, draft } = this;
    const found = yield* files.look(draft);
    if (found?.isDirectory()) yield* files.attempt(['ENOENT'], 'unlink', pidFileIn(draft));
    if (found) yield* files.call(found.isDirectory() ? 'rmdir' : 'unlink', draft);
  }

  private isKernlocks(found: BigIntStats): Steps<boolean> {
    // On a network disk no name guard reaches the other machines, so only a note will do.
    return isOurs(this.files, this.place, found, this.files.volume.isLocal === true);
  }

  /** Gives the rename's status. */
  private *publishDraft(): Steps<Status> {
    const { draft } = this;
    if (!(yield* this.files.makeDirectory(draft, NOTED_MODE))) {
      yield* this.clearDraft();
      yield* this.files.call('mkdir', draft, NOTED_MODE);
    }
    let status = Status.CannotTell;
    try {
      yield* this.fill(draft);
      yield* this.adopt(draft);
      return (status = directoryCalls().renameWithoutReplacing(draft, this.path));
    } finally {
      if (status !== Status.Ok) {
        yield* this.disown();
        yield* this.clearDraft();
      }
    }
  }

  private disown(): Steps<void> {
    const { own } = this;
    if (!own) return DONE;
    this.own = undefined;
    directoryCalls().stopTending(own.fd);
    return own.close(this.files);
  }
}
