// A wait sleeps, ends when it should, and leaves nothing held.
import assert from 'node:assert/strict';
import { pbkdf2 } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { existsSync, readdirSync, readFileSync, unlinkSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { lock, lockSync, tryLock, withLock, withLockSync } from 'kernlock';
import { actor, outcome, reporting, reportOf } from '../support/actors.mjs';
import { never, times } from '../support/callbacks.mjs';
import { lockPath, scratch } from '../support/files.mjs';
import { asleepOn, hasProc, kernelLocks } from '../support/kernel.mjs';
import { holder, isFreeElsewhere, pendingLock, waiter } from '../support/locks.mjs';
import { isWine, unlessPosix, unlessProc } from '../support/skips.mjs';
import { until } from '../support/until.mjs';
import { thread } from '../support/threads.mjs';

const posix = { skip: unlessPosix };

for (const call of [withLock, withLockSync]) {
  const name = call === withLock ? 'an async' : 'a sync';
  const callName = call === withLock ? 'withLock' : 'withLockSync';

  test(`${name} wait lasts its whole timeout, and leaves nothing behind`, async (t) => {
    const path = lockPath(t);
    const other = await holder(t, path);
    const startedAt = performance.now();
    await assert.rejects(async () => call(path, never, 80.5), { code: 'ELOCKED' });
    assert.ok(performance.now() - startedAt >= 80.5);
    if (hasProc) assert.doesNotMatch(kernelLocks(path).join(), /->/);
    await other.release();
    assert.equal(await isFreeElsewhere(t, path), true);
  });

  test(`${name} wait sleeps in the kernel without waking`, { skip: unlessProc }, async (t) => {
    const path = lockPath(t);
    const first = await holder(t, path);
    const body = `(kernlock, _, path) => kernlock.${callName}(path, () => 'ran')`;
    const second = actor(t, reporting(body), [path]);
    await asleepOn(path);
    const tasks = `/proc/${second.pid}/task`;
    const switches = () =>
      readdirSync(tasks)
        .map((id) => readFileSync(`${tasks}/${id}/status`, 'utf8').match(/ctxt.*/g))
        .join();
    // A poll or a spin would never leave all threads' counts unchanged.
    let isQuiet = false;
    for (let round = 0; round < 50 && !isQuiet; round++) {
      const before = switches();
      isQuiet = before === (await delay(150).then(switches));
    }
    assert.ok(isQuiet);
    await first.release();
    assert.equal(await reportOf(second), 'ran');
  });

  test(`signals neither end ${name} wait nor restart its timeout`, posix, async (t) => {
    const path = lockPath(t);
    await holder(t, path);
    const body = `async (kernlock, { say, require }, path) => {
      for (const signal of ['SIGCHLD', 'SIGWINCH', 'SIGUSR2', 'SIGURG']) process.on(signal, () => {});
      const session = new (require('node:inspector').Session)();
      session.connect();
      session.post('Profiler.enable');
      session.post('Profiler.start');
      say('ready');
      const startedAt = performance.now();
      const { code } = await (async () => kernlock.${callName}(path, () => ({}), 200))().catch((e) => e);
      say(JSON.stringify([code, performance.now() - startedAt >= 200]));
    }`;
    const other = actor(t, body, [path]);
    await other.line();
    // The storm lasts until the wait ends, so a timeout that each signal restarted would never end.
    const signals = ['SIGCHLD', 'SIGWINCH', 'SIGUSR2', 'SIGURG'];
    const storm = setInterval(() => signals.forEach((signal) => other.child.kill(signal)), 2);
    t.after(() => clearInterval(storm));
    assert.deepEqual(JSON.parse(await other.line()), ['ELOCKED', true]);
  });

  test(`SIGTERM ends a process in ${name} wait`, posix, async (t) => {
    const path = lockPath(t);
    await holder(t, path);
    const other = actor(t, `(kernlock, _, path) => kernlock.${callName}(path, () => {})`, [path]);
    await asleepOn(path);
    assert.equal((await other.kill('SIGTERM')).signal, 'SIGTERM');
  });

  test(`a huge timeout does not cut ${name} wait short`, async (t) => {
    const timeouts = [2 ** 31, 2 ** 32 + 1, 2 ** 40, Number.MAX_SAFE_INTEGER, Number.MAX_VALUE];
    const paths = timeouts.map(() => lockPath(t));
    const held = paths.map((path) => lockSync(path));
    const body = `async (kernlock, _, paths, timeouts) => {
      process.on('warning', () => process.exit(1));
      for (const path of paths) await kernlock.${callName}(path, () => {}, timeouts.shift());
      return 'ran';
    }`;
    const other = actor(t, reporting(body), [paths, timeouts]);
    const report = reportOf(other);
    for (const each of held) {
      await Promise.race([asleepOn(each.path).then(() => delay(10)), report]);
      each.release();
    }
    assert.equal(await report, 'ran');
  });
}

test('a sync wait lasts its whole timeout while an async one is pending', async (t) => {
  const [path, unrelated] = [lockPath(t), lockPath(t)];
  const [, other] = await Promise.all([holder(t, path), holder(t, unrelated)]);
  const { granted } = await pendingLock(unrelated);
  await asleepOn(unrelated);
  const startedAt = performance.now();
  assert.throws(() => lockSync(path, 250), { code: 'ELOCKED' });
  assert.ok(performance.now() - startedAt >= 250);
  await other.release();
  await (await granted).release();
});

test('the timeout and the signal never bound the body', async (t) => {
  const path = lockPath(t);
  const controller = new AbortController();
  const body = () => (controller.abort(), isFreeElsewhere(t, path));
  assert.equal(await withLock(path, body, { timeout: 1, signal: controller.signal }), false);
});

test("an abort ends a wait with the signal's reason, and the next task gets the lock", async (t) => {
  const path = lockPath(t);
  const other = await holder(t, path);
  const controller = new AbortController();
  const aborted = withLock(path, never, { signal: controller.signal });
  const { granted } = await pendingLock(path);
  await asleepOn(path);
  controller.abort('enough');
  await assert.rejects(aborted, (reason) => reason === 'enough');
  await other.release();
  await (await granted).release();
});

test('a signal that is already aborted refuses a free lock, and creates nothing', async (t) => {
  const path = lockPath(t);
  const options = { signal: AbortSignal.abort() };
  await assert.rejects(tryLock(path, options), { name: 'AbortError' });
  assert.throws(() => withLockSync(path, never, { ...options, timeout: 10 }), {
    name: 'AbortError',
  });
  assert.equal(existsSync(path), false);
});

test('an abort wins over a grant that the caller has not yet seen', async (t) => {
  const path = lockPath(t);
  const held = lockSync(path);
  const controller = new AbortController();
  const aborted = withLock(path, never, { signal: controller.signal });
  held.release();
  controller.abort();
  await assert.rejects(aborted, { name: 'AbortError' });
  lockSync(path, 0).release();
});

test("another listener's stopImmediatePropagation does not hide an abort", async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const controller = new AbortController();
  controller.signal.addEventListener('abort', (event) => event.stopImmediatePropagation());
  const { granted } = await pendingLock(path, { signal: controller.signal });
  await asleepOn(path);
  controller.abort();
  const stillWaiting = delay(10_000, 'still waiting', { ref: false });
  assert.equal(await Promise.race([granted.catch(({ name }) => name), stillWaiting]), 'AbortError');
});

