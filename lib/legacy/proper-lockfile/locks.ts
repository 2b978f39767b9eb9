// proper-lockfile's three operations, with its results, codes and messages.
import { codeOf, Deadline, letLoopTurn, NO_ADDON, now, type Steps } from '../../system';
import { releaseOnSignalsToo } from '../at-exit';
import { CustomFs } from './custom-fs';
import { Entry } from './entry';
import { failure } from './errors';
import { canonical, locate } from './locate';
import { isHeldOnDisk, takeOnDisk } from './on-disk';
import { scheduleOf } from './retries';
import type { CheckOptions, LockOptions, UnlockOptions } from './types';

/** No retry can give a file system locks, or find the native module. */
const CANNOT_LOCK = ['ENOLCK', 'ENOSYS', 'ENOTSUP', 'EOPNOTSUPP', NO_ADDON];

/** On disk a wait for a holder is one sleep in the kernel. Only other failures use the pauses. */
export function* lock(given: string, options: LockOptions, sync: boolean): Steps<Entry> {
  const place = yield* locate(given, options, sync);
  releaseOnSignalsToo();
  const apart = place.isApart ? place.custom : undefined;
  const { pauseAfter, total } = scheduleOf(sync ? 0 : options.retries);
  let deadline = new Deadline(place.directory, sync, total);
  for (let attempt = 0; ; attempt++) {
    const isLast = deadline.timeout === 0;
    try {
      const held = yield* apart ? apart.take(place) : takeOnDisk(place, deadline);
      if (held) return new Entry(place, held, options);
      if (!apart || isLast) break;
    } catch (error) {
      const isFinal = error instanceof TypeError || CANNOT_LOCK.includes(codeOf(error) ?? '');
      if (isLast || isFinal) throw error;
    }
    yield deadline.sleep(Math.min(deadline.at, now() + pauseAfter(attempt)));
    deadline = new Deadline(place.directory, sync, Math.max(0, deadline.at - now()));
  }
  throw Object.assign(failure('ELOCKED', 'Lock file is already being held'), { file: place.file });
}

export function* unlock(file: string, options: UnlockOptions, sync: boolean): Steps<void> {
  const entry = Entry.of(yield* canonical(file, options, sync));
  if (!entry) throw failure('ENOTACQUIRED', 'Lock is not acquired/owned by you');
  yield* entry.release(sync, CustomFs.of(options.fs, sync));
}

export function* check(file: string, options: CheckOptions, sync: boolean): Steps<boolean> {
  const place = yield* locate(file, options, sync);
  // A look may need no I/O, and a program that polls must let its own holder get on.
  const deadline = new Deadline(place.directory, sync);
  yield* letLoopTurn(sync);
  return yield* place.isApart ? place.custom!.isHeld(place) : isHeldOnDisk(deadline, place);
}
