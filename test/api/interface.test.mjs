// The calls, their results and their arguments.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { inspect as show } from 'node:util';
import * as kernlock from 'kernlock';
import { outcome } from '../support/actors.mjs';
import { never, times } from '../support/callbacks.mjs';
import { lockPath, scratch } from '../support/files.mjs';
import { holder, isFreeElsewhere } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';

const { lock, LockError, lockSync, tryLock, tryLockSync, withLock, withLockSync } = kernlock;

test('import and require give one copy of every export', () => {
  const required = createRequire(import.meta.url)('kernlock');
  const calls = ['withLock', 'lock', 'tryLock', 'inspect', 'flock', 'lockf'];
  for (const name of [...calls, ...calls.map((call) => `${call}Sync`), 'LockError']) {
    assert.equal(typeof kernlock[name], 'function', name);
    assert.equal(kernlock[name], required[name], name);
  }
  assert.equal(kernlock.default, required);
});

test('withLock holds the lock until its body settles, and gives its result', async (t) => {
  const path = lockPath(t);
  const result = await withLock(path, async (held) => [held.path, await isFreeElsewhere(t, path)]);
  assert.deepEqual(result, [path, false]);
  assert.equal(await isFreeElsewhere(t, path), true);
  assert.equal(await withLock(path, () => 7), 7);
  assert.equal(
    withLockSync(path, (held) => held.path),
    path,
  );
});

test('whatever a body throws comes out unchanged, and the lock is released', async (t) => {
  const path = lockPath(t);
  for (const thrown of [new Error('mine'), undefined, 'text']) {
    const fail = () => {
      throw thrown;
    };
    const isThrown = (error) => error === thrown;
    await assert.rejects(withLock(path, fail, 0), isThrown);
    await assert.rejects(
      withLock(path, async () => fail(), 0),
      isThrown,
    );
    assert.throws(() => withLockSync(path, fail, 0), isThrown);
  }
  assert.equal(await isFreeElsewhere(t, path), true);
});

test('withLock waits for a thenable as for a promise', async (t) => {
  const path = lockPath(t);
  // oxlint-disable-next-line unicorn/no-thenable
  const thenable = { then: (resolve) => resolve(isFreeElsewhere(t, path)) };
  assert.equal(await withLock(path, () => thenable), false);
});

test('withLockSync refuses a body that returns a promise, and releases', async (t) => {
  const path = lockPath(t);
  assert.throws(() => withLockSync(path, async () => {}), {
    name: 'TypeError',
    message: /withLock/,
  });
  assert.equal(await isFreeElsewhere(t, path), true);
});

test("a repeated release does not end the next holder's lock", async (t) => {
  const path = lockPath(t);
  const first = await lock(path);
  const released = first.release();
  assert.ok(released instanceof Promise);
  await released;
  const second = lockSync(path);
  await first.release();
  assert.equal(await isFreeElsewhere(t, path), false);
  assert.equal(second.release(), undefined);
  assert.equal(second.release(), undefined);
  assert.equal(await isFreeElsewhere(t, path), true);
});

test("a reader's repeated release does not end another reader's lock", async (t) => {
  const path = lockPath(t);
  const [one, other] = await Promise.all(times(2, () => lock(path, { shared: true })));
  await Promise.all([one.release(), one.release()]);
  assert.equal(await isFreeElsewhere(t, path), false);
  await other.release();
});

test('a body may release early, and its end then releases nothing', async (t) => {
  const path = lockPath(t);
  const next = await withLock(path, async (held) => {
    await held.release();
    return lock(path, 0);
  });
  assert.equal(await isFreeElsewhere(t, path), false);
  await next.release();
});

test('`await using` and `using` release any Lock', async (t) => {
  const path = lockPath(t);
  for (const take of [lock, lockSync, tryLock, tryLockSync]) {
    await (await take(path, 0))[Symbol.asyncDispose]();
    (await take(path, 0))[Symbol.dispose]();
    lockSync(path, 0).release();
  }
});

const hasUsing = { skip: parseInt(process.versions.node) < 24 && 'needs the syntax of Node 24' };

test('a block that throws releases what it is `using`', hasUsing, async (t) => {
  const body = `async ({ lock, lockSync, tryLock }, _, path) => {
    try {
      await using held = await lock(path);
      await using busy = await tryLock(path);
      throw busy;
    } catch (busy) {
      { using held = lockSync(path, 0); }
      return [busy, lockSync(path, 0).path];
    }
  }`;
  const path = lockPath(t);
  assert.deepEqual(await outcome(t, body, [path]), [null, path]);
});

test('a busy lock is null from tryLock, and ELOCKED from the others', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  assert.equal(await tryLock(path), null);
  assert.equal(await tryLock(path, 5), null);
  assert.equal(await tryLock(path, { timeout: undefined }), null);
  assert.equal(tryLockSync(path), null);
  const isBusy = (error) => {
    assert.ok(error instanceof LockError && error instanceof Error);
    assert.deepEqual([error.name, error.code, error.path], ['LockError', 'ELOCKED', path]);
    assert.ok(Array.isArray(error.holders));
    return error.message.includes(path);
  };
  await assert.rejects(lock(path, 0), isBusy);
  await assert.rejects(withLock(path, never, { timeout: 5 }), isBusy);
  assert.throws(() => lockSync(path, { timeout: 0 }), isBusy);
  assert.throws(() => withLockSync(path, never, 5), isBusy);
});

