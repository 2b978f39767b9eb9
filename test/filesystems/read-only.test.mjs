import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect, lock, tryLock, withLock } from 'kernlock';
import { afterTest } from '../support/clean-up.mjs';
import { scratch } from '../support/files.mjs';
import { holder } from '../support/locks.mjs';

/** One folder that holds job.lock, and a read-only mount of it. */
function twoViews(t) {
  const folder = scratch(t);
  const [writable, readOnly] = ['writable', 'read-only'].map((name) => join(folder, name));
  mkdirSync(writable);
  mkdirSync(readOnly);
  writeFileSync(join(writable, 'job.lock'), '');
  execFileSync('mount', ['--bind', '-o', 'ro', writable, readOnly]);
  afterTest(t, () => execFileSync('umount', ['--lazy', readOnly]));
  return { writable, readOnly };
}

test('an existing file on a read-only mount is locked against every other view', async (t) => {
  const { writable, readOnly } = twoViews(t);
  const other = await holder(t, join(readOnly, 'job.lock'));
  for (const folder of [writable, readOnly]) {
    assert.equal(await tryLock(join(folder, 'job.lock')), null);
    assert.equal((await inspect(join(folder, 'job.lock'))).locked, true);
  }
  await other.release();
  await withLock(join(readOnly, 'job.lock'), () => {}, 0);
});

test('a record that a read-only mount refuses does not fail the lock', async (t) => {
  const { readOnly } = twoViews(t);
  const list = () => readdirSync(readOnly);
  const options = { label: 'job', timeout: 0 };
  assert.deepEqual(await withLock(join(readOnly, 'job.lock'), list, options), ['job.lock']);
});

test('a missing file on a read-only mount is EROFS, with no timeout set', async (t) => {
  const { readOnly } = twoViews(t);
  await assert.rejects(lock(join(readOnly, 'missing.lock')), { code: 'EROFS' });
});
