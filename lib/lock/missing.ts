// `createFolder` and `mode`: making what a try has found to be missing.
import { dirname, sep } from 'node:path';
import { codeOf, Files, isWindows, LockError, systemError, type Steps } from '../system';
import type { LockSpec } from './spec';

const NO_HARD_LINKS = ['EPERM', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EISDIR'];
const DRAFT_PREFIX = '.kernlock-new-';
const DRAFT_NAME = /^\.kernlock-new-\d+-[a-z0-9]*$/;
/** A live process keeps its draft for an instant, and makes another if that is taken away. */
const DRAFT_LIFE_MS = 10_000;
const SWEPT_BYTES = 4096;

function* createEmpty(files: Files, path: string, mode: number): Steps<void> {
  const fd = yield* files.call('open', path, 'wx', mode);
  try {
    // FAT and SMB keep no permissions for each file.
    yield* files.attempt(['EPERM', 'ENOTSUP'], 'fchmod', fd, mode);
  } finally {
    yield* files.attempt([], 'close', fd);
  }
}

/** Clears killed processes' drafts. A large folder is read less often, so the mean cost is fixed. */
function* sweepDrafts(files: Files, folder: string): Steps<void> {
  const stats = yield* files.attempt([], 'stat', folder);
  if (!stats || Math.random() * Number(stats.size) > SWEPT_BYTES) return;
  for (const name of (yield* files.attempt([], 'readdir', folder)) ?? []) {
    if (!DRAFT_NAME.test(name)) continue;
    const path = folder + sep + name;
    const draft = yield* files.attempt([], 'lstat', path, { bigint: true, throwIfNoEntry: false });
    const isDead = draft?.size === 0n && Date.now() - Number(draft.mtimeMs) > DRAFT_LIFE_MS;
    if (isDead) yield* files.attempt([], 'unlink', path);
  }
}

/** The umask narrows a new file's mode, so the file gets its name only once that is put right. */
function* createWithMode(files: Files, file: string, mode: number): Steps<void> {
  if (isWindows) return yield* createEmpty(files, file, mode);
  yield* sweepDrafts(files, dirname(file));
  const unique = `${process.pid}-${Math.random().toString(36).slice(2)}`;
  const draft = `${dirname(file)}${sep}${DRAFT_PREFIX}${unique}`;
  try {
    yield* createEmpty(files, draft, mode);
    yield* files.attempt(['ENOENT'], 'link', draft, file);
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
