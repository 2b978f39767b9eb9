// Runs in the guest, against the Samba that guest.sh starts.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { flock, flockSync, inspect, lock, lockf, tryLock, withLock } from 'kernlock';
import { KERNLOCK, runningJob } from '../support/command.mjs';
import { start } from '../support/processes.mjs';
import {
  assertExcludes,
  assertKillFrees,
  noWait,
  open,
  respelled,
  shared,
  state,
  testTwoClients,
  waitFor,
} from './two-clients.mjs';

let files = 0;
function views() {
  const name = `${++files}.lock`;
  const on = (mount) => join('/run/mounts', `smb-${mount}`, 'locks', name);
  const mounts = ['a', 'b', 'nobrl', 'noserverino', 'server'];
  return Object.fromEntries(mounts.map((mount) => [mount, on(mount)]));
}

async function isFree(path) {
  const held = await tryLock(path);
  await held?.release();
  return held !== null;
}

describe('SMB', { timeout: 500_000 }, () => {
  testTwoClients(views, { keepsModes: false });

  test('a killed holder frees its locks', (t) => assertKillFrees(t, views));

  test('a waiter gets the lock on its release', async () => {
    const { a, b } = views();
    const held = await lock(a);
    const { granted } = await waitFor(b);
    await held.release();
    await (await granted).release();
  });

  test('inspect sees a holder that left no record', async () => {
    const { a, b } = views();
    assert.deepEqual(await withLock(a, () => state(b)), [true, false, []]);
    assert.deepEqual(await withLock(a, () => state(b), shared), [true, true, []]);
    assert.deepEqual(await state(b), [false, false, []]);
  });

  // kernlock 0.1 took a plain flock here.
  test('flock(1) and kernlock exclude each other, and share as readers', async (t) => {
    const { a, b } = views();
    const flockExit = (...words) => spawnSync('flock', ['-nE75', ...words, 'true']).status;
    for (const path of [a, b]) {
      await withLock(a, () => assert.notEqual(flockExit('-s', path), 0));
      await withLock(a, () => assert.equal(flockExit('-s', path), 0), shared);
      await withLock(a, () => assert.notEqual(flockExit(path), 0), shared);
    }
    const other = start(t, 'flock', [a, 'sh', '-c', 'echo held; read line']);
    assert.equal(await other.line(), 'held');
    assert.deepEqual([await tryLock(a, shared), await tryLock(b, shared)], [null, null]);
    const { granted } = await waitFor(b);
    other.say();
    await (await granted).release();
  });

  test("what others do on the holder's machine does not free its lock", async () => {
    const { a, b } = views();
    await withLock(a, async () => {
      assert.equal(await tryLock(respelled(a)), null);
      await inspect(a);
      assert.equal(await tryLock(b), null);
    });
    const readers = [await lock(a, shared), await lock(respelled(a), shared)];
    await readers.pop().release();
    await inspect(a);
    assert.equal(await tryLock(b), null);
    await readers.pop().release();
    assert.equal(await isFree(b), true);
  });

  test('descriptors that share a handle on the server each have their own lock', async (t) => {
    const { a, b } = views();
    fs.writeFileSync(a, '');
    const [one, other, third] = [0, 1, 2].map(() => fs.openSync(a, 'r+'));
    await flock(one, 'exclusive');
    await flock(one, 'exclusive', noWait);
    await assert.rejects(flock(other, 'shared', noWait), { code: 'ELOCKED' });
    await flock(other, 'unlock');
    fs.closeSync(third);
    await assert.rejects(flock(open(t, b), 'shared', noWait), { code: 'ELOCKED' });
    await flock(one, 'shared');
    await flock(other, 'shared', noWait);
    await flock(one, 'unlock');
    assert.equal(await tryLock(b), null);

    // The server keeps this one until the handle closes, or somebody on that machine asks.
    fs.closeSync(other);
    flockSync(one, 'exclusive', noWait);
    fs.closeSync(one);
    await withLock(b, () => {}, 20_000);
  });

  test('the holder of a descriptor writes the file by its name', async (t) => {
    const { a, b, server } = views();
    await flock(open(t, a), 'exclusive');
    fs.writeFileSync(a, 'new');
    assert.equal(await tryLock(b), null);
    assert.equal(fs.readFileSync(server, 'utf8'), 'new');
  });

  test('ranges exclude each other where they overlap, and a wait for one can end', async (t) => {
    const { a, b } = views();
    const [one, other] = [open(t, a), open(t, b)];
    const [range, overlap] = [
      { start: 0, length: 10 },
      { start: 9, length: 2 },
    ];
    await lockf(one, 'exclusive', range);
    fs.writeSync(one, 'mine');
    await assert.rejects(lockf(other, 'shared', { ...overlap, timeout: 200 }), { code: 'ELOCKED' });
    await lockf(other, 'shared', { start: 20, length: 2, ...noWait });
    const granted = lockf(other, 'shared', overlap);
    await lockf(one, 'unlock', range);
    await granted;
  });

  test('a file that is deleted through another mount admits no second holder', async () => {
    const { a, b } = views();
    const held = await lock(a);
    fs.unlinkSync(b);
    assert.equal(await tryLock(b), null);
    const { granted } = await waitFor(b);
    await held.release();
    const next = await granted;
    assert.equal(await tryLock(a), null);
    await next.release();
  });

  // An open that races with the last close of a deleted file leaves a client in this state.
  test('a handle on a file that the server no longer has gives no lock', async () => {
    const { O_RDONLY, O_NOCTTY, O_NONBLOCK, O_NOFOLLOW } = fs.constants;
    for (const isReplaced of [false, true]) {
      const { a, b, server } = views();
      fs.writeFileSync(server, '');
      // With a reader's own flags, so that the client gives it this handle.
      const fd = fs.openSync(b, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
      fs.unlinkSync(server);
      const first = isReplaced ? await lock(a) : null;
      const second = await tryLock(b, shared);
      const holders = [first ?? (await tryLock(a)), second].filter(Boolean);
      fs.closeSync(fd);
      for (const held of holders) await held.release();
      assert.equal(holders.length, 1);
      await withLock(b, async () => assert.equal(await tryLock(a), null), 20_000);
    }
  });

  test("a file that the server deletes is still busy on its holder's machine", async () => {
    const { a, server } = views();
    await withLock(a, async () => {
      fs.unlinkSync(server);
      assert.equal(await tryLock(respelled(a)), null);
    });
    await withLock(a, () => {}, 20_000);
  });

  test('a mount that makes up its inode numbers excludes the others', async () => {
    const { a, noserverino } = views();
    await assertExcludes(noserverino, a);
  });

  test('remove is refused, and leaves the lock free', async () => {
    const { a, b, server } = views();
    await assert.rejects(lock(a, { remove: true }), { code: 'ENOLCK', message: /"remove".*SMB/ });
    assert.equal(fs.existsSync(server), true);
    assert.equal(await isFree(b), true);
  });

  test("the bridge's side file stays, and does not claim old code's next directory", async () => {
    const { a, b, server } = views();
    const bridge = { legacyMkdir: true };
    await withLock(a, () => {}, bridge);
    assert.equal(fs.readFileSync(`${server}.kernlock`, 'utf8'), '');
    fs.mkdirSync(server);
    assert.equal(await tryLock(b, bridge), null);
  });

  test('a job keeps the lock when its wrapper is killed', async (t) => {
    const { a, b } = views();
    const wrapper = await runningJob(t, [a], ['sh', '-c', 'echo $$; exec sleep 300']);
    assert.equal(await tryLock(b), null);
    await wrapper.kill();
    const { granted } = await waitFor(b);
    const { locked, abandoned } = await inspect(b);
    assert.deepEqual({ locked, abandoned }, { locked: true, abandoned: undefined });
    process.kill(wrapper.job);
    await (await granted).release();
  });

  test("a lock that the command puts on its caller's descriptor outlasts the command", async (t) => {
    for (const kind of [[], ['--fcntl']]) {
      const { a, b } = views();
      const [program, ...words] = [...KERNLOCK, 'flock', ...kind, '3'];
      execFileSync(program, words, { stdio: ['ignore', 'inherit', 'inherit', open(t, a)] });
      assert.equal(await tryLock(b), null);
    }
  });

  test('a folder, which only its own machine could see locked, is refused', async (t) => {
    const fd = fs.openSync(dirname(views().a), 'r');
    t.after(() => fs.closeSync(fd));
    await assert.rejects(flock(fd, 'exclusive'), { code: 'ENOLCK', message: /SMB share/ });
  });

  test('a missing folder is named as such', async () => {
    const path = join(views().a, 'job.lock');
    await assert.rejects(lock(path), { code: 'ENOENT', message: /folder does not exist/ });
  });

  test('nobrl, which keeps locks to one machine, is refused', async (t) => {
    const { nobrl } = views();
    const refusal = { code: 'ENOLCK', message: /"nobrl"/ };
    await assert.rejects(lock(nobrl), refusal);
    await assert.rejects(flock(open(t, nobrl), 'exclusive'), refusal);
    await assert.rejects(lockf(open(t, nobrl), 'exclusive'), refusal);
  });

  test('known limit: a process on the server does not meet a client', async () => {
    const { a, server } = views();
    assert.equal(await withLock(a, () => isFree(server)), true);
  });
});
