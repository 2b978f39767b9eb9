import { Cache, checkPermission, spellings, Volume } from '../system';
import { HoldStreak } from './fairness';
import type { PathLock } from './path-lock';
import { Queue } from './queue';

/** What this thread knows of one spelling of a path. */
export class PathState {
  readonly queue: Queue = new Queue();
  readonly streak: HoldStreak = new HoldStreak();
  readonly spellings: string;
  readonly volume: Volume;
  /** Those that are held, and the one that is being asked for. */
  readonly locks: PathLock[] = [];
  /** The lock that this thread's readers share. */
  readers: PathLock | undefined;

  constructor(path: string) {
    this.spellings = spellings(path);
    this.volume = new Volume(path);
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
