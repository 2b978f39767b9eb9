import { Deadline, now } from '../system';

const FIRST_PATIENCE_MS = 400;

/** How long a call that holds some of its locks waits for the next, before it lets go of them. */
export class Patience {
  private milliseconds: number = FIRST_PATIENCE_MS;

  /** Undefined if the call's own deadline comes first. */
  limit({ name, sync, signal, at }: Deadline): Deadline | undefined {
    // Two calls that block each other must not give up in step.
    const wait = this.milliseconds * (1 - Math.random() / 2);
    return now() + wait < at ? new Deadline(name, sync, wait, signal) : undefined;
  }

  /** So that it comes to outlast any queue of single lockers. */
  double(): void {
    this.milliseconds *= 2;
  }
}
