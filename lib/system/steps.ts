import { block } from './blocking';

/** What steps yield where they must wait: a promise, or for a sync call the time to block until. */
export type Pause = Promise<unknown> | number;

/** A pause that ends as soon as the caller's own synchronous code has. */
export const SOON: Pause = Promise.resolve();

/** A routine that serves both a sync call and its async twin: a generator whose pauses never reject. */
export interface Steps<Result> {
  next(): IteratorResult<Pause, Result>;
  [Symbol.iterator](): Steps<Result>;
}

class Done<Result> implements Steps<Result> {
  readonly done = true as const;

  constructor(readonly value: Result) {}

  next(): this {
    return this;
  }

  [Symbol.iterator](): this {
    return this;
  }
}

/** Steps that are already over. A routine that seldom waits returns this, and spares a generator. */
export function done<Result>(result: Result): Steps<Result> {
  return new Done(result);
}

export function runSync<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
    block(step.value as number);
  }
}

/** Makes no promise unless the steps have to wait. */
export function runAsync<Result>(steps: Steps<Result>): Result | Promise<Result> {
  const step = steps.next();
  return step.done ? step.value : resume(steps, step.value);
}

async function resume<Result>(steps: Steps<Result>, pause: Pause): Promise<Result> {
  for (;;) {
    await pause;
    const step = steps.next();
    if (step.done) return step.value;
    pause = step.value;
  }
}
