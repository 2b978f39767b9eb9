import { close } from 'node:fs';
import { done, isWindows, type Files, type Steps } from '../../system';

/** So that a busy thread pool can't make descriptors pile up. */
const MOST_CLOSING = 8;
let closing = 0;

/**
 * The last close of a removed directory frees its block, which can take longer than all the rest of
 * a lock. An async caller need not wait for that, except where an open directory keeps its name.
 */
export function closeDirectory(files: Files, fd: number): Steps<void> {
  const mustWait = files.deadline.sync || isWindows || !files.volume.isLocal;
  if (mustWait || closing >= MOST_CLOSING) return files.attempt([], 'close', fd);
  closing++;
  close(fd, () => closing--);
  return done(undefined);
}
