// The file that `updateFile` reads, and replaces whole. Only the holder of its lock uses this.
import { constants as limits, isUtf8 } from 'node:buffer';
import { constants, type BigIntStats } from 'node:fs';
import { types } from 'node:util';
import { codeOf, Deadline, Files, isWindows, now, Volume, type Steps } from '../system';
import { handedOver, readAccessList, writeAccessList } from './access-list';
import { updateError } from './update-error';

export type Content = string | Uint8Array;

/** Up to this size, a trip to libuv's pool takes longer than a local disk does. */
const SMALL_BYTES = 256 * 1024;
const LARGEST_READ = 2 ** 31 - 1;
const NOT_ALLOWED = ['EPERM', 'EINVAL', 'ENOTSUP', 'ENOSYS'];
/** Windows won't replace a file that a reader or a virus scanner has open. */
const IS_OPEN_ELSEWHERE = isWindows ? ['EPERM', 'EACCES', 'EBUSY'] : [];
const READERS_LEAVE_WITHIN_MS = 5000;

export function refuseUnlessFile(stats: BigIntStats | undefined, name: string): void {
  if (!stats || stats.isFile()) return;
  const code = stats.isDirectory() ? 'EISDIR' : stats.isSymbolicLink() ? 'ELOOP' : 'EINVAL';
  throw updateError(code, name, 'it does not lead to a regular file. Check the path');
}

/** Who may use a file. */
interface Access {
  readonly stats: BigIntStats;
  readonly list: Buffer | undefined;
}

export class DataFile {
  private readonly quick: Files;
  /** Keeps an async call off the event loop, whatever the disk. */
  private readonly slow: Files;
  /** One name serves under the lock, so the next call clears what a killed one has left. */
  private readonly draft: string;
  /** As it was when the file was read. */
  private access: Access | undefined;
  private content: Content | undefined;

  constructor(
    private readonly path: string,
    private readonly name: string,
    private readonly isText: boolean,
    private readonly newMode: number | undefined,
    sync: boolean,
  ) {
    // A write that was given up on could land after the lock has passed to another.
    const deadline = new Deadline(name, sync, Infinity);
    this.draft = `${path}.kernlock-draft`;
    this.quick = new Files(deadline, new Volume(path));
    this.slow = new Files(deadline, new Volume());
  }

  *read(): Steps<Content | undefined> {
    yield* this.explained(this.clearDraft());
    const bytes = yield* this.explained(this.readBytes());
    return (this.content = bytes && this.isText ? this.decode(bytes) : bytes);
  }

  /** Gives what now stands. */
  *save(content: unknown): Steps<Content | undefined> {
    // `fn` may have changed the bytes that it was given.
    if (content === undefined) return this.isText ? this.content : yield* this.read();
    yield* this.explained(this.replace(this.encode(content)));
    return content as Content;
  }

  private decode(bytes: Buffer): string {
    if (isUtf8(bytes)) return bytes.toString().replace(/^\ufeff/, '');
    const isWide = ['fffe', 'feff'].includes(bytes.toString('hex', 0, 2));
    const reason = `it is ${isWide ? 'UTF-16, ' : ''}not UTF-8 text. Save it as UTF-8, or pass encoding: null`;
    throw updateError('EILSEQ', this.name, reason);
  }

  private encode(content: unknown): Uint8Array {
    const what = "fn's result";
    if (!this.isText && types.isUint8Array(content)) return content;
    // The content stays out of the message, since it may be a secret.
    if (!this.isText || typeof content !== 'string') {
      const takes = this.isText ? 'a string' : 'a Uint8Array';
      const got = content === null ? 'null' : `a value of type ${typeof content}`;
      throw new TypeError(`${what} must be ${takes}, or undefined to save nothing; got ${got}`);
    }
    if (/\p{Surrogate}/u.test(content)) {
      throw new TypeError(`${what} has half of a surrogate pair, which UTF-8 can't store`);
    }
    return Buffer.from(content);
  }

  /** Node's errors for a descriptor name no file. */
  private *explained<Result>(steps: Steps<Result>): Steps<Result> {
    try {
      return yield* steps;
    } catch (error) {
      const { syscall, message } = error as NodeJS.ErrnoException;
      if (!syscall) throw error;
      const reason = `${/^\w+: ([^,]*)/.exec(message)?.[1] ?? 'the system refused'} (${syscall})`;
      throw updateError(codeOf(error) ?? 'EIO', this.name, `${reason}. It is unchanged`, error);
    }
  }