test('a file: URL names the same lock as its path', async (t) => {
  const path = join(scratch(t), '50% #1 é.lock');
  const url = pathToFileURL(path);
  await withLock(url, async (held) => {
    assert.equal(held.path, url);
    assert.equal(await isFreeElsewhere(t, path), false);
  });
});

test('an option that is undefined takes its default', async (t) => {
  const names = ['timeout', 'signal', 'shared', 'label', 'stopFile', 'onWait', 'legacyMkdir'];
  const options = Object.freeze(Object.fromEntries(names.map((name) => [name, undefined])));
  assert.equal(await withLock(lockPath(t), () => 'ran', options), 'ran');
});

test('changing the options after the call changes nothing', async (t) => {
  const path = lockPath(t);
  const options = { shared: false };
  const granted = lock(path, options);
  options.shared = true;
  const held = await granted;
  assert.equal(await isFreeElsewhere(t, path, { shared: true }), false);
  await held.release();
});

test('many calls that share a signal add at most one listener to it', async (t) => {
  const path = lockPath(t);
  const { signal } = new AbortController();
  const listeners = () => getEventListeners(signal, 'abort').length;
  const counts = await Promise.all(times(50, () => withLock(path, listeners, { signal })));
  assert.ok(Math.max(...counts, listeners()) <= 1);
});

const BAD_OPTIONS = [
  [-1, RangeError, /timeout.*-1/],
  [NaN, RangeError, /timeout.*NaN/],
  [{ timeout: -Infinity }, RangeError, /timeout.*-Infinity/],
  [{ timeout: '5s' }, TypeError, /timeout.*5s/],
  [{ timeout: null }, TypeError, /timeout.*null/],
  [{ timeout: 5n }, TypeError, /timeout.*5/],
  ['500', TypeError, /500/],
  [true, TypeError, /true/],
  [[], TypeError, /options/],
  [() => {}, TypeError, /options/],
  [new AbortController().signal, TypeError, /signal/i],
  [{ timout: 5 }, TypeError, /timout/],
  [{ shared: 'yes' }, TypeError, /shared.*yes/],
  [{ signal: new AbortController() }, TypeError, /signal/],
  [{ onWait: 1 }, TypeError, /onWait.*1/],
  [{ label: 1 }, TypeError, /label.*1/],
  [{ stopFile: 1 }, TypeError, /stopFile.*1/],
  [{ legacyMkdir: true, shared: true }, TypeError, /legacyMkdir|shared/],
];
const BAD_PATHS = [undefined, null, 3, {}, '', Buffer.from('a'), 'a\0b', new URL('data:,a')];

async function assertEveryCallRefuses(path, options, expected) {
  for (const call of [lock, tryLock]) await assert.rejects(call(path, options), expected);
  for (const call of [lockSync, tryLockSync]) assert.throws(() => call(path, options), expected);
  await assert.rejects(withLock(path, never, options), expected);
  assert.throws(() => withLockSync(path, never, options), expected);
}

for (const [options, { name }, message] of BAD_OPTIONS) {
  test(`${show(options, { depth: 0 })} as options is a ${name} that creates nothing`, async (t) => {
    const path = lockPath(t);
    await assertEveryCallRefuses(path, options, { name, message });
    assert.deepEqual(readdirSync(dirname(path)), []);
  });
}

test('a path that is no string or file: URL, is empty or has a NUL is a TypeError', async () => {
  for (const path of BAD_PATHS) {
    await assertEveryCallRefuses(path, 0, { name: 'TypeError', message: /path|URL/ });
  }
});

test('a NUL byte in a file: URL does not cut the name short', async (t) => {
  const folder = scratch(t);
  await assertEveryCallRefuses(new URL(`${pathToFileURL(folder)}/a%00b`), 0, TypeError);
  assert.deepEqual(readdirSync(folder), []);
});

test('a body that is no function is a TypeError before any wait', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  await assert.rejects(withLock(path, { timeout: 5 }, never), TypeError);
  await assert.rejects(withLock(path, Promise.resolve()), TypeError);
  assert.throws(() => withLockSync(path), TypeError);
});

test('a refused call leaves no descriptor open', { skip: unlessPosix }, async (t) => {
  const folder = scratch(t);
  await holder(t, join(folder, 'busy'));
  const body = async ({ lock, lockSync, withLock }, { require }, folder) => {
    const { readdirSync, symlinkSync } = require('node:fs');
    const turn = require('node:timers/promises').setImmediate;
    symlinkSync('nowhere', `${folder}/dangling`);
    await withLock(`${folder}/free`, turn);
    const before = readdirSync('/dev/fd').length;
    const refusals = [
      ...['.', 'busy', 'dangling', 'no/folder', 'free/x', 'x'.repeat(300)].map((name) => [name, 0]),
      ['free', { timeout: -1 }],
      ['free', { signal: AbortSignal.abort() }],
      ['busy', { timeout: 1 }],
    ];
    let refused = 0;
    for (const [name, options] of refusals) {
      for (const call of [lock, async (...args) => lockSync(...args)]) {
        await call(`${folder}/${name}`, options).catch(() => refused++);
      }
    }
    await turn();
    return {
      granted: refusals.length * 2 - refused,
      open: readdirSync('/dev/fd').length - before,
    };
  };
  assert.deepEqual(await outcome(t, body, [folder]), { granted: 0, open: 0 });
});
