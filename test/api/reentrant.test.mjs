import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate as turn } from 'node:timers/promises';
import { withLock, withLockSync } from 'kernlock';
import { randomFrom } from '../stress/random.mjs';
import { outcome } from '../support/actors.mjs';
import { lockPath } from '../support/files.mjs';
import { flockOn, holder, isFree, isFreeElsewhere } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';

const reentrant = true;
const enter = (path, fn, options) => withLock(path, fn, { reentrant, ...options });

function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

test('calls nest, sync and async, and the lock outlasts the inner ones', async (t) => {
  const path = lockPath(t);
  await enter(path, async () => {
    const sync = (fn) => withLockSync(path, fn, { reentrant });
    assert.equal(await enter(path, () => sync(() => sync(() => 'deep'))), 'deep');
    await assert.rejects(
      enter(path, () => assert.fail('inner')),
      /inner/,
    );
    assert.equal(await isFreeElsewhere(t, path), false);
  });
  assert.ok(await isFree(path));
});

test('both calls need the option, and another task stays out', async (t) => {
  const path = lockPath(t);
  const locked = { code: 'ELOCKED' };
  await assert.rejects(
    enter(path, () => withLock(path, assert.fail, 0)),
    locked,
  );
  await assert.rejects(
    withLock(path, () => enter(path, assert.fail, { timeout: 0 })),
    locked,
  );
  const end = gate();
  const outer = enter(path, () => end);
  await assert.rejects(enter(path, assert.fail, { timeout: 10 }), locked);
  end.open();
  await outer;
});

test('an inner call that outlives a sync outer one keeps the lock', async (t) => {
  const path = lockPath(t);
  const end = gate();
  let inner;
  withLockSync(path, () => void (inner = enter(path, () => end)), { reentrant });
  assert.equal(await isFreeElsewhere(t, path), false);
  end.open();
  await inner;
  assert.ok(await isFreeElsewhere(t, path));
});

test('a callback that runs after the body has ended takes the lock afresh', async (t) => {
  const path = lockPath(t);
  const later = gate();
  let late;
  await enter(path, () => void (late = later.then(() => enter(path, assert.fail, { timeout: 0 }))));
  await holder(t, path);
  later.open();
  await assert.rejects(late, { code: 'ELOCKED' });
});

test('the wait for a turn has a timeout, a signal and onWait', async (t) => {
  const path = lockPath(t);
  await enter(path, async () => {
    const end = gate();
    const first = enter(path, () => end);
    await assert.rejects(enter(path, assert.fail, { timeout: 5 }), { code: 'ELOCKED' });
    const control = new AbortController();
    const options = { signal: control.signal, onWait: () => control.abort() };
    await assert.rejects(enter(path, assert.fail, options), { name: 'AbortError' });
    assert.throws(() => withLockSync(path, assert.fail, { reentrant }), { code: 'EDEADLK' });
    end.open();
    await first;
    await assert.rejects(enter(path, assert.fail, { stopFile: path }), { code: 'ESTOPPED' });
  });
  assert.ok(await isFree(path));
});

test('a call keeps the slot of the one around it, and an array takes what it lacks', async (t) => {
  const [path, other] = [lockPath(t), lockPath(t)];
  await holder(t, path);
  const slots = { slots: 3 };
  assert.equal(await enter(path, () => enter(path, ({ slot }) => slot, slots), slots), 1);
  const third = lockPath(t);
  await enter(other, async () => {
    await enter([third, other], () => enter(third, () => enter([other, third], () => {})));
    assert.deepEqual([await isFree(third), await isFree(other)], [true, false]);
  });
});

test('another spelling enters too', { skip: unlessPosix }, async (t) => {
  const path = lockPath(t);
  symlinkSync(path, `${path}.link`);
  assert.equal(await enter(path, () => enter(`${path}.link`, () => 'in', { timeout: 0 })), 'in');
});

