import type { Grant } from '../lock';
import { runAsync, runSync, type Holder } from '../system';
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
  readonly #sync: boolean;
  #grant: Grant | undefined;
  #released: Promise<void> = RELEASED;

  constructor(path: Path, grant: Grant, sync: boolean) {
    this.path = path as PathOf<Path>;
    this.slot = grant.slot;
    this.#grant = grant;
    this.#sync = sync;
    for (const { record } of grant.holds)
      if (record?.abandoned) this.abandoned ??= record.abandoned;
  }

  /** For a body that has thrown. */
  static releaseFailed<Released>(held: HeldLock<Released, LockTarget>): Released {
    held.#release(held.#sync, true);
    return held.release();
  }

  // Bound, so that it can be passed on as a callback.
  readonly release = (): Released => {
    this.#release(this.#sync);
    return (this.#sync ? undefined : this.#released) as Released;
  };

  [Symbol.dispose](): void {
    this.#release(true);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }

  #release(sync: boolean, hasFailed: boolean = false): void {
    const grant = this.#grant;
    if (!grant) return;
    this.#grant = undefined;
    if (sync) runSync(grant.release(true, hasFailed));
    else this.#released = runAsync(grant.release(false, hasFailed)) ?? RELEASED;
  }
}
