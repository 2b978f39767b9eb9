import type { LockSpec } from '../../lock';
import type { Steps } from '../../system';
import type { CustomFs } from './custom-fs';

/** Where one of the drop-in's locks is. */
export interface Place {
  /** The canonical path of what is locked. */
  file: string;
  directory: string;
  /** The directory's path before links were resolved, which stays locked if they change. */
  asSpelled: string;
  stale: number;
  custom: CustomFs | undefined;
  /** Whether `custom` is something other than the real disk. */
  isApart: boolean;
  /** Its lock on the real disk, once that has been needed. */
  spec: LockSpec | undefined;
}

export function isFresh(mtime: Date, { stale }: Place): boolean {
  return mtime.getTime() >= Date.now() - stale;
}

export interface Held {
  isIntact(): Steps<boolean>;
  /** Whether the directory is known to be kept fresh, though `isIntact` fails. */
  staysFresh(place: Place): Steps<boolean>;
  /** Unlocks, then throws if the directory could not be removed. `through` is `unlock`'s own `fs`. */
  release(sync: boolean, through?: CustomFs): Steps<void>;
}
