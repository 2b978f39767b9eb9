import { Cache, checkPermission, Few, spellings, Volume, withAlias, type Aim } from '../system';
import { HoldStreak } from './fairness';
import { rivalsOf, type OwnLock } from './own-locks';
import type { PathLock } from './path-lock';
import { Queue } from './queue';
import type { LockSpec } from './spec';

/** What this thread knows of one spelling of a path. */
export class PathState {
  readonly queue: Queue = new Queue();
  readonly streak: HoldStreak = new HoldStreak();
  readonly volume: Volume;
  /** Those that are held, and the one that is being asked for. */
  readonly locks: Few<PathLock> = new Few();
  /** The lock that this thread's readers share. */
  readers: PathLock | undefined = undefined;
  private readonly plainAim: Aim;

  constructor(path: string) {
    this.plainAim = { spellings: spellings(path), opening: 0, anchor: 0 };
    this.volume = new Volume(path);
  }

  aimFor(spec: LockSpec): Aim {
    const { opening = 0, anchor = 0, alias } = spec;
    if (opening === 0 && anchor === 0 && alias === undefined) return this.plainAim;
    return { spellings: withAlias(this.plainAim.spellings, spec), opening, anchor };
  }

  get isIdle(): boolean {
    return this.queue.isIdle;
  }
}

const states = new Cache<PathState>();

/** `path` is absolute; errors name `name`. */
export function stateOf(path: string, name: string): PathState {
  const known = states.get(path);
  if (known) return known;
  checkPermission('fs.write', path, name);
  return states.remember(path, new PathState(path));
}

/** Whether a task of this thread holds or awaits the path, by this spelling. */
export function isWantedHere(path: string): boolean {
  const queue = states.get(path)?.queue;
  queue?.dropAborted();
  return queue?.isIdle === false;
}

/** This thread's holds of the path, and those of other spellings that it has been found behind. */
export function heldHere(path: string): OwnLock[] {
  const locks = states.get(path)?.locks.toArray() ?? [];
  return locks.flatMap((lock) => [lock, ...rivalsOf(lock)]).filter(({ isHeld }) => isHeld);
}

/** Makes sure that no call with this signal, which has been aborted, keeps the lock. */
export function forsake(path: string, signal: AbortSignal): void {
  states.get(path)?.locks.forEach((lock) => lock.forsake(signal));
}
