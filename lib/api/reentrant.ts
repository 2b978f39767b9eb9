// `reentrant`. A body carries its frames in its async context. A call that finds its lock in one
// waits for a turn there, in place of the lock, and keeps that frame alive until it has ended.
import type { AsyncLocalStorage } from 'node:async_hooks';
import { processHere } from '../holders';
import {
  awaitOwnThread,
  deadlockAtCaller,
  deadlockError,
  lockedError,
  Queue,
  type Awaitable,
  type BodyHold,
  type Grant,
  type Hold,
  type LockSpec,
} from '../lock';
import {
  identityKey,
  letLoopTurn,
  LockError,
  SOON,
  type Deadline,
  type Holder,
  type Steps,
} from '../system';
import { asPart, checkMayStart } from './claim';
import type { Request } from './options';
import { Patience } from './patience';
import { Place } from './place';
import { followLinks, identify } from './real-path';
import { slotFile } from './slots';
import { take } from './take';

const WRITER_IN_READER =
  'the call around this one holds it shared, and would have to end first. Make the outer call exclusive';

let context: AsyncLocalStorage<Frame[]> | undefined;

/** A grant, as its own call's body and each call that has entered under it see it. */
class Frame {
  /** The calls that have entered or wait to. The first has the turn. */
  readonly queue: Queue = new Queue();
  /** Stands for the turn, in the search for deadlocks. */
  readonly turn: Awaitable = { bodyAwaits: undefined };
  /** Whether calls may still enter. */
  isOpen: boolean = true;
  /** Its body, and the calls in its queue. */
  users: number = 1;
  /** The holds that its call, or one around that, has entered as a reader. */
  readOnly: ReadonlySet<Hold> = new Set();

  constructor(
    readonly grant: Grant,
    /** By file, and by the file's identity. */
    readonly holds: ReadonlyMap<string, Hold>,
    private readonly end: (sync: boolean, hasFailed: boolean) => Steps<void>,
  ) {}

  static around(grant: Grant): Frame {
    const holds = new Map<string, Hold>();
    for (const hold of grant.holds) {
      holds.set(hold.spec.file, hold).set(identityKey(hold.lock.identity()), hold);
    }
    return new Frame(grant, holds, (sync, hasFailed) => grant.release(sync, hasFailed));
  }

  *leave(sync: boolean, hasFailed: boolean): Steps<void> {
    if (--this.users === 0) yield* this.end(sync, hasFailed);
  }
}

function* find(
  frames: Frame[],
  { spec, deadline, slots = 1 }: Request,
): Steps<[Frame, Hold] | undefined> {
  let identity: string | undefined;
  for (const frame of frames) {
    const { slot } = frame.grant;
    if (slot >= slots) continue;
    let hold = frame.holds.get(slotFile(spec.file, slot));
    if (!hold) {
      if (slots > 1 || !identity) {
        identity = yield* identify(
          deadline,
          slotFile(yield* followLinks(deadline, spec.file), slot),
        );
      }
      hold = identity === undefined ? undefined : frame.holds.get(identity);
    }
    if (hold && frame.isOpen) return [frame, hold];
  }
  return undefined;
}

/** Takes a turn, or the locks that no frame has. False if `limit` has passed, where there is one. */
type Stage = (spec: LockSpec, limit?: Deadline) => Steps<boolean>;

/** What a reentrant call has: a turn in each frame that it has entered, and what it took itself. */
export class Reentry implements Grant {
  holds: Hold[] = [];
  slot: number = 0;
  /** All that can't end before its body does. */
  readonly bodyHolds: BodyHold[] = [];
  private readonly outer: Frame[] = context?.getStore()?.filter(({ isOpen }) => isOpen) ?? [];
  private readonly own: Frame[] = [];

  private hasAnnounced: boolean = false;

  constructor(private readonly request: Request) {}

