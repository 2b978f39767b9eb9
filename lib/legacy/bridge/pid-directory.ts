import type { BigIntStats } from 'node:fs';
import type { PathLock } from '../../lock';
import { LockError, type Files, type Steps } from '../../system';
import { LockDirectory } from './lock-directory';
import type { OpenDirectory } from './open-directory';
import { pidFileIn, stamp, STICKY, type Place } from './owner';

const IS_FILE =
  'it is a file, and with legacyMkdir every path must be a lock directory. Pass the directory that old code makes, which for proper-lockfile is this path with .lock added';

/** A mkdir lock, whose `pid` file tells old code whether its holder lives. */
export class PidDirectory extends LockDirectory {
  static readonly hasPidFile: boolean = true;

  static create(files: Files, lock: PathLock, place: Place): PidDirectory {
    return new PidDirectory(files, lock, place);
  }

  /** Replaces the `pid` file in one step. */
  override *name(pid: number): Steps<void> {
    if (!(yield* this.isIntact())) return;
    yield* this.clearDraft();
    yield* this.writePid(this.draft, pid);
    yield* this.files.call('rename', this.draft, pidFileIn(this.path));
  }

  protected override fill(directory: string): Steps<void> {
    return this.writePid(pidFileIn(directory), process.pid);
  }

  protected override *remove(): Steps<void> {
    yield* this.files.attempt(['ENOENT'], 'unlink', pidFileIn(this.path));
    yield* super.remove();
  }

  protected override takeOver(found: BigIntStats): Steps<boolean> {
    if (!found.isDirectory()) throw new LockError('ENOTDIR', this.files.deadline.name, IS_FILE);
    return super.takeOver(found);
  }

  protected *inherit(found: BigIntStats, isOurs: boolean): Steps<boolean> {
    if (isOurs) return true;
    // Once its pid file is gone, only the note would show that it is dead.
    yield* stamp(this.files, this.path, found);
    yield* this.side.note(this.files, found);
    return true;
  }

  protected override *note(own: OpenDirectory): Steps<void> {
    // The umask lets other users clear the pid file, and the sticky bit would stop them.
    if (own.mode & STICKY && own.mode & 0o022)
      yield* own.changeMode(this.files, own.mode & ~STICKY);
    yield* super.note(own);
  }

  private *writePid(path: string, pid: number): Steps<void> {
    const fd = yield* this.files.call('open', path, 'wx');
    try {
      yield* this.files.overwrite(fd, `${pid}\n`);
    } finally {
      yield* this.files.attempt([], 'close', fd);
    }
  }
}
