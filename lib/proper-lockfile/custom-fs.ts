// The `fs` option. One that is not the real disk has no kernel behind it, and needs none: nothing
// outside this process can see it.
import realFs, { type Stats } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { codeOf, type Steps } from '../core';
import type { Held, Place } from './held';

type Method = (...args: unknown[]) => unknown;

export class CustomFs {
  private constructor(
    private readonly fs: Record<string, Method>,
    private readonly sync: boolean,
  ) {}

  /** Undefined for Node's own, or a copy of it such as graceful-fs. */
  static of(fs: unknown, sync: boolean): CustomFs | undefined {
    const { mkdir, mkdirSync, realpath } = (fs ?? realFs) as typeof realFs;
    const isReal =
      mkdir === realFs.mkdir && mkdirSync === realFs.mkdirSync && realpath === realFs.realpath;
    return isReal ? undefined : new CustomFs(fs as Record<string, Method>, sync);
  }

  *call<Result>(name: string, ...args: unknown[]): Steps<Result> {
    if (this.sync) return this.fs[`${name}Sync`]!(...args) as Result;
    let answer: [unknown, Result] | undefined;
    yield new Promise<[unknown, Result]>((done) => {
      this.fs[name]!(...args, (error: unknown, result: Result) => done([error, result]));
    }).then(
      (given) => (answer = given),
      (error: unknown) => (answer = [error, undefined as Result]),
    );
    if (answer![0]) throw answer![0];
    return answer![1];
  }

  *stat(path: string): Steps<Stats | undefined> {
    try {
      return yield* this.call<Stats>('stat', path);
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  *reachesDisk(directory: string): Steps<boolean> {
    const folder = dirname(resolve(directory));
    const theirs = yield* this.stat(folder);
    const real = realFs.statSync(folder, { throwIfNoEntry: false });
    return real !== undefined && real.ino === theirs?.ino && real.dev === theirs.dev;
  }

  /** A directory that this process holds is never stale. */
  *isHeld({ directory, stale }: Place): Steps<boolean> {
    const stats = yield* this.stat(directory);
    if (!stats) return false;
    return this.held().has(directory) || stats.mtime.getTime() >= Date.now() - stale;
  }

  *take(place: Place): Steps<Held | null> {
    const { directory } = place;
    if (yield* this.isHeld(place)) return null;
    const held = this.held();
    if (claiming.has(directory)) return null;
    claiming.add(directory);
    try {
      if (!held.has(directory) && (yield* this.stat(directory)))
        yield* this.call('rmdir', directory);
      yield* this.call('mkdir', directory);
      held.add(directory);
    } catch (error) {
      if (codeOf(error) === 'EEXIST') return null;
      throw error;
    } finally {
      claiming.delete(directory);
    }
    return {
      isIntact: (): Steps<boolean> => new CustomFs(this.fs, false).refresh(directory),
      release: (sync): Steps<void> => new CustomFs(this.fs, sync).remove(directory),
    };
  }

  private held(): Set<string> {
    const held = heldByFs.get(this.fs) ?? new Set();
    heldByFs.set(this.fs, held);
    return held;
  }

  private *refresh(directory: string): Steps<boolean> {
    if (!(yield* this.stat(directory))) return false;
    yield* this.call('utimes', directory, new Date(), new Date());
    return true;
  }

  private *remove(directory: string): Steps<void> {
    try {
      if (yield* this.stat(directory)) yield* this.call('rmdir', directory);
    } finally {
      this.held().delete(directory);
    }
  }
}

const heldByFs = new WeakMap<object, Set<string>>();
const claiming = new Set<string>();