test('when a release meets a timeout, again and again, the waiter runs or rejects', async (t) => {
  const rounds = isWine ? 25 : 500; // Wine sends each lock call to its server.
  const body = async ({ flockSync, withLock }, { require }, folder, rounds) => {
    const seen = { ran: 0, rejected: 0, wrong: 0 };
    const race = async (path) => {
      // A descriptor of its own is a holder that the kernel alone knows about.
      const fd = require('node:fs').openSync(path, 'w');
      // It follows the outcomes, so that the two meet however slow the machine is.
      let holdMs = 1;
      for (let round = 0; round < rounds; round++) {
        flockSync(fd, 'exclusive', { timeout: 0 });
        let runs = 0;
        const released = new Promise((resolve) => setTimeout(resolve, holdMs)).then(() =>
          flockSync(fd, 'unlock'),
        );
        const error = await withLock(path, () => void runs++, 1 + (round % 3)).catch((e) => e);
        await released;
        if (runs === 1 && !error) seen.ran++;
        else if (runs === 0 && error.code === 'ELOCKED') seen.rejected++;
        else seen.wrong++;
        holdMs = error ? Math.max(1, holdMs / 2) : holdMs * 2;
      }
    };
    await Promise.all(Array.from({ length: 20 }, (_, index) => race(`${folder}/${index}`)));
    return seen;
  };
  const { ran, rejected, wrong } = await outcome(t, body, [scratch(t), rounds]);
  assert.deepEqual([ran + rejected, wrong], [20 * rounds, 0]);
  assert.ok(ran > 0 && rejected > 0, `${ran} ran, ${rejected} rejected`);
});

