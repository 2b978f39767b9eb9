// A task that waits for its own thread keeps nothing alive. If the event loop empties, the wait can
// never end, and the process would exit in silence. Then one such task fails, and the rest go on.
import type { Caller } from './caller';
import { deadlockError } from './errors';
import type { Steps } from './steps';
import { setImmediate } from './timers';

const verdicts = new Map<Caller, 'unasked' | 'asked' | 'answered' | 'guilty'>();
const unasked = new Set<Caller>();
const nested: Caller[] = [];
const others: Caller[] = [];
let isListening = false;

/** Awaits a `withLock` body. Its frame in an async stack marks the tasks that the body awaits. */
export async function whileHolding<Result>(body: Result): Promise<Awaited<Result>> {
  return await body;
}

// Tracking the context of every call would slow all promises down. A stack costs nothing until now.
function isInsideBody(): boolean {
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', 200); // It may be frozen.
  const { stack } = new Error('where');
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return new RegExp(`async (\\S+\\.)?${whileHolding.name} `).test(String(stack));
}

function judge(caller: Caller, verdict: 'asked' | 'guilty'): void {
  verdicts.set(caller, verdict);
  caller.wake();
}

// First each task is woken to say where it stands. Then the newest nested one fails, or else the newest.
function onEmptyLoop(): void {
  if (verdicts.size === 0) return;
  setImmediate(() => {}); // Brings the loop back here.
  if (unasked.size > 0) {
    for (const caller of unasked) judge(caller, 'asked');
    unasked.clear();
    return;
  }
  for (let caller; (caller = nested.pop() ?? others.pop());) {
    if (verdicts.has(caller)) return judge(caller, 'guilty');
  }
}

/** Sleeps until `isOver`, the deadline or an abort. Throws EDEADLK if none of them can come. */
export function* awaitOwnThread(caller: Caller, isOver: () => boolean): Steps<void> {
  if (!isListening) process.on('beforeExit', onEmptyLoop);
  isListening = true;
  verdicts.set(caller, 'unasked');
  unasked.add(caller);
  try {
    while (!isOver() && !caller.hasGivenUp()) {
      yield caller.sleep(caller.deadline);
      const verdict = verdicts.get(caller);
      if (verdict === 'guilty') throw deadlockError(caller.path);
      if (verdict !== 'asked') continue;
      verdicts.set(caller, 'answered');
      (isInsideBody() ? nested : others).push(caller);
    }
  } finally {
    verdicts.delete(caller);
    unasked.delete(caller);
    if (verdicts.size === 0) nested.length = others.length = 0;
  }
}
