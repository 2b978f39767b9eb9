// What this thread remembers about the paths that it locks.
import { dirname } from 'node:path';
import { systemError } from './errors';
import type { KernelLock } from './kernel-lock';
import { checkPermission, spellings } from './paths';
import { Queue } from './queue';
import { Streak } from './streak';

const MOST_REMEMBERED = 4096;
/** Windows has the highest limit of any system. */
const LONGEST_PATH = 32_767;

export class Folder {
  /** Undefined until it has answered. On a local disk, its files are locked on the calling thread. */
  local: boolean | undefined;
  locks: number = 0;

  get isIdle(): boolean {
    return this.locks === 0;
  }
}

export class Target {
  readonly queue: Queue = new Queue();
  readonly streak: Streak = new Streak();
  readonly spellings: string;
  /** Whether the path itself, which may be a link, has led to a local disk. */
  local: boolean = false;
  /** The lock that this thread's readers share. */
  readers: KernelLock | undefined;
  /** Since when the file system has owed an answer. */
  askedAt: number | undefined;

  constructor(
    readonly path: string,
    readonly folder: Folder,
  ) {
    this.spellings = spellings(path);
  }

  get isIdle(): boolean {
    return this.queue.isIdle;
  }
}

/** Forgets the idle entries whenever the map has doubled, so the time stays linear. */
class Memory<Entry extends { isIdle: boolean }> extends Map<string, Entry> {
  private forgetAt: number = MOST_REMEMBERED;

  remember(path: string, entry: Entry): Entry {
    if (this.size >= this.forgetAt) {
      for (const [known, { isIdle }] of this) if (isIdle) this.delete(known);
      this.forgetAt = this.size * 2 + MOST_REMEMBERED;
    }
    this.set(path, entry);
    return entry;
  }
}

const targets = new Memory<Target>();
const folders = new Memory<Folder>();

/** `path` is absolute; errors name `given`. */
export function targetFor(path: string, given: string): Target {
  const known = targets.get(path);
  if (known) return known;
  if (path.length > LONGEST_PATH) throw systemError('ENAMETOOLONG', given);
  checkPermission('fs.write', path, given);
  return targets.remember(path, new Target(path, folderOf(path)));
}

export function folderOf(path: string): Folder {
  const folderPath = dirname(path);
  return folders.get(folderPath) ?? folders.remember(folderPath, new Folder());
}

export function isInLocalFolder(path: string): boolean {
  return folders.get(dirname(path))?.local === true;
}
