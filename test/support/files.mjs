// Files and folders that last as long as one test.
import {
  closeSync,
  mkdtempSync,
  openSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { afterTest } from './clean-up.mjs';

/** A new folder that is removed after the test. */
export function scratch(t) {
  const folder = realpathSync.native(mkdtempSync(join(tmpdir(), 'kernlock-')));
  afterTest(t, () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** A path for a lock, in a folder of its own. */
export const lockPath = (t) => join(scratch(t), 'job.lock');

/** An empty file to lock through proper-lockfile's interface. */
export function dataFile(t) {
  const file = join(scratch(t), 'data');
  writeFileSync(file, '');
  return file;
}

/** A descriptor that is closed after the test. */
export function opened(t, path, flags = 'a+') {
  const fd = openSync(path, flags);
  afterTest(t, () => closeSync(fd));
  return fd;
}

/** The names in the folder that `path` is in. */
export const beside = (path) => readdirSync(dirname(path)).sort();
export const HOUR = 3_600_000;
export const ageOf = (path) => Date.now() - statSync(path).mtimeMs;

export function makeOld(path, milliseconds) {
  const then = new Date(Date.now() - milliseconds);
  utimesSync(path, then, then);
}

export const recordsOf = (path) =>
  readdirSync(dirname(path)).filter((name) => name.startsWith(`${basename(path)}.kernlock-holder`));
