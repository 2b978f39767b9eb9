import { forsake } from '../lock';

/**
 * The signal of waits that run side by side, of which one will win. An AbortController would wake
 * the losers before the winner could go on, which takes several times as long as the handoff.
 */
export class Race extends EventTarget {
  readonly reason: null = null;
  private isOver: boolean = false;

  constructor(
    private readonly files: readonly string[],
    private readonly callersSignal: AbortSignal | undefined,
  ) {
    super();
  }

  get aborted(): boolean {
    return this.isOver || this.callersSignal?.aborted === true;
  }

  get signal(): AbortSignal {
    return this as unknown as AbortSignal;
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  /** From now on no loser can keep a lock. They are woken once the tasks that are ready have run. */
  end(): void {
    if (this.isOver) return;
    this.isOver = true;
    for (const file of this.files) forsake(file, this.signal);
    void Promise.resolve().then(() => this.dispatchEvent(new Event('abort')));
  }
}
