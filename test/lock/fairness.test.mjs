// The tasks and timers of one process all get a turn.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { lock, tryLock, withLock, withLockSync } from 'kernlock';
import { outcome } from '../support/actors.mjs';
import { times } from '../support/callbacks.mjs';
import { lockPath } from '../support/files.mjs';
import { holder, pendingLock } from '../support/locks.mjs';
import { unlessProc } from '../support/skips.mjs';

const inOrder = times(200, (index) => index);

function askInOrder(path) {
  const entered = [];
  const all = inOrder.map((index) =>
    withLock(path, () => entered.push(index), { shared: index % 5 > 1 }),
  );
  return Promise.all(all).then(() => entered);
}

test('tasks enter in order of asking, from the first use of a folder', async (t) => {
  assert.deepEqual(await askInOrder(lockPath(t)), inOrder);
});

test('tasks enter in order of asking, behind another process', async (t) => {
  const path = lockPath(t);
  const other = await holder(t, path);
  const { granted } = await pendingLock(path);
  const entered = askInOrder(path);
  await other.release();
  await (await granted).release();
  assert.deepEqual(await entered, inOrder);
});

test('a task that locks again at once goes to the back', async (t) => {
  const path = lockPath(t);
  let order = '';
  const loop = async (name) => {
    for (let round = 0; round < 100; round++) await withLock(path, () => (order += name));
  };
  await Promise.all(['a', 'b', 'c'].map(loop));
  assert.equal(order, 'abc'.repeat(100));
});

test('a new reader does not overtake a writer that waits in its process', async (t) => {
  const path = lockPath(t);
  const reader = await lock(path, { shared: true });
  const { granted } = await pendingLock(path);
  assert.equal(await tryLock(path, { shared: true }), null);
  await reader.release();
  await (await granted).release();
});

test('a queue keeps its order while thousands of other paths come and go', async (t) => {
  const path = lockPath(t);
  const reader = await lock(path, { shared: true });
  const { granted } = await pendingLock(path);
  // More than the table of recent paths keeps.
  for (let other = 0; other < 5000; other++) await withLock(`${path}.${other}`, () => {});
  const overtaker = await tryLock(path, { shared: true });
  await overtaker?.release();
  await reader.release();
  await (await granted).release();
  assert.equal(overtaker, null);
});

test('a refused try holds up nobody behind it, even late in a busy turn', async (t) => {
  const path = lockPath(t);
  const readers = [await lock(path, { shared: true }), await lock(path, { shared: true })];
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  const [writer, reader] = await Promise.all([tryLock(path), tryLock(path, { shared: true })]);
  assert.deepEqual([writer, reader?.path], [null, path]);
  for (const held of [...readers, reader]) await held.release();
});

test(
  'a loop whose last call had to let the event loop turn leaves nothing open',
  { skip: unlessProc },
  async (t) => {
    const path = lockPath(t);
    const openAfterTurn = () => nextTurn().then(() => readdirSync('/proc/self/fd').length);
    await withLock(path, () => {});
    const before = await openAfterTurn();
    for (let round = 0; round < 20; round++) withLockSync(path, () => {});
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    await withLock(path, () => {});
    assert.equal(await openAfterTurn(), before);
  },
);

for (const [loop, step] of Object.entries({
  'one path': 'await withLock(path, () => {})',
  'many paths': 'await withLock(path + (round % 50), () => {})',
  'shared locks beside a reader': 'await withLock(`${path}.read`, () => {}, { shared: true })',
  'tries that another process refuses': 'await tryLock(`${path}.busy`)',
  'tries that its own process refuses': 'await tryLock(`${path}.read`)',
  'descriptor locks': "await flock(fd, 'exclusive')",
})) {
  test(`a tight loop over ${loop} lets timers and I/O run`, async (t) => {
    const path = lockPath(t);
    await holder(t, `${path}.busy`);
    const body = `async ({ flock, lock, tryLock, withLock }, { require }, path) => {
      const fs = require('node:fs');
      const fd = fs.openSync(path, 'w');
      await lock(path + '.read', { shared: true });
      let round = 0;
      for (; round < 100; round++) ${step};
      const ran = [];
      setTimeout(() => fs.stat(path, () => ran.push('timer', 'I/O')), 10);
      for (const end = Date.now() + 5000; ran.length === 0 && Date.now() < end; round++) ${step};
      return ran;
    }`;
    assert.deepEqual(await outcome(t, body, [path]), ['timer', 'I/O']);
  });
}
