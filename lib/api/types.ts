/// <reference lib="esnext.disposable" preserve="true" />
import type { Holder } from '../system/errors';

export type { LockState } from '../holders/state';

export type LockPath = string | URL;

/** One path, or up to 1,024 that are locked all or none. */
export type LockTarget = LockPath | readonly LockPath[];

/** The type of `lock.path`, for a call that was given `Path`. */
export type PathOf<Path extends LockTarget> = Path extends LockPath ? LockPath : Path;

export interface WaitOptions {
  /**
   * Milliseconds to wait for a holder. The first try always finishes, so 0 gets a free lock. It
   * never bounds the time that the lock is held.
   * @default Infinity, but 0 for `tryLock`
   */
  timeout?: number | undefined;
  /**
   * Ends the wait, which then rejects with `signal.reason`.
   * @default none
   */
  signal?: AbortSignal | undefined;
}

export interface LegacyMkdirOptions {
  /**
   * Milliseconds after which old code's directory counts as dead, if no `pid` file names its maker.
   * @default Infinity
   */
  staleMs?: number | undefined;
}

export interface InspectOptions {
  /**
   * `path` is a lock directory that older code also makes. Not with `shared`.
   * @default false
   */
  legacyMkdir?: boolean | LegacyMkdirOptions | undefined;
  /**
   * Admits this many holders, up to 1,024, each with its own `lock.slot`.
   * @default 1
   */
  slots?: number | undefined;
}

export interface LockOptions extends WaitOptions, InspectOptions {
  /**
   * Many readers or one writer.
   * @default false
   */
  shared?: boolean | undefined;
  /**
   * Leaves a record of who has the lock, and of who died with it. At most 1,024 characters.
   * @default none
   */
  label?: string | undefined;
  /**
   * Fails with `ESTOPPED` while this file exists. It is checked before the wait and on the grant.
   * @default none
   */
  stopFile?: LockPath | undefined;
  /**
   * Called once, with the holders that are known, if the call has to wait. A throw fails the call.
   * @default none
   */
  onWait?: ((holders: Holder[]) => void) | undefined;
  /**
   * Makes the missing folders of the path, also if they vanish during the wait.
   * @default false
   */
  createFolder?: boolean | undefined;
  /**
   * The exact permissions of a lock file that this call creates, such as `0o600`.
   * @default 0o666, less the umask
   */
  mode?: number | undefined;
  /**
   * The last holder removes the lock file, if it is empty. Not safe beside users of flock(1).
   * @default false
   */
  remove?: boolean | undefined;
}

export interface WithLockOptions extends LockOptions {
  /**
   * A call from the body of another enters under its hold, if both have this option.
   * @default false
   */
  reentrant?: boolean | undefined;
}

export interface UpdateOptions extends Omit<LockOptions, 'shared' | 'slots' | 'legacyMkdir'> {
  /**
   * The exact permissions of a data file that this call creates. One that exists keeps its own.
   * @default 0o666, less the umask
   */
  mode?: number | undefined;
  /**
   * With `null`, `fn` gets and gives bytes.
   * @default 'utf8'
   */
  encoding?: 'utf8' | undefined;
}

export interface UpdateBytesOptions extends Omit<UpdateOptions, 'encoding'> {
  /**
   * `fn` gets a `Buffer`, and gives any `Uint8Array`.
   * @default 'utf8'
   */
  encoding: null;
}

export interface RangeOptions extends WaitOptions {
  /**
   * The first byte.
   * @default 0
   */
  start?: number | bigint | undefined;
  /**
   * How many bytes. 0 reaches past the end of the file.
   * @default 0
   */
  length?: number | bigint | undefined;
}

/** `Buffer`, where Node's types are installed. */
export type NodeBuffer = typeof globalThis extends { Buffer: { alloc(size: number): infer Bytes } }
  ? Bytes
  : Uint8Array;

export type LockMode = 'exclusive' | 'shared' | 'unlock';

/** A file descriptor, or a `FileHandle`. */
export type Descriptor = number | { readonly fd: number };

/** A held lock. It lasts until it is released, or until its process or Worker ends. */
export interface Lock<Released = Promise<void>, Path = LockPath>
  extends AsyncDisposable, Disposable {
  /** As it was passed. */
  readonly path: Path;
  /** With `slots`: which one this holder has, counted from 0. On any other lock, 0. */
  readonly slot: number;
  /** With `label`: the last labelled holder, if it died with the lock. */
  readonly abandoned?: Holder;
  /** Safe to repeat, and never fails. On a local disk the lock is free when this returns. */
  release(): Released;
}

/** A held lock whose `release()` returns nothing. */
export type SyncLock<Path = LockPath> = Lock<void, Path>;
