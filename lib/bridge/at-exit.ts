// The kernel drops a lock at exit, but old code would go on seeing its directory. signal-exit won't
// do here: its signal listeners would keep Ctrl-C from ending a holder that blocks.
import { runSync, type Steps } from '../core';

export const releasedAtExit: Set<{ release(sync: boolean): Steps<void> }> = new Set();

function releaseAll(): void {
  for (const directory of releasedAtExit) runSync(directory.release(true));
}

/** The program's own exit listeners may still be working under the lock, so they go first. */
function releaseAtExit(): void {
  if (process.listeners('exit').at(-1) === releaseAtExit) return releaseAll();
  // Microtasks still run after a natural end, and process.exit() ends in reallyExit.
  queueMicrotask(releaseAll);
  const ending = process as unknown as { reallyExit(code: number): void };
  const reallyExit = ending.reallyExit.bind(process);
  ending.reallyExit = (code): void => {
    releaseAll();
    reallyExit(code);
  };
}

process.on('exit', releaseAtExit);
process.on('beforeExit', () => process.off('exit', releaseAtExit).on('exit', releaseAtExit));
