import { constants, fstatSync, lstatSync, readdirSync, type Stats } from 'node:fs';
import type { Hold } from '../lock';
import { isWindows } from '../system';

function openDescriptors(): [number, Stats][] {
  try {
    const numbers = readdirSync('/dev/fd').map(Number);
    return numbers.filter((fd) => fd > 2).flatMap((fd) => statsOf(fd));
  } catch {
    return [];
  }
}

function statsOf(fd: number): [number, Stats][] {
  try {
    return [[fd, fstatSync(fd)]];
  } catch {
    return [];
  }
}

/** On Linux the link to a descriptor has its access mode. */
function accessOf(fd: number): number {
  return lstatSync(`/dev/fd/${fd}`).mode & (constants.S_IRUSR | constants.S_IWUSR);
}

function isPassedPipe({ ino, mode }: Stats, open: [number, Stats][]): boolean {
  // Elsewhere a pipe's ends can't be paired, so all are passed. A kqueue is a pipe with no mode.
  if (process.platform !== 'linux') return (mode & 0o777) !== 0;
  const ends = open.filter(([, other]) => other.ino === ino).map(([fd]) => accessOf(fd));
  return !ends.includes(constants.S_IRUSR) || !ends.includes(constants.S_IWUSR);
}

/**
 * What the shell passed beyond the standard streams. Node marks these close-on-exec, like its own,
 * so they are told apart by kind: its own are event queues, and pipes of which it has both ends.
 * Call this before opening anything.
 */
export function inheritedDescriptors(): number[] {
  const open = isWindows ? [] : openDescriptors();
  const isPassed = (stats: Stats): boolean =>
    stats.isFIFO()
      ? isPassedPipe(stats, open)
      : stats.isFile() || stats.isDirectory() || stats.isCharacterDevice() || stats.isSocket();
  return open.filter(([, stats]) => isPassed(stats)).map(([fd]) => fd);
}

/** Whether a number that the user gave is an open file, and not one of Node's own descriptors. */
export function isPassedDescriptor(fd: number, inherited: number[]): boolean {
  return fd <= 2 || inherited.includes(fd);
}

/** The lock, its guards and its record, for a job to inherit. On Windows it can't. */
export function descriptorsOf({ lock, record }: Hold): number[] {
  if (isWindows) return [];
  return [...lock.descriptors(), ...(record?.file ? [record.file.fd] : [])];
}
