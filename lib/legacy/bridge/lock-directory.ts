// The directory that old code sees. Only the holder of the side file's kernel lock touches it.
// Nothing is ever removed recursively.
import type { BigIntStats } from 'node:fs';
import type { HeldDirectory, PathLock } from '../../lock';
import {
  Deadline,
  directoryCalls,
  errnoName,
  Files,
  isSameFile,
  isWindows,
  Status,
  statusError,
  type Steps,
} from '../../system';
import { releasedAtExit } from '../at-exit';
import { isOurs, judgeOldOwner, NOTED_MODE, type Place } from './owner';
import { SideFile } from './side-file';

/** A directory that goes stale sooner than this is cleared by age after a reboot, noted or not. */
const REBOOT_MS = 60_000;

/** What the two kinds of directory share. */
export abstract class LockDirectory implements HeldDirectory {
  protected readonly path: string;
  protected readonly side: SideFile;
  /** Where the directory is built, so that it appears whole and already noted. */
  protected readonly draft: string;
  /** Kept open, so that its inode number can't go to another directory. */
  protected own: { fd: number; stats: BigIntStats } | undefined;
  /** Whether a directory stands that only the note shows to be ours, so the side file must stay. */
  protected keepsNote: boolean = false;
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

  *name(_pid: number): Steps<void> {}
  /** Puts into a new directory what old code expects there. */
  protected *fill(_directory: string): Steps<void> {}
  /** Removes a dead holder's directory, or makes it this holder's own. */
  protected abstract clear(found: BigIntStats): Steps<void>;

  /** False if old code has the directory. */
  *claim(): Steps<boolean> {
    if (!(yield* this.obtain())) return false;
    const status = directoryCalls().startRefreshing(this.own!.fd);
    if (status !== Status.Ok) throw statusError(status, this.files.deadline.name);
    if (this.place.staleMs > REBOOT_MS) this.side.flushSoon();
    releasedAtExit().add(this);
    return true;
  }

  *isIntact(): Steps<boolean> {
    return this.own !== undefined && isSameFile(yield* this.files.look(this.path), this.own.stats);
  }

  *release(sync: boolean): Steps<void> {
    if (this.isReleased) return;
    this.isReleased = true;
    releasedAtExit().delete(this);
    const { lock } = this;
    const files = (this.files = new Files(new Deadline(this.path, sync), lock.volume));
    if (this.own) directoryCalls().stopRefreshing(this.own.fd);
    let wasIntact = false;
    try {
      wasIntact = yield* this.isIntact();
      this.keepsNote ||= wasIntact;
      if (wasIntact) yield* this.remove();
    } catch {
      // Someone put a file in it. The note stays, so the next holder knows whose it was.
    }
    yield* this.disown();
    yield* this.side.close(files);

    // If the folder has been replaced, the side file in it may be another holder's, unless an
    // anchor has guarded the name throughout.
    lock.isUnlinked =
      !this.keepsNote &&
      (wasIntact || lock.aim.anchor !== 0 || (yield* lock.isCurrent(files.deadline)));
    if (lock.isUnlinked && !isWindows) yield* files.attempt([], 'unlink', this.side.path);
    yield* lock.release(sync);
    if (lock.isUnlinked && isWindows) yield* files.attempt([], 'unlink', this.side.path);
  }

  /** Looks first: a draft costs too much to build in vain, and would write over a dead holder's note. */
  protected *obtain(): Steps<boolean> {
    const found = yield* this.files.look(this.path);
    if (found && !(yield* this.takeOver(found))) return false;
    return this.own !== undefined || (yield* this.publish());
  }

  /** False if its maker lives. */
  protected *takeOver(found: BigIntStats): Steps<boolean> {
    const { files, place } = this;
    // On a network disk no name guard reaches the other machines, so only a note will do.
    this.keepsNote = yield* isOurs(files, place, found, files.volume.isLocal === true);
    if (!this.keepsNote && !(yield* judgeOldOwner(files, place, found)).isDead) return false;
    yield* this.clear(found);
    return true;
  }

  /** False if old code was quicker. */
  protected *publish(): Steps<boolean> {
    // The rename runs on this thread, so it is for local disks. NFS has none that refuses to replace.
    const status = this.files.volume.isLocal ? yield* this.publishDraft() : Status.CannotTell;
    if (status === Status.Ok || errnoName(status) === 'EEXIST') return status === Status.Ok;
    return yield* this.makeInPlace(NOTED_MODE);
  }

  protected *makeInPlace(mode: number): Steps<boolean> {
    if (!(yield* this.files.makeDirectory(this.path, mode))) return false;
    try {
      yield* this.adopt(this.path);
    } finally {
      if (!this.own) yield* this.files.attempt([], 'rmdir', this.path);
    }
    yield* this.name(process.pid);
    return true;
  }

  /** Makes the directory this holder's own, and notes that. */
  protected *adopt(path: string): Steps<void> {
    const { files } = this;
    const fd = yield* files.call('open', path, isWindows ? 'r+' : 'r');
    try {
      this.own = { fd, stats: yield* files.call('fstat', fd, { bigint: true }) };
    } finally {
      if (!this.own) yield* files.attempt([], 'close', fd);
    }
    if (!(this.own.stats.mode & 0o004n)) yield* this.side.share(files);
    yield* this.note(this.own);
  }

  /** Leaves proof that the directory is a kernlock holder's. */
  protected note(own: { fd: number; stats: BigIntStats }): Steps<void> {
    return this.side.note(this.files, own.stats);
  }

  protected *remove(): Steps<void> {
    yield* this.files.attempt(['ENOENT'], 'rmdir', this.path);
    this.keepsNote = false;
  }

  /** A holder that died may have left a directory or a pid file under the draft's name. */
  protected *clearDraft(): Steps<void> {
    const { files, draft } = this;
    const found = yield* files.look(draft);
    if (found?.isDirectory()) yield* files.attempt(['ENOENT'], 'unlink', `${draft}/pid`);
    if (found) yield* files.call(found.isDirectory() ? 'rmdir' : 'unlink', draft);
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

  private *disown(): Steps<void> {
    if (this.own) yield* this.files.attempt([], 'close', this.own.fd);
    this.own = undefined;
  }
}
