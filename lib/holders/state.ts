import type { Holder } from '../system/errors';

export interface LockState {
  /** `null` where the system can't tell. */
  locked: boolean | null;
  /** Whether only readers have it. */
  shared: boolean;
  holders: Holder[];
  /** The processes that wait for it, if any are known. */
  waiters?: Holder[];
  /** A labelled holder that died with the lock. */
  abandoned?: Holder;
  /** With `slots`: the state of each. `locked` then says that none is free. */
  slots?: LockState[];
}
