import type { Caller } from './caller';
import { Action, Mode, native, type LockId, type Status } from './native';
import { isUnanswered, perform } from './orders';
import type { Steps } from './steps';
import { folderOf, isInLocalFolder } from './targets';

/** Asks who holds `path`, at which the lock is aimed, and remembers if its folder is local. */
export function* probe(caller: Caller, id: LockId, path: string): Steps<Status> {
  const isLocal = isInLocalFolder(path);
  const status = yield* perform(caller, id, Action.Probe, Mode.Shared, isLocal);
  if (!isLocal && !isUnanswered(status) && native.isLocal(id)) folderOf(path).local = true;
  return status;
}
