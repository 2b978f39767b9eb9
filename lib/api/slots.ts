// `slots`: each slot is a lock file. A call tries them in order, and then waits for all at once.
// Only one task of a thread does that at a time, and the others stand in line behind it.
import type { LockState } from '../holders';
import {
  acquire,
  awaitOwnThread,
  deadlockAtCaller,
  examine,
  heldHere,
  inTheWay,
  isWantedHere,
  lockedError,
  type Grant,
  type LockSpec,
  type OwnLock,
  type OwnThreadWait,
  type Queue,
} from '../lock';
import {
  Cache,
  codeOf,
  Deadline,
  interleave,
  letLoopTurn,
  runAsync,
  type Holder,
  type LockError,
  type Steps,
} from '../system';
import { asPart, claimWith, type Claim } from './claim';
import type { Request } from './options';
import { Place } from './place';
import { Race } from './race';
import { followLinks } from './real-path';

const lines = new Cache<Queue>();
/** The last call's files, which the tasks in a line share. */
let recent: { key: string; files: string[] } | undefined;

/** `file` must not be a link, or each spelling would have slots of its own. */
export function slotFile(file: string, slot: number): string {
  return slot === 0 ? file : `${file}.kernlock-slot.${slot}`;
}

export function* slotFiles({ spec, deadline }: Request, count: number): Steps<string[]> {
  const target = yield* followLinks(deadline, spec.file);
  const key = `${count}\0${spec.file}\0${target}`;
  if (recent?.key === key) return recent.files;
  const name = (_: unknown, slot: number): string => (slot ? slotFile(target, slot) : spec.file);
  recent = { key, files: Array.from({ length: count }, name) };
  return recent.files;
}

class SlotSearch implements OwnThreadWait {
  readonly deadline: Deadline;
  deadlock: LockError | undefined;
  private readonly spec: LockSpec;
  private files: string[] = [];
  private hasAnnounced: boolean = false;

  constructor(
    private readonly request: Request,
    private readonly count: number,
  ) {
    this.spec = request.spec;
    this.deadline = request.deadline;
  }

  choices(): OwnLock[][] {
    return this.files.map(heldHere);
  }

  blockers(): OwnLock[] {
    return this.choices().flat();
  }

  *gather(claim: Claim): Steps<'complete' | 'busy'> {
    const { deadline, count } = this;
    const mayQueue = !deadline.sync && deadline.timeout > 0;
    const place = mayQueue
      ? Place.inLine(lines, `${count}:${this.spec.file}`, deadline)
      : undefined;
    const isFirst = (): boolean => place?.isFirst !== false;
    try {
      if (place && !place.isFirst) {
        this.deadlock ??= deadlockAtCaller(deadline);
        yield* place.awaitFirstTry();
      }
      this.files = yield* slotFiles(this.request, count);
      if (!isFirst() && !deadline.isOver()) {
        yield* this.announce();
        yield* awaitOwnThread(this, isFirst);
      }
      deadline.signal?.throwIfAborted();
      if (yield* this.tryEach(claim)) return 'complete';
      if (deadline.timeout === 0 || !isFirst()) return 'busy';
      place?.foundHolder();
      this.deadlock ??= deadlockAtCaller(deadline);
      yield* this.announce();
      return (yield* this.awaitAny(claim)) ? 'complete' : 'busy';
    } finally {
      place?.leave();
    }
  }

  *holders(): Steps<Holder[]> {
    const { deadline } = this;
    const holders: Holder[] = [];
    for (const file of this.files) {
      const isBehindOwnThread = heldHere(file).length > 0;
      const [found] = yield* inTheWay({
        spec: { ...this.spec, file },
        deadline,
        isBehindOwnThread,
      });
      holders.push(...found);
    }
    return holders;
  }

  private *announce(): Steps<void> {
    const { onWait } = this.spec;
    if (!onWait || this.hasAnnounced) return;
    this.hasAnnounced = true;
    onWait(yield* this.holders());
  }

  private specOf(file: string): LockSpec {
    return { ...asPart(this.spec), file, isOneOfMany: true };
  }

  private *tryEach(claim: Claim): Steps<boolean> {
    const { name, sync, signal } = this.deadline;
    for (const [slot, file] of this.files.entries()) {
      if (isWantedHere(file)) continue;
      try {
        const hold = yield* acquire(this.specOf(file), new Deadline(name, sync, 0, signal), true);
        if (!hold) continue;
        claim.add(hold);
        hold.slot = slot;
        return true;
      } catch (error) {
        if (codeOf(error) !== 'EDEADLK') throw error;
      }
    }
    return false;
  }

  private *awaitAny(claim: Claim): Steps<boolean> {
    const { deadline, files } = this;
    const race = new Race(files, deadline.signal);
    let hasWinner = false;
    let hopeful = files.length;
    let failure: { error: unknown } | undefined;

    function* contend(spec: LockSpec, slot: number): Steps<void> {
      try {
        const hold = yield* acquire(spec, deadline.alongside(deadline.name, race.signal), true);
        if (!hold) return;
        if (race.aborted) return yield* hold.release(deadline.sync, true);
        hasWinner = true;
        claim.add(hold);
        hold.slot = slot;
      } catch (error) {
        // A slot that can never free, such as our own wrapper's, leaves the others to wait for.
        if (race.aborted || (codeOf(error) === 'EDEADLK' && --hopeful > 0)) return;
        failure = { error };
      }
      deadline.wake();
      race.end();
    }

    deadline.signal?.throwIfAborted();
    const contenders = files.map((file, slot) => contend(this.specOf(file), slot));
    if (deadline.sync) {
      yield* interleave(contenders);
    } else {
      let isOver = false;
      const ended = Promise.all(contenders.map(async (steps) => await runAsync(steps))).then(() => {
        isOver = true;
        deadline.wake();
      });
      try {
        yield* awaitOwnThread(this, () => isOver || hasWinner);
        deadline.signal?.throwIfAborted();
      } catch (error) {
        failure = { error };
        race.end();
      }
      if (!isOver && !hasWinner) yield ended;
    }
    if (failure) throw failure.error;
    return hasWinner;
  }
}

export function* takeSlot(request: Request, count: number, orNull: boolean): Steps<Grant | null> {
  const { spec, deadline } = request;
  const search = new SlotSearch(request, count);
  const grant = yield* claimWith(spec, deadline, (claim) => search.gather(claim));
  if (grant) return grant.holds[0]!;
  if (!orNull) throw lockedError(deadline, yield* search.holders(), false);
  yield* letLoopTurn(deadline.sync);
  return null;
}

/** The lock counts as locked when no slot is free. */
export function* inspectSlots(request: Request, count: number): Steps<LockState> {
  const slots: LockState[] = [];
  for (const file of yield* slotFiles(request, count)) {
    slots.push((yield* examine({ ...request.spec, file }, request.deadline)).state);
  }
  const answers = new Set(slots.map(({ locked }) => locked));
  const locked = answers.has(false) ? false : answers.has(null) ? null : true;
  const holders = slots.flatMap((state) => state.holders);
  const abandoned = slots.find((state) => state.abandoned)?.abandoned;
  // One that waits for a slot waits for all of them.
  const waiters = slots[0]!.waiters;
  return {
    locked,
    shared: false,
    holders,
    ...(waiters && { waiters }),
    ...(abandoned && { abandoned }),
    slots,
  };
}
