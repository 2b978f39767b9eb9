// The bridge: a kernel lock on a side file, and under it the directory that old code looks for.
import { sep } from 'node:path';
import {
  acquire,
  type Attempt,
  type LegacyBridge,
  type OldHolder,
  type PathLock,
} from '../../lock';
import {
  codeOf,
  Deadline,
  Files,
  isWindows,
  LockError,
  now,
  Opening,
  quote,
  SOON,
  Volume,
  type Steps,
} from '../../system';
import { EmptyDirectory } from './empty-directory';
import type { Kind, LockDirectory } from './lock-directory';
import { isOurs, judgeOldOwner, type Place } from './owner';
import { PidDirectory } from './pid-directory';
import { SideFile } from './side-file';

export { EmptyDirectory, PidDirectory, type LockDirectory, type Place };

const FIRST_POLL_MS = 2;
const SLOWEST_POLL_MS = 100;
const TRAILING_SEPARATORS = isWindows ? /(?<=[^\\])\\+$/ : /(?<=[^/])\/+$/;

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
  readonly hasPidFile: boolean;

  /** `path` is absolute. */
  constructor(
    path: string,
    readonly staleMs: number,
    private readonly kind: Kind,
  ) {
    this.directory = path.endsWith(sep) ? path.replace(TRAILING_SEPARATORS, '') : path;
    this.sideFile = `${this.directory}.kernlock`;
    this.hasPidFile = kind.hasPidFile;
  }

  *take(attempt: Attempt): Steps<LockDirectory | undefined> {
    const { deadline } = attempt;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, SLOWEST_POLL_MS)) {
      let lock: PathLock | null | undefined;
      try {
        lock = yield* attempt.take();
        if (lock && attempt.mustPause) yield SOON;
        if (lock && !attempt.accept(lock)) continue;
      } catch (error) {
        if (deadline.signal?.aborted) yield* this.clearSideFile(attempt);
        if (codeOf(error) !== 'EACCES') throw error;
        const files = new Files(deadline.forCleanUp(), new Volume(this.sideFile));
        if (!(yield* new SideFile(this.sideFile).isBeingMade(files, error))) continue;
      }
      if (lock === null) return undefined;
      const directory = lock && (yield* this.claim(lock, deadline));
      if (directory) return directory;
      if (!(yield* attempt.meetHolder())) return undefined;
      yield deadline.sleep(Math.min(deadline.at, now() + pause));
    }
  }

  /**
   * An aborted call gives back the side file that it has just made, and only a holder may remove
   * that. So it tries once more, on a local disk, where this can't delay the abort. Never fails.
   */
  private *clearSideFile(aborted: Attempt): Steps<void> {
    if (!new Volume(this.sideFile).isLocal) return;
    aborted.leave();
    const deadline = new Deadline(aborted.deadline.name, true);
    const bridge: LegacyBridge = {
      take: (attempt): Steps<undefined> => this.takeAndForgo(attempt),
      findOldHolder: (limit): Steps<OldHolder | undefined> => this.findOldHolder(limit),
    };
    const { file, anchor, alias } = aborted.spec;
    const spec = { file, anchor, alias, shared: false, opening: Opening.MustExist, bridge };
    try {
      yield* acquire(spec, deadline, true);
    } catch {
      // It has gone, or another call of this thread is next and will remove it.
    }
  }

  private *takeAndForgo(attempt: Attempt): Steps<undefined> {
    const lock = yield* attempt.take();
    if (!lock || !attempt.accept(lock)) return;
    yield* this.kind.create(new Files(attempt.deadline, lock.volume), lock, this).forgo();
  }

  /** Unlocks unless it gets the directory, so a waiter that is paused is in nobody's way. */
  private *claim(lock: PathLock, deadline: Deadline): Steps<LockDirectory | undefined> {
    const directory = this.kind.create(new Files(deadline.forCleanUp(), lock.volume), lock, this);
    try {
      if (yield* directory.claim()) return directory;
    } catch (error) {
      yield* directory.release(deadline.sync);
      throw directoryError(error, deadline.name);
    }
    yield* directory.release(deadline.sync);
    return undefined;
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
