// proper-lockfile's three operations, with its results, codes and messages.
import {
  codeOf,
  Deadline,
  Few,
  Files,
  letLoopTurn,
  NO_ADDON,
  now,
  runAsync,
  setTimeout,
  Volume,
  type Steps,
} from '../../system';
import { releaseOnSignalsToo } from '../at-exit';
import { CustomFs } from './custom-fs';
import { failure } from './errors';
import { canonical, locate } from './locate';
import { isHeldOnDisk, takeOnDisk } from './on-disk';
import type { Held, Place } from './place';
import { scheduleOf } from './retries';
import type { CheckOptions, LockOptions, UnlockOptions } from './types';

const WATCH_TICK_MS = 100;
/** No retry can give a file system locks, or find the native module. */
const CANNOT_LOCK = ['ENOLCK', 'ENOSYS', 'ENOTSUP', 'EOPNOTSUPP', NO_ADDON];

export interface Entry {
  file: string;
  held: Held;
  /** When the directory is next looked at, and how. */
  checkAt: number;
  check(): void;
  /** When it was last seen to be fresh. */
  freshAt: number;
  isReleased: boolean;
}

/** The latest entry for each file. One file has several if `lockfilePath` or `fs` differ. */
const entries = new Map<string, Entry>();
const unreleased = new Few<Entry>();
let isTicking = false;

/** On disk a wait for a holder is one sleep in the kernel. Only other failures use the pauses. */
function* takeWithRetries(
  place: Place,
  retries: LockOptions['retries'],
  sync: boolean,
): Steps<Held | null> {
  const apart = place.isApart ? place.custom : undefined;
  const { pauseAfter, total } = scheduleOf(retries);
  const deadline = new Deadline(place.directory, sync, total);
  for (let attempt = 0; ; attempt++) {
    const timeLeft = Math.max(0, deadline.at - now());
    try {
      const held = yield* apart ? apart.take(place) : takeOnDisk(place, timeLeft, sync);
      if (held || !apart || timeLeft === 0) return held;
    } catch (error) {
      const isFinal = error instanceof TypeError || CANNOT_LOCK.includes(codeOf(error) ?? '');
      if (timeLeft === 0 || isFinal) throw error;
    }
    yield deadline.sleep(Math.min(deadline.at, now() + pauseAfter(attempt)));
  }
}

function end(entry: Entry, sync: boolean, through?: CustomFs): Steps<void> {
  entry.isReleased = true;
  unreleased.delete(entry);
  if (entries.get(entry.file) === entry) entries.delete(entry.file);
  return entry.held.release(sync, through);
}

/** Why a directory is no longer its holder's: it can't be found, or it is another's. */
function* compromise({ directory, custom }: Place): Steps<Error> {
  const files = custom?.for(false).files ?? new Files(new Deadline(directory, false), new Volume());
  try {
    yield* files.call('stat', directory);
  } catch (error) {
    return Object.assign(error as Error, { code: 'ECOMPROMISED' });
  }
  const message = 'Unable to update lock within the stale threshold';
  return Object.assign(failure('ECOMPROMISED', message), { path: directory });
}

/** The error that tells a holder of its loss, if old code has its directory or may now take it. */
async function lossOf(entry: Entry, place: Place): Promise<Error | undefined> {
  try {
    if (!(await runAsync(entry.held.isIntact()))) return await runAsync(compromise(place));
  } catch (error) {
    if (now() - entry.freshAt <= place.stale) return undefined;
    if (!(await runAsync(entry.held.staysFresh(place)))) {
      return Object.assign(error as Error, { code: 'ECOMPROMISED' });
    }
  }
  entry.freshAt = now();
  return undefined;
}

async function checkOn(entry: Entry, place: Place, options: LockOptions): Promise<void> {
  const error = await lossOf(entry, place);
  if (!error || entry.isReleased) return;
  try {
    await runAsync(end(entry, false));
  } catch {
    // It is unlocked all the same, and the holder must hear of that.
  }
  // Outside the promise, so that a throw is an uncaught exception.
  process.nextTick(() => {
    if (!options.onCompromised) throw error;
    options.onCompromised(error);
  });
}

// One timer for all entries: making one for each would cost more than most holds.
function keepTicking(): void {
  isTicking = !unreleased.isEmpty;
  if (isTicking) setTimeout(keepTicking, WATCH_TICK_MS).unref();
  const time = now();
  unreleased.forEach((entry) => time >= entry.checkAt && entry.check());
}

export function* lock(given: string, options: LockOptions, sync: boolean): Steps<Entry> {
  const place = yield* locate(given, options, sync);
  const { file, stale } = place;
  releaseOnSignalsToo();
  const held = yield* takeWithRetries(place, sync ? 0 : options.retries, sync);
  if (!held) throw Object.assign(failure('ELOCKED', 'Lock file is already being held'), { file });

  const update = Math.max(Math.min(options.update ?? Infinity, stale / 2) || 0, 1000);
  const check = (): void => {
    const next = now() + update;
    entry.checkAt = Infinity; // A slow check must not be overtaken by the next.
    void checkOn(entry, place, options).then(() => (entry.checkAt = next));
  };
  const freshAt = now();
  const entry: Entry = { file, held, checkAt: freshAt + update, check, freshAt, isReleased: false };
  entries.set(file, entry);
  unreleased.add(entry);
  if (!isTicking) keepTicking();
  return entry;
}

export function* release(entry: Entry, sync: boolean): Steps<void> {
  if (entry.isReleased) throw failure('ERELEASED', 'Lock is already released');
  yield* end(entry, sync);
}

export function* unlock(file: string, options: UnlockOptions, sync: boolean): Steps<void> {
  const entry = entries.get(yield* canonical(file, options, sync));
  if (!entry) throw failure('ENOTACQUIRED', 'Lock is not acquired/owned by you');
  yield* end(entry, sync, CustomFs.of(options.fs, sync));
}

export function* check(file: string, options: CheckOptions, sync: boolean): Steps<boolean> {
  const place = yield* locate(file, options, sync);
  // A look may need no I/O, and a program that polls must let its own holder get on.
  const deadline = new Deadline(place.directory, sync);
  yield* letLoopTurn(sync);
  return yield* place.isApart ? place.custom!.isHeld(place) : isHeldOnDisk(deadline, place);
}
