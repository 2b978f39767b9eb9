// Where a sync call waits.
import { addon } from './addon';
import { now } from './clock';

/** worker.terminate() can't interrupt native code, so a blocked Worker comes up for air. */
const SLICE_MS = 20;
const LONGEST_SLEEP_MS = 3_600_000;

function isMainThread(): boolean {
  return (require('node:worker_threads') as typeof import('node:worker_threads')).isMainThread;
}

/** Whether this thread has nothing to look after while it is blocked. */
export function mayBlockForEver(): boolean {
  return isMainThread() && addon().sleepers.size === 0;
}

/** Blocks until `limit`, or until one of the addon's threads answers. It may end early. */
export function block(limit: number): void {
  const left = Math.max(0, limit - now());
  addon().sleep(Math.min(left, left > SLICE_MS && mayBlockForEver() ? LONGEST_SLEEP_MS : SLICE_MS));
}
