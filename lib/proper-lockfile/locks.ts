// proper-lockfile's three operations, with its results, codes and messages.
import { resolve } from 'node:path';
import { clearInterval, setInterval } from 'node:timers';
import { Caller, Disk, isInLocalFolder, now, runAsync, type Steps } from '../core';
import { CustomFs } from './custom-fs';
import { isHeldOnDisk, takeOnDisk, type Held, type Place } from './held';
import { scheduleOf } from './retries';
import type { CheckOptions, LockOptions, UnlockOptions } from './types';

const LONGEST_INTERVAL_MS = 2 ** 31 - 1;

export interface Entry {
  file: string;
  held: Held;
  watch: NodeJS.Timeout;
  isReleased: boolean;
}

const entries = new Map<string, Entry>();

function failure(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

function* canonical(file: string, options: UnlockOptions, sync: boolean): Steps<string> {
  const resolved = resolve(file);
  // As in the original, an explicit `undefined` turns this off.
  if ('realpath' in options && !options.realpath) return resolved;
  const custom = CustomFs.of(options.fs, sync);
  if (custom) return yield* custom.call<string>('realpath', file);
  const isLocal = isInLocalFolder(resolved) || isInLocalFolder(`${resolved}/inside`);
  return yield* new Disk(new Caller(file, sync, Infinity), isLocal).call('realpath', resolved);
}

function* locate(
  given: string,
  options: CheckOptions,
  sync: boolean,
): Steps<[Place, CustomFs | undefined]> {
  const file = yield* canonical(given, options, sync);
  const directory = options.lockfilePath || `${file}.lock`;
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
  const caller = new Caller(place.directory, sync, total);
  for (let attempt = 0; ; attempt++) {
    const timeLeft = Math.max(0, caller.deadline - now());
    try {
      const held = yield* custom ? custom.take(place) : takeOnDisk(place, timeLeft, sync);
      if (held || !custom || timeLeft === 0) return held;
    } catch (error) {
      if (timeLeft === 0) throw error;
    }
    yield* caller.sleep(Math.min(caller.deadline, now() + (pauses[attempt] ?? pauses.at(-1)!)));
  }
}

function* end(entry: Entry, sync: boolean): Steps<void> {
  entry.isReleased = true;
  clearInterval(entry.watch);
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

export function* lock(given: string, options: LockOptions, sync: boolean): Steps<Entry> {
  const { retries } = options;
  const count =
    typeof retries === 'object' ? retries && 'retries' in retries && retries.retries : retries;
  if (sync && Number(count) > 0) throw failure('ESYNC', 'Cannot use retries with the sync api');

  const [place, custom] = yield* locate(given, options, sync);
  const { file, stale } = place;
  const held = yield* takeWithRetries(place, custom, sync ? 0 : retries, sync);
  if (!held) throw Object.assign(failure('ELOCKED', 'Lock file is already being held'), { file });

  const update = Math.max(
    Math.min(options.update ?? Infinity, stale / 2, LONGEST_INTERVAL_MS),
    1000,
  );
  const watch = setInterval(() => void checkOn(entry, place, options), update).unref();
  const entry: Entry = { file, held, watch, isReleased: false };
  entries.set(file, entry);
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
  return yield* custom ? custom.isHeld(place) : isHeldOnDisk(place, sync);
}
