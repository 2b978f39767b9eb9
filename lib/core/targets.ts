// What this thread remembers about the paths that it locks.
import { dirname } from 'node:path';
import { systemError } from './errors';
import type { KernelLock } from './kernel-lock';
import { checkPermission, spellings } from './paths';
import { Queue } from './queue';

const MOST_REMEMBERED = 4096;
/** Windows has the highest limit of any system. */
const LONGEST_PATH = 32_767;

export interface Folder {
  /** Once it is known to be on a local disk, its files are locked on the calling thread. */
  local: boolean;
  locks: number;
}

export class Target {
  readonly queue: Queue = new Queue();
  readonly spellings: string;
  /** Whether the path itself, which may be a link, has led to a local disk. */
  local: boolean = false;
  /** The lock that this thread's readers share. */
  readers: KernelLock | undefined;
  /** Since when the file system has owed an answer. */
  askedAt: number | undefined;
  /** When the present run of holds, one right after another, began. */
  runStartedAt: number = -Infinity;
  releasedAt: number = -Infinity;

  constructor(
    readonly path: string,
    readonly folder: Folder,
  ) {
    this.spellings = spellings(path);
  }
}

const targets = new Map<string, Target>();
const folders = new Map<string, Folder>();
let forgetAt = MOST_REMEMBERED;

function forgetIdle(): void {
  for (const [path, target] of targets) if (target.queue.isIdle) targets.delete(path);
  forgetAt = targets.size * 2 + MOST_REMEMBERED;
  if (folders.size < MOST_REMEMBERED) return;
  for (const [path, folder] of folders) if (folder.locks === 0) folders.delete(path);
}

/** `path` is absolute; errors name `given`. */
export function targetFor(path: string, given: string): Target {
  let target = targets.get(path);
  if (target) return target;
  if (path.length > LONGEST_PATH) throw systemError('ENAMETOOLONG', given);
  checkPermission('fs.write', path, given);
  if (targets.size >= forgetAt) forgetIdle();

  targets.set(path, (target = new Target(path, folderOf(path))));
  return target;
}

export function folderOf(path: string): Folder {
  const folderPath = dirname(path);
  let folder = folders.get(folderPath);
  if (!folder) folders.set(folderPath, (folder = { local: false, locks: 0 }));
  return folder;
}

export function isInLocalFolder(path: string): boolean {
  return folders.get(dirname(path))?.local === true;
}
