// Writers get a turn among readers, and readers among writers.
import assert from 'node:assert/strict';
import { linkSync, symlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { lock, lockSync, tryLock, withLock, withLockSync } from 'kernlock';
import { actor } from '../support/actors.mjs';
import { times } from '../support/callbacks.mjs';
import { lockPath } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { holder, pendingLock, waiter } from '../support/locks.mjs';
import { stateOf } from '../support/processes.mjs';
import { unlessPosix } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

const posix = { skip: unlessPosix };
const shared = { shared: true };

/** A reader inside, and a writer that waits for it. */
async function writerBehindReader(t, path, writersPath = path) {
  const reader = await holder(t, path, shared);
  const writer = await waiter(t, writersPath);
  await asleepOn(path);
  return { reader, writer };
}

for (const [spelling, link, options] of [
  ['the same path', undefined],
  ['a symlink', symlinkSync, posix],
  ['a hard link', linkSync],
]) {
  test(`a new reader goes after a writer that waits by ${spelling}`, options, async (t) => {
    const path = lockPath(t);
    writeFileSync(path, '');
    link?.(path, `${path}.link`);
    const { reader, writer } = await writerBehindReader(t, path, link ? `${path}.link` : path);
    const { granted } = await pendingLock(path, shared);
    await reader.release();
    assert.equal(await Promise.race([writer.line(), granted]), 'held');
    writer.say();
    await (await granted).release();
  });
}

test("a reader does not join its own thread's readers ahead of a writer", async (t) => {
  const path = lockPath(t);
  const first = await lock(path, shared);
  const writer = await waiter(t, path);
  await asleepOn(path);
  const { granted } = await pendingLock(path, shared);
  await first.release();
  assert.equal(await Promise.race([writer.line(), granted]), 'held');
  writer.say();
  await (await granted).release();
});

test('standing back never makes a call fail', async (t) => {
  const path = lockPath(t);
  await writerBehindReader(t, path);
  const readers = [await tryLock(path, shared), await lock(path, { ...shared, timeout: 20 })];
  // Nor does it for the readers who queue behind one that stands back.
  const { granted } = await pendingLock(path, shared);
  readers.push(await tryLock(path, shared), await lock(path, { ...shared, timeout: 20 }));
  readers.push(lockSync(path, { ...shared, timeout: 20 }));
  for (const reader of readers) await reader.release();
  // The reader inside may be waiting for this one, so it goes in after 10 s.
  await (await granted).release();
});

test('a sync reader does not stand back for a writer of its own thread', posix, async (t) => {
  const path = lockPath(t);
  const reader = await holder(t, path, shared);
  const { granted } = await pendingLock(path.replace('job', './job'));
  assert.equal(
    withLockSync(path, () => 'read', shared),
    'read',
  );
  await reader.release();
  await (await granted).release();
});

test('a sync reader may wait beside a reader of its own thread', posix, async (t) => {
  const [path, link] = [lockPath(t), lockPath(t)];
  const writer = await holder(t, path);
  symlinkSync(path, link);
  const { granted } = await pendingLock(path, shared);
  assert.throws(() => lockSync(link, { ...shared, timeout: 20 }), { code: 'ELOCKED' });
  await writer.release();
  await (await granted).release();
});

test('a reader that waits for a writer goes before the writers that wait too', async (t) => {
  for (let round = 0; round < 3; round++) {
    const path = lockPath(t);
    const first = await lock(path);
    const writers = await Promise.all(times(3, () => waiter(t, path)));
    await asleepOn(path, 3);
    const reader = await waiter(t, path, shared);
    await asleepOn(path, 4);
    await first.release();
    const entries = writers.map((writer) => writer.line().then(() => 'a writer'));
    assert.equal(await Promise.race([reader.line(), ...entries]), 'held');
  }
});

test('readers do not stand back for a writer that is stopped', posix, async (t) => {
  const path = lockPath(t);
  const { writer } = await writerBehindReader(t, path);
  writer.child.kill('SIGSTOP');
  await until(() => stateOf(writer.pid) === 'T');
  const onWait = () => assert.fail('it stood back');
  for (let round = 0; round < 50; round++) await withLock(path, () => {}, { ...shared, onWait });
});

test('readers stand back once for a writer that waits and never comes', posix, async (t) => {
  const path = lockPath(t);
  // A lock on a descriptor leaves no mark, so the path seems to stand free, as if the writer were frozen.
  const keep = async ({ flockSync }, { say, heard, require }, path) => {
    flockSync(require('node:fs').openSync(path, 'a+'), 'shared');
    say();
    await heard();
  };
  await actor(t, keep, [path]).line();
  await waiter(t, path);
  await asleepOn(path);
  let waits = 0;
  const options = { ...shared, onWait: () => waits++ };
  for (let round = 0; round < 50; round++) await withLock(path, () => {}, options);
  assert.equal(waits, 1);
});
