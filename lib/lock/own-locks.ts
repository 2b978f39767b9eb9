// The path locks that this thread holds or awaits. Behind one of them, a wait in the kernel would
// keep the process alive for ever. Other installed copies' locks are here too.
import { Few, threadWide } from '../system';

/** What a task can wait for, and a body can keep from it. */
export interface Awaitable {
  /** The waits that a body under it was last seen to await. */
  bodyAwaits: Set<Blocked> | undefined;
}

export interface Blocked {
  /** What this thread must let go of before the wait can end. */
  blockers(): Awaitable[];
  /** If any one of several locks will do: the blockers of each. */
  choices?(): Awaitable[][];
}

export interface OwnLock extends Awaitable {
  readonly shared: boolean;
  isHeld: boolean;
  /** Its keys, once they have been needed. */
  keys: number[] | undefined;
  /** To be woken when it ends. */
  awaiters: Set<{ wake(): void }> | undefined;
  readKeys(): number[];
  /** If its call has been aborted and has yet to notice, gets out of the way at once. */
  withdraw(): boolean;
  /** If it sleeps in the kernel, ends that sleep, renews its keys, and has its call look again. */
  interrupt(): void;
}

// Most locks end before anyone looks for them, so their keys are read only then.
const unindexed = threadWide('unindexedLocks', new Few<OwnLock>());
const byKey = threadWide('locksByKey', new Map<number, Set<OwnLock>>());

/** Call it whenever the lock may have opened another file, and while no operation runs on it. */
export function enlist(lock: OwnLock): void {
  unindexed.add(lock);
}

export function delist(lock: OwnLock): void {
  unindexed.delete(lock);
  if (lock.keys) dropKeys(lock, lock.keys);
}

function dropKeys(lock: OwnLock, keys: number[]): void {
  for (const key of keys) {
    const locks = byKey.get(key);
    if (locks?.delete(lock) && locks.size === 0) byKey.delete(key);
  }
  lock.keys = undefined;
}

function index(lock: OwnLock): void {
  delist(lock);
  lock.keys = lock.readKeys();
  for (const key of lock.keys) byKey.set(key, (byKey.get(key) ?? new Set()).add(lock));
}

/** The other locks on the same file or name that can't be held beside this one. */
export function rivalsOf(lock: OwnLock): OwnLock[] {
  unindexed.forEach(index);
  const rivals: OwnLock[] = [];
  for (const key of lock.keys ?? []) {
    for (const other of byKey.get(key)!) {
      if (other !== lock && !(other.shared && lock.shared)) rivals.push(other);
    }
  }
  return rivals;
}
