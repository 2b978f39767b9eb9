import type { BigIntStats } from 'node:fs';
import { codeOf, LockError, type Steps } from '../../system';
import { LockDirectory } from './lock-directory';
import { STICKY } from './owner';

const IS_FILE = 'it is a file, where legacyMkdir needs a directory. Remove it, or drop legacyMkdir';

/** A mkdir lock, whose `pid` file tells old code whether its holder lives. */
export class PidDirectory extends LockDirectory {
  static readonly pidFile: string = 'pid';

  /** Replaces the `pid` file in one step. */
  override *name(pid: number): Steps<void> {
    if (!(yield* this.isIntact())) return;
    yield* this.clearDraft();
    yield* this.writePid(this.draft, pid);
    yield* this.files.call('rename', this.draft, `${this.path}/pid`);
  }

  protected override fill(directory: string): Steps<void> {
    return this.writePid(`${directory}/pid`, process.pid);
  }

  protected override *remove(): Steps<void> {
    yield* this.files.attempt(['ENOENT'], 'unlink', `${this.path}/pid`);
    yield* super.remove();
  }

  protected override takeOver(found: BigIntStats): Steps<boolean> {
    if (!found.isDirectory()) throw new LockError('ENOTDIR', this.files.deadline.name, IS_FILE);
    return super.takeOver(found);
  }

  protected *clear(found: BigIntStats): Steps<void> {
    // Once its pid file is gone, only the note would show that it is dead.
    if (!this.keepsNote) yield* this.side.note(this.files, found);
    this.keepsNote = true;
    try {
      yield* this.remove();
    } catch (error) {
      if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
      // Other files are never removed, so hold the directory as it is.
      yield* this.adopt(this.path);
      yield* this.name(process.pid);
    }
  }

  protected override *note(own: { fd: number; stats: BigIntStats }): Steps<void> {
    const mode = Number(own.stats.mode) & 0o7777;
    if (mode & STICKY && mode & 0o022) {
      // The umask lets other users clear the pid file, and the sticky bit would stop them.
      yield* this.files.attempt([], 'fchmod', own.fd, mode & ~STICKY);
      own.stats = yield* this.files.call('fstat', own.fd, { bigint: true });
    }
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
