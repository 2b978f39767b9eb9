import { lstatSync } from 'node:fs';
import type { Caller } from './caller';
import type { Status } from './codes';
import { codeOf, LockError, quote, statusError } from './errors';
import { isUnanswered } from './orders';
import { probe } from './probe';
import { done, type Steps } from './steps';
import { isInLocalFolder } from './targets';

/** Sends one of the addon's threads ahead, so that a hung mount costs neither this one nor libuv's. */
function* awaitAnswer(caller: Caller, path: string): Steps<void> {
  const status = yield* probe(caller, path, 0, done<Status>);
  caller.signal?.throwIfAborted();
  if (isUnanswered(status)) throw statusError(status, caller.path);
}

export function* refuseIfStopped(caller: Caller, stopFile: string): Steps<void> {
  if (!isInLocalFolder(stopFile)) yield* awaitAnswer(caller, stopFile);
  try {
    if (!lstatSync(stopFile, { throwIfNoEntry: false })) return;
  } catch (error) {
    if (codeOf(error) === 'ENOTDIR') return;
    const reason = `its stop file ${quote(stopFile)} can't be looked for. Check that path`;
    throw new LockError(codeOf(error) ?? 'EIO', caller.path, reason);
  }
  const reason = `the stop file ${quote(stopFile)} exists. Remove it to run again`;
  throw new LockError('ESTOPPED', caller.path, reason);
}
