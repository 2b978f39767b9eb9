// Making and removing a lock directory. Nothing is ever removed recursively.
import { codeOf, type Steps } from '../core';
import type { Disk } from '../disk';

/** False if the name is taken. */
export function* makeDirectory(disk: Disk, path: string, mode: number): Steps<boolean> {
  try {
    yield* disk.call('mkdir', path, mode);
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  }
}

export function* writePid(disk: Disk, path: string, pid: number): Steps<void> {
  const fd = yield* disk.call('open', path, 'wx');
  try {
    yield* disk.overwrite(fd, `${pid}\n`);
  } finally {
    yield* disk.attempt([], 'close', fd);
  }
}

export function* removeDirectory(disk: Disk, path: string, withPidFile: boolean): Steps<void> {
  if (withPidFile) yield* disk.attempt(['ENOENT'], 'unlink', `${path}/pid`);
  yield* disk.attempt(['ENOENT'], 'rmdir', path);
}

/** A holder that died may have left a directory or a pid file under the draft's name. */
export function* clearDraft(disk: Disk, draft: string): Steps<void> {
  const found = yield* disk.look(draft);
  if (found?.isDirectory()) yield* removeDirectory(disk, draft, true);
  else if (found) yield* disk.call('unlink', draft);
}
