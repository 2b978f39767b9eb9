// Holders, waiters and tries, here and in other processes.
import assert from 'node:assert/strict';
import { closeSync, openSync } from 'node:fs';
import { flockSync, lock, tryLock } from 'kernlock';
import { actor, outcome } from './actors.mjs';

/** Another process that has the lock when this resolves, and keeps it until `release()`. */
export async function holder(t, path, options = {}) {
  const other = actor(
    t,
    async ({ lock }, { say, heard }, path, options) => {
      const held = await lock(path, options);
      say('held');
      await heard();
      await held.release();
      say('released');
    },
    [path, options],
  );
  const expect = async (wanted) => {
    const line = await other.line();
    if (line !== wanted) throw new Error(`the holder said ${line}, not ${wanted}`);
  };
  await expect('held');
  const release = () => {
    other.say();
    return expect('released');
  };
  return { ...other, release };
}

/** Another process that waits for the lock. It says `held` on entering, and leaves when told. */
export async function waiter(t, path, options = {}) {
  const other = actor(
    t,
    async ({ withLock }, { say, heard }, path, options) => {
      const body = () => (say('held'), heard());
      await withLock(path, body, { ...options, onWait: () => say('waiting') });
    },
    [path, options],
  );
  assert.equal(await other.line(), 'waiting');
  return other;
}

/** Asks for a lock in this process, and resolves once the call has had to wait. */
export function pendingLock(path, options = {}) {
  return new Promise((resolve, reject) => {
    const granted = lock(path, { ...options, onWait: () => resolve({ granted }) });
    granted.then(() => reject(new Error('the lock was granted without a wait')), reject);
  });
}

/** Whether this process gets the lock at its first try. It leaves again at once. */
export async function isFree(path, options) {
  const held = await tryLock(path, options);
  await held?.release();
  return held !== null;
}

/** The flock on the file that is at `path` now, whatever the guards say. */
export function flockOn(path) {
  const fd = openSync(path);
  const isRefused = (mode) => {
    try {
      flockSync(fd, mode, 0);
      return false;
    } catch (error) {
      assert.equal(error.code, 'ELOCKED');
      return true;
    }
  };
  try {
    return isRefused('shared') ? 'exclusive' : isRefused('exclusive') ? 'shared' : 'none';
  } finally {
    closeSync(fd);
  }
}

/** Whether a new process gets the lock at its first try. */
export const isFreeElsewhere = (t, path, options = {}) =>
  outcome(t, ({ tryLockSync }, _, ...args) => tryLockSync(...args) !== null, [path, options]);

/** Takes the lock and lets it go. It waits, since Windows frees a dead process's locks lazily. */
export async function becomesFree(path, options = {}) {
  await (await lock(path, { timeout: 30_000, ...options })).release();
}
