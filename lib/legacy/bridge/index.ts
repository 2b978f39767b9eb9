// The bridge: a kernel lock on a side file, and under it the directory that old code looks for.
import type { Attempt, HeldDirectory, LegacyBridge, OldHolder } from '../../lock';
import {
  codeOf,
  Files,
  LockError,
  now,
  quote,
  Volume,
  type Deadline,
  type Steps,
} from '../../system';
import { EmptyDirectory } from './empty-directory';
import { isOurs, judgeOldOwner, type Place } from './owner';
import { PidDirectory } from './pid-directory';

export { EmptyDirectory, PidDirectory };

const FIRST_POLL_MS = 2;
const SLOWEST_POLL_MS = 100;

function directoryError(cause: unknown, name: string): unknown {
  if (cause instanceof LockError) return cause;
  const reason = `its directory can't be made or cleared (${quote((cause as Error).message)}). Check it, and remove it if no job is running`;
  return Object.assign(new LockError(codeOf(cause) ?? 'EIO', name, reason), { cause });
}

function describeAge(ms: number): string {
  if (ms < 120_000) return `${Math.max(0, Math.round(ms / 1000))} s`;
  return ms < 48 * 3_600_000
    ? `${Math.round(ms / 60_000)} min`
    : `${Math.round(ms / 86_400_000)} days`;
}

export class Bridge implements LegacyBridge, Place {
  readonly directory: string;
  readonly sideFile: string;
  readonly pidFile: string | undefined;

  /** `path` is absolute. */
  constructor(
    path: string,
    readonly staleMs: number,
    private readonly Directory: typeof PidDirectory | typeof EmptyDirectory,
  ) {
    this.directory = path.endsWith('/') ? path.replace(/(?<=[^/])\/+$/, '') : path;
    this.sideFile = `${this.directory}.kernlock`;
    this.pidFile = Directory.pidFile;
  }

  *take(attempt: Attempt): Steps<HeldDirectory | undefined> {
    const { deadline } = attempt;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, SLOWEST_POLL_MS)) {
      const lock = yield* attempt.take();
      if (!lock) return undefined;
      const directory = new this.Directory(
        new Files(deadline.forCleanUp(), lock.volume),
        lock,
        this,
      );
      try {
        if (yield* directory.claim()) return directory;
      } catch (error) {
        yield* directory.release(deadline.sync);
        throw directoryError(error, deadline.name);
      }
      // Nothing is held between looks, so a waiter that is paused is in nobody's way.
      yield* directory.release(deadline.sync);
      if (!(yield* attempt.meetHolder())) return undefined;
      yield deadline.sleep(Math.min(deadline.at, now() + pause));
    }
  }

  *findOldHolder(deadline: Deadline): Steps<OldHolder | undefined> {
    const files = new Files(deadline, new Volume(this.directory));
    const found = yield* files.look(this.directory);
    if (!found || (yield* isOurs(files, this, found, true))) return undefined;
    const { pid, ageMs, isDead } = yield* judgeOldOwner(files, this, found);
    if (isDead) return undefined;
    const since = found.mtime.toISOString();
    const wayOut =
      pid === undefined
        ? 'If no old job is running, remove it, or set staleMs (--stale) to clear it by age'
        : `Its pid file names the live process ${pid}; if that is no old job, remove the directory`;
    return {
      holder: pid === undefined ? { since } : { pid, since },
      description: `old code's lock directory ${quote(this.directory)} is there, ${describeAge(ageMs)} old. ${wayOut}`,
    };
  }
}
