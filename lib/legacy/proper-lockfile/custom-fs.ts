// The `fs` option, and the lock on one that is not the real disk. That has no kernel behind it, and
// needs none: nothing outside this process can see it.
import realFs = require('node:fs');
import type { Stats } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { Deadline, done, Files, Volume, type Steps } from '../../system';
import { releasedAtExit } from '../at-exit';
import { isFresh, type Held, type Place } from './place';

/** A directory that this process made. Its last mtime tells it from a successor. */
interface Made {
  mtime: number | undefined;
  /** While it is, the mtime may be the old one or the new. */
  isRefreshing: boolean;
}

interface Ledger {
  made: Map<string, Made>;
  /** Stale directories that some task is clearing. */
  clearing: Set<string>;
}

const ledgers = new WeakMap<object, Ledger>();

/** The calls that proper-lockfile makes. */
const CALLS = ['mkdir', 'realpath', 'rmdir', 'stat'] as const;
type Call = (typeof CALLS)[number];

function replaces(fs: typeof realFs, name: Call): boolean {
  return fs[name] !== realFs[name] || fs[`${name}Sync`] !== realFs[`${name}Sync`];
}

export class CustomFs {
  readonly files: Files;

  private constructor(
    private readonly fs: typeof realFs,
    sync: boolean,
  ) {
    this.files = new Files(new Deadline('', sync, Infinity), new Volume(), fs);
  }

  /** Undefined for Node's own, or a plain copy of it. */
  static of(given: unknown, sync: boolean): CustomFs | undefined {
    const fs = given as typeof realFs | undefined;
    return fs && CALLS.some((name) => replaces(fs, name)) ? new CustomFs(fs, sync) : undefined;
  }

  /** The same, for a later call. */
  for(sync: boolean): CustomFs {
    return new CustomFs(this.fs, sync);
  }

  /** Whether it has a call of its own by this name, in the form that is needed. */
  has(name: Call): boolean {
    const method = this.fs[this.files.deadline.sync ? (`${name}Sync` as const) : name];
    return method !== undefined && replaces(this.fs, name);
  }

  stat(path: string): Steps<Stats | undefined> {
    return this.files.attempt(['ENOENT'], 'stat', path) as Steps<Stats | undefined>;
  }

  /** Judged by the nearest folder that exists: the lock's own may come later, during the retries. */
  *reachesDisk(directory: string): Steps<boolean> {
    if (this.fs.mkdir === realFs.mkdir && !this.has('mkdir')) return true;
    const folder = dirname(resolve(directory));
    const theirs = yield* this.stat(folder);
    if (!theirs) return folder !== dirname(folder) && (yield* this.reachesDisk(folder));
    try {
      const real = realFs.statSync(folder);
      return real.ino === theirs.ino && real.dev === theirs.dev;
    } catch {
      return false;
    }
  }

  *isHeld(place: Place): Steps<boolean> {
    const stats = yield* this.stat(place.directory);
    return stats !== undefined && this.isLive(stats, place);
  }

  *take(place: Place): Steps<Held | null> {
    const { directory } = place;
    if (!(yield* this.files.makeDirectory(directory)) && !(yield* this.takeOver(place))) {
      return null;
    }
    const made: Made = {
      mtime: (yield* this.stat(directory))?.mtime.getTime(),
      isRefreshing: false,
    };
    this.ledger.made.set(directory, made);
    const held: Held = {
      isIntact: (): Steps<boolean> => this.for(false).refresh(directory, made),
      staysFresh: (): Steps<boolean> => done(false),
      release: (sync, through): Steps<void> => {
        releasedAtExit().delete(held);
        return this.for(sync).remove(directory, made, through);
      },
    };
    releasedAtExit().add(held);
    return held;
  }

  private get ledger(): Ledger {
    let ledger = ledgers.get(this.fs);
    if (!ledger) ledgers.set(this.fs, (ledger = { made: new Map(), clearing: new Set() }));
    return ledger;
  }

  private *takeOver(place: Place): Steps<boolean> {
    const { directory } = place;
    const { clearing } = this.ledger;
    if (clearing.has(directory)) return false;
    clearing.add(directory);
    try {
      const stats = yield* this.stat(directory);
      if (stats && this.isLive(stats, place)) return false;
      if (stats) yield* this.files.attempt(['ENOENT'], 'rmdir', directory);
      return yield* this.files.makeDirectory(directory);
    } finally {
      clearing.delete(directory);
    }
  }

  /** A directory that this process holds is never stale. */
  private isLive(stats: Stats, place: Place): boolean {
    return this.ledger.made.has(place.directory) || isFresh(stats.mtime, place);
  }

  private *isOwn(directory: string, made: Made): Steps<boolean> {
    const wasRefreshing = made.isRefreshing;
    const stats = yield* this.stat(directory);
    if (!stats || this.ledger.made.get(directory) !== made) return false;
    return wasRefreshing || made.isRefreshing || stats.mtime.getTime() === made.mtime;
  }

  *refresh(directory: string, made: Made): Steps<boolean> {
    if (!(yield* this.isOwn(directory, made))) return false;
    made.isRefreshing = true;
    try {
      yield* this.files.call('utimes', directory, new Date(), new Date());
    } catch (error) {
      made.isRefreshing = false;
      throw error;
    }
    // Read back, since the file system may round it.
    made.mtime = (yield* this.stat(directory))?.mtime.getTime();
    made.isRefreshing = false;
    return true;
  }

  *remove(directory: string, made: Made, through: CustomFs = this): Steps<void> {
    const ledger = this.ledger.made;
    try {
      if (yield* this.isOwn(directory, made))
        yield* through.files.attempt(['ENOENT'], 'rmdir', directory);
    } finally {
      if (ledger.get(directory) === made) ledger.delete(directory);
    }
  }
}
