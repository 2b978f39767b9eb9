// proper-lockfile's three operations, with its results, codes and messages.
import { resolve, sep } from 'node:path';
import {
  codeOf,
  Deadline,
  Files,
  letLoopTurn,
  now,
  runAsync,
  setTimeout,
  Volume,
  type Steps,
} from '../../system';
import { releaseOnSignalsToo } from '../at-exit';
import { CustomFs } from './custom-fs';
import { isHeldOnDisk, takeOnDisk, type Held, type Place } from './held';
import { asksForRetries, scheduleOf } from './retries';
import type { CheckOptions, LockOptions, UnlockOptions } from './types';

const WATCH_TICK_MS = 100;
/** No retry can give a file system locks. */
const CANNOT_LOCK = ['ENOLCK', 'ENOSYS', 'ENOTSUP', 'EOPNOTSUPP'];

export interface Entry {
  file: string;
  held: Held;
  /** When the directory is next looked at, and how. */
  checkAt: number;
  check(): void;
  isReleased: boolean;
}

/** The latest entry for each file. One file has several if `lockfilePath` or `fs` differ. */
const entries = new Map<string, Entry>();
const unreleased = new Set<Entry>();
let isTicking = false;

function failure(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

function* canonical(file: string, options: LockOptions, sync: boolean): Steps<string> {
  if (sync && asksForRetries(options.retries)) {
    throw failure('ESYNC', 'Cannot use retries with the sync api');
  }
  const resolved = resolve(file);
  // As in the original, an explicit `undefined` turns this off.
  if ('realpath' in options && !options.realpath) return resolved;
  const custom = CustomFs.of(options.fs, sync);
  if (custom) return yield* custom.files.call('realpath', file);
  const inside = new Volume(`${resolved}/inside`);
  const volume = inside.isLocal ? inside : new Volume(resolved);
  return yield* new Files(new Deadline(file, sync, Infinity), volume).call('realpath', resolved);
}

/** A `lockfilePath` inside the target is spelled from `file`, by which it is known to be inside. */
function directoryFor(given: string, file: string, { lockfilePath }: CheckOptions): string {
  if (!lockfilePath) return `${file}.lock`;
  const [target, directory] = [resolve(given), resolve(lockfilePath)];
  const isRespelled = target !== file && directory.startsWith(target + sep);
  return isRespelled ? file + directory.slice(target.length) : lockfilePath;
}

function* locate(
  given: string,
  options: CheckOptions,
  sync: boolean,
): Steps<[Place, CustomFs | undefined]> {
  const file = yield* canonical(given, options, sync);
  const directory = directoryFor(given, file, options);
  const stale = Math.max('stale' in options ? options.stale || 0 : 10_000, 2000);
  const custom = CustomFs.of(options.fs, sync);
  const isApart = custom && !(yield* custom.reachesDisk(directory));
  return [{ file, directory, stale }, isApart ? custom : undefined];
}

/** On disk a wait for a holder is one sleep in the kernel. Only other failures use the pauses. */
function* takeWithRetries(
  place: Place,
  custom: CustomFs | undefined,
  retries: LockOptions['retries'],
  sync: boolean,
): Steps<Held | null> {
  const { pauses, total } = scheduleOf(retries);
  const deadline = new Deadline(place.directory, sync, total);
  for (let attempt = 0; ; attempt++) {
    const timeLeft = Math.max(0, deadline.at - now());
    try {
      const held = yield* custom ? custom.take(place) : takeOnDisk(place, timeLeft, sync);
      if (held || !custom || timeLeft === 0) return held;
    } catch (error) {
      const isFinal = error instanceof TypeError || CANNOT_LOCK.includes(codeOf(error) ?? '');
      if (timeLeft === 0 || isFinal) throw error;
    }
    yield deadline.sleep(Math.min(deadline.at, now() + (pauses[attempt] ?? pauses.at(-1)!)));
  }
}

function* end(entry: Entry, sync: boolean): Steps<void> {
  entry.isReleased = true;
  unreleased.delete(entry);
  if (entries.get(entry.file) === entry) entries.delete(entry.file);
  yield* entry.held.release(sync);
}

async function checkOn(entry: Entry, place: Place, options: LockOptions): Promise<void> {
  try {
    if ((await runAsync(entry.held.isIntact())) || entry.isReleased) return;
    await runAsync(end(entry, false));
  } catch {
    return; // The disk gave no answer, and the lock stands.
  }
  const message = 'Unable to update lock within the stale threshold';
  const error = Object.assign(failure('ECOMPROMISED', message), { path: place.directory });
  // Outside the promise, so that a throw is an uncaught exception.
  process.nextTick(() => {
    if (!options.onCompromised) throw error;
    options.onCompromised(error);
  });
}

// One timer for all entries: making one for each would cost more than most holds.
function keepTicking(): void {
  isTicking = unreleased.size > 0;
  if (isTicking) setTimeout(keepTicking, WATCH_TICK_MS).unref();
  const time = now();
  for (const entry of unreleased) if (time >= entry.checkAt) entry.check();
}

export function* lock(given: string, options: LockOptions, sync: boolean): Steps<Entry> {
  const [place, custom] = yield* locate(given, options, sync);
  const { file, stale } = place;
  releaseOnSignalsToo();
  const held = yield* takeWithRetries(place, custom, sync ? 0 : options.retries, sync);
  if (!held) throw Object.assign(failure('ELOCKED', 'Lock file is already being held'), { file });

  const update = Math.max(Math.min(options.update ?? Infinity, stale / 2), 1000);
  const check = (): void => {
    entry.checkAt = now() + update;
    void checkOn(entry, place, options);
  };
  const entry: Entry = { file, held, checkAt: now() + update, check, isReleased: false };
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
  yield* end(entry, sync);
}

export function* check(file: string, options: CheckOptions, sync: boolean): Steps<boolean> {
  const [place, custom] = yield* locate(file, options, sync);
  // A look may need no I/O, and a program that polls must let its own holder get on.
  const deadline = new Deadline(place.directory, sync);
  yield* letLoopTurn(sync);
  return yield* custom ? custom.isHeld(place) : isHeldOnDisk(deadline, place);
}
