import assert from 'node:assert/strict';
import { linkSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { inspect, lock, lockSync, tryLock, withLock } from 'kernlock';
import { actor, outcome } from '../support/actors.mjs';
import { scratch } from '../support/files.mjs';
import { holder, isFree, isFreeElsewhere, pendingLock } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';

function paths(t, names) {
  const folder = scratch(t);
  return Array.from(names, (name) => join(folder, name));
}

test('all are held, each with a record, and all are released', async (t) => {
  const all = paths(t, 'cab');
  const body = async (held) => {
    assert.deepEqual([held.path, held.slot], [all, 0]);
    for (const path of all) assert.equal((await inspect(path)).holders[0].label, 'move');
  };
  await withLock(all, body, { label: 'move' });
  for (const path of all) assert.ok(await isFree(path));
});

test('a busy, aborted or failed call keeps none, and names the path in its way', async (t) => {
  const [a, b] = paths(t, 'ab');
  await (await holder(t, a, { label: 'dead' })).kill();
  await holder(t, b);
  const label = 'both';
  await assert.rejects(lock([b, a], { label, timeout: 500 }), { code: 'ELOCKED', path: b });
  assert.equal(await tryLock([a, b], { label }), null);
  assert.throws(() => lockSync([a, b], 10), { code: 'ELOCKED', path: b });
  await assert.rejects(lock([a, join(`${b}-missing`, 'z')]), { code: 'ENOENT' });
  const control = new AbortController();
  const { granted } = await pendingLock([a, b], { signal: control.signal });
  control.abort();
  await assert.rejects(granted, { name: 'AbortError' });
  const { locked, abandoned } = await inspect(a);
  assert.deepEqual([locked, abandoned.label], [false, 'dead']);
});

test('entries that name one file count once', { skip: unlessPosix }, async (t) => {
  const [link, file, hard] = paths(t, 'abc');
  symlinkSync(file, link);
  writeFileSync(file, '');
  linkSync(file, hard);
  const names = [
    link,
    file,
    file,
    hard,
    pathToFileURL(file),
    `${file}/../b`.replace('/b/..', '/.'),
  ];
  await withLock(names, async () => assert.equal(await isFreeElsewhere(t, file), false), 0);
  lockSync(names).release();
});

test('processes that ask in opposite orders all finish', async (t) => {
  const all = paths(t, 'abc');
  const body = async ({ withLock, withLockSync }, _, all) => {
    let count = 0;
    for (let round = 0; round < 50; round++) {
      await withLock(all, () => new Promise(setImmediate).then(() => count++));
      withLockSync(all, () => count++);
    }
    return count;
  };
  const runs = [all, all.toReversed(), all.slice(1)].map((order) => outcome(t, body, [order]));
  assert.deepEqual(await Promise.all(runs), [100, 100, 100]);
});

test('it lets go for a holder that needs what it has taken, and calls onWait once', async (t) => {
  const [a, b] = paths(t, 'ab');
  const body = async ({ withLock }, { say, heard }, a, b) => {
    await withLock(b, async () => (say('held'), await heard(), withLock(a, () => say('both'))));
  };
  const other = actor(t, body, [a, b]);
  assert.equal(await other.line(), 'held');
  let waits = 0;
  await withLock([a, b], () => {}, { onWait: () => (waits++, other.say()) });
  assert.deepEqual([await other.line(), waits], ['both', 1]);
});

test('steady single lockers do not starve it', async (t) => {
  const all = paths(t, 'abc');
  const body = async ({ withLock }, { say }, path) => {
    say('started');
    for (;;) await withLock(path, () => new Promise((resolve) => setTimeout(resolve, 20)));
  };
  await Promise.all([...all, ...all].map((path) => actor(t, body, [path]).line()));
  assert.equal(await withLock(all, () => 'in', 30_000), 'in');
});

test('what it holds so far is given back while a sync call blocks the thread', async (t) => {
  const [a, b, c] = paths(t, 'abc');
  const body = async ({ lock, withLock }, { say, heard }, a, b, c) => {
    const held = [await lock(b), await lock(c)];
    say('held');
    await heard();
    await withLock(a, () => Promise.all(held.map(({ release }) => release())));
  };
  const other = actor(t, body, [a, b, c]);
  assert.equal(await other.line(), 'held');
  const { granted } = await pendingLock([a, b]);
  lockSync(c, { timeout: 10_000, onWait: () => other.say() }).release();
  const held = await granted;
  assert.equal(await isFreeElsewhere(t, a), false);
  await held.release();
});

test('a call inside the holder of any entry gets EDEADLK', async (t) => {
  const body = async ({ withLock }, _, a, b) => {
    const alive = setInterval(() => {}, 1000);
    const nest = (outer, inner) => withLock(outer, () => withLock(inner, () => {}));
    const codes = [];
    for (const pair of [
      [a, [a, b]],
      [b, [a, b]],
      [[a, b], b],
    ]) {
      codes.push(await nest(...pair).catch(({ code }) => code));
    }
    clearInterval(alive);
    return codes;
  };
  assert.deepEqual(await outcome(t, body, paths(t, 'ab')), ['EDEADLK', 'EDEADLK', 'EDEADLK']);
});