test('an inner call that awaits its own later sibling gets EDEADLK', async (t) => {
  const body = async ({ withLock }, _, path) => {
    const alive = setInterval(() => {}, 1000);
    const enter = (fn) => withLock(path, fn, { reentrant: true });
    const nested = enter(() => {
      const first = enter(() => second);
      const second = enter(() => {});
      return first;
    });
    return await nested.catch(({ code }) => code).finally(() => clearInterval(alive));
  };
  assert.equal(await outcome(t, body, [lockPath(t)]), 'EDEADLK');
});

// The model: a call is inside the nearest ancestor whose body was running when it was made. Calls
// inside one parent run one at a time, in order, and each lasts until all inside it have ended.
test('random trees of calls behave as the model does', async (t) => {
  const path = lockPath(t);
  const seen = { entered: 0, afresh: 0, refused: 0, outlived: 0 };
  for (let seed = 1; seed <= 60; seed++) {
    const random = randomFrom(seed);
    const top = { inside: [] };
    const started = [];
    const check = (isTrue, what) => assert.ok(isTrue, `seed ${seed}: ${what}`);
    const isOver = (node) => node.hasEnded && node.inside.every(isOver);

    async function body(node, ancestors) {
      const { parent, shared } = node;
      const earlier = parent.inside.slice(0, parent.inside.indexOf(node));
      const mayOverlap = (other) => parent === top && shared && other.shared;
      check(
        earlier.every((other) => isOver(other) || mayOverlap(other)),
        'it ran out of turn',
      );
      node.isOpen = true;
      const ended = gate();
      for (let steps = ancestors.length < 4 ? random.below(4) : 0; steps > 0; steps--) {
        const next = () => call([node, ...ancestors]);
        const how = random.pick(['await', 'leave', 'later', 'afterwards', 'pause']);
        if (how === 'await') await next();
        if (how === 'leave') started.push(next());
        if (how === 'later') started.push(turn().then(next));
        if (how === 'afterwards') started.push(ended.then(turn).then(next));
        if (how === 'pause') await turn();
      }
      await turn();
      check(flockOn(path) !== 'none', 'it ran unlocked');
      if (parent !== top && !parent.isOpen) seen.outlived++;
      Object.assign(node, { isOpen: false, hasEnded: true });
      ended.open();
      if (node.throws) throw node;
    }

    async function call(ancestors) {
      const parent = ancestors.find(({ isOpen }) => isOpen) ?? top;
      const node = { parent, shared: random.chance(0.25), throws: random.chance(0.2), inside: [] };
      const isRefused = parent.shared && !node.shared;
      if (!isRefused) parent.inside.push(node);
      if (ancestors.length > 0)
        seen[isRefused ? 'refused' : parent === top ? 'afresh' : 'entered']++;
      try {
        await enter(path, () => body(node, ancestors), { shared: node.shared });
        check(!isRefused && !node.throws, 'it should have failed');
      } catch (error) {
        if (error !== node && !(isRefused && error.code === 'EDEADLK')) throw error;
      }
    }

    started.push(call([]), call([]));
    while (started.length > 0) await Promise.all(started.splice(0));
    check(top.inside.every(isOver) && (await isFree(path)), 'the lock was kept');
  }
  for (const [kind, count] of Object.entries(seen)) assert.ok(count > 0, `no call was ${kind}`);
});

test('an inner array lets go of its turn for a task that has the rest', async (t) => {
  const [a, b] = [lockPath(t), lockPath(t)];
  const options = { timeout: 20_000 };
  const cross = async () => {
    const [hasB, waits] = [gate(), gate()];
    const order = [];
    const onWait = t.mock.fn(waits.open);
    const nested = async () => {
      hasB.open();
      await waits;
      await enter(a, () => order.push('nested'), options);
    };
    await Promise.all([
      enter(b, nested),
      hasB.then(() => enter([a, b], () => order.push('array'), { ...options, onWait })),
    ]);
    assert.deepEqual([order, onWait.mock.callCount()], [['nested', 'array'], 1]);
  };
  await enter(a, cross);
  await enter(a, () => enter(b, cross));
  assert.ok((await isFree(a)) && (await isFree(b)));
});
