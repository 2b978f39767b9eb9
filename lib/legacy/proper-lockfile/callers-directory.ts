import type { BigIntStats } from 'node:fs';
import type { PathLock } from '../../lock';
import { done, isWindows, type Files, type Steps } from '../../system';
import { EmptyDirectory } from '../bridge';
import type { OpenDirectory } from '../bridge/open-directory';
import { SIGNED_MODE, STICKY, type Place } from '../bridge/owner';
import type { CustomFs } from './custom-fs';

/** The drop-in's directory. An `fs` option gets the calls on it that it replaces, and may refuse them. */
export class CallersDirectory extends EmptyDirectory {
  constructor(
    files: Files,
    lock: PathLock,
    place: Place,
    public custom: CustomFs | undefined,
  ) {
    super(files, lock, place);
  }

  /** Read through the open directory, which the addon refreshes even if its path can't be followed. */
  *mtime(): Steps<Date | undefined> {
    const stats =
      this.own && (yield* this.files.attempt([], 'fstat', this.own.fd, { bigint: true }));
    return stats?.mtime;
  }

  protected override publish(): Steps<boolean> {
    return this.filesFor('mkdir') ? this.makeInPlace(SIGNED_MODE) : super.publish();
  }

  /** Callers' own versions take no mode, since proper-lockfile passes none. */
  protected override makeDirectory(mode: number): Steps<boolean> {
    return this.filesFor('mkdir')?.makeDirectory(this.plainPath) ?? super.makeDirectory(mode);
  }

  protected override note(own: OpenDirectory): Steps<void> {
    return this.filesFor('mkdir') && !isWindows ? this.noteAsSticky(own) : super.note(own);
  }

  protected override *takeOver(found: BigIntStats): Steps<boolean> {
    yield* this.filesFor('stat')?.attempt(['ENOENT'], 'stat', this.plainPath) ?? done(undefined);
    return yield* super.takeOver(found);
  }

  protected override remove(): Steps<void> {
    return this.filesFor('rmdir')?.attempt(['ENOENT'], 'rmdir', this.plainPath) ?? super.remove();
  }

  /** Without Windows' prefix for long paths, which a caller's own calls don't expect. */
  private get plainPath(): string {
    return this.path.replace(/^\\\\\?\\UNC\\/, '\\\\').replace(/^\\\\\?\\(?=\w:)/, '');
  }

  private *noteAsSticky(own: OpenDirectory): Steps<void> {
    yield* own.changeMode(this.files, own.mode | STICKY);
    yield* super.note(own);
  }

  private filesFor(call: 'mkdir' | 'rmdir' | 'stat'): Files | undefined {
    const custom = this.custom?.for(this.files.deadline.sync);
    return custom?.has(call) ? custom.files : undefined;
  }
}
