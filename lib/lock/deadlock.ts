// Finding the waits for this very thread that can never end.
//
// Each body of withLock is awaited in a function of its own. Now and then a watchdog gives those
// functions unique names, and wakes the waiters to read their async stacks: a name there is a body
// that awaits the waiter. That shows a circle of waits, and costs nothing until somebody waits.
//
// A wait for this thread also keeps nothing alive. So if the event loop empties, no wait can end,
// whatever the stacks say, and one fails in place of a silent exit.
import {
  afterTurn,
  Few,
  LockError,
  setTimeout,
  threadWide,
  type Deadline,
  type Steps,
} from '../system';
import type { Awaitable, Blocked } from './own-locks';

const WATCH_EVERY_MS = 200;
const MOST_ASKED_AT_ONCE = 1000;
const STACK_DEPTH = 200;
const REASON =
  'this thread already holds or awaits it, so the wait could never end. Move this call outside the other, or give both withLock calls reentrant: true';

export interface BodyHold {
  readonly lock: Awaitable;
  readonly isReleased: boolean;
}

export interface OwnThreadWait extends Blocked {
  readonly deadline: Deadline;
  /** The error to throw, if one was made while the caller's line was still on the stack. */
  readonly deadlock: LockError | undefined;
  /** Whether it is part of a larger wait, which is watched in its place. */
  readonly isOneOfMany?: boolean;
}

interface Body {
  readonly awaitBody: () => unknown;
  readonly holds: readonly BodyHold[];
}

const bodies = threadWide('bodies', new Few<Body>());
const bodyNames = threadWide('bodyNames', { last: 0 });
const waiters = new Set<Waiter>();
/** Those who are next to be asked, the newest last. */
let unasked = new Set<Waiter>();
/** Those who have answered since the event loop emptied, the newest last. */
let suspects: Waiter[] = [];
let holdsByBodyName = new Map<string, readonly BodyHold[]>();
let isWatching = false;
let isListening = false;
let isTurning = false;

function withDeepStack<Made>(make: () => Made): Made {
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', STACK_DEPTH); // It may be frozen.
  const made = make();
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return made;
}

/** As the runtime writes it, whatever the program has done to the text of stacks. */
function plainStack(): string {
  const format: unknown = Reflect.get(Error, 'prepareStackTrace');
  Reflect.set(Error, 'prepareStackTrace', undefined);
  const { stack } = withDeepStack(() => new Error('where'));
  Reflect.set(Error, 'prepareStackTrace', format);
  return String(stack);
}

export function deadlockError(name: string): LockError {
  return withDeepStack(() => new LockError('EDEADLK', name, REASON));
}

/** For a wait that may never end. By the time that is found, the caller's line has left the stack. */
export function deadlockAtCaller({ at, sync, name }: Deadline): LockError | undefined {
  return at === Infinity && !sync ? deadlockError(name) : undefined;
}

/** Awaits a body that runs under these holds. */
export function whileHolding<Result>(
  holds: readonly BodyHold[],
  body: Result,
): Promise<Awaited<Result>> {
  const awaitBody = async (): Promise<Awaited<Result>> => {
    try {
      return await body;
    } finally {
      bodies.delete(entry);
    }
  };
  const entry = { awaitBody, holds };
  bodies.add(entry);
  if (waiters.size > 0) watch();
  return awaitBody();
}

/** Strikes out each wait that can end, since no body that is itself stuck keeps one of its choices. */
function withoutWayOut(stuck: Set<Blocked>): Set<Blocked> {
  const isKept = ({ bodyAwaits = new Set() }: Awaitable): boolean =>
    [...bodyAwaits].some((wait) => stuck.has(wait));
  for (let before = Infinity; stuck.size < before;) {
    before = stuck.size;
    for (const wait of [...stuck].reverse()) {
      const choices = wait.choices?.() ?? [wait.blockers()];
      if (!choices.every((blockers) => blockers.some(isKept))) stuck.delete(wait);
    }
  }
  return stuck;
}

class Waiter {
  summons: 'answer' | 'fail' | undefined;
  private holdsUp: Awaitable[] = [];

  constructor(private readonly wait: OwnThreadWait) {}