  *take(): Steps<this> {
    const { request } = this;
    const { spec, deadline } = request;
    const entered = new Map<Frame, Hold[]>();
    const rest: Request[] = [];
    try {
      for (const part of request.parts ?? [request]) {
        const [frame, hold] = (yield* find(this.outer, part)) ?? [];
        if (!frame || !hold) {
          rest.push(part);
          continue;
        }
        if (!spec.shared && (hold.spec.shared || frame.readOnly.has(hold))) {
          throw new LockError('EDEADLK', part.deadline.name, WRITER_IN_READER);
        }
        if (!entered.has(frame)) frame.users++;
        (entered.get(frame) ?? entered.set(frame, []).get(frame)!).push(hold);
      }
      // The outermost first, so that two calls that need the same turns ask in the same order.
      const stages = this.outer
        .filter((frame) => entered.has(frame))
        .reverse()
        .map(
          (frame): Stage =>
            (_, limit) =>
              this.enter(frame, entered.get(frame)!, limit),
        );
      if (rest.length > 0) stages.push((how, limit) => this.takeRest(rest, how, limit));
      yield* this.passAll(stages);
      if (rest.length === 0) yield* checkMayStart(spec, deadline);
      return this;
    } catch (error) {
      yield* this.release(deadline.sync, true);
      throw error;
    } finally {
      for (const frame of entered.keys()) yield* frame.leave(deadline.sync, false);
    }
  }

  run<Lock, Result>(body: (lock: Lock) => Result, lock: Lock): Result {
    context ??= new (
      require('node:async_hooks') as typeof import('node:async_hooks')
    ).AsyncLocalStorage();
    return context.run([...this.own.toReversed(), ...this.outer], body, lock);
  }

  *release(sync: boolean, hasFailed: boolean = false): Steps<void> {
    for (const frame of this.own) frame.isOpen = false;
    for (const frame of this.own.splice(0).reverse()) yield* frame.leave(sync, hasFailed);
  }

  /** As any array does, it lets go of what it has while the holder of the rest may need that. */
  private *passAll(stages: Stage[]): Steps<void> {
    const { spec, deadline } = this.request;
    const patience = new Patience();
    for (let passed = 0; passed < stages.length;) {
      const stage = stages[passed]!;
      if (yield* stage(spec, passed++ > 0 ? patience.limit(deadline) : undefined)) continue;
      yield* this.release(deadline.sync, true);
      yield* stage(asPart(spec));
      yield* this.release(deadline.sync, true);
      this.bodyHolds.length = passed = 0;
      patience.double();
    }
  }

  private announce(holders: Holder[]): void {
    if (this.hasAnnounced) return;
    this.hasAnnounced = true;
    this.request.spec.onWait?.(holders);
  }

  private *takeRest(rest: Request[], spec: LockSpec, limit?: Deadline): Steps<boolean> {
    const { request } = this;
    const onWait = spec.onWait && ((holders: Holder[]): void => this.announce(holders));
    const parts = rest.map((part) => ({
      ...part,
      deadline: limit?.alongside(part.deadline.name) ?? part.deadline,
    }));
    const deadline = limit ?? request.deadline;
    const lacking = {
      ...request,
      spec: { ...spec, onWait },
      deadline,
      parts: request.parts && parts,
    };
    const grant = yield* take(lacking, limit !== undefined);
    if (!grant) return false;
    this.adopt(Frame.around(grant));
    this.holds = [...grant.holds];
    return true;
  }

  private adopt(frame: Frame): void {
    this.own.push(frame);
    this.slot = frame.grant.slot;
    for (const hold of frame.grant.holds) this.bodyHolds.push(hold);
  }

  /** The new frame has all the locks of the old, since nobody else may use them during its turn. */
  private *enter(outer: Frame, wanted: Hold[], limit?: Deadline): Steps<boolean> {
    const { spec } = this.request;
    const deadline = limit ?? this.request.deadline;
    const place = new Place(outer.queue, deadline);
    outer.users++;
    const frame = new Frame(outer.grant, outer.holds, (sync, hasFailed) => {
      place.leave();
      return outer.leave(sync, hasFailed);
    });
    frame.readOnly = spec.shared ? new Set([...outer.readOnly, ...wanted]) : outer.readOnly;
    this.adopt(frame);
    if (!place.isFirst) {
      if (deadline.sync) throw deadlockError(deadline.name);
      const holders = [processHere(process.pid)];
      if (deadline.timeout > 0) this.announce(holders);
      const deadlock = deadlockAtCaller(deadline);
      const blockers = (): Awaitable[] => [outer.turn];
      yield* awaitOwnThread({ deadline, deadlock, blockers }, () => place.isFirst);
      deadline.signal?.throwIfAborted();
      if (!place.isFirst && limit) return false;
      if (!place.isFirst) throw lockedError(deadline, holders, false);
    }
    this.bodyHolds.push({
      lock: outer.turn,
      get isReleased(): boolean {
        return frame.users === 0;
      },
    });
    if (deadline.sync) return true;
    yield SOON;
    yield* letLoopTurn(false);
    return true;
  }
}