test('fs, dns and crypto calls finish during hundreds of waits', async (t) => {
  const folder = scratch(t);
  const paths = times(200, (index) => `${folder}/${index}`);
  const body = ({ lockSync }, { say, heard }, paths) => (
    paths.map((path) => lockSync(path)),
    say(),
    heard()
  );
  const other = actor(t, body, [paths]);
  await other.line();
  const waits = await Promise.all(paths.map((path) => pendingLock(path)));
  await asleepOn(paths.at(-1));
  await Promise.all([
    stat(folder),
    lookup('localhost'),
    promisify(pbkdf2)('a', 'b', 1, 8, 'sha256'),
  ]);
  await other.kill();
  for (const { granted } of waits) await (await granted).release();
});

test('process.exit() ends a process during a wait', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const body = ({ lock }, { heard }, path) =>
    Promise.race([lock(path), heard()]).then(() => process.exit(7));
  const other = actor(t, body, [path]);
  await asleepOn(path);
  other.say();
  assert.deepEqual(await other.ended, { code: 7, signal: null });
});

test('a wait that has ended no longer keeps the process alive', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const body = ({ lock }, _, path) =>
    lock(path, { timeout: 3_600_000, signal: AbortSignal.timeout(30) }).catch(({ name }) => name);
  assert.equal(await outcome(t, body, [path]), 'TimeoutError');
});

test('a waiter that was paused gets the lock, and blocks nobody meanwhile', posix, async (t) => {
  const path = lockPath(t);
  const held = await lock(path);
  const paused = await waiter(t, path);
  await asleepOn(path);
  paused.child.kill('SIGSTOP');
  if (hasProc) await until(() => !kernelLocks(path).some((line) => line.includes('->')));
  await held.release();
  if (hasProc) for (let round = 0; round < 500; round++) await withLock(path, () => {}, 0);
  paused.child.kill('SIGCONT');
  assert.equal(await paused.line(), 'held');
});

test('a lock that is freed just before its wait is cancelled is granted', posix, async (t) => {
  const path = lockPath(t);
  const step = new Int32Array(new SharedArrayBuffer(4));
  // The holder of a deleted file is polled for, so the waiting thread is asleep at the release.
  const hold = ({ withLockSync }, { say, require }, path, step) => {
    withLockSync(path, () => {
      require('node:fs').unlinkSync(path);
      say('held');
      Atomics.wait(step, 0, 0);
    });
    Atomics.store(step, 0, 2);
    Atomics.notify(step, 0);
  };
  for (let round = 0; round < 4; round++) {
    step[0] = 0;
    await thread(t, hold, [path, step]).line();
    setTimeout(() => {
      Atomics.wait(step, 0, 0, 40);
      Atomics.store(step, 0, 1);
      Atomics.notify(step, 0);
      Atomics.wait(step, 0, 1);
    }, 120);
    assert.equal(await withLock(path, () => 'ran', 150), 'ran');
  }
});

test('an aborted wait does not bring back a deleted lock file', posix, async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const controller = new AbortController();
  const { granted } = await pendingLock(path, { signal: controller.signal });
  await asleepOn(path);
  unlinkSync(path);
  controller.abort();
  await assert.rejects(granted, { name: 'AbortError' });
  assert.equal(existsSync(path), false);
});

test('a first try that outlasts its timeout still gets a free lock', async (t) => {
  const body = ({ withLock }, _, path) => {
    const result = withLock(path, () => 'ran', 1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
    return result;
  };
  assert.equal(await outcome(t, body, [lockPath(t)]), 'ran');
});
