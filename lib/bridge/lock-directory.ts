// The directory that old code sees. Only the holder of the side file's kernel lock touches it.
import type { BigIntStats } from 'node:fs';
import {
  Caller,
  codeOf,
  errnoName,
  isWindows,
  LockError,
  native,
  Status,
  statusError,
  type KernelLock,
  type Steps,
} from '../core';
import { Disk, isSameFile } from '../disk';
import { sideFileOf, type Bridge } from '../options';
import { releasedAtExit } from './at-exit';
import { clearDraft, makeDirectory, removeDirectory, writePid } from './files';
import { isOurs, isSigned, judgeOldOwner, NOTED_MODE, SIGNED_MODE, STICKY } from './owner';
import { SideFile } from './side-file';

/** A directory that goes stale sooner than this is cleared by age after a reboot, noted or not. */
const REBOOT_MS = 60_000;
/** Other systems, and Deno, drop the sticky bit. */
const MKDIR_KEEPS_MODE = process.platform === 'linux' && !process.versions.deno;
const NOT_EMPTY = ['ENOTEMPTY', 'EEXIST'];

export class LockDirectory {
  private readonly path: string;
  private readonly side: SideFile;
  /** Where the directory is built, so that it appears whole and already noted. */
  private readonly draft: string;
  /** An empty directory is whole at once, so its mode can sign it and it needs no draft. */
  private readonly signs: boolean;
  /** Kept open, so that its inode number can't go to another directory. */
  private own: { fd: number; stats: BigIntStats } | undefined;
  /** Whether a directory stands that only the note shows to be ours, so the side file must stay. */
  private keepsNote: boolean = false;
  private isReleased: boolean = false;

  constructor(
    private disk: Disk,
    readonly kernel: KernelLock,
    private readonly bridge: Bridge,
  ) {
    this.path = bridge.directory;
    this.side = new SideFile(sideFileOf(bridge));
    this.signs = !bridge.hasPidFile && disk.local && MKDIR_KEEPS_MODE;
    this.draft = `${this.side.path}.new`;
  }

  /** False if old code has the directory. */
  *claim(): Steps<boolean> {
    const { disk } = this;
    // A draft costs too much to build on the off chance, and would write over a dead holder's note.
    if (!this.signs || !(yield* this.publish())) {
      const found = yield* disk.look(this.path);
      if (found && !(yield* this.takeOver(found))) return false;
      if (!this.own && !(yield* this.publish())) return false;
    }

    const status = native.keepFresh(this.kernel.id, this.own!.fd);
    if (status !== Status.Ok) throw statusError(status, disk.caller.path);
    if (this.bridge.staleMs > REBOOT_MS) this.side.flushSoon();
    // The drop-in ends its own locks, on fatal signals too.
    if (this.bridge.hasPidFile) releasedAtExit.add(this);
    return true;
  }

  /** Whether the directory at the path is still the one that this holder made. */
  *isIntact(): Steps<boolean> {
    return this.own !== undefined && isSameFile(yield* this.disk.look(this.path), this.own.stats);
  }

  /** Replaces the `pid` file in one step. */
  *name(pid: number): Steps<void> {
    if (!this.bridge.hasPidFile || !(yield* this.isIntact())) return;
    yield* clearDraft(this.disk, this.draft);
    yield* writePid(this.disk, this.draft, pid);
    yield* this.disk.call('rename', this.draft, `${this.path}/pid`);
  }

  /** Removes what this holder made, and unlocks. Safe to repeat, and never fails. */
  *release(sync: boolean): Steps<void> {
    if (this.isReleased) return;
    this.isReleased = true;
    releasedAtExit.delete(this);
    const disk = (this.disk = new Disk(new Caller(this.path, sync), this.disk.local));
    native.keepFresh(this.kernel.id, -1);
    let wasIntact = false;
    try {
      wasIntact = yield* this.isIntact();
      if (wasIntact) {
        this.keepsNote = true;
        yield* this.remove();
      }
    } catch {
      // Someone put a file in it. The note stays, so the next holder knows whose it was.
    }
    if (this.own) yield* disk.attempt([], 'close', this.own.fd);
    yield* this.side.close(disk);

    // If the folder has been replaced, the side file in it may be another holder's, unless an
    // anchor has guarded the name throughout.
    const unlinks =
      !this.keepsNote &&
      (wasIntact || this.kernel.anchor !== 0 || (yield* this.kernel.isCurrent(disk.caller)));
    this.kernel.isUnlinked = unlinks;
    if (unlinks && !isWindows) yield* disk.attempt([], 'unlink', this.side.path);
    yield* this.kernel.release(sync);
    if (unlinks && isWindows) yield* disk.attempt([], 'unlink', this.side.path);
  }

