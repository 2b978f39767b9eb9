import { fstatSync, readdirSync, type Stats } from 'node:fs';
import type { Hold } from '../acquire';
import { isWindows, native } from '../core';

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

/**
 * What the shell passed beyond the standard streams. Node marks these close-on-exec, like its own,
 * so they are told apart by kind: its own are event queues, and pipes of which it has both ends.
 * Call this before opening anything.
 */
export function inheritedDescriptors(): number[] {
  const open = isWindows ? [] : openDescriptors();
  const isLonePipe = (stats: Stats): boolean =>
    process.platform === 'linux' && open.filter(([, { ino }]) => ino === stats.ino).length === 1;
  const isPassed = (stats: Stats): boolean =>
    stats.isFIFO()
      ? isLonePipe(stats)
      : stats.isFile() || stats.isDirectory() || stats.isCharacterDevice() || stats.isSocket();
  return open.filter(([, stats]) => isPassed(stats)).map(([fd]) => fd);
}

/** Whether a number that the user gave is an open file, and not one of Node's own descriptors. */
export function isPassedDescriptor(fd: number, inherited: number[]): boolean {
  return fd <= 2 || inherited.includes(fd);
}

/** The lock, its guards and its record, for a job to inherit. On Windows it can't. */
export function descriptorsOf({ kernel, record }: Hold): number[] {
  if (isWindows) return [];
  return [...native.descriptors(kernel.id), ...(record?.file ? [record.file.fd] : [])];
}
