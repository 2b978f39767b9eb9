import assert from 'node:assert/strict';
import { closeSync, openSync, symlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate as turn } from 'node:timers/promises';
import { flockSync, inspect, lock, lockSync, tryLock, tryLockSync, withLock } from 'kernlock';
import { actor, outcome } from '../support/actors.mjs';
import { beside, lockPath } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { holder, isFree, isFreeElsewhere, pendingLock } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';

const slotFile = (path, slot) => (slot ? `${path}.kernlock-slot.${slot}` : path);

async function filled(t, path, options) {
  const holders = [];
  while (holders.length < options.slots) holders.push(await holder(t, path, options));
  return holders;
}

test('tasks share the slots in order of asking, one to a slot', async (t) => {
  const path = lockPath(t);
  const [inside, entered] = [new Set(), []];
  let most = 0;
  const task = async (index, { slot }) => {
    assert.ok(slot >= 0 && slot < 3 && !inside.has(slot));
    entered.push(index);
    most = Math.max(most, inside.add(slot).size);
    for (let turns = 0; turns < 3 + (index % 4); turns++) await turn();
    inside.delete(slot);
  };
  const indexes = Array.from({ length: 200 }, (_, index) => index);
  await Promise.all(indexes.map((i) => withLock(path, (held) => task(i, held), { slots: 3 })));
  assert.equal(most, 3);
  assert.deepEqual(entered, indexes);
});

test('slot 0 is the path itself, and a full lock names all its holders', async (t) => {
  const path = lockPath(t);
  const plain = await holder(t, path, { label: 'plain' });
  const mine = await lock(path, { slots: 2, label: 'mine' });
  assert.equal(mine.slot, 1);
  assert.equal(await tryLock(path, { slots: 2 }), null);
  const error = await lock(path, { slots: 2, timeout: 20 }).catch((error) => error);
  assert.equal(error.code, 'ELOCKED');
  assert.deepEqual(
    error.holders.map(({ pid }) => pid),
    [plain.pid, process.pid],
  );
  assert.equal((await inspect(path, { slots: 2 })).locked, true);
  const { locked, holders, slots } = await inspect(path, { slots: 3 });
  assert.deepEqual([locked, holders.map(({ label }) => label)], [false, ['plain', 'mine']]);
  assert.deepEqual(
    slots.map((slot) => slot.locked),
    [true, true, false],
  );
  assert.ok(!beside(path).includes('job.lock.kernlock-slot.2'));
  await mine.release();
});

test('a sync call finds a free slot beside those of its own thread', (t) => {
  const path = lockPath(t);
  const held = [0, 1, 2].map(() => lockSync(path, { slots: 3 }));
  assert.deepEqual(
    held.map(({ slot }) => slot),
    [0, 1, 2],
  );
  assert.equal(tryLockSync(path, { slots: 3 }), null);
  assert.throws(() => lockSync(path, { slots: 3 }), { code: 'EDEADLK' });
  for (const each of held) each.release();
});

for (const call of ['lock', 'lockSync']) {
  test(`${call} takes the slot that frees, and leaves the others alone`, async (t) => {
    const path = lockPath(t);
    const holders = await filled(t, path, { slots: 3 });
    const body = async (kernlock, { say, heard }, call, path) => {
      const held = await kernlock[call](path, { slots: 3, onWait: () => say('waiting') });
      say(held.slot);
      await heard();
    };
    const other = actor(t, body, [call, path]);
    assert.equal(await other.line(), 'waiting');
    await holders[1].kill();
    assert.equal(await other.line(), '1');
    await Promise.all([holders[0].release(), holders[2].release()]);
    const free = await Promise.all([0, 1, 2].map((slot) => isFree(slotFile(path, slot))));
    assert.deepEqual(free, [true, false, true]);
  });
}

test('a sync call that holds one slot waits for another', async (t) => {
  const path = lockPath(t);
  const first = await holder(t, path);
  const body = ({ lockSync }, { say }, path) => {
    lockSync(path, { slots: 2 });
    say(lockSync(path, { slots: 2, onWait: () => say('waiting') }).slot);
  };
  const other = actor(t, body, [path]);
  assert.equal(await other.line(), 'waiting');
  await first.release();
  assert.equal(await other.line(), '0');
});

test("when all slots free at once, the losers keep none, and no dead holder's record", async (t) => {
  const path = lockPath(t);
  const holders = await filled(t, path, { slots: 3, label: 'dead' });
  const body = async ({ lock }, { say, heard }, path) => {
    const onWait = () => setImmediate(say, 'waiting');
    const { slot, abandoned } = await lock(path, { slots: 3, label: 'next', onWait });
    say(JSON.stringify({ slot, abandoned }));
    await heard();
  };
  const other = actor(t, body, [path]);
  assert.equal(await other.line(), 'waiting');
  if (!unlessPosix) other.child.kill('SIGSTOP');
  await Promise.all(holders.map((each) => each.kill()));
  if (!unlessPosix) other.child.kill('SIGCONT');
  const { slot, abandoned } = JSON.parse(await other.line());
  assert.equal(abandoned.pid, holders[slot].pid);
  for (const [index, state] of (await inspect(path, { slots: 3 })).slots.entries()) {
    if (index === slot) continue;
    assert.equal(state.abandoned?.pid, holders[index].pid);
    await (await lock(slotFile(path, index), 30_000)).release();
  }
});

