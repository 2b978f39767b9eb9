// A cancel acts on its own wait alone, however late or lost it is.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { test } from 'node:test';
import { flock, flockSync, lock, lockSync, tryLock, tryLockSync } from 'kernlock';
import { actor, outcome, reporting, reportOf } from '../support/actors.mjs';
import { lockPath, opened } from '../support/files.mjs';
import { asleepOn, kernelLocks } from '../support/kernel.mjs';
import { holder, isFreeElsewhere, pendingLock } from '../support/locks.mjs';
import { unlessLinuxFor, unlessPosix, unlessPrlimit, unlessRoot } from '../support/skips.mjs';
import { thread } from '../support/threads.mjs';

const blockFor = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

test(
  "an abort just after the grant leaves the descriptor's other task its lock",
  { skip: unlessPosix },
  async (t) => {
    const path = lockPath(t);
    const [writer, fd] = [opened(t, path), opened(t, path)];
    flockSync(writer, 'exclusive');
    const controller = new AbortController();
    const calls = [flock(fd, 'shared'), flock(fd, 'shared', { signal: controller.signal })];
    await asleepOn(path, 2);
    flockSync(writer, 'unlock');
    blockFor(20);
    controller.abort();
    assert.equal((await Promise.allSettled(calls))[0].status, 'fulfilled');
    assert.equal(await isFreeElsewhere(t, path), false);
  },
);

for (const [name, call] of Object.entries({ tryLock, tryLockSync })) {
  for (const spelling of ['job', './job']) {
    test(`${name} of ${spelling}.lock gets a lock whose only waiter has just been aborted`, async (t) => {
      const path = lockPath(t);
      const outside = opened(t, path);
      flockSync(outside, 'exclusive');
      const controller = new AbortController();
      const { granted } = await pendingLock(path, { signal: controller.signal });
      const aborted = assert.rejects(granted, { name: 'AbortError' });
      await asleepOn(path);
      controller.abort();
      flockSync(outside, 'unlock');
      blockFor(5);
      const held = await call(path.replace('job', spelling));
      await aborted;
      assert.equal(await isFreeElsewhere(t, path), false);
      await held.release();
    });
  }
}

test('a wait leaves no listener on its signal', async (t) => {
  const path = lockPath(t);
  const { signal } = new AbortController();
  const held = await lock(path);
  const { granted } = await pendingLock(path, { signal });
  assert.equal(getEventListeners(signal, 'abort').length, 1);
  await held.release();
  await (await granted).release();
  assert.equal(getEventListeners(signal, 'abort').length, 0);
});

const withNoSignals = { through: ['prlimit', '--sigpending=0'] };

test(
  'where no signal can be sent, a wait still ends on time and for good',
  { skip: unlessLinuxFor('limit on queued signals') },
  async (t) => {
    const path = lockPath(t);
    const first = await holder(t, path);
    const body = async ({ flock, lockSync }, { say, heard, require }, path) => {
      const fd = require('node:fs').openSync(path);
      const { code } = await flock(fd, 'exclusive', 20).catch((error) => error);
      const startedAt = performance.now();
      try {
        lockSync(path, 400);
      } catch {
        say(`${code} ${performance.now() - startedAt >= 400}`);
      }
      await heard();
      await flock(fd, 'exclusive');
      say('held');
      await heard();
    };
    const other = actor(t, body, [path], withNoSignals);
    assert.equal(await other.line(), 'ELOCKED true');
    const sleepers = kernelLocks(path).filter((line) => line.includes('->'));
    assert.deepEqual(sleepers, [], 'a wait that has ended still sleeps in the kernel');
    await first.release();
    assert.equal(await isFreeElsewhere(t, path), true);
    other.say();
    assert.equal(await other.line(), 'held');
    assert.equal(await isFreeElsewhere(t, path), false);
  },
);

test(
  'where no signal can be sent, a wait is granted',
  { skip: unlessLinuxFor('limit on queued signals') },
  async (t) => {
    const held = lockSync(lockPath(t));
    const body = ({ withLock }, { say }, path) =>
      withLock(path, () => 'ran', { onWait: () => say() });
    const other = actor(t, reporting(body), [held.path], withNoSignals);
    await other.line();
    held.release();
    assert.equal(await reportOf(other), 'ran');
  },
);

test(
  'at the thread limit, a free lock on a local disk is granted',
  { skip: unlessPrlimit || unlessRoot },
  async (t) => {
    const path = lockPath(t);
    const body = async ({ withLock, inspect }, { require }, path) => {
      const fs = require('node:fs');
      fs.chmodSync(require('node:path').dirname(path), 0o777);
      process.setuid(65534);
      // The thread that loading has started would serve the call. It ends after an idle second.
      const threads = () => fs.readdirSync('/proc/self/task').length;
      for (const before = threads(); threads() === before;)
        await new Promise((go) => setTimeout(go, 20));
      return [await withLock(path, () => 'ran'), (await inspect(path)).locked];
    };
    const options = { through: ['prlimit', '--nproc=1'] };
    assert.deepEqual(await outcome(t, body, [path], options), ['ran', false]);
  },
);

test('a path past every limit is refused by name', async () => {
  for (const path of ['a'.repeat(40_000), `/${'A/'.repeat(16_000)}a`, `/${'A'.repeat(32_000)}/a`]) {
    await assert.rejects(lock(path), { code: /^(ENAMETOOLONG|ENOENT)$/ });
  }
});

test(
  "a sync call does not give back a descriptor's lock that a Worker has too",
  { skip: unlessPosix },
  async (t) => {
    const [path, other] = [lockPath(t), lockPath(t)];
    await holder(t, other);
    const [writer, fd] = [opened(t, path), opened(t, path)];
    flockSync(writer, 'exclusive');
    const granted = flock(fd, 'shared');
    thread(t, ({ flockSync }, _, fd) => flockSync(fd, 'shared'), [fd]);
    await asleepOn(path, 2);
    flockSync(writer, 'unlock');
    assert.throws(() => lockSync(other, 100), { code: 'ELOCKED' });
    assert.throws(() => flockSync(writer, 'exclusive', 0), { code: 'ELOCKED' });
    await granted;
  },
);
