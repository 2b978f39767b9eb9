// What `flock` and `lockf` share: locks with no label, and no heed to KERNLOCK_HELD.
import { acquire, type Hold } from '../lock';
import { Deadline, lockDescriptor, Mode, runSync, type Range } from '../system';
import { toRequest } from '../api/options';
import { reachable } from './launch';

/** Null if it stayed busy. */
export function lockPath(
  file: string,
  timeout: number,
  shared: boolean,
  opening: number,
): Hold | null {
  const { spec, deadline } = toRequest(reachable(file), { timeout, shared }, true);
  return runSync(acquire({ ...spec, opening, ignoresWrappers: true }, deadline, true));
}

/** False if it stayed busy. */
export function lockNumber(fd: number, timeout: number, mode: Mode, range: Range): boolean {
  return runSync(lockDescriptor(new Deadline(`fd ${fd}`, true, timeout), fd, mode, range));
}
