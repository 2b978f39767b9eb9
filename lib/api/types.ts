/// <reference lib="esnext.disposable" preserve="true" />
import type { Holder } from '../system';

export type { LockState } from '../holders';

export type LockPath = string | URL;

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

export type LockMode = 'exclusive' | 'shared' | 'unlock';

/** A file descriptor, or a `FileHandle`. */
export type Descriptor = number | { readonly fd: number };

/** A held lock. It lasts until it is released, or until its process or Worker ends. */
export interface Lock<Released = Promise<void>> extends AsyncDisposable, Disposable {
  /** As it was passed. */
  readonly path: LockPath;
  /** With `label`: the last labelled holder, if it died with the lock. */
  readonly abandoned?: Holder;
  /** Safe to repeat, and never fails. On a local disk the lock is free when this returns. */
  release(): Released;
}

/** A held lock whose `release()` returns nothing. */
export type SyncLock = Lock<void>;
