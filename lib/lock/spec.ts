import type { Deadline, GuardedPath, Holder, Steps } from '../system';
import type { Attempt } from './attempt';
import type { PathLock } from './path-lock';

/** Which lock a call wants. How long it may wait is its `Deadline`. */
export interface LockSpec extends GuardedPath {
  readonly shared: boolean;
  /** A sum of `Opening`s. */
  readonly opening?: number;
  readonly label?: string | undefined;
  readonly stopFile?: string | undefined;
  readonly onWait?: ((holders: Holder[]) => void) | undefined;
  readonly bridge?: LegacyBridge | undefined;
  /** Whether to wait for the `kernlock run` that started this process, as flock(1) would. */
  readonly ignoresWrappers?: boolean;
  readonly createFolder?: boolean;
  /** The permissions of a file that has to be made. It needs `Opening.MustExist`. */
  readonly mode?: number | undefined;
  readonly remove?: boolean;
  /** Whether another lock would serve the call too. The caller then looks out for deadlocks. */
  readonly isOneOfMany?: boolean;
}

/** What lib/legacy/ adds to a lock: a directory, for old code to see. */
export interface LegacyBridge {
  /** Undefined if it stayed busy until the deadline. */
  take(attempt: Attempt): Steps<HeldDirectory | undefined>;
  /** Old code's holder, if it has the directory and has not died by its own rule. */
  findOldHolder(deadline: Deadline): Steps<OldHolder | undefined>;
}

export interface HeldDirectory {
  readonly lock: PathLock;
  /** Whether the directory at the path is still the one that this holder made. */
  isIntact(): Steps<boolean>;
  /** Tells old code that another process is the holder now. */
  name(pid: number): Steps<void>;
  /** Removes what this holder made, and unlocks. Safe to repeat, and never fails. */
  release(sync: boolean): Steps<void>;
}

export interface OldHolder {
  holder: Holder;
  /** Names the directory, its age and the way out. */
  description: string;
}
