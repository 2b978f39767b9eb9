import { record } from '../holders';
import { refuseIfStopped, type Grant, type Hold, type LockSpec } from '../lock';
import {
  DONE,
  pendingGrants,
  runSync,
  stopListening,
  wakeOnAbort,
  type Deadline,
  type PendingGrant,
  type Steps,
} from '../system';

/** What is taken on the way to a grant has no record yet: that would clear a dead holder's. */
export function asPart(spec: LockSpec): LockSpec {
  return { ...spec, label: undefined, stopFile: undefined, onWait: undefined };
}

export function checkMayStart({ stopFile }: LockSpec, deadline: Deadline): Steps<void> {
  deadline.signal?.throwIfAborted();
  return stopFile === undefined ? DONE : refuseIfStopped(deadline, stopFile);
}

/** The holds that a call has gathered so far, and in the end its grant. */
export class Claim implements Grant, PendingGrant {
  readonly holds: Hold[] = [];
  readonly slot: number = 0;
  /** Set if a sync call has blocked the thread, or on an abort. The claim is then of no more use. */
  wasGivenBack: boolean = false;

  constructor(
    private readonly spec: LockSpec,
    private readonly deadline: Deadline,
  ) {}

  add(hold: Hold): void {
    this.holds.push(hold);
    const { sync, signal } = this.deadline;
    if (sync) return;
    pendingGrants.add(this);
    if (signal) wakeOnAbort(signal, this);
  }

  /** On an abort, so that the aborter's next line finds the locks free. */
  wake(): void {
    if (this.holds.every(({ lock }) => lock.volume.isLocal)) this.giveBack();
  }

  giveBack(): void {
    this.wasGivenBack = true;
    runSync(this.release(true, true));
  }

  /** Does for all the holds what `acquire` does for one. False if they were given back. */
  *confirm(): Steps<boolean> {
    const { spec, deadline } = this;
    yield* checkMayStart(spec, deadline);
    deadline.signal?.throwIfAborted();
    if (this.wasGivenBack) return false;
    this.stopPending();
    const { label, shared } = spec;
    if (label === undefined) return true;
    for (const hold of this.holds) {
      deadline.signal?.throwIfAborted();
      hold.record = yield* record(deadline, hold.lock, hold.spec.file, label, shared);
    }
    deadline.signal?.throwIfAborted();
    return true;
  }

  *release(sync: boolean, hasFailed: boolean = false): Steps<void> {
    this.stopPending();
    // The first goes last, so that another array that waits for it finds the rest free.
    for (let hold; (hold = this.holds.pop());) yield* hold.release(sync, hasFailed);
  }

  private stopPending(): void {
    const { signal } = this.deadline;
    pendingGrants.delete(this);
    if (signal) stopListening(signal, this);
  }
}

/** Lets `gather` fill a claim, again if that is given back. Null, with nothing held, if it can't. */
export function* claimWith(
  spec: LockSpec,
  deadline: Deadline,
  gather: (claim: Claim) => Steps<'complete' | 'busy' | 'again'>,
): Steps<Grant | null> {
  yield* checkMayStart(spec, deadline);
  for (;;) {
    const claim = new Claim(spec, deadline);
    let isGranted = false;
    try {
      const outcome = yield* gather(claim);
      if (outcome === 'busy') return null;
      isGranted = outcome === 'complete' && (yield* claim.confirm());
      if (isGranted) return claim;
    } finally {
      if (!isGranted) yield* claim.release(deadline.sync, true);
    }
  }
}
