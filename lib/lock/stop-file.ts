import { lstatSync } from 'node:fs';
import { awaitVolume, codeOf, LockError, quote, type Deadline, type Steps } from '../system';

export function* refuseIfStopped(deadline: Deadline, stopFile: string): Steps<void> {
  yield* awaitVolume(deadline, stopFile);
  try {
    if (!lstatSync(stopFile, { throwIfNoEntry: false })) return;
  } catch (error) {
    if (codeOf(error) === 'ENOTDIR') return;
    const reason = `its stop file ${quote(stopFile)} can't be looked for. Check that path`;
    throw new LockError(codeOf(error) ?? 'EIO', deadline.name, reason);
  }
  const reason = `the stop file ${quote(stopFile)} exists. Remove it to run again`;
  throw new LockError('ESTOPPED', deadline.name, reason);
}