  /** False if its maker lives. */
  private *takeOver(found: BigIntStats): Steps<boolean> {
    const { disk, bridge } = this;
    if (bridge.hasPidFile && !found.isDirectory()) {
      const reason =
        'it is a file, where legacyMkdir needs a directory. Remove it, or drop legacyMkdir';
      throw new LockError('ENOTDIR', disk.caller.path, reason);
    }
    // On a network disk no name guard reaches the other machines, so only a note will do.
    this.keepsNote = yield* isOurs(disk, bridge, found, disk.local);
    if (this.keepsNote) {
      // The drop-in writes no pid file, but it may follow a bridge holder that did.
      if (!bridge.hasPidFile)
        yield* disk.attempt(['ENOENT', 'EACCES'], 'unlink', `${this.path}/pid`);
    } else {
      if (!(yield* judgeOldOwner(disk, bridge, found)).isDead) return false;
      // Once its pid file is gone, only the note would show that it is dead.
      if (bridge.hasPidFile) yield* this.side.note(disk, found);
      this.keepsNote = bridge.hasPidFile;
    }
    try {
      yield* this.remove();
    } catch (error) {
      if (!bridge.hasPidFile || !NOT_EMPTY.includes(codeOf(error) ?? '')) throw error;
      // Other files are never removed, so hold the directory as it is.
      yield* this.adopt(this.path);
      yield* this.name(process.pid);
    }
    return true;
  }

  /** False if old code was quicker. */
  private *publish(): Steps<boolean> {
    const { disk, path } = this;
    // The rename runs on this thread, so it is for local disks. NFS has none that refuses to replace.
    if (disk.local && !this.signs) {
      const status = yield* this.publishDraft();
      if (status === Status.Ok || errnoName(status) === 'EEXIST') return status === Status.Ok;
    }
    if (!(yield* makeDirectory(disk, path, this.signs ? SIGNED_MODE : NOTED_MODE))) return false;
    try {
      yield* this.adopt(path);
    } finally {
      if (!this.own) yield* disk.attempt([], 'rmdir', path);
    }
    yield* this.name(process.pid);
    return true;
  }

  /** Gives the rename's status. */
  private *publishDraft(): Steps<Status> {
    const { disk, draft } = this;
    if (!(yield* makeDirectory(disk, draft, NOTED_MODE))) {
      yield* clearDraft(disk, draft);
      yield* disk.call('mkdir', draft, NOTED_MODE);
    }
    let status = Status.CannotTell;
    try {
      if (this.bridge.hasPidFile) yield* writePid(disk, `${draft}/pid`, process.pid);
      yield* this.adopt(draft);
      status = native.renameWithoutReplacing(draft, this.path);
      return status;
    } finally {
      if (status !== Status.Ok) yield* this.dropDraft();
    }
  }

  /** Makes the directory this holder's own, and notes that. */
  private *adopt(path: string): Steps<void> {
    const { disk } = this;
    const fd = yield* disk.call('open', path, isWindows ? 'r+' : 'r');
    try {
      let stats = yield* disk.call('fstat', fd, { bigint: true });
      const mode = Number(stats.mode) & 0o7777;
      if (this.bridge.hasPidFile && mode & STICKY && mode & 0o022) {
        // The umask lets other users clear the pid file, and the sticky bit would stop them.
        yield* disk.attempt([], 'fchmod', fd, mode & ~STICKY);
        stats = yield* disk.call('fstat', fd, { bigint: true });
      }
      this.own = { fd, stats };
    } finally {
      if (!this.own) yield* disk.attempt([], 'close', fd);
    }
    if (!(this.own.stats.mode & 0o004n)) yield* this.side.share(disk);
    if (!this.signs || !isSigned(this.own.stats)) yield* this.side.note(disk, this.own.stats);
  }

  private *remove(): Steps<void> {
    yield* removeDirectory(this.disk, this.path, this.bridge.hasPidFile);
    this.keepsNote = false;
  }

  private *dropDraft(): Steps<void> {
    if (this.own) yield* this.disk.attempt([], 'close', this.own.fd);
    this.own = undefined;
    yield* clearDraft(this.disk, this.draft);
  }
}
