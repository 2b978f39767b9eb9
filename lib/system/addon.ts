import type { Mode, Operation, Status } from './codes';
import { loadAddon } from './load';
import type { OpenFileCalls } from './open-files';
import type { ProcessCalls } from './processes';

export type Offset = number | bigint;
export type LockId = number;

export interface Identity {
  dev: bigint;
  ino: bigint;
}

/** A byte of a folder. */
export interface GuardByte extends Identity {
  offset: bigint;
}

/** What the bridge needs: see native/legacy/. */
interface DirectoryCalls {
  /** Keeps an open directory fresh. If this thread ends first, and it is at `path`, it is removed. */
  startTending(directory: number, path: string): Status;
  stopTending(directory: number): void;
  /** False also if that can't be told. */
  isAt(directory: number, path: string): boolean;
  /** 0 if that can't be told. */
  modeOf(directory: number): number;
  /** Not on Windows. Keeps a copy of `fd` while `close` runs, and leaves that to a thread to close. */
  closeAside(fd: number, close: () => void): void;
  renameWithoutReplacing(from: string, to: string): Status;
}

/** Linux's ACLs. These run on this thread, so the disk must be local. */
interface UpdateCalls {
  /** Gives its length, 0 if the file has none, or a negated errno. */
  readAccessList(path: string, into: Buffer): number;
  /** An empty one takes the file's away. */
  writeAccessList(fd: number, list: Buffer): Status;
}

/** It checks no arguments. While an operation runs, only `result`, `cancel` and `abandon` may name its lock. */
interface Addon extends DirectoryCalls, OpenFileCalls, ProcessCalls, UpdateCalls {
  /** Who sleeps on each lock, by id. Kept here, since a reload (jest) copies this code but not the addon. */
  sleepers: ({ wake(): void } | undefined)[];
  /** How many waits keep the process alive. */
  keepers: number;

  /** Points a path lock at `paths`; an id of -1 makes a new one. Touches no file. */
  aim(id: LockId, paths: string, opening: number, anchor: number): LockId;
  /** A lock on a duplicate of the descriptor, or a negated errno. A start of -1 means flock. */
  adopt(fd: number, start: Offset, length: Offset): LockId;
  /** Acts at once on a descriptor, unless its volume is not known to be local. */
  runOnDescriptor(fd: number, what: Operation, mode: Mode, start: Offset, length: Offset): Status;
  /** Acts on the calling thread. */
  run(id: LockId, what: Operation, mode: Mode, manner: number): Status;
  /** Acts on one of the addon's threads. With `isAsync`, the listener gets the id once or twice. */
  start(id: LockId, what: Operation, mode: Mode, manner: number, isAsync: boolean): Status;
  result(id: LockId): Status;
  /** Ends early if one of this thread's operations has answered since the last sleep. */
  sleep(milliseconds: number): void;
  /** With `withLastTry`, a wait tries once more before it ends. The listener hears the answer. */
  cancel(id: LockId, withLastTry: boolean): void;
  refuseGrant(id: LockId): void;
  /** Frees the id without waiting. A path lock is released, and a running operation cancelled. */
  abandon(id: LockId): void;
  isLocal(id: LockId): boolean;
  mayUnlink(id: LockId): boolean;
  identity(id: LockId): Identity;
  keys(id: LockId): number[];
  descriptors(id: LockId): number[];
  heldBytes(id: LockId): GuardByte[];
  /** Each one's pid, doubled, and 1 more for a reader. */
  waiters(id: LockId): number[];
  listen(onAnswer: (id: LockId) => void): void;
  keepAlive(alive: boolean): void;
}

let loaded: Addon | undefined;

function load(): Addon {
  const calls = loadAddon() as Addon;
  if (calls.sleepers) return calls;
  calls.sleepers = [];
  calls.keepers = 0;
  calls.listen((id) => calls.sleepers[id]?.wake());
  return calls;
}

/** Loaded at the first call, so that importing kernlock never fails. */
export function addon(): Addon {
  return (loaded ??= load());
}

/** Counts a wait in or out. The process can't end by itself while there is one. */
export function keepAlive(change: 1 | -1): void {
  const calls = addon();
  const wasKept = calls.keepers > 0;
  calls.keepers += change;
  if (wasKept !== calls.keepers > 0) calls.keepAlive(!wasKept);
}

export const directoryCalls: () => DirectoryCalls = addon;
export const updateCalls: () => UpdateCalls = addon;
export const processCalls: () => ProcessCalls = addon;
