// A holder keeps its directory open, so that the inode number can't go to another directory.
import type { BigIntStats } from 'node:fs';
import {
  directoryCalls,
  done,
  DONE,
  isLooping,
  isSameFile,
  isWindows,
  type Files,
  type Steps,
} from '../../system';

/** Node's stats take a tenth of the drop-in's time, so the addon answers what it can. */
function mayAskAddon(files: Files): boolean {
  return !isWindows && files.volume.isLocal === true;
}

export class OpenDirectory {
  /** With the file's type. */
  mode: number = 0;
  private known: BigIntStats | undefined = undefined;

  private constructor(readonly fd: number) {}

  static *open(files: Files, path: string): Steps<OpenDirectory> {
    const opened = new OpenDirectory(yield* files.call('open', path, isWindows ? 'r+' : 'r'));
    try {
      if (mayAskAddon(files)) opened.mode = directoryCalls().modeOf(opened.fd);
      if (opened.mode === 0) yield* opened.stats(files);
      return opened;
    } catch (error) {
      yield* files.attempt([], 'close', opened.fd);
      throw error;
    }
  }

  /** As they were first read: on SMB a later look could find another directory by the same name. */
  *stats(files: Files): Steps<BigIntStats> {
    this.known ??= yield* files.call('fstat', this.fd, { bigint: true });
    this.mode = Number(this.known.mode);
    return this.known;
  }

  /** The system may refuse in silence. */
  *changeMode(files: Files, mode: number): Steps<void> {
    yield* files.attempt([], 'fchmod', this.fd, mode & 0o7777);
    this.known = undefined;
    yield* this.stats(files);
  }

  isAt(files: Files, path: string): Steps<boolean> {
    const isSure = mayAskAddon(files) && directoryCalls().isAt(this.fd, path);
    return isSure ? done(true) : this.compareWith(files, path);
  }

  /**
   * The last close of a removed directory frees its block, which can take longer than all the rest
   * of a lock. So a thread does that, except where an open directory keeps its name, or where the
   * caller's next line may unmount the disk.
   */
  close(files: Files): Steps<void> {
    const close = (): Steps<void> => files.attempt([], 'close', this.fd);
    if (!mayAskAddon(files) || (files.deadline.sync && !isLooping())) return close();
    // Node must close what it has opened, or a Worker would close that number again as it ends.
    directoryCalls().closeAside(this.fd, close);
    return DONE;
  }

  private *compareWith(files: Files, path: string): Steps<boolean> {
    return isSameFile(yield* files.look(path), yield* this.stats(files));
  }
}
