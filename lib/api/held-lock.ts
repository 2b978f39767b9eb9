import type { Grant } from '../lock';
import { DONE, runAsync, runSync, type Holder } from '../system';
import type { Lock, LockPath, LockTarget, PathOf } from './types';

export const RELEASED: Promise<void> = Promise.resolve();

/** The `Lock` that users get. `Released` is void for a sync call's. */
export class HeldLock<Released, Path extends LockTarget = LockPath> implements Lock<
  Released,
  PathOf<Path>
> {
  readonly path: PathOf<Path>;
  readonly slot: number;
  declare readonly abandoned?: Holder;
  /** Bound, so that it can be passed on as a callback. */
  readonly release: () => Released;
  readonly #sync: boolean;
  #grant: Grant | undefined;
  #released: Promise<void> = RELEASED;

  constructor(path: Path, grant: Grant, sync: boolean) {
    this.path = path as PathOf<Path>;
    this.slot = grant.slot;
    this.#grant = grant;
    this.#sync = sync;
    // V8 puts a function that is assigned straight to a property in its old space, which is slow.
    const release = (): Released => {
      HeldLock.#end(this, sync, false);
      return (sync ? undefined : this.#released) as Released;
    };
    this.release = release;
    for (const { record } of grant.holds)
      if (record?.abandoned) this.abandoned ??= record.abandoned;
  }

  /** For a body that has thrown. */
  static releaseFailed<Released>(held: HeldLock<Released, LockTarget>): Released {
    HeldLock.#end(held, held.#sync, true);
    return held.release();
  }

  [Symbol.dispose](): void {
    HeldLock.#end(this, true, false);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }

  // Static, since a private method of the instance makes each construction call into V8's runtime.
  static #end(held: HeldLock<unknown, LockTarget>, sync: boolean, hasFailed: boolean): void {
    const grant = held.#grant;
    if (!grant) return;
    held.#grant = undefined;
    const releasing = grant.release(sync, hasFailed);
    if (releasing === DONE) return;
    if (sync) runSync(releasing);
    else held.#released = runAsync(releasing) ?? RELEASED;
  }
}
