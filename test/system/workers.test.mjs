// Worker threads exclude each other, and may end at any moment.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { lock, lockSync, tryLock } from 'kernlock';
import { actor } from '../support/actors.mjs';
import { times } from '../support/callbacks.mjs';
import { lockPath } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { holder, isFreeElsewhere, pendingLock } from '../support/locks.mjs';
import { root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { thread } from '../support/threads.mjs';

const holdForEver = async ({ lock }, { say }, path) => {
  await lock(path);
  say('held');
  setInterval(() => {}, 1000);
};

const WAITS = {
  'an async wait': 'kernlock.lock(path)',
  'a sync wait': 'kernlock.lockSync(path)',
  'an async flock wait': "kernlock.flock(require('node:fs').openSync(path), 'exclusive')",
  'a sync flock wait': "kernlock.flockSync(require('node:fs').openSync(path), 'exclusive')",
};

test('eight Workers lose no update', async (t) => {
  const counter = new Int32Array(new SharedArrayBuffer(4));
  const body = async ({ withLock, withLockSync }, _, path, counter) => {
    const add = () => {
      const count = counter[0];
      Atomics.wait(counter, 0, count, 0.05);
      counter[0] = count + 1;
    };
    for (let round = 0; round < 50; round++) {
      await withLock(path, add);
      withLockSync(path, add);
    }
  };
  const path = lockPath(t);
  const codes = await Promise.all(times(8, () => thread(t, body, [path, counter]).ended));
  assert.deepEqual([codes, counter[0]], [times(8, () => 0), 800]);
});

test('terminating a Worker frees its lock for a waiter, and no other lock', async (t) => {
  const [path, mine] = [lockPath(t), lockPath(t)];
  const held = await lock(mine);
  const other = thread(t, holdForEver, [path]);
  await other.line();
  const { granted } = await pendingLock(path);
  await other.worker.terminate();
  await (await granted).release();
  assert.equal(await isFreeElsewhere(t, mine), false);
  await held.release();
});

for (const [ending, code] of [
  ['runs out of work', ''],
  ['calls process.exit()', 'process.exit()'],
  ['throws', 'throw new Error()'],
]) {
  test(`the lock is free after a Worker that holds it ${ending}`, async (t) => {
    const path = lockPath(t);
    const other = thread(t, `({ lockSync }, _, path) => { lockSync(path); ${code} }`, [path]);
    await new Promise((resolve) => other.worker.on('exit', resolve));
    lockSync(path, 0).release();
  });
}

for (const [wait, call] of Object.entries(WAITS)) {
  test(`terminate() ends a Worker in ${wait}, which then takes nothing`, async (t) => {
    const path = lockPath(t);
    const held = await lock(path);
    const other = thread(t, `(kernlock, { require }, path) => ${call}`, [path]);
    await new Promise((resolve) => other.worker.once('online', resolve));
    await asleepOn(path);
    assert.equal(await other.worker.terminate(), 1);
    await held.release();
    await (await lock(path, 10_000)).release();
  });

  test(`process.exit() ends a process whose Worker is in ${wait}`, async (t) => {
    const path = lockPath(t);
    await holder(t, path);
    const body = async (_, { heard, require }, path, call) => {
      const source = `const { workerData: [library, path] } = require('node:worker_threads');
        const kernlock = require(library); ${call}`;
      const workerData = [require.resolve('kernlock'), path];
      const worker = new (require('node:worker_threads').Worker)(source, {
        eval: true,
        workerData,
      });
      await heard();
      process.exit(worker.threadId > 0 ? 7 : 1);
    };
    const other = actor(t, body, [path, call]);
    await asleepOn(path);
    other.say();
    assert.deepEqual(await other.ended, { code: 7, signal: null });
  });
}

test('Workers that are terminated amid their locks, waits and timeouts leave the lock free', async (t) => {
  const path = lockPath(t);
  const body = async ({ tryLock, tryLockSync }, { say }, path, index) => {
    for (let round = 0; ; round++) {
      if (round === 10 + index) say();
      const options = { timeout: round % 3, shared: round % 4 === 0 };
      const held = index % 2 ? tryLockSync(path, options) : await tryLock(path, options);
      await new Promise(setImmediate);
      await held?.release();
    }
  };
  for (let round = 0; round < 2; round++) {
    const workers = times(8, (index) => thread(t, body, [path, index]));
    await Promise.all(workers.map(({ line }) => line()));
    for (const { worker } of workers) assert.equal(await worker.terminate(), 1);
  }
  const held = await tryLock(path, 10_000);
  await held.release();
});

test('a process in which only Workers ever load the addon survives their end', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const script = `
    const { Worker } = require('node:worker_threads');
    const source = 'require("kernlock").tryLock(process.argv[2], 5).then(console.log)';
    const run = () => new Worker(source, { eval: true, argv: [process.argv[1]] });
    // The addon's idle threads outlive the Workers, so its code must stay loaded.
    run().on('exit', () => run().on('exit', () => setTimeout(() => console.log('alive'), 1200)));`;
  const other = start(t, process.execPath, ['-e', script, path], { cwd: root });
  for (const line of [/null/, /null/, /alive/]) assert.match(await other.line(), line);
  assert.deepEqual(await other.ended, { code: 0, signal: null });
});
