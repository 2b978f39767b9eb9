// Which files other processes have open.
import { readFileSync, readlinkSync } from 'node:fs';
import { toNamespacedPath } from 'node:path';
import { addon, type Identity } from './addon';
import { Status } from './codes';
import { closeKeptOpen } from './kept-open';

export interface OpenFile extends Identity {
  fd: number;
  /** macOS only. An unlock does not clear `wasLocked`. */
  isWritable?: true;
  wasLocked?: true;
  /** Where it was, if it has been deleted. */
  formerPath?: string;
}

/** native/holders/open_files.h explains them. */
export interface OpenFileCalls {
  /** Of up to 32 paths with NUL between them: one bit for each that exists, lowest first. */
  findExisting(paths: string): number;
  listOpenFiles(pid: number): OpenFile[] | undefined;
  probeOtherOpeners(fd: number): Status;
}

/** Those of up to 32 paths that exist. It runs on this thread, so their disk must be local. */
export function existingPaths(paths: string[]): string[] {
  const found = addon().findExisting(paths.map(toNamespacedPath).join('\0'));
  return found === 0 ? [] : paths.filter((_, index) => found & (1 << index));
}

function procLink(path: string): string | undefined {
  try {
    return readlinkSync(`/proc/${path}`);
  } catch {
    return undefined;
  }
}

let isOwnProc: boolean | undefined;

/** False where /proc is missing, or is another pid namespace's and so numbers processes otherwise. */
export function seesOpenFiles(): boolean {
  if (process.platform !== 'linux') return process.platform === 'darwin';
  return (isOwnProc ??= procLink('self') === String(process.pid));
}

let isFirstNamespace: boolean | undefined;

/** Linux hides other pid namespaces' processes, and their locks, from all but the first. */
export function seesAllProcesses(): boolean {
  return (isFirstNamespace ??= procLink('self/ns/pid') === 'pid:[4026531836]');
}

/** Undefined if the process has ended, or this user may not know. */
export function openFilesOf(pid: number): OpenFile[] | undefined {
  return seesOpenFiles() ? addon().listOpenFiles(pid) : undefined;
}

/** Linux only: the mount that a descriptor is on, and the locks that it has. */
export function descriptorFacts(pid: number | 'self', fd: number): string {
  try {
    return readFileSync(`/proc/${pid}/fdinfo/${fd}`, 'utf8');
  } catch {
    return '';
  }
}

/** Whether no other open file of this inode exists. Only Linux can prove it, to the file's owner. */
export function isOnlyOpener(fd: number): boolean {
  closeKeptOpen();
  return addon().probeOtherOpeners(fd) === Status.Ok;
}
