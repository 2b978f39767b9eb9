import type { Hold } from '../lock';
import { runAsync, runSync, type Holder } from '../system';
import type { Lock, LockPath } from './types';

export const RELEASED: Promise<void> = Promise.resolve();

/** The `Lock` that users get. `Released` is void for a sync call's. */
export class HeldLock<Released> implements Lock<Released> {
  declare readonly abandoned?: Holder;
  readonly #sync: boolean;
  #hold: Hold | undefined;
  #released: Promise<void> = RELEASED;

  constructor(
    readonly path: LockPath,
    hold: Hold,
    sync: boolean,
  ) {
    this.#hold = hold;
    this.#sync = sync;
    if (hold.record?.abandoned) this.abandoned = hold.record.abandoned;
  }

  /** For a body that has thrown. */
  static releaseFailed<Released>(held: HeldLock<Released>): Released {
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
    const hold = this.#hold;
    if (!hold) return;
    this.#hold = undefined;
    if (sync) runSync(hold.release(true, hasFailed));
    else this.#released = runAsync(hold.release(false, hasFailed)) ?? RELEASED;
  }
}
