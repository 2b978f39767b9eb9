// Runs in the guest. Each subvolume numbers its files from the start, and the kernel's table of
// locks names only the device that they all share.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { inspect, lock, tryLock, tryLockSync, withLock } from 'kernlock';
import { start } from '../support/processes.mjs';

const volume = '/run/mounts/btrfs';
const subvolume = (...words) => execFileSync('btrfs', ['subvolume', ...words], { cwd: volume });

/** A lock file, and its copy in a snapshot. */
function twins(name) {
  const paths = [name, `${name}-snapshot`].map((folder) => join(volume, folder, 'job.lock'));
  subvolume('create', name);
  fs.writeFileSync(paths[0], '');
  subvolume('snapshot', ...paths.map((path) => dirname(path)));
  assert.equal(fs.statSync(paths[0]).ino, fs.statSync(paths[1]).ino);
  return paths;
}

async function heldByFlock(t, path) {
  const other = start(t, 'flock', ['--no-fork', path, 'sh', '-c', 'echo held; read line']);
  assert.equal(await other.line(), 'held');
  return other;
}

const pids = async (path) => (await inspect(path)).holders.map(({ pid }) => pid);

describe('Btrfs', { timeout: 120_000 }, () => {
  test('files with one inode number are different locks', async () => {
    const [file, twin] = twins('apart');
    await withLock(file, async () => {
      assert.equal((await inspect(twin)).locked, false);
      await tryLockSync(twin).release();
      assert.deepEqual(await pids(file), [process.pid]);
    });
  });

  test("inspect tells flock(1)'s file from its twin", async (t) => {
    const [file, twin] = twins('foreign');
    const first = await heldByFlock(t, file);
    assert.equal(await tryLock(file), null);
    assert.deepEqual([(await inspect(file)).locked, (await inspect(twin)).locked], [true, false]);
    const second = await heldByFlock(t, twin);
    assert.deepEqual([await pids(file), await pids(twin)], [[first.pid], [second.pid]]);
  });

  test('deleting the file or its folder admits no second holder', async () => {
    const [file] = twins('deleted');
    const path = join(dirname(file), 'locks/job.lock');
    fs.mkdirSync(dirname(path));
    const held = await lock(path);
    fs.rmSync(dirname(path), { recursive: true });
    fs.mkdirSync(dirname(path));
    assert.equal(await tryLock(path), null);
    await held.release();
  });

  test('a rollback to a snapshot admits no second holder', async () => {
    const [file, twin] = twins('rollback');
    const held = await lock(file);
    fs.renameSync(dirname(file), `${dirname(file)}-old`);
    fs.renameSync(dirname(twin), dirname(file));
    assert.equal(await tryLock(file), null);
    await held.release();
    await (await lock(file, 0)).release();
  });
});
