// The bridge: a kernel lock on a side file, and under it the directory that old code looks for.
import {
  codeOf,
  isInLocalFolder,
  LockError,
  now,
  quote,
  type Caller,
  type Contender,
  type Holder,
  type Steps,
} from '../core';
import { Disk } from '../disk';
import type { Bridge } from '../options';
import { LockDirectory } from './lock-directory';
import { isOurs, judgeOldOwner } from './owner';

export { LockDirectory } from './lock-directory';

const FIRST_POLL_MS = 2;
const SLOWEST_POLL_MS = 100;

function directoryError(error: unknown, caller: Caller): unknown {
  if (error instanceof LockError) return error;
  const reason = `its directory can't be made or cleared (${quote((error as Error).message)}). Check it, and remove it if no job is running`;
  return Object.assign(new LockError(codeOf(error) ?? 'EIO', caller.path, reason), {
    cause: error,
  });
}

/** Undefined if it stayed busy until the deadline. */
export function* take(contender: Contender, bridge: Bridge): Steps<LockDirectory | undefined> {
  const { caller } = contender;
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, SLOWEST_POLL_MS)) {
    const kernel = yield* contender.take();
    if (!kernel) return undefined;
    const disk = new Disk(caller.steadfast(), kernel.local);
    const directory = new LockDirectory(disk, kernel, bridge);
    try {
      if (yield* directory.claim()) return directory;
    } catch (error) {
      yield* directory.release(caller.sync);
      throw directoryError(error, caller);
    }
    // Nothing is held between looks, so a waiter that is paused is in nobody's way.
    yield* directory.release(caller.sync);
    if (!(yield* contender.meetHolder())) return undefined;
    yield caller.sleep(Math.min(caller.deadline, now() + pause));
  }
}

function describeAge(ms: number): string {
  if (ms < 120_000) return `${Math.max(0, Math.round(ms / 1000))} s`;
  return ms < 48 * 3_600_000
    ? `${Math.round(ms / 60_000)} min`
    : `${Math.round(ms / 86_400_000)} days`;
}

export interface OldHolder {
  holder: Holder;
  /** Names the directory, its age and the way out. */
  description: string;
}

/** Old code's holder, if it has the directory and has not died by its own rule. */
export function* findOldHolder(caller: Caller, bridge: Bridge): Steps<OldHolder | undefined> {
  const disk = new Disk(caller, isInLocalFolder(bridge.directory));
  const found = yield* disk.look(bridge.directory);
  if (!found || (yield* isOurs(disk, bridge, found, true))) return undefined;
  const { pid, ageMs, isDead } = yield* judgeOldOwner(disk, bridge, found);
  if (isDead) return undefined;
  const since = found.mtime.toISOString();
  const wayOut =
    pid === undefined
      ? 'If no old job is running, remove it, or set staleMs (--stale) to clear it by age'
      : `Its pid file names the live process ${pid}; if that is no old job, remove the directory`;
  return {
    holder: pid === undefined ? { since } : { pid, since },
    description: `old code's lock directory ${quote(bridge.directory)} is there, ${describeAge(ageMs)} old. ${wayOut}`,
  };
}
