// flock and lockf, on descriptors that the caller owns.
import assert from 'node:assert/strict';
import { closeSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { flock, flockSync, lockf, lockfSync, tryLock } from 'kernlock';
import { lockPath, opened } from '../support/files.mjs';
import { asleepOnRange } from '../support/kernel.mjs';
import { holder, isFreeElsewhere } from '../support/locks.mjs';
import { root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { unlessInstalled, unlessPosix } from '../support/skips.mjs';

const GIB = 2 ** 30;
const NOW = { timeout: 0 };
const BUSY = { name: 'LockError', code: 'ELOCKED' };
const posix = { skip: unlessPosix };
const withPython = { skip: unlessPosix || unlessInstalled('python3') };

/** Python's view of a file: `ask` keeps the lock that it gets, and `canLock` gives it back. */
function python(t, path) {
  const other = start(t, 'python3', [join(root, 'test/fixtures/fcntl-locks.py'), path]);
  const ask = (...words) => (other.say(words.join(' ')), other.line());
  const canLock = async (first, mode = 'exclusive') =>
    (await ask(mode, first, 1)) === 'ok' && (await ask('unlock', first, 1)) === 'ok';
  return { ask, canLock };
}

for (const [name, call, callSync] of [
  ['flock', flock, flockSync],
  ['lockf', lockf, lockfSync],
]) {
  test(`${name}: two opens of a file exclude each other, even in one thread`, async (t) => {
    const path = lockPath(t);
    const [one, other] = [opened(t, path), opened(t, path)];
    await call(one, 'exclusive');
    await assert.rejects(call(other, 'shared', NOW), BUSY);
    await assert.rejects(call(other, 'exclusive', { timeout: 10 }), BUSY);
    assert.throws(() => callSync(other, 'exclusive', { timeout: 10 }), BUSY);
    callSync(one, 'unlock');
    callSync(one, 'shared', NOW);
    callSync(other, 'shared', NOW);
    await call(one, 'unlock');
    // On Windows a descriptor's own shared range is in the way of its exclusive one.
    if (call === lockf && process.platform === 'win32') await call(other, 'unlock');
    await call(other, 'exclusive', NOW);
    assert.equal(fstatSync(other).size, 0);
  });

  test(`${name}: a FileHandle waits for the holder, and closing it unlocks`, async (t) => {
    const path = lockPath(t);
    const fd = opened(t, path);
    const handle = await open(path, 'r+');
    await call(fd, 'exclusive');
    const granted = call(handle, 'exclusive');
    await asleepOnRange(path);
    await call(fd, 'unlock');
    await granted;
    await assert.rejects(call(fd, 'exclusive', NOW), BUSY);
    await handle.close();
    await call(fd, 'exclusive', NOW);
    await assert.rejects(
      call(handle, 'exclusive'),
      /must be an open file descriptor or FileHandle/,
    );
  });

  test(`${name}: an abort that meets the grant either locks or rejects, never both`, async (t) => {
    const path = lockPath(t);
    const [one, other] = [opened(t, path), opened(t, path)];
    await call(one, 'exclusive');
    for (let round = 0; round < 20; round++) {
      const controller = new AbortController();
      const aborted = call(other, 'exclusive', { signal: controller.signal });
      await asleepOnRange(path);
      callSync(one, 'unlock');
      controller.abort();
      await aborted.then(
        () => call(other, 'unlock'),
        ({ name }) => assert.equal(name, 'AbortError'),
      );
      await call(one, 'exclusive', NOW);
    }
  });

  test(`${name}: an unlock works with a signal that is already aborted`, async (t) => {
    const path = lockPath(t);
    const [one, other] = [opened(t, path), opened(t, path)];
    await call(one, 'exclusive');
    await call(one, 'unlock', { signal: AbortSignal.abort() });
    await call(other, 'exclusive', NOW);
  });

  test(`${name}: closing a descriptor during its wait locks no other file`, posix, async (t) => {
    const [path, unrelated] = [lockPath(t), lockPath(t)];
    const [one, closed] = [opened(t, path), openSync(path, 'r+')];
    await call(one, 'exclusive');
    const waiting = call(closed, 'exclusive');
    await asleepOnRange(path);
    closeSync(closed);
    opened(t, unrelated);
    await call(one, 'unlock');
    await waiting;
    await call(opened(t, unrelated), 'exclusive', NOW);
    await call(one, 'exclusive', NOW);
  });

  test(
    `${name}: closing a descriptor right after the call locks no other file`,
    posix,
    async (t) => {
      const [path, unrelated] = [lockPath(t), lockPath(t)];
      const closed = openSync(path, 'w+');
      await call(closed, 'exclusive');
      // Late in a busy turn of the event loop, a call may be put off until the next.
      await call(closed, 'shared');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
      const asked = call(closed, 'exclusive');
      closeSync(closed);
      opened(t, unrelated);
      await asked;
      await call(opened(t, unrelated), 'exclusive', NOW);
    },
  );

  test(`${name}: a wrong argument is refused by name, and locks nothing`, async (t) => {
    const path = lockPath(t);
    const fd = opened(t, path);
    const ranges = [
      [{ start: -1 }, /RangeError.*start.*-1/],
      [{ start: 0.5 }, /RangeError.*start.*0\.5/],
      [{ start: 2 ** 53 }, /RangeError.*start/],
      [{ start: 2n ** 63n }, /RangeError.*start/],
      [{ start: '1' }, /TypeError.*start/],
      [{ length: -1n }, /RangeError.*length.*-1/],
      [{ length: NaN }, /RangeError.*length.*NaN/],
      [{ start: 2n ** 62n, length: 2n ** 62n + 1n }, /RangeError.*(start|length)/],
    ];
    for (const [args, expected] of [
      [[path, 'exclusive'], /TypeError.*fd/],
      [[undefined, 'exclusive'], /TypeError.*fd/],
      [[-2, 'exclusive'], /RangeError.*fd.*-2/],
      [[fd + 0.5, 'exclusive'], /RangeError.*fd/],
      [[fd + 2 ** 32, 'exclusive'], /RangeError.*fd/],
      [[fd, 'ex'], /TypeError.*mode.*exclusive.*ex/],
      [[fd, 'toString'], /TypeError.*mode/],
      [[fd], /TypeError.*mode/],
      [[fd, 'exclusive', { timeout: -1 }], /RangeError.*timeout/],
      [[fd, 'exclusive', { shared: true }], /TypeError.*shared/],
      [[2 ** 30, 'exclusive'], /EBADF/],
      ...(call === lockf ? ranges : [[{ start: 1 }, /TypeError.*start/]]).map(
        ([options, error]) => [[fd, 'exclusive', options], error],
      ),
    ]) {
      await assert.rejects(call(...args), expected);
      assert.throws(() => callSync(...args), expected);
    }
    await call(opened(t, path), 'exclusive', NOW);
  });
}

test('flock and path locks exclude each other', async (t) => {
  const path = lockPath(t);
  const other = await holder(t, path);
  const fd = opened(t, path, 'r');
  await assert.rejects(flock(fd, 'shared', NOW), BUSY);
  const granted = flock(fd, 'exclusive');
  await other.kill();
  await granted;
  assert.equal(await tryLock(path), null);
  await flock(fd, 'unlock');
  assert.equal(await isFreeElsewhere(t, path), true);
});

test('an exclusive range on a read-only descriptor is EBADF, and says why', posix, async (t) => {
  const path = lockPath(t);
  opened(t, path);
  await assert.rejects(lockf(opened(t, path, 'r'), 'exclusive'), {
    code: 'EBADF',
    message: /writing/,
  });
});

test(
  "a range past 4 GiB keeps out another program's fcntl locks, to the byte",
  withPython,
  async (t) => {
    const path = lockPath(t);
    const fd = opened(t, path);
    const { canLock } = python(t, path);
    for (const range of [
      { start: 5 * GIB, length: 10 },
      { start: 4 * GIB - 1, length: 4 * GIB + 2 },
      { start: 2n ** 62n + 1n, length: 3 },
    ]) {
      await lockf(fd, 'exclusive', range);
      const [first, end] = [BigInt(range.start), BigInt(range.start) + BigInt(range.length)];
      const answers = [];
      for (const byte of [first - 1n, first, end - 1n, end]) answers.push(await canLock(byte));
      assert.deepEqual(answers, [true, false, false, true]);
      lockfSync(fd, 'unlock', range);
      assert.equal(await canLock(first), true);
    }
  },
);

test(
  "a range waits for another program's fcntl lock, and its neighbour does not",
  withPython,
  async (t) => {
    const path = lockPath(t);
    const fd = opened(t, path);
    const { ask, canLock } = python(t, path);
    assert.equal(await ask('exclusive', 5 * GIB, 10), 'ok');
    await lockf(fd, 'exclusive', { start: GIB, length: 4 * GIB, timeout: 0 });
    const range = { start: 5 * GIB + 9, length: 1 };
    assert.throws(() => lockfSync(fd, 'shared', { ...range, timeout: 10 }), BUSY);
    const granted = lockf(fd, 'shared', range);
    await asleepOnRange(path);
    await ask('unlock', 0, 0);
    await granted;
    assert.deepEqual(
      [await canLock(range.start, 'shared'), await canLock(range.start)],
      [true, false],
    );
  },
);

test(
  'length 0 reaches past the end, and a part of a range can be unlocked',
  withPython,
  async (t) => {
    const path = lockPath(t);
    const fd = opened(t, path);
    const { canLock } = python(t, path);
    await lockf(fd, 'exclusive', { start: 10 });
    await lockf(fd, 'unlock', { start: 20, length: 1 });
    const answers = [];
    for (const byte of [9, 10, 20, 21, 2n ** 62n]) answers.push(await canLock(byte));
    assert.deepEqual(answers, [true, false, true, false, false]);
  },
);

test('a range stays locked when another descriptor of the file closes', withPython, async (t) => {
  const path = lockPath(t);
  await lockf(opened(t, path), 'exclusive', { start: 5 * GIB, length: 1 });
  readFileSync(path);
  assert.equal(await python(t, path).canLock(5 * GIB), false);
});

test('an aborted wait for a wider range keeps the part that was already held', posix, async (t) => {
  const path = lockPath(t);
  const [one, other] = [opened(t, path), opened(t, path)];
  await lockf(one, 'exclusive', { length: 10 });
  await lockf(other, 'exclusive', { start: 10, length: 10 });
  const controller = new AbortController();
  const wider = lockf(one, 'exclusive', { length: 20, signal: controller.signal });
  await asleepOnRange(path);
  lockfSync(other, 'unlock');
  // Lets the waiting thread take the grant before this one hears of it.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  controller.abort();
  // Whether the grant or the abort wins, the first ten bytes were never given up.
  await wider.catch(() => {});
  await assert.rejects(lockf(other, 'exclusive', { length: 10, timeout: 0 }), BUSY);
});
