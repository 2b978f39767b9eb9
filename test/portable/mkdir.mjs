import assert from 'node:assert/strict';
import {
  existsSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmdirSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { tryLock, withLockSync } from 'kernlock';
import dropIn from 'kernlock/proper-lockfile';
import { lockPath } from '../support/files.mjs';
import { becomesFree, holder, pendingLock } from '../support/locks.mjs';
import { test } from './suite.mjs';

const bridged = { legacyMkdir: true };

test('the bridge shows old code a directory with a pid, and removes all it made', async (t) => {
  const path = lockPath(t);
  const other = await holder(t, path, bridged);
  assert.throws(() => mkdirSync(path), { code: 'EEXIST' });
  assert.equal(Number(readFileSync(join(path, 'pid'), 'utf8')), other.pid);
  assert.equal(await tryLock(path, bridged), null);
  await other.release();
  assert.deepEqual(readdirSync(dirname(path)), []);
  withLockSync(path, () => assert.ok(existsSync(path)), bridged);
  assert.deepEqual(readdirSync(dirname(path)), []);
});

test('the bridge waits for a directory that old code made', async (t) => {
  const path = lockPath(t);
  mkdirSync(path);
  const { granted } = await pendingLock(path, bridged);
  rmdirSync(path);
  await (await granted).release();
});

test('the bridge takes over from a killed holder', async (t) => {
  const path = lockPath(t);
  await (await holder(t, path, bridged)).kill();
  await becomesFree(path, bridged);
  assert.deepEqual(readdirSync(dirname(path)), []);
});

test('the bridge keeps its directory fresh', async (t) => {
  const path = lockPath(t);
  await holder(t, path, bridged);
  utimesSync(path, 1000, 1000);
  const isStale = () => statSync(path).mtimeMs < 2_000_000;
  for (let tries = 0; tries < 200 && isStale(); tries++) await setTimeout(50);
  assert.equal(isStale(), false);
});

test('the drop-in locks, checks and unlocks', async (t) => {
  const path = lockPath(t);
  writeFileSync(path, '');
  const release = await dropIn.lock(path);
  assert.deepEqual(readdirSync(`${path}.lock`), []);
  assert.equal(await dropIn.check(path), true);
  await assert.rejects(dropIn.lock(path), { code: 'ELOCKED' });
  await release();
  dropIn.lockSync(path)();
  assert.equal(dropIn.checkSync(path), false);
  assert.deepEqual(readdirSync(dirname(path)), ['job.lock']);
});

test('the drop-in reports a directory that was taken away', async (t) => {
  const path = lockPath(t);
  const error = await new Promise((onCompromised, reject) => {
    dropIn
      .lock(path, { realpath: false, update: 1000, onCompromised })
      .then(() => renameSync(`${path}.lock`, `${path}.moved`))
      .catch(reject);
  });
  assert.equal(error.code, 'ECOMPROMISED');
});
