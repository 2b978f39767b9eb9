// The drop-in beside proper-lockfile's own clients, and where it does better than they do.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import gracefulFs from 'graceful-fs';
import { flockSync, tryLock } from 'kernlock';
import dropIn from 'kernlock/proper-lockfile';
import { memfs } from 'memfs';
import original from 'proper-lockfile';
import { actor } from '../../support/actors.mjs';
import { ageOf, beside, dataFile, HOUR, makeOld, scratch } from '../../support/files.mjs';
import { canEnter, crashHolder, oldDirectory } from '../../support/legacy.mjs';
import { DROP_IN, ORIGINAL } from '../../support/paths.mjs';
import { client } from '../../support/proper-lockfile.mjs';
import { unlessDeletedAtOnce, unlessPosix } from '../../support/skips.mjs';
import { until } from '../../support/until.mjs';

const LOCKED = { code: 'ELOCKED' };
const SHORT = { stale: 2000 };
const skip = unlessPosix;

describe('the drop-in', { concurrency: 4 }, () => {
  test('keeps an old client out past `stale`, even while it blocks its event loop', async (t) => {
    const file = dataFile(t);
    const blocked = actor(
      t,
      (_, { say, require }, library, file) => {
        require(library).lockSync(file, { stale: 2000 });
        say('held');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
      },
      [DROP_IN, file],
    );
    await blocked.line();
    await sleep(SHORT.stale + 500);
    await assert.rejects(original.lock(file, SHORT), LOCKED);
    assert.equal(await original.check(file, SHORT), true);
  });

  test('waits for an old client past `stale`, without compromising it', async (t) => {
    const file = dataFile(t);
    const old = await client(t, ORIGINAL, file, { update: 1000 });
    let isReleasing = false;
    const retries = { retries: 600, factor: 1, minTimeout: 50 };
    const entered = dropIn.lock(file, { stale: 3000, retries }).then((release) => {
      assert.ok(isReleasing);
      return release();
    });
    await sleep(4200);
    isReleasing = true;
    assert.equal(await old.release(), 'released');
    await entered;
    assert.deepEqual(beside(file), ['data']);
  });

  test('sees no compromise where mtimes are whole seconds', async (t) => {
    const file = dataFile(t);
    const errors = [];
    const options = { update: 1000, onCompromised: (error) => errors.push(error) };
    const memory = memfs({ '/data': '' }).fs;
    const coarse =
      (call) =>
      (path, _, time, ...rest) => {
        const seconds = Math.floor(time instanceof Date ? time / 1000 : time);
        return call(path, seconds, seconds, ...rest);
      };
    const rounding = {
      ...memory,
      utimes: coarse(memory.utimes),
      utimesSync: coarse(memory.utimesSync),
    };
    const releases = [
      await dropIn.lock(file, options),
      await dropIn.lock('/data', { ...options, fs: rounding }),
    ];
    for (let i = 0; i < 100; i++) {
      coarse(fs.utimesSync)(`${file}.lock`, 0, new Date());
      await sleep(25);
    }
    assert.deepEqual(errors, []);
    for (const release of releases) await release();
  });

  test(
    'throws a compromise when nobody listens for it',
    { skip: unlessDeletedAtOnce },
    async (t) => {
      const other = actor(
        t,
        async (_, { say, heard, require }, library, file) => {
          process.on('uncaughtException', (error) => say(error.code));
          await require(library).lock(file, { update: 1000 });
          require('node:fs').rmdirSync(`${file}.lock`);
          await heard();
        },
        [DROP_IN, dataFile(t)],
      );
      assert.equal(await other.line(), 'ECOMPROMISED');
    },
  );

  test("frees a crashed holder's lock at once, through any fs that is the real disk", async (t) => {
    const { mkdir, realpath, rmdir, stat, utimes } = fs;
    for (const disk of [fs, gracefulFs, { mkdir, realpath, rmdir, stat, utimes }]) {
      const file = dataFile(t);
      const options = { stale: HOUR, fs: disk };
      await (await client(t, DROP_IN, file)).kill();
      assert.equal(await dropIn.check(file, options), false);
      await (
        await dropIn.lock(file, options)
      )();
      assert.deepEqual(beside(file), ['data']);
    }
  });

  test('wakes a waiter when the holder dies, not at its next retry', async (t) => {
    const file = dataFile(t);
    const other = await client(t, DROP_IN, file);
    const waiter = dropIn.lock(file, { retries: { retries: 1, minTimeout: HOUR } });
    await sleep(50);
    await other.kill();
    await (
      await waiter
    )();
  });

  test('never robs a paused holder, as proper-lockfile does', { skip }, async (t) => {
    const pause = async (library) => {
      const file = dataFile(t);
      const other = await client(t, library, file);
      other.child.kill('SIGSTOP');
      makeOld(`${file}.lock`, HOUR);
      return { file, other };
    };
    await (
      await original.lock((await pause(ORIGINAL)).file)
    )();

    const { file, other } = await pause(DROP_IN);
    await assert.rejects(dropIn.lock(file), LOCKED);
    assert.equal(await dropIn.check(file), true);
    other.child.kill('SIGCONT');
    await until(() => ageOf(`${file}.lock`) < HOUR / 2);
    assert.equal(await other.release(), 'released');
  });

  test('check sees a holder of the side file that has made no directory', async (t) => {
    const file = dataFile(t);
    const held = await tryLock(`${file}.lock.kernlock`);
    assert.equal(await dropIn.check(file), true);
    await held.release();
    assert.equal(await dropIn.check(file), false);
    const fd = fs.openSync(held.path);
    flockSync(fd, 'exclusive');
    assert.equal(await dropIn.check(file), true);
    fs.closeSync(fd);
  });

  test(
    "leaves an old client's directory alone after that client robbed it",
    { skip: unlessDeletedAtOnce },
    async (t) => {
      const file = dataFile(t);
      const release = dropIn.lockSync(file);
      fs.rmdirSync(`${file}.lock`);
      const releaseOld = original.lockSync(file);
      release();
      assert.deepEqual(beside(file), ['data', 'data.lock']);
      releaseOld();
    },
  );

  test(
    'admits nobody while the holder deletes and remakes the folder that has its lock',
    { skip },
    async (t) => {
      const link = join(scratch(t), 'link');
      fs.symlinkSync(scratch(t), link);
      const folder = join(link, 'cache');
      const options = { lockfilePath: join(folder, 'lock'), stale: HOUR };
      fs.mkdirSync(folder);
      const other = await client(t, DROP_IN, folder, options);
      fs.rmSync(folder, { recursive: true });
      fs.mkdirSync(folder);
      await assert.rejects(dropIn.lock(folder, options), LOCKED);
      assert.equal(await dropIn.check(folder, options), true);
      assert.equal(await other.release(), 'released');
      await (
        await dropIn.lock(folder, options)
      )();
      assert.deepEqual(fs.readdirSync(folder), []);
    },
  );

  test('excludes the bridge and a plain lock on the side file', async (t) => {
    const file = dataFile(t);
    const other = await client(t, DROP_IN, file);
    assert.equal(await canEnter(`${file}.lock`), false);
    assert.equal(await tryLock(`${file}.lock.kernlock`), null);
    await other.kill();
    await crashHolder(t, `${file}.lock`);
    dropIn.lockSync(file)();
    assert.deepEqual(beside(file), ['data']);
  });

  test("never marks old code's directory with a live pid as dead", async (t) => {
    const file = dataFile(t);
    oldDirectory(`${file}.lock`, { pid: `${process.pid}`, age: HOUR });
    await assert.rejects(dropIn.lock(file), { code: 'ENOTEMPTY' });
    assert.equal(await canEnter(`${file}.lock`), false);
  });

  test('holds a directory as it is, if a file kept its last holder from removing it', async (t) => {
    const file = dataFile(t);
    const release = await dropIn.lock(file);
    fs.writeFileSync(`${file}.lock/work`, 'kept');
    await assert.rejects(release(), { code: 'ENOTEMPTY' });
    assert.equal(await dropIn.check(file), false);
    const releaseAgain = await dropIn.lock(file);
    await assert.rejects(original.lock(file), LOCKED);
    fs.unlinkSync(`${file}.lock/work`);
    await releaseAgain();
    assert.deepEqual(beside(file), ['data']);
  });

  test("frees at once a crashed holder's directory that a custom mkdir made", async (t) => {
    const file = dataFile(t);
    const other = actor(
      t,
      async (_, { say, heard, require }, library, file) => {
        const fs = require('node:fs');
        await require(library).lock(file, { fs: { ...fs, mkdir: (...args) => fs.mkdir(...args) } });
        say('held');
        await heard();
      },
      [DROP_IN, file],
    );
    await other.line();
    await other.kill();
    dropIn.lockSync(file, { stale: HOUR })();
    assert.deepEqual(beside(file), ['data']);
  });

  test('gives up at maxRetryTime', async (t) => {
    const file = dataFile(t);
    await client(t, DROP_IN, file);
    await assert.rejects(
      dropIn.lock(file, { retries: { forever: true, maxRetryTime: 30 } }),
      LOCKED,
    );
  });

  test('can be swapped back for proper-lockfile after a crash', async (t) => {
    const file = dataFile(t);
    await (await client(t, DROP_IN, file)).kill();
    makeOld(`${file}.lock`, HOUR);
    const release = await original.lock(file);
    await assert.rejects(dropIn.lock(file), LOCKED);
    await release();
    assert.deepEqual(beside(file), ['data']);
  });

  for (const order of [
    [DROP_IN, ORIGINAL],
    [ORIGINAL, DROP_IN],
  ]) {
    const when = order[0] === DROP_IN ? 'before' : 'after';
    test(
      `loaded ${when} proper-lockfile, lets a signal kill and clear up both`,
      { skip },
      async (t) => {
        const files = order.map(() => dataFile(t));
        const other = actor(
          t,
          async (_, { say, heard, require }, order, files) => {
            order.forEach((library, i) => require(library).lockSync(files[i]));
            say('held');
            await heard();
          },
          [order, files],
        );
        await other.line();
        assert.equal((await other.kill('SIGTERM')).signal, 'SIGTERM');
        assert.deepEqual(files.flatMap(beside), ['data', 'data']);
      },
    );
  }

  test("leaves nothing when a worker ends, and frees a terminated worker's lock", async (t) => {
    const file = dataFile(t);
    const take = `require(${JSON.stringify(DROP_IN)}).lockSync(${JSON.stringify(file)});`;
    await once(new Worker(take, { eval: true }), 'exit');
    assert.deepEqual(beside(file), ['data']);
    const stay = `require('node:worker_threads').parentPort.postMessage(1); setInterval(() => {}, 1e6)`;
    const worker = new Worker(take + stay, { eval: true });
    await once(worker, 'message');
    await worker.terminate();
    dropIn.lockSync(file)();
  });
});
