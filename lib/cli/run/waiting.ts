import { isWindows, now, processCalls, quote, type Holder } from '../../system';
import { describeHolders } from '../../holders';
import { warn, write } from '../output';

/** A run in the background would write over the shell's prompt. */
function ownsTerminal(): boolean {
  if (!isWindows) return processCalls().isInForeground(2);
  return (require('node:tty') as typeof import('node:tty')).isatty(2);
}

/** Says whom the run waits for, and on a terminal counts the seconds. Gives the way to stop that. */
export function showWait(files: string[], holders: Holder[]): () => void {
  warn(`waiting for ${files.map(quote).join(', ')}, held by ${describeHolders(holders)}`);
  const start = now();
  let isShown = false;
  const timer = setInterval(() => {
    isShown = ownsTerminal();
    if (isShown) write(2, `\rkernlock: waited ${Math.round((now() - start) / 1000)} s`);
  }, 1000);
  return (): void => {
    clearInterval(timer);
    if (isShown) write(2, '\n');
  };
}