  summon(summons: 'answer' | 'fail'): void {
    unasked.delete(this);
    this.summons = summons;
    this.wait.deadline.wake();
  }

  /** Call it from the waiting task, whose stack it reads. */
  isInCircle(): boolean {
    const stack = plainStack();
    const holds = stack.match(/\bholding_\w+/g)?.flatMap((name) => holdsByBodyName.get(name) ?? []);
    this.holdUp((holds ?? []).filter(({ isReleased }) => !isReleased).map(({ lock }) => lock));
    const awaited = new Set<Blocked>(holds && [this.wait]);
    let isCircle = false;
    for (const wait of awaited) {
      for (const lock of wait.blockers()) {
        isCircle ||= lock.bodyAwaits?.has(this.wait) === true;
        lock.bodyAwaits?.forEach((next) => awaited.add(next));
      }
    }
    return isCircle && withoutWayOut(awaited).has(this.wait);
  }

  leave(): void {
    if (this.holdsUp.length > 0) this.holdUp([]);
  }

  private holdUp(locks: Awaitable[]): void {
    for (const lock of this.holdsUp) lock.bodyAwaits?.delete(this.wait);
    for (const lock of locks) (lock.bodyAwaits ??= new Set()).add(this.wait);
    this.holdsUp = locks;
  }
}

function ask(asked: Waiter[]): void {
  holdsByBodyName = new Map();
  bodies.forEach(({ awaitBody, holds }) => {
    if (!awaitBody.name.startsWith('holding_')) {
      Object.defineProperty(awaitBody, 'name', { value: `holding_${bodyNames.last++}` });
    }
    holdsByBodyName.set(awaitBody.name, holds);
  });
  for (const waiter of asked) waiter.summon('answer');
}

// A body may come to await a waiter at any time, so all are asked over and over, in turns.
function watch(): void {
  if (isWatching) return;
  isWatching = true;
  setTimeout(() => {
    isWatching = false;
    if (bodies.isEmpty) return;
    if (unasked.size === 0) unasked = new Set(waiters);
    ask([...unasked].slice(-MOST_ASKED_AT_ONCE));
    if (waiters.size > 0) watch();
  }, WATCH_EVERY_MS).unref();
}

/** Node exits after 'beforeExit' unless the loop has more to do, as this gives it. */
function turnOnceMore(): void {
  if (isTurning) return;
  isTurning = true;
  void afterTurn().then(() => (isTurning = false));
}

function onEmptyLoop(): void {
  if (waiters.size === 0) return;
  turnOnceMore();
  if (unasked.size > 0) return ask([...unasked]);
  for (let suspect; (suspect = suspects.pop());) {
    if (waiters.has(suspect)) return suspect.summon('fail');
  }
  ask((suspects = [...waiters]));
}

function listen(): void {
  isListening = true;
  process.on('beforeExit', onEmptyLoop);
  const onRemoval = (_: unknown, listener: unknown): void => {
    if (listener !== onEmptyLoop) return;
    process.off('removeListener', onRemoval);
    isListening = false;
    queueMicrotask(() => waiters.size > 0 && !isListening && (listen(), turnOnceMore()));
  };
  process.on('removeListener', onRemoval);
}

/** Sleeps until `isOver`, the deadline or an abort. Throws EDEADLK if `isOver` can never come. */
export function* awaitOwnThread(wait: OwnThreadWait, isOver: () => boolean): Steps<void> {
  const { deadline } = wait;
  const waiter = new Waiter(wait);
  if (deadline.at === Infinity && !wait.isOneOfMany) {
    waiters.add(waiter);
    unasked.add(waiter);
    suspects = [];
    if (!isListening) listen();
    turnOnceMore();
    watch();
  }
  try {
    while (!isOver() && !deadline.isOver()) {
      const { summons } = waiter;
      waiter.summons = undefined;
      if (summons === 'fail' || (summons === 'answer' && waiter.isInCircle())) {
        throw wait.deadlock ?? deadlockError(deadline.name);
      }
      yield deadline.sleep();
    }
  } finally {
    waiters.delete(waiter);
    unasked.delete(waiter);
    waiter.leave();
    if (waiters.size === 0 && holdsByBodyName.size > 0) holdsByBodyName.clear();
  }
}
