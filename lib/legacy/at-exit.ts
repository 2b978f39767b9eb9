// The kernel drops a lock at exit, but old code would go on seeing its directory.
import { Few, runSync, type Steps } from '../system';

const unreleased = new Few<{ release(sync: boolean): Steps<void> }>();
let watcher: 'none' | 'exit' | 'signals' = 'none';

function releaseAll(): void {
  unreleased.forEach((held) => {
    try {
      runSync(held.release(true));
    } catch {
      // A custom fs may have no sync calls.
    }
  });
}

/** The program's own exit listeners may still be working under the lock, so they go first. */
function onExit(): void {
  if (watcher === 'signals') return;
  if (process.listeners('exit').at(-1) === onExit) return releaseAll();
  // Microtasks still run after a natural end, and process.exit() ends in reallyExit.
  queueMicrotask(releaseAll);
  const ending = process as unknown as { reallyExit(code: number): void };
  const reallyExit = ending.reallyExit.bind(process);
  ending.reallyExit = (code): void => {
    releaseAll();
    reallyExit(code);
  };
}

/** Add to it what is taken, and delete that on release. */
export function releasedAtExit(): typeof unreleased {
  if (watcher === 'none') {
    watcher = 'exit';
    process
      .on('exit', onExit)
      .on('beforeExit', () => process.off('exit', onExit).on('exit', onExit));
  }
  return unreleased;
}

/** As proper-lockfile does. Not by default: a listener keeps Ctrl-C from ending a holder that blocks. */
export function releaseOnSignalsToo(): void {
  if (watcher === 'signals') return;
  watcher = 'signals';
  (require('signal-exit') as typeof import('signal-exit')).onExit(releaseAll, { alwaysLast: true });
}
