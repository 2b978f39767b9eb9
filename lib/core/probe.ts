// Asking who holds a path, which takes nothing and creates nothing.
import type { Caller } from './caller';
import { Action, Flag, Mode, Status } from './codes';
import { statusError } from './errors';
import { native, type LockId } from './native';
import { discard, isUnanswered, perform } from './orders';
import { checkPermission, spellings } from './paths';
import type { Steps } from './steps';
import { folderOf, isInLocalFolder } from './targets';

type Examine<Result> = (status: Status, id: LockId) => Steps<Result>;

/**
 * Gives what `examine` makes of the answer, while the file is still open under `id`. It remembers
 * a folder that is local. `path` is absolute.
 */
export function* probe<Result>(
  caller: Caller,
  path: string,
  anchor: number,
  examine: Examine<Result>,
): Steps<Result> {
  const id = native.aim(-1, spellings(path), Flag.MustExist, anchor);
  try {
    const isLocal = isInLocalFolder(path);
    const status = yield* perform(caller, id, Action.Probe, Mode.Shared, isLocal);
    if (!isLocal && !isUnanswered(status) && native.isLocal(id)) folderOf(path).local = true;
    return yield* examine(status, id);
  } finally {
    discard(id);
  }
}

/** For a user's question about a lock: it throws unless the answer is free, busy or `CannotTell`. */
export function probeLock<Result>(
  caller: Caller,
  path: string,
  anchor: number,
  examine: Examine<Result>,
): Steps<Result> {
  checkPermission('fs.read', path, caller.path);
  return probe(caller, path, anchor, (status, id) => {
    if (status < Status.Ok || status > Status.CannotTell) throw statusError(status, caller.path);
    return examine(status, id);
  });
}
