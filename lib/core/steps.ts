/**
 * A routine that serves both a sync call and its async twin. For an async caller it yields a
 * promise, which never rejects, wherever it must wait. For a sync one it blocks there instead.
 */
export type Steps<Result> = Generator<Promise<unknown>, Result, void>;

export function runSync<Result>(steps: Steps<Result>): Result {
  return steps.next().value as Result;
}

/** Makes no promise unless the steps have to wait. */
export function runAsync<Result>(steps: Steps<Result>): Result | Promise<Result> {
  const step = steps.next();
  return step.done ? step.value : resume(steps, step.value);
}

async function resume<Result>(steps: Steps<Result>, pause: Promise<unknown>): Promise<Result> {
  for (;;) {
    await pause;
    const step = steps.next();
    if (step.done) return step.value;
    pause = step.value;
  }
}
