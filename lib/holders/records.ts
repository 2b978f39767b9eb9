// Writing and clearing holder records. No failure here may fail a lock.
import { dirname } from 'node:path';
import {
  Deadline,
  Files,
  isSameFile,
  lockDescriptor,
  Mode,
  UPDATE_PLAIN_FILE,
  type Holder,
  type NativeLock,
  type Steps,
} from '../system';
import { processHere } from './describe';
import {
  findRecords,
  latestHolder,
  LIFE_BYTE,
  RECORD_VERSION,
  recordPaths,
  type FoundRecord,
} from './record-files';

const STICKY = 0o1000;

export class HolderRecord {
  abandoned: Holder | undefined;
  /** Undefined if the record could not be made. */
  file: { path: string; fd: number } | undefined;
  private readonly since: string = new Date().toISOString();
  private length: number = 0;

  constructor(
    private readonly files: Files,
    private readonly label: string,
    private readonly shared: boolean,
  ) {}

  /** Writes the record, or writes it again for the job that has inherited the lock. */
  *name(pid: number): Steps<void> {
    if (!this.file) return;
    const { label, since, shared } = this;
    const wrapperPid = pid === process.pid ? undefined : process.pid;
    const fields = { v: RECORD_VERSION, ...processHere(pid), label, since, shared, wrapperPid };
    const text = `${JSON.stringify(fields).padEnd(this.length)}\n`;
    this.length = text.length - 1;
    yield* this.files.overwrite(this.file.fd, text);
    // Other machines see nothing of a file that stays open until it is flushed.
    if (!this.files.volume.isLocal) yield* this.files.attempt([], 'fsync', this.file.fd);
  }

  *create(paths: string[]): Steps<void> {
    const { files } = this;
    for (const path of paths) {
      // Exclusive creation never follows a link that someone has planted.
      const fd = yield* files.attempt(['EEXIST'], 'open', path, 'wx');
      if (fd === undefined) continue;
      this.file = { path, fd };
      yield* lockDescriptor(files.deadline, fd, Mode.Exclusive, LIFE_BYTE);
      // In a sticky folder another user can't remove a dead record, and must be able to empty it.
      const mode = Number((yield* files.call('stat', dirname(path))).mode);
      if (mode & STICKY) yield* files.attempt([], 'fchmod', fd, mode & 0o666);
      return yield* this.name(process.pid);
    }
  }

  *remove(sync: boolean): Steps<void> {
    if (!this.file) return;
    const { path, fd } = this.file;
    const files = new Files(new Deadline(path, sync), this.files.volume);
    try {
      const own = yield* files.call('fstat', fd, { bigint: true });
      if (isSameFile(yield* files.look(path), own)) yield* files.call('unlink', path);
    } catch {
      // What stays must not pass for a dead holder's.
      yield* files.attempt([], 'ftruncate', fd);
    }
    yield* files.attempt([], 'close', fd);
  }
}

/** False if the file stays, as another user's does. */
function* clear(files: Files, { path, stats }: FoundRecord): Steps<boolean> {
  try {
    // Another reader may have replaced it meanwhile, and ext4 reuses an inode number at once.
    const current = yield* files.look(path);
    const isUnchanged = isSameFile(current, stats) && current?.ctimeNs === stats.ctimeNs;
    if (isUnchanged) yield* files.call('unlink', path);
    return true;
  } catch {
    const fd = yield* files.attempt([], 'open', path, UPDATE_PLAIN_FILE);
    if (fd === undefined) return false;
    const opened = yield* files.attempt([], 'fstat', fd, { bigint: true });
    if (isSameFile(opened, stats) && stats.nlink === 1n) yield* files.attempt([], 'ftruncate', fd);
    yield* files.attempt([], 'close', fd);
    return false;
  }
}

/** Clears dead holders' records and leaves this holder's. Call it with the lock held. */
export function* record(
  deadline: Deadline,
  lock: NativeLock,
  file: string,
  label: string,
  isReader: boolean,
): Steps<HolderRecord> {
  const files = new Files(deadline.forCleanUp(), lock.volume);
  const own = new HolderRecord(files, label, isReader);
  try {
    const paths = yield* recordPaths(files, file);
    const found = yield* findRecords(files, paths);
    // A dying process may let go of the lock a moment before its record, so go by the lock: only
    // a reader can be alive beside a reader. An empty record may be one that is just starting.
    const isFull = found.length === paths.length;
    const mayLive = ({ isLive, shared, holder, stats }: FoundRecord): boolean =>
      isReader && (isLive ? shared || !holder : stats.size === 0n && !isFull);
    const dead = found.filter((other) => !mayLive(other));
    own.abandoned = latestHolder(dead);

    const taken = new Set(found.map(({ path }) => path));
    for (const other of dead) if (yield* clear(files, other)) taken.delete(other.path);
    yield* own.create(paths.filter((path) => !taken.has(path)));
  } catch {
    // The lock stands without its record.
  }
  return own;
}
