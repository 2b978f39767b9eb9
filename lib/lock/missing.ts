// `createFolder` and `mode`: making what a try has found to be missing.
import { dirname, sep } from 'node:path';
import { codeOf, Files, LockError, systemError, type Steps } from '../system';
import type { LockSpec } from './spec';

const NO_HARD_LINKS = ['EPERM', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EISDIR'];

function* createEmpty(files: Files, path: string, mode: number): Steps<void> {
  const fd = yield* files.call('open', path, 'wx', mode);
  try {
    // FAT and SMB keep no permissions for each file.
    yield* files.attempt(['EPERM', 'ENOTSUP'], 'fchmod', fd, mode);
  } finally {
    yield* files.attempt([], 'close', fd);
  }
}

/** The umask narrows a new file's mode, so the file gets its name only once that is put right. */
function* createWithMode(files: Files, file: string, mode: number): Steps<void> {
  const unique = `${process.pid}-${Math.random().toString(36).slice(2)}`;
  const draft = `${dirname(file)}${sep}.kernlock-new-${unique}`;
  try {
    yield* createEmpty(files, draft, mode);
    yield* files.call('link', draft, file);
  } catch (error) {
    if (!NO_HARD_LINKS.includes(codeOf(error) ?? '')) throw error;
    yield* createEmpty(files, file, mode);
  } finally {
    yield* files.attempt([], 'unlink', draft);
  }
}

/** Whether another try may find the file. */
export function* makeMissing(files: Files, { file, createFolder, mode }: LockSpec): Steps<boolean> {
  try {
    if (createFolder) yield* files.call('mkdir', dirname(file), { recursive: true });
    if (mode !== undefined) yield* createWithMode(files, file, mode);
    return true;
  } catch (error) {
    const code = codeOf(error) ?? 'EIO';
    // Others make and remove the same names meanwhile.
    if (code === 'ENOENT') return createFolder === true;
    if (code === 'EEXIST') return true;
    throw error instanceof LockError ? error : systemError(code, files.deadline.name);
  }
}
