// The `fs` option. One that is not the real disk has no kernel behind it, and needs none: nothing
// outside this process can see it.
import realFs = require('node:fs');
import type { Stats } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { Deadline, Files, Volume, type Steps } from '../../system';
import { releasedAtExit } from '../at-exit';
import { isFresh, type Held, type Place } from './held';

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

export class CustomFs {
  readonly files: Files;

  private constructor(
    private readonly fs: typeof realFs,
    sync: boolean,
  ) {
    this.files = new Files(new Deadline('', sync, Infinity), new Volume(), fs);
  }

  /** Undefined for Node's own, or a copy of it such as graceful-fs. */
  static of(fs: unknown, sync: boolean): CustomFs | undefined {
    const { mkdir, mkdirSync, realpath } = (fs ?? realFs) as typeof realFs;
    const isReal =
      mkdir === realFs.mkdir && mkdirSync === realFs.mkdirSync && realpath === realFs.realpath;
    return isReal ? undefined : new CustomFs(fs as typeof realFs, sync);
  }

  private stat(path: string): Steps<Stats | undefined> {
    return this.files.attempt(['ENOENT'], 'stat', path) as Steps<Stats | undefined>;
  }

  /** Judged by the nearest folder that exists: the lock's own may come later, during the retries. */
  *reachesDisk(directory: string): Steps<boolean> {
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
      isIntact: (): Steps<boolean> => new CustomFs(this.fs, false).refresh(directory, made),
      release: (sync): Steps<void> => {
        releasedAtExit().delete(held);
        return new CustomFs(this.fs, sync).remove(directory, made);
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

  private *refresh(directory: string, made: Made): Steps<boolean> {
    if (!(yield* this.isOwn(directory, made))) return false;
    made.isRefreshing = true;
    yield* this.files.call('utimes', directory, new Date(), new Date());
    // Read back, since the file system may round it.
    made.mtime = (yield* this.stat(directory))?.mtime.getTime();
    made.isRefreshing = false;
    return true;
  }

  private *remove(directory: string, made: Made): Steps<void> {
    const ledger = this.ledger.made;
    try {
      if (yield* this.isOwn(directory, made))
        yield* this.files.attempt(['ENOENT'], 'rmdir', directory);
    } finally {
      if (ledger.get(directory) === made) ledger.delete(directory);
    }
  }
}
