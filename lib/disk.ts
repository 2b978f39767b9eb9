import fs = require('node:fs');
import type { BigIntStats } from 'node:fs';
import { codeOf, done, now, systemError, type Caller, type Steps } from './core';

interface Calls {
  close(fd: number): void;
  fchmod(fd: number, mode: number): void;
  fstat(fd: number, options: { bigint: true }): BigIntStats;
  fsync(fd: number): void;
  ftruncate(fd: number): void;
  lstat(path: string, options: { bigint: true; throwIfNoEntry: false }): BigIntStats | undefined;
  mkdir(path: string, mode: number): void;
  open(path: string, flags: number | string): number;
  read(fd: number, into: Buffer, offset: number, length: number, position: number): number;
  realpath(path: string): string;
  rename(from: string, to: string): void;
  rmdir(path: string): void;
  stat(path: string, options: { bigint: true }): BigIntStats;
  unlink(path: string): void;
  write(fd: number, from: Buffer, offset: number, length: number, position: number): number;
}

type AnyCall = (...args: unknown[]) => unknown;

const SYNC_NAMES = {} as Record<keyof Calls, `${keyof Calls}Sync`>;

// Looked up at each call, since programs patch fs.
function nodeCall(name: keyof Calls, sync: boolean): AnyCall {
  const call = fs[sync ? (SYNC_NAMES[name] ??= `${name}Sync`) : name];
  return (name === 'realpath' ? (call as typeof fs.realpath).native : call) as AnyCall;
}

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
export class Disk {
  constructor(
    readonly caller: Caller,
    readonly local: boolean,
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

  private run(excused: string[] | undefined, name: keyof Calls, args: unknown[]): Steps<unknown> {
    if (!this.local && !this.caller.sync) return this.inPool(excused, name, args);
    try {
      return done(nodeCall(name, true)(...args));
    } catch (error) {
      return done(excuse(excused, error));
    }
  }

  private *inPool(
    excused: string[] | undefined,
    name: keyof Calls,
    args: unknown[],
  ): Steps<unknown> {
    try {
      return yield* this.awaitAnswer(name, args);
    } catch (error) {
      return excuse(excused, error);
    }
  }

  private *awaitAnswer(name: keyof Calls, args: unknown[]): Steps<unknown> {
    const { caller } = this;
    const limit = caller.answerLimit();
    let answer: { error: Error | null; result: unknown } | undefined;
    let isWanted = true;
    nodeCall(name, false)(...args, (error: Error | null, result: unknown) => {
      answer = { error, result };
      if (isWanted) caller.wake();
      else if (name === 'open' && !error) fs.close(result as number, () => {});
    });
    while (!answer && !caller.signal?.aborted && now() < limit) yield caller.sleep(limit);
    isWanted = false;
    if (answer?.error) throw answer.error;
    if (answer) return answer.result;
    caller.signal?.throwIfAborted();
    throw systemError('ETIMEDOUT', caller.path);
  }
}

export function isSameFile(one: BigIntStats | undefined, other: BigIntStats): boolean {
  return one?.ino === other.ino && one.dev === other.dev;
}
