// Asking who holds a path, which takes nothing and creates nothing.
import type { Caller } from './caller';
import { Action, Flag, Mode, type Status } from './codes';
import { native, type LockId } from './native';
import { discard, isUnanswered, perform } from './orders';
import { spellings } from './paths';
import type { Steps } from './steps';
import { folderOf, isInLocalFolder } from './targets';

/**
 * Gives what `examine` makes of the answer, while the file is still open under `id`. It remembers
 * a folder that is local. `path` is absolute.
 */
export function* probe<Result>(
  caller: Caller,
  path: string,
  anchor: number,
  examine: (status: Status, id: LockId) => Steps<Result>,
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
