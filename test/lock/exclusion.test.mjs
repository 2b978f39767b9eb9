// One holder, for as long as it lives and no longer.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import {
  existsSync,
  fstatSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { test } from 'node:test';
import { lock, lockSync, tryLock, withLock } from 'kernlock';
import { actor, outcome } from '../support/actors.mjs';
import { times } from '../support/callbacks.mjs';
import { lockPath } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { holder, isFreeElsewhere, pendingLock, waiter } from '../support/locks.mjs';
import { start } from '../support/processes.mjs';
import { unlessInstalled, unlessPosix } from '../support/skips.mjs';

const posix = { skip: unlessPosix };
const withFlock = { skip: unlessInstalled('flock') };

test('no update is lost among processes, their tasks and their sync calls', async (t) => {
  const path = lockPath(t);
  writeFileSync(`${path}.count`, '0'.padStart(8));
  const body = async ({ withLock, withLockSync }, { require }, path) => {
    const fs = require('node:fs');
    const read = () => Number(fs.readFileSync(`${path}.count`, 'utf8'));
    const write = (count) =>
      fs.writeFileSync(`${path}.count`, `${count}`.padStart(8), { flag: 'r+' });
    const add = async () => {
      const count = read();
      await new Promise(setImmediate);
      write(count + 1);
    };
    for (let round = 0; round < 50; round++) {
      await Promise.all([withLock(path, add), withLock(path, add), withLock(path, add)]);
      withLockSync(path, () => write(read() + 1));
    }
    return true;
  };
  await Promise.all(times(4, () => outcome(t, body, [path])));
  assert.equal(Number(readFileSync(`${path}.count`, 'utf8')), 4 * 50 * 4);
});

test('readers share, and a writer enters only after the last of them', async (t) => {
  const path = lockPath(t);
  const readers = await Promise.all(times(2, () => holder(t, path, { shared: true })));
  await readers[0].release();
  assert.equal(await tryLock(path), null);
  const { granted } = await pendingLock(path);
  await readers[1].release();
  const held = await granted;
  assert.equal(await isFreeElsewhere(t, path, { shared: true }), false);
  await held.release();
});

test('a paused holder keeps the lock, however old its file looks', posix, async (t) => {
  const path = lockPath(t);
  const other = await holder(t, path);
  other.child.kill('SIGSTOP');
  utimesSync(path, 0, 0);
  await assert.rejects(lock(path, 100), { code: 'ELOCKED' });
  other.child.kill('SIGCONT');
  await other.release();
  lockSync(path, 0).release();
});

test('a holder that blocks its event loop keeps the lock, and releases without error', async (t) => {
  const path = lockPath(t);
  const body = ({ withLock }, { say, require }, path) =>
    withLock(path, () => {
      say('blocked');
      require('node:fs').readSync(0, Buffer.alloc(1));
    });
  const other = actor(t, body, [path]);
  await other.line();
  utimesSync(path, 0, 0);
  await assert.rejects(lock(path, 100), { code: 'ELOCKED' });
  other.say();
  assert.deepEqual(await other.ended, { code: 0, signal: null });
});

test('when the holder is killed, exactly one of eight waiters enters', async (t) => {
  const path = lockPath(t);
  let current = await holder(t, path);
  const waiters = await Promise.all(times(8, () => waiter(t, path)));
  await asleepOn(path, 8);
  const entered = [];
  const entries = new Set();
  for (const other of waiters) {
    const entry = other.line().then(() => (entries.delete(entry), entered.push(other)));
    entries.add(entry);
  }
  for (let deaths = 1; deaths <= 8; deaths++) {
    const entry = Promise.race(entries);
    await current.kill();
    await entry;
    await asleepOn(path, 8 - deaths);
    assert.equal(await tryLock(path), null);
    assert.equal(entered.length, deaths);
    current = entered.at(-1);
  }
});

