// Writing to the side file, which the kernel lock has open only for reading.
import { fsync, type BigIntStats } from 'node:fs';
import {
  clearTimeout,
  DONE,
  setTimeout,
  UPDATE_PLAIN_FILE,
  type Files,
  type Steps,
} from '../../system';
import { noteOn } from './owner';

/** A hold that lasts this long has its note flushed, so that it outlives a power cut. */
const FLUSH_AFTER_MS = 100;
/** Its maker opens a side file to other users within this, however busy the machine. */
const SHARED_WITHIN_MS = 5000;
const NOTE_WIDTH = 96;
const NOT_OURS = ['EACCES', 'EPERM', 'ENOENT'];

export class SideFile {
  private fd: number | undefined;
  private flush: NodeJS.Timeout | undefined;

  constructor(readonly path: string) {}

  /** Says that the directory is a kernlock holder's. */
  *note(files: Files, directory: BigIntStats): Steps<void> {
    const fd = yield* this.open(files);
    if (fd === undefined) return;
    yield* files.overwrite(fd, `${noteOn(directory).padEnd(NOTE_WIDTH)}\n`);
    if (!files.volume.isLocal) yield* files.attempt([], 'fsync', fd);
  }

  /** Any user can see a directory, whatever the umask. To wait for us they must read this file. */
  *share(files: Files): Steps<void> {
    const fd = yield* this.open(files);
    if (fd !== undefined) yield* files.attempt([], 'fchmod', fd, 0o644);
  }

  /**
   * For a side file that could not be opened. Under a strict umask each is private for its first
   * moment, and that only means that its maker is taking the lock. `refusal` is thrown otherwise.
   */
  *isBeingMade(files: Files, refusal: unknown): Steps<boolean> {
    try {
      // Only making one tells a folder that is closed to us from a file that has just gone.
      this.fd = yield* files.attempt(['EEXIST'], 'open', this.path, 'wx');
      if (this.fd !== undefined) {
        yield* this.share(files);
        yield* this.close(files);
        return false;
      }
      const found = yield* files.look(this.path);
      if (!found || Math.abs(Date.now() - Number(found.ctimeMs)) < SHARED_WITHIN_MS) return true;
    } catch {
      // The refusal says it better.
    }
    throw refusal;
  }

  flushSoon(): void {
    const { fd } = this;
    if (fd !== undefined)
      this.flush = setTimeout(() => fsync(fd, () => {}), FLUSH_AFTER_MS).unref();
  }

  close(files: Files): Steps<void> {
    if (this.fd === undefined) return DONE;
    clearTimeout(this.flush);
    return files.attempt([], 'close', this.fd);
  }

  /** Another user's side file can't take our note. A crash then falls to old code's rule. */
  private *open(files: Files): Steps<number | undefined> {
    return (this.fd ??= yield* files.attempt(NOT_OURS, 'open', this.path, UPDATE_PLAIN_FILE));
  }

  /** For one that stays. An SMB client may give the next directory the facts that a note names. */
  *empty(files: Files): Steps<void> {
    const fd = yield* files.attempt([], 'open', this.path, UPDATE_PLAIN_FILE);
    if (fd === undefined) return;
    const stats = yield* files.attempt([], 'fstat', fd, { bigint: true });
    if (stats?.nlink === 1n) yield* files.attempt([], 'ftruncate', fd);
    yield* files.attempt([], 'close', fd);
  }
}