test('an abort or a stop file ends a wait, and leaves nothing held', async (t) => {
  const path = lockPath(t);
  const holders = await filled(t, path, { slots: 2 });
  const [control, stopFile] = [new AbortController(), `${path}.stop`];
  const aborted = [];
  for (const _ of 'ab') aborted.push(await pendingLock(path, { slots: 2, signal: control.signal }));
  const stopped = await pendingLock(path, { slots: 2, stopFile });
  control.abort('enough');
  await Promise.all(aborted.map(({ granted }) => assert.rejects(granted, (r) => r === 'enough')));
  writeFileSync(stopFile, '');
  await Promise.all([
    assert.rejects(stopped.granted, { code: 'ESTOPPED' }),
    ...holders.map((each) => each.release()),
  ]);
  for (const slot of [0, 1]) assert.ok(await isFreeElsewhere(t, slotFile(path, slot)));
});

test('a link to the lock has the same slots', { skip: unlessPosix }, async (t) => {
  const path = lockPath(t);
  await filled(t, path, { slots: 2 });
  symlinkSync('job.lock', `${path}.link`);
  assert.equal(await tryLock(`${path}.link`, { slots: 2 }), null);
});

test('holders that each await one more slot get EDEADLK only if none can end', async (t) => {
  const body = async ({ withLock }, _, path, nested) => {
    const alive = setInterval(() => {}, 1000);
    const options = { slots: 3 };
    let count = 0;
    let open;
    const allInside = new Promise((resolve) => (open = resolve));
    const task = (index) => async () => {
      if (++count === 3) open();
      await allInside;
      // Long enough for the watchdog to look several times.
      if (index >= nested) return await new Promise((resolve) => setTimeout(resolve, 700, 'ok'));
      return await withLock(path, () => 'ok', options);
    };
    const all = [0, 1, 2].map((i) => withLock(path, task(i), options).catch(({ code }) => code));
    return (await Promise.all(all).finally(() => clearInterval(alive))).sort();
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t), 2]), ['ok', 'ok', 'ok']);
  assert.deepEqual(await outcome(t, body, [lockPath(t), 3]), ['EDEADLK', 'ok', 'ok']);
});

test('a wait for slots that nobody will release fails, in place of a silent exit', async (t) => {
  const body = async ({ lock }, _, path) => {
    for (const _ of 'ab') await lock(path, { slots: 2 });
    return await lock(path, { slots: 2 }).catch(({ code }) => code);
  };
  assert.equal(await outcome(t, body, [lockPath(t)]), 'EDEADLK');
});

test('a winner that blocks its thread keeps one slot, when all are freed at once', async (t) => {
  const options = { slots: 4 };
  const body = ({ withLock }, { say }, path, options) => {
    const block = () => (say('held'), Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));
    return withLock(path, block, options);
  };
  for (let round = 0; round < 5; round++) {
    const path = lockPath(t);
    const held = [0, 1, 2, 3].map(() => lockSync(path, options));
    const other = actor(t, body, [path, options]);
    await asleepOn(slotFile(path, 3));
    if (process.platform !== 'win32')
      assert.equal((await inspect(path, options)).waiters[0].pid, other.pid);
    for (const slot of held) slot.release();
    assert.equal(await other.line(), 'held');
    const rest = [1, 2, 3].map(() => lockSync(path, { ...options, timeout: 10_000 }));
    for (const slot of rest) slot.release();
  }
});

test("a winner's tries get the other slots that have been freed", async (t) => {
  const path = lockPath(t);
  const other = await holder(
    t,
    [0, 1, 2].map((slot) => slotFile(path, slot)),
  );
  const tryRest = ({ slot }) => {
    const others = [0, 1, 2].filter((other) => other !== slot);
    for (const free of others) untilUnlocked(slotFile(path, free));
    return others.map(() => tryLockSync(path, { slots: 3 }));
  };
  const granted = withLock(path, tryRest, { slots: 3 });
  for (const slot of [0, 1, 2]) await asleepOn(slotFile(path, slot));
  await other.release();
  const rest = await granted;
  for (const held of rest) held?.release();
  assert.ok(rest.every(Boolean));
});

function untilUnlocked(file) {
  const fd = openSync(file);
  flockSync(fd, 'exclusive', 10_000);
  closeSync(fd);
}

for (const [what, ask] of Object.entries({
  slots: (_, busy, signal) => pendingLock(busy, { slots: 1, signal }),
  'an array': (free, busy, signal) => pendingLock([free, busy], { signal }),
})) {
  test(`the line after an abort of a wait for ${what} meets nothing of it`, async (t) => {
    const path = lockPath(t);
    const [free, busy] = [`${path}.a`, `${path}.b`];
    await holder(t, busy);
    const control = new AbortController();
    const { granted } = await ask(free, busy, control.signal);
    await asleepOn(busy);
    control.abort('enough');
    tryLockSync(free).release();
    assert.equal(tryLockSync(busy), null);
    await assert.rejects(granted, (reason) => reason === 'enough');
  });
}
