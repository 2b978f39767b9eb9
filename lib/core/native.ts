import type { Action, Flag, Mode, Status } from './codes';
import { loadAddon } from './load';

export type Offset = number | bigint;
export type LockId = number;

export interface Identity {
  dev: bigint;
  ino: bigint;
}

/** It checks no arguments. While an order runs, only `result`, `cancel` and `abandon` may name its lock. */
interface Native {
  /** Kept here by orders.ts, since a reload (jest, a dev server) copies this code but not the addon. */
  sleepers?: unknown;

  /** Points a path lock at `paths`; an id of -1 makes a new one. Touches no file. */
  aim(id: LockId, paths: string, flags: Flag, anchor: number): LockId;
  /** A lock on a duplicate of the descriptor, or a negated errno. A start of -1 means flock. */
  adopt(descriptor: number, start: Offset, length: Offset): LockId;
  /** Acts at once on a descriptor, unless its volume is not known to be local. */
  runOnDescriptor(fd: number, action: Action, mode: Mode, start: Offset, length: Offset): Status;
  /** Acts on the calling thread. */
  run(id: LockId, action: Action, mode: Mode): Status;
  /** Acts on one of the addon's threads. Unless `ticket` is 0, the listener gets it once or twice. */
  start(id: LockId, action: Action, mode: Mode, ticket: number): Status;
  /** The started order's status. It can sleep for it: -1 is without limit. */
  result(id: LockId, milliseconds: number): Status;
  /** With `withLastTry`, a wait tries once more before it ends. */
  cancel(id: LockId, withLastTry: boolean): void;
  /** Frees the id. A path lock is released, and a running order is cancelled and undone. */
  abandon(id: LockId): void;
  /** Which of this thread's path locks stands in this one's way, or -1. */
  blocker(id: LockId, orAwaits: boolean): LockId;
  isLocal(id: LockId): boolean;
  identity(id: LockId): Identity;
  /** A path lock's file, then its guards' directories. Not descriptors on Windows. */
  descriptors(id: LockId): number[];
  listen(onDone: (ticket: number) => void): void;
  keepAlive(alive: boolean): void;

  /** Refreshes a directory's mtime for as long as the lock lasts, or until called with -1. */
  keepFresh(id: LockId, directory: number): Status;
  renameWithoutReplacing(from: string, to: string): Status;

  // These are explained in native/os.h.
  keepDescendants(keep: boolean): Status;
  keptDescendants(): number[];
  reapOrphans(own: Int32Array): void;
  processGroup(pid: number): number;
  /** `words` are joined by NUL. */
  execute(words: string, descriptors: Int32Array): Status;
}

export const native: Native = loadAddon() as Native;
export const isWindows: boolean = process.platform === 'win32';