  /** Before `fn`, whose work would be lost to a draft that can't be made. */
  private *clearDraft(): Steps<void> {
    const how = { bigint: true, throwIfNoEntry: false } as const;
    const left = yield* this.quick.attempt(['ENOENT'], 'lstat', this.draft, how);
    if (left) yield* this.slow.attempt(['ENOENT'], 'unlink', this.draft);
  }

  private *readBytes(): Steps<Buffer | undefined> {
    const { quick, slow } = this;
    const flags = constants.O_RDONLY | constants.O_NONBLOCK;
    yield* quick.refresh(this.path);
    const fd = yield* quick.attempt(['ENOENT'], 'open', this.path, flags);
    if (fd === undefined) return undefined;
    try {
      const stats = yield* quick.call('fstat', fd, { bigint: true });
      refuseUnlessFile(stats, this.name);
      this.access = this.accessOf(stats);
      const { size } = stats;
      const most = this.isText ? limits.MAX_STRING_LENGTH : LARGEST_READ;
      if (size > most) throw updateError('EFBIG', this.name, `it has more than ${most} bytes`);
      return yield* (size > SMALL_BYTES ? slow : quick).call('readFile', fd);
    } finally {
      yield* quick.attempt([], 'close', fd);
    }
  }

  private *replace(bytes: Uint8Array): Steps<void> {
    const { quick, slow, draft } = this;
    // Its permissions may have been narrowed while `fn` ran.
    const current = yield* quick.look(this.path);
    const access = current?.isFile() ? this.accessOf(current) : this.access;
    const stats = access?.stats;
    const bulk = bytes.length > SMALL_BYTES || (stats && stats.size > SMALL_BYTES) ? slow : quick;
    const mode = stats ? 0o600 : (this.newMode ?? 0o666);
    let fd = yield* quick.attempt(['EEXIST'], 'open', draft, 'wx', mode);
    // An NFS client may have cached that there was none.
    if (fd === undefined) {
      yield* slow.call('unlink', draft);
      fd = yield* quick.call('open', draft, 'wx', mode);
    }
    try {
      try {
        yield* bulk.call('writeFile', fd, bytes);
        const exact = access ? yield* this.keepAccess(fd, access) : this.newMode;
        if (exact !== undefined) yield* quick.attempt(NOT_ALLOWED, 'fchmod', fd, exact);
        yield* slow.call('fsync', fd);
      } finally {
        yield* quick.call('close', fd);
      }
      yield* this.publish(bulk, draft);
    } catch (error) {
      yield* quick.attempt([], 'unlink', draft);
      throw error;
    }
  }

  private *publish(files: Files, draft: string): Steps<void> {
    for (const end = now() + READERS_LEAVE_WITHIN_MS; ; yield files.deadline.sleep(now() + 1)) {
      try {
        return yield* files.call('rename', draft, this.path);
      } catch (error) {
        if (!IS_OPEN_ELSEWHERE.includes(codeOf(error) ?? '') || now() >= end) throw error;
      }
    }
  }

  /** Gives the mode that the draft still needs. A group that takes the old one's place gains nothing. */
  private *keepAccess(fd: number, { stats, list }: Access): Steps<number | undefined> {
    const owners = yield* this.keepOwner(fd, stats);
    const isSameGroup = owners.gid === stats.gid;
    const isSameOwner = isSameGroup && owners.uid === stats.uid;
    const passesOnList = list?.length && !isSameOwner;
    if (list) writeAccessList(fd, passesOnList ? handedOver(list, stats, owners) : list, this.name);
    if (passesOnList) return undefined;
    const bits = Number(stats.mode) & (isSameOwner ? 0o7777 : 0o777);
    return isSameGroup ? bits : bits & (0o707 | ((bits & 0o007) << 3));
  }

  /** Gives the draft's facts, with as much of the old ownership as the system allows. */
  private *keepOwner(fd: number, { uid, gid }: BigIntStats): Steps<BigIntStats> {
    const { quick } = this;
    let draft = yield* quick.call('fstat', fd, { bigint: true });
    for (const owner of [Number(uid), -1]) {
      if (draft.gid === gid && draft.uid === uid) break;
      yield* quick.attempt(NOT_ALLOWED, 'fchown', fd, owner, Number(gid));
      draft = yield* quick.call('fstat', fd, { bigint: true });
    }
    return draft;
  }

  private accessOf(stats: BigIntStats): Access {
    const list = this.quick.volume.isLocal ? readAccessList(this.path, this.name) : undefined;
    return { stats, list };
  }
}
