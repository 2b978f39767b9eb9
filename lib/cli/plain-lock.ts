// What `flock` and `lockf` share: locks with no label, and no heed to KERNLOCK_HELD.
import { acquire, type Hold } from '../acquire';
import { Caller, lockDescriptor, Mode, runSync, type Flag, type Range } from '../core';
import { toRequest } from '../options';

/** Null if it stayed busy. */
export function lockPath(file: string, timeout: number, shared: boolean, flags: Flag): Hold | null {
  const request = { ...toRequest(file, { timeout, shared }, 0), flags, ignoresWrappers: true };
  return runSync(acquire(request, true, true));
}

/** False if it stayed busy. */
export function lockNumber(fd: number, timeout: number, mode: Mode, range: Range): boolean {
  return runSync(lockDescriptor(new Caller(`fd ${fd}`, true, timeout), fd, mode, range));
}
