// KERNLOCK_HELD tells a job which locks its wrappers hold. A daemon keeps that variable after the
// run has ended, so each run also marks a random byte of the lock's folder for as long as it lasts.
import { dirname } from 'node:path';
import {
  Files,
  identityKey,
  isAlive,
  isRangeLocked,
  isWindows,
  lockDescriptor,
  LockError,
  Mode,
  Volume,
  type Deadline,
  type NativeLock,
  type Steps,
} from '../system';

interface Run {
  lock: string;
  shared: boolean;
  pid: number;
  /** `device:inode` of the file, which finds it under any spelling. */
  file: string;
  /** Missing where the folder takes no locks. */
  mark?: number | undefined;
  /** `device:inode` of the folder that has the mark. */
  folder?: string | undefined;
}

function runs(): Run[] {
  try {
    const parsed: unknown = JSON.parse(process.env.KERNLOCK_HELD ?? '[]');
    return (parsed as Run[]).filter((run) => typeof run.lock === 'string');
  } catch {
    return [];
  }
}

function* leaveMark(deadline: Deadline, folder: number | undefined): Steps<number | undefined> {
  // The name guard never uses a byte whose offset is 3 modulo 4. Its release clears the mark too.
  const start = Math.floor(Math.random() * 2 ** 50) * 4 + 3;
  try {
    if (folder === undefined || isWindows) return undefined;
    return (yield* lockDescriptor(deadline, folder, Mode.Shared, { start, length: 1 }))
      ? start
      : undefined;
  } catch {
    return undefined;
  }
}

/** Windows allows a variable no more than 32,767 characters, and Linux four times as many bytes. */
const LONGEST_VALUE = 30_000;

/** The job's KERNLOCK_HELD: what this process was given, and as many of its own locks as fit. */
export function* announceWrapper(
  deadline: Deadline,
  held: { lock: NativeLock; file: string; shared: boolean }[],
): Steps<string> {
  const entries = runs().map((run) => JSON.stringify(run));
  let length = entries.join().length;
  for (const { lock, file, shared } of held) {
    const mark = yield* leaveMark(deadline, lock.descriptors()[1]);
    const folder = yield* identityOf(new Files(deadline, lock.volume), dirname(file));
    const identity = identityKey(lock.identity());
    const run: Run = { lock: file, shared, pid: process.pid, file: identity, mark, folder };
    entries.push(JSON.stringify(run));
    if ((length += entries.at(-1)!.length + 1) > LONGEST_VALUE) break;
  }
  return `[${entries.join()}]`;
}

function* identityOf(files: Files, path: string): Steps<string | undefined> {
  const stats = yield* files.attempt([], 'stat', path, { bigint: true });
  return stats && identityKey(stats);
}

function* isSameLock(files: Files, run: Run, file: string): Steps<boolean> {
  if (run.lock === file || (yield* identityOf(files, file)) === run.file) return true;
  // The file may have been deleted since, and its name is still held.
  const real = (yield* files.attempt([], 'realpath', file)) ?? file;
  return real === (yield* files.attempt([], 'realpath', run.lock));
}

function* isRunning(files: Files, run: Run): Steps<boolean> {
  // The mark is out of sight if the job has replaced the folder.
  const isReplaced = run.folder && run.folder !== (yield* identityOf(files, dirname(run.lock)));
  if (run.mark === undefined || isReplaced) return isAlive(run.pid);
  const folder = yield* files.attempt([], 'open', dirname(run.lock), 'r');
  if (folder === undefined) return false;
  try {
    const mark = { start: Number(run.mark), length: 1 };
    return (yield* isRangeLocked(files.deadline, folder, mark)) === true;
  } finally {
    yield* files.attempt([], 'close', folder);
  }
}

/** Throws EDEADLK if the lock is busy because of a `kernlock run` that waits for this process. */
export function* refuseOwnWrapper(deadline: Deadline, file: string, shared: boolean): Steps<void> {
  const files = new Files(deadline.forCleanUp(), new Volume(file));
  for (const run of runs()) {
    if (run.shared && shared) continue;
    if (!(yield* isSameLock(files, run, file)) || !(yield* isRunning(files, run))) continue;
    throw new LockError(
      'EDEADLK',
      deadline.name,
      'the "kernlock run" that started this job holds it, so the wait could never end. Lock it in one place only. To queue a follow-up, start it in the background with KERNLOCK_HELD unset',
    );
  }
}