for (const [ending, code] of [
  ['runs out of work', ''],
  ['calls process.exit()', 'process.exit(3)'],
  ['throws', 'throw new Error()'],
]) {
  test(`the lock is free at the first try after its holder ${ending}`, async (t) => {
    const path = lockPath(t);
    const body = `async ({ lock }, { say }, path) => { await lock(path); say('held'); ${code} }`;
    const other = actor(t, body, [path], { stdio: ['pipe', 'pipe', 'ignore'] });
    assert.equal(await other.line(), 'held');
    await other.ended;
    lockSync(path, 0).release();
  });
}

test('garbage collection frees no lock', async (t) => {
  const path = lockPath(t);
  const body = async ({ lock }, { say, heard }, path) => {
    const lost = await lock(path).then((held) => new WeakRef(held));
    for (let round = 0; round < 5; round++)
      await new Promise(setImmediate).then(() => globalThis.gc());
    say(lost.deref() ? 'kept' : 'collected');
    await heard();
  };
  assert.equal(await actor(t, body, [path], { execArgv: ['--expose-gc'] }).line(), 'collected');
  assert.equal(await tryLock(path), null);
});

test('opening and closing the lock file in the holder frees nothing', async (t) => {
  const path = lockPath(t);
  writeFileSync(path, 'old'); // Windows bars writing to a held .lock file that was empty.
  await withLock(path, async () => {
    writeFileSync(path, 'data');
    assert.equal(readFileSync(path, 'utf8'), 'data');
    assert.equal(await isFreeElsewhere(t, path), false);
  });
});

test('a child that outlives the body does not keep the lock', posix, async (t) => {
  const path = lockPath(t);
  await withLock(path, () => void start(t, 'cat', []));
  assert.equal(await isFreeElsewhere(t, path), true);
});

test('a child that outlives a killed holder does not keep the lock', posix, async (t) => {
  const path = lockPath(t);
  const body = async ({ lock }, { say, require }, path) => {
    await lock(path);
    // It reads a pipe of the test's, and so ends with the test.
    require('node:child_process').spawn('cat', { stdio: [3, 'ignore', 'ignore'] });
    say('held');
  };
  const other = actor(t, body, [path], { stdio: ['pipe', 'pipe', 'inherit', 'pipe'] });
  t.after(() => other.child.stdio[3].destroy());
  await other.line();
  await other.kill();
  lockSync(path, 0).release();
});

test('a release frees the lock while another task is spawning', posix, async (t) => {
  const path = lockPath(t);
  await withLock(path, () => {
    // Between fork and exec a child has every descriptor. This one stays in that state.
    const inodes = [path, dirname(path)].map((each) => statSync(each).ino);
    const isTheLocks = (fd) => existsSync(`/dev/fd/${fd}`) && inodes.includes(fstatSync(fd).ino);
    const inherited = readdirSync('/dev/fd').map(Number).filter(isTheLocks);
    assert.ok(inherited.length >= 2);
    start(t, 'cat', [], { stdio: ['pipe', 'pipe', 'inherit', ...inherited] });
  });
  assert.equal(await isFreeElsewhere(t, path), true);
});

test('flock(1) is kept out by a holder, and shares with a reader', withFlock, async (t) => {
  const path = lockPath(t);
  const enters = () =>
    ['-x', '-s'].map((mode) => spawnSync('flock', ['-n', mode, path, 'true']).status === 0);
  assert.deepEqual(await withLock(path, enters), [false, false]);
  assert.deepEqual(await withLock(path, enters, { shared: true }), [false, true]);
  assert.deepEqual(enters(), [true, true]);
});

for (const mode of ['--exclusive', '--shared']) {
  test(`a writer waits for flock(1) ${mode}`, withFlock, async (t) => {
    const path = lockPath(t);
    const other = start(t, 'flock', [mode, path, 'sh', '-c', 'echo held; read line']);
    await other.line();
    const reader = await tryLock(path, { shared: true });
    assert.equal(reader !== null, mode === '--shared');
    await reader?.release();
    const { granted } = await pendingLock(path);
    other.say();
    await (await granted).release();
  });
}
