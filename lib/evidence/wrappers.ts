// KERNLOCK_HELD tells a job which locks its wrappers hold. A daemon keeps that variable after the
// run has ended, so each run also marks a random byte of the lock's folder for as long as it lasts.
import { dirname } from 'node:path';
import {
  isAlive,
  isInLocalFolder,
  isRangeLocked,
  isWindows,
  lockDescriptor,
  LockError,
  Mode,
  native,
  type Caller,
  type KernelLock,
  type Steps,
} from '../core';
import { Disk } from '../disk';
import type { Request } from '../options';

interface Run {
  lock: string;
  shared: boolean;
  pid: number;
  /** `device:inode` of the file, which finds it under any spelling. */
  file: string;
  /** Missing where the folder takes no locks. */
  mark?: number;
}

function runs(): Run[] {
  try {
    const parsed: unknown = JSON.parse(process.env.KERNLOCK_HELD ?? '[]');
    return (parsed as Run[]).filter((run) => typeof run.lock === 'string');
  } catch {
    return [];
  }
}

function* leaveMark(caller: Caller, folder: number | undefined): Steps<number | undefined> {
  // The name guard never uses a byte whose offset is 3 modulo 4. Its release clears the mark too.
  const start = Math.floor(Math.random() * 2 ** 50) * 4 + 3;
  try {
    if (folder === undefined || isWindows) return undefined;
    return (yield* lockDescriptor(caller, folder, Mode.Shared, { start, length: 1 }))
      ? start
      : undefined;
  } catch {
    return undefined;
  }
}

/** The job's KERNLOCK_HELD: what this process was given, and the lock that it now holds. */
export function* announceWrapper(
  caller: Caller,
  kernel: KernelLock,
  request: Request,
): Steps<string> {
  const { dev, ino } = native.identity(kernel.id);
  const mark = yield* leaveMark(caller, native.descriptors(kernel.id)[1]);
  const { file: lock, shared } = request;
  return JSON.stringify([
    ...runs(),
    { lock, shared, pid: process.pid, file: `${dev}:${ino}`, mark },
  ]);
}

function* identityOf(disk: Disk, path: string): Steps<string | undefined> {
  const stats = yield* disk.attempt([], 'stat', path, { bigint: true });
  return stats && `${stats.dev}:${stats.ino}`;
}

function* isSameLock(disk: Disk, run: Run, file: string): Steps<boolean> {
  if (run.lock === file || (yield* identityOf(disk, file)) === run.file) return true;
  // The file may have been deleted since, and its name is still held.
  const real = (yield* disk.attempt([], 'realpath', file)) ?? file;
  return real === (yield* disk.attempt([], 'realpath', run.lock));
}

function* isRunning(disk: Disk, run: Run): Steps<boolean> {
  if (run.mark === undefined) return isAlive(run.pid);
  const folder = yield* disk.attempt([], 'open', dirname(run.lock), 'r');
  if (folder === undefined) return false;
  try {
    return yield* isRangeLocked(disk.caller, folder, { start: Number(run.mark), length: 1 });
  } finally {
    yield* disk.attempt([], 'close', folder);
  }
}

/** Throws EDEADLK if the lock is busy because of a `kernlock run` that waits for this process. */
export function* refuseOwnWrapper(caller: Caller, request: Request): Steps<void> {
  const disk = new Disk(caller.steadfast(), isInLocalFolder(request.file));
  for (const run of runs()) {
    if (run.shared && request.shared) continue;
    if (!(yield* isSameLock(disk, run, request.file)) || !(yield* isRunning(disk, run))) continue;
    throw new LockError(
      'EDEADLK',
      caller.path,
      'the "kernlock run" that started this job holds it, so the wait could never end. Lock it in one place only',
    );
  }
}
