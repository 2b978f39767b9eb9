// Judging who made a lock directory, and whether they live.
import { constants, type BigIntStats } from 'node:fs';
import { sep } from 'node:path';
import {
  codeOf,
  done,
  isAlive,
  isWindows,
  READ_PLAIN_FILE,
  type Files,
  type Steps,
} from '../../system';

/** Where a lock directory is, and old code's rule for a dead one. */
export interface Place {
  readonly directory: string;
  readonly sideFile: string;
  readonly staleMs: number;
  /** Whether old code names the directory's maker in a file there. */
  readonly hasPidFile: boolean;
}

/** In a `\\?\` path on Windows a slash is no separator. join() would fold `..`. */
export function pidFileIn(directory: string): string {
  return `${directory}${sep}pid`;
}

const LARGEST_NOTE = 256;
const LARGEST_PID_FILE = 256;
const NO_PLAIN_FILE = ['EISDIR', 'ESPIPE'];

/**
 * kernlock's directories are made sticky. ext4 reuses an inode number at once and dates files to
 * the clock tick, so without this bit old code's next directory could pass for the last one.
 */
export const STICKY = 0o1000;
export const NOTED_MODE = STICKY | 0o777;

/** What the side file says of the directory that its holder made: see docs/formats.md. */
export function noteOn(stats: BigIntStats): string {
  // Windows gives a new file the birth time of the last with its name.
  const birth = isWindows ? 0n : stats.birthtimeNs;
  const sticky = (Number(stats.mode) & STICKY) !== 0;
  return `{"v":1,"inode":"${stats.ino}","birthNs":"${birth}","sticky":${sticky}}`;
}

/**
 * A sticky directory that only its owner can write to. Nobody else has a use for that mode, so a
 * mkdir with it says whose the directory is in the same step, and needs no note.
 */
export const SIGNED_MODE = STICKY | 0o755;

export function isSigned(mode: number): boolean {
  return (mode & (constants.S_IFMT | STICKY | 0o022)) === (constants.S_IFDIR | STICKY);
}

/** Windows has no sticky bit, so this access time, in 2096, does its work. FAT keeps only the day. */
const STAMP = new Date(4e12);
const STAMP_WITHIN_MS = 2 * 86_400_000;

/** NTFS puts a count of reuses in an id's top 16 bits, and leaves the next 16 zero. */
function mayShareItsId({ ino }: BigIntStats): boolean {
  return ino >> 48n === 0n || ((ino >> 32n) & 0xffffn) !== 0n;
}

/** Sets a directory apart from the next with its id, where nothing in a note can. */
export function stamp(files: Files, directory: string, stats: BigIntStats): Steps<void> {
  if (!isWindows || !mayShareItsId(stats)) return done(undefined);
  return files.attempt([], 'utimes', directory, STAMP, stats.mtime);
}

/** False if a note on an earlier directory could fit this one too. */
function isDistinct(stats: BigIntStats): boolean {
  if (!isWindows) return stats.birthtimeNs > 0n || (Number(stats.mode) & STICKY) !== 0;
  return !mayShareItsId(stats) || Math.abs(Number(stats.atimeMs) - +STAMP) < STAMP_WITHIN_MS;
}

function isNoted(note: string, stats: BigIntStats): boolean {
  return isDistinct(stats) && stats.isDirectory() && note.trim() === noteOn(stats);
}

/** The start of a file that is no link, or nothing if there is none that this user may read. */
function* readStart(files: Files, path: string, bytes: number): Steps<string> {
  const fd = yield* files.attempt(
    ['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM', 'ELOOP'],
    'open',
    path,
    READ_PLAIN_FILE,
  );
  if (fd === undefined) return '';
  try {
    return yield* files.head(fd, bytes);
  } catch (error) {
    // A failed read says nothing of the owner, who may well be alive.
    if (NO_PLAIN_FILE.includes(codeOf(error) ?? '')) return '';
    throw error;
  } finally {
    yield* files.attempt([], 'close', fd);
  }
}

/** Whether the holder of the present side file, or an earlier one, made this directory. */
export function* isOurs(
  files: Files,
  place: Place,
  stats: BigIntStats,
  trustsMode: boolean,
): Steps<boolean> {
  if (isNoted(yield* readStart(files, place.sideFile, LARGEST_NOTE), stats)) return true;
  if (!trustsMode || !isSigned(Number(stats.mode))) return false;
  // A side file that is the younger has replaced the one that the directory's maker may still hold.
  const side = yield* files.look(place.sideFile);
  if (!side || side.birthtimeNs > stats.birthtimeNs) return false;
  const options = { bigint: true, throwIfNoEntry: false } as const;
  return !(yield* files.attempt(
    ['ENOENT', 'EACCES'],
    'lstat',
    pidFileIn(place.directory),
    options,
  ));
}

export interface OldOwner {
  pid: number | undefined;
  ageMs: number;
  isDead: boolean;
}

/** By old code's own rule: a pid that is no live process, or no pid and too great an age. */
export function* judgeOldOwner(files: Files, place: Place, stats: BigIntStats): Steps<OldOwner> {
  const { directory, hasPidFile, staleMs } = place;
  const readPid = (): Steps<string> => readStart(files, pidFileIn(directory), LARGEST_PID_FILE);
  const text = hasPidFile ? yield* readPid() : '';
  const pid = Number(/^\s*\+?(\d+)(?:\s|$)/.exec(text)?.[1]) || undefined;
  const ageMs = Date.now() - Number(stats.mtimeMs);
  let isDead = pid === undefined ? ageMs > staleMs : !isAlive(pid);
  if (isDead) {
    // That process may have ended cleanly just now, and the directory be its successor's.
    const again = yield* files.look(directory);
    isDead = again?.ino === stats.ino && again.ctimeNs === stats.ctimeNs;
    if (isDead && pid) isDead = text === (yield* readPid());
  }
  return { pid, ageMs, isDead };
}
