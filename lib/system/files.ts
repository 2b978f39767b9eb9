import fs = require('node:fs');
import type { BigIntStats, Stats } from 'node:fs';
import { dirname } from 'node:path';
import type { Identity } from './addon';
import { now } from './clock';
import type { Deadline } from './deadline';
import { codeOf, systemError } from './errors';
import { done, type Steps } from './steps';
import type { Volume } from './volume';

interface Calls {
  close(fd: number): void;
  fchmod(fd: number, mode: number): void;
  fchown(fd: number, uid: number, gid: number): void;
  fstat(fd: number, options: { bigint: true }): BigIntStats;
  fsync(fd: number): void;
  ftruncate(fd: number): void;
  link(from: string, to: string): void;
  lstat(path: string, options: { bigint: true; throwIfNoEntry: false }): BigIntStats | undefined;
  mkdir(path: string, mode?: number | { recursive: true }): void;
  open(path: string, flags: number | string, mode?: number): number;
  read(fd: number, into: Buffer, offset: number, length: number, position: number): number;
  readdir(path: string): string[];
  readFile(fd: number): Buffer;
  readlink(path: string): string;
  realpath(path: string): string;
  rename(from: string, to: string): void;
  rmdir(path: string): void;
  stat(path: string, options?: { bigint: true }): Stats | BigIntStats;
  unlink(path: string): void;
  utimes(path: string, accessed: Date, modified: Date): void;
  write(fd: number, from: Buffer, offset: number, length: number, position: number): number;
  writeFile(fd: number, from: Uint8Array): void;
}

type AnyCall = (...args: unknown[]) => unknown;

const SYNC_NAMES = {} as Record<keyof Calls, `${keyof Calls}Sync`>;

/** Throws the error again, unless `codes` has its code or is empty. */
function excuse(codes: string[] | undefined, error: unknown): undefined {
  if (codes?.length === 0 || codes?.includes(codeOf(error) ?? '')) return undefined;
  throw error;
}

/** Windows lacks the last two, and they count as 0. */
export const READ_PLAIN_FILE: number =
  fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK;
export const UPDATE_PLAIN_FILE: number = READ_PLAIN_FILE | fs.constants.O_RDWR;

/** Node's fs for the files around a lock. It stays off the event loop unless the disk is local. */
export class Files {
  constructor(
    readonly deadline: Deadline,
    readonly volume: Volume,
    /** Stands in for Node's own, as with the drop-in's `fs` option. */
    private readonly methods: typeof fs = fs,
  ) {}

  call<Name extends keyof Calls>(
    name: Name,
    ...args: Parameters<Calls[Name]>
  ): Steps<ReturnType<Calls[Name]>> {
    return this.run(undefined, name, args) as Steps<ReturnType<Calls[Name]>>;
  }

  /** The same, but undefined in place of one of these errors, or of any if none is listed. */
  attempt<Name extends keyof Calls>(
    codes: string[],
    name: Name,
    ...args: Parameters<Calls[Name]>
  ): Steps<ReturnType<Calls[Name]> | undefined> {
    return this.run(codes, name, args) as Steps<ReturnType<Calls[Name]> | undefined>;
  }

  /** What has this name, links not followed. */
  look(path: string): Steps<BigIntStats | undefined> {
    return this.attempt(['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'], 'lstat', path, {
      bigint: true,
      throwIfNoEntry: false,
    });
  }

  /** Undefined if there is none, or if it is not UTF-8: Node would garble it into another path. */
  *realPath(path: string): Steps<string | undefined> {
    const real = yield* this.attempt([], 'realpath', path);
    return real?.includes('\ufffd') && !(yield* this.look(real)) ? undefined : real;
  }

  /**
   * Linux's SMB client goes on calling a name missing for a second after another machine has made
   * it, unless it is asked to make the name itself. A link to a folder asks that, and always fails.
   */
  *refresh(path: string): Steps<void> {
    if (process.platform !== 'linux' || this.volume.isLocal) return;
    yield* this.attempt([], 'link', dirname(path), path);
  }

  /** False if the name is taken. */
  *makeDirectory(...args: Parameters<Calls['mkdir']>): Steps<boolean> {
    try {
      yield* this.call('mkdir', ...args);
      return true;
    } catch (error) {
      return excuse(['EEXIST'], error) ?? false;
    }
  }

  /** The start of a file, so that a huge one costs no more than a small one. */
  *head(fd: number, bytes: number): Steps<string> {
    const buffer = Buffer.allocUnsafe(bytes);
    const length = yield* this.call('read', fd, buffer, 0, bytes, 0);
    // Windows PowerShell's `$PID > pid` writes UTF-16.
    const isWide = length >= 2 && buffer.readUInt16LE() === 0xfeff;
    return buffer.toString(isWide ? 'utf16le' : 'utf8', 0, length);
  }

  /** Writes over the start of a file. As bytes, since Deno appends a string whatever the position. */
  overwrite(fd: number, text: string): Steps<number> {
    const bytes = Buffer.from(text);
    return this.call('write', fd, bytes, 0, bytes.length, 0);
  }

  // Looked up at each call, since programs patch fs.
  private invoke(name: keyof Calls, sync: boolean, args: unknown[]): unknown {
    const method = this.methods[sync ? (SYNC_NAMES[name] ??= `${name}Sync`) : name];
    const isNative = name === 'realpath' && this.methods === fs;
    const call = (isNative ? (method as typeof fs.realpath).native : method) as AnyCall;
    return call.apply(this.methods, args);
  }

  private run(excused: string[] | undefined, name: keyof Calls, args: unknown[]): Steps<unknown> {
    if (!this.volume.isLocal && !this.deadline.sync) return this.inPool(excused, name, args);
    try {
      return done(this.invoke(name, true, args));
    } catch (error) {
      return done(excuse(excused, error));
    }
  }

  private *inPool(
    excused: string[] | undefined,
    name: keyof Calls,
    args: unknown[],
  ): Steps<unknown> {
    const { deadline } = this;
    const limit = deadline.answerLimit();
    let answer: { error: Error | null; result: unknown } | undefined;
    let isWanted = true;
    const receive = (error: Error | null, result: unknown): void => {
      answer = { error, result };
      if (isWanted) deadline.wake();
      else if (name === 'open' && !error) fs.close(result as number, () => {});
    };
    try {
      this.invoke(name, false, [...args, receive]);
      while (!answer && !deadline.signal?.aborted && now() < limit) yield deadline.sleep(limit);
      isWanted = false;
      if (answer?.error) throw answer.error;
      if (answer) return answer.result;
      deadline.signal?.throwIfAborted();
      throw systemError('ETIMEDOUT', deadline.name);
    } catch (error) {
      return excuse(excused, error);
    }
  }
}

export function isSameFile(one: BigIntStats | undefined, other: BigIntStats): boolean {
  return one?.ino === other.ino && one.dev === other.dev;
}

/** The same for every name of a file. */
export function identityKey({ dev, ino }: Identity | Stats): string {
  return `${dev}:${ino}`;
}
