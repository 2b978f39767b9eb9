// A task that waits for its own thread keeps nothing alive. If the event loop empties, the wait can
// never end, and the process would exit in silence. Then one such task fails, and the rest go on.
import { LockError, setImmediate, type Deadline, type Steps } from '../system';

const verdicts = new Map<Deadline, 'unasked' | 'asked' | 'answered' | 'guilty'>();
const unasked = new Set<Deadline>();
const nested: Deadline[] = [];
const others: Deadline[] = [];
let isListening = false;

export function deadlockError(name: string): LockError {
  const reason =
    'this thread already holds or awaits it, so the wait could never end. Release it first, or pass the Lock to the inner code';
  return new LockError('EDEADLK', name, reason);
}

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

function judge(deadline: Deadline, verdict: 'asked' | 'guilty'): void {
  verdicts.set(deadline, verdict);
  deadline.wake();
}

// First each task is woken to say where it stands. Then the newest nested one fails, or else the newest.
function onEmptyLoop(): void {
  if (verdicts.size === 0) return;
  setImmediate(() => {}); // Brings the loop back here.
  if (unasked.size > 0) {
    for (const deadline of unasked) judge(deadline, 'asked');
    unasked.clear();
    return;
  }
  for (let deadline; (deadline = nested.pop() ?? others.pop());) {
    if (verdicts.has(deadline)) return judge(deadline, 'guilty');
  }
}

/** Sleeps until `isOver`, the deadline or an abort. Throws EDEADLK if none of them can come. */
export function* awaitOwnThread(deadline: Deadline, isOver: () => boolean): Steps<void> {
  if (!isListening) process.on('beforeExit', onEmptyLoop);
  isListening = true;
  verdicts.set(deadline, 'unasked');
  unasked.add(deadline);
  try {
    while (!isOver() && !deadline.isOver()) {
      yield deadline.sleep();
      const verdict = verdicts.get(deadline);
      if (verdict === 'guilty') throw deadlockError(deadline.name);
      if (verdict !== 'asked') continue;
      verdicts.set(deadline, 'answered');
      (isInsideBody() ? nested : others).push(deadline);
    }
  } finally {
    verdicts.delete(deadline);
    unasked.delete(deadline);
    if (verdicts.size === 0) nested.length = others.length = 0;
  }
}
