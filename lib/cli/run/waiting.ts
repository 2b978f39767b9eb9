import { isatty } from 'node:tty';
import { now, quote, type Holder } from '../../system';
import { describeHolders } from '../../holders';
import { warn, write } from '../output';

/** Says whom the run waits for, and on a terminal counts the seconds. Gives the way to stop that. */
export function showWait(file: string, holders: Holder[]): () => void {
  warn(`waiting for ${quote(file)}, held by ${describeHolders(holders)}`);
  if (!isatty(2)) return (): void => {};
  const start = now();
  const count = (): void => write(2, `\rkernlock: waited ${Math.round((now() - start) / 1000)} s`);
  const timer = setInterval(count, 1000);
  return (): void => {
    clearInterval(timer);
    count();
    write(2, '\n');
  };
}
