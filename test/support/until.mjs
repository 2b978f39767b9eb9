import { setTimeout as delay } from 'node:timers/promises';

const LIMIT_MS = 30_000;

/** For the few changes that no event announces, such as the end of another process's child. */
export async function until(isTrue) {
  for (const deadline = performance.now() + LIMIT_MS; !(await isTrue()); await delay(2)) {
    if (performance.now() > deadline) throw new Error(`never came true: ${isTrue}`);
  }
}
