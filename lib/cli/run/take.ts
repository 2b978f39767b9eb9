// Getting the run's lock, by the library's own route.
import { toRequest, type Request } from '../../api/options';
import { realPath } from '../../api/real-path';
import { take } from '../../api/take';
import type { LockOptions } from '../../api/types';
import { unlinkHeld, type Grant } from '../../lock';
import { LockError, runAsync, type Holder, type Steps } from '../../system';
import { reachable } from '../launch';
import type { RunOptions } from './options';
import { showWait } from './waiting';

export const SEAT_SUFFIX: string = '.kernlock-waiter';

function requestOf({ files, lock }: RunOptions, changes: LockOptions): Request {
  const paths = files.map(reachable);
  return toRequest(paths.length > 1 ? paths : paths[0], { ...lock, ...changes }, false);
}

function* wait(options: RunOptions): Steps<Grant> {
  let stopShowing: (() => void) | undefined;
  const onWait = (holders: Holder[]): void => {
    stopShowing = showWait(options.files, holders);
  };
  try {
    return (yield* take(requestOf(options, options.quiet ? {} : { onWait }), false))!;
  } finally {
    stopShowing?.();
  }
}

/** One of `count` slots beside the lock, which every spelling and order of the files leads to. */
function* takeSeat(
  request: Request,
  { mode, createFolder }: LockOptions,
  count: number,
): Steps<Grant | null> {
  const paths: string[] = [];
  for (const { spec, deadline } of request.parts ?? [request]) {
    paths.push(yield* realPath(deadline, spec.file));
  }
  const file = paths.reduce((least, path) => (path < least ? path : least)) + SEAT_SUFFIX;
  return yield* take(
    toRequest(file, { timeout: 0, slots: count, mode, createFolder }, false),
    true,
  );
}

/**
 * A run waits only while it has a seat, and leaves it before its job starts. So a run that finds no
 * seat knows that a job will start after it.
 */
function* waitIfRoom(options: RunOptions, seats: number): Steps<Grant> {
  const request = requestOf(options, { timeout: 0 });
  let busy: LockError;
  try {
    return (yield* take(request, false))!;
  } catch (error) {
    if (!(error instanceof LockError) || error.code !== 'ELOCKED' || seats === 0) throw error;
    busy = error;
  }
  const seat = yield* takeSeat(request, options.lock, seats);
  if (!seat) {
    const reason = `it is busy, and ${seats === 1 ? 'a run' : `${seats} runs`} already ${seats === 1 ? 'waits' : 'wait'} for it`;
    throw Object.assign(new LockError('ELOCKED', busy.path, reason), { holders: busy.holders });
  }
  try {
    return yield* wait(options);
  } finally {
    // Not the option `remove`, with which a run that is turned away may take a seat for a moment.
    for (const { lock, spec } of seat.holds) yield* unlinkHeld(lock, spec.file, false);
    yield* seat.release(false);
  }
}

/** Throws ELOCKED or ESTOPPED if the run is to be skipped. */
export async function takeLock(options: RunOptions): Promise<Grant> {
  const { maxWaiters } = options;
  return await runAsync(maxWaiters === undefined ? wait(options) : waitIfRoom(options, maxWaiters));
}
