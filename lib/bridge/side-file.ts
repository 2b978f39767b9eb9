// Writing to the side file, which the kernel lock has open only for reading.
import { fsync, type BigIntStats } from 'node:fs';
import { clearTimeout, setTimeout, type Steps } from '../core';
import { UPDATE_PLAIN_FILE, type Disk } from '../disk';
import { noteOn } from './owner';

/** A hold that lasts this long has its note flushed, so that it outlives a power cut. */
const FLUSH_AFTER_MS = 100;
const NOTE_WIDTH = 96;
const NOT_OURS = ['EACCES', 'EPERM', 'ENOENT'];

export class SideFile {
  private fd: number | undefined;
  private flush: NodeJS.Timeout | undefined;

  constructor(readonly path: string) {}

  /** Says that the directory is a kernlock holder's. */
  *note(disk: Disk, directory: BigIntStats): Steps<void> {
    const fd = yield* this.open(disk);
    if (fd === undefined) return;
    yield* disk.overwrite(fd, `${noteOn(directory).padEnd(NOTE_WIDTH)}\n`);
    if (!disk.local) yield* disk.attempt([], 'fsync', fd);
  }

  /** Any user can see a directory, whatever the umask. To wait for us they must read this file. */
  *share(disk: Disk): Steps<void> {
    const fd = yield* this.open(disk);
    if (fd !== undefined) yield* disk.attempt([], 'fchmod', fd, 0o644);
  }

  flushSoon(): void {
    const { fd } = this;
    if (fd !== undefined)
      this.flush = setTimeout(() => fsync(fd, () => {}), FLUSH_AFTER_MS).unref();
  }

  *close(disk: Disk): Steps<void> {
    clearTimeout(this.flush);
    if (this.fd !== undefined) yield* disk.attempt([], 'close', this.fd);
  }

  /** Another user's side file can't take our note. A crash then falls to old code's rule. */
  private *open(disk: Disk): Steps<number | undefined> {
    return (this.fd ??= yield* disk.attempt(NOT_OURS, 'open', this.path, UPDATE_PLAIN_FILE));
  }
}
