// One set of scenarios, run against the drop-in and against proper-lockfile itself.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import gracefulFs from 'graceful-fs';
import { memfs } from 'memfs';
import { beside, dataFile, HOUR, makeOld, scratch } from '../../support/files.mjs';
import { oldDirectory } from '../../support/legacy.mjs';
import { DROP_IN } from '../../support/paths.mjs';
import { againstBoth, client } from '../../support/proper-lockfile.mjs';
import { unlessMemfs, unlessPosix } from '../../support/skips.mjs';

const LOCKED = { code: 'ELOCKED', message: 'Lock file is already being held' };
const RELEASED = { code: 'ERELEASED', message: 'Lock is already released' };
const NOT_ACQUIRED = { code: 'ENOTACQUIRED', message: 'Lock is not acquired/owned by you' };
const NOT_SYNC = { code: 'ESYNC', message: 'Cannot use retries with the sync api' };
const PATIENT = { retries: 3000, factor: 1, minTimeout: 10 };
const skip = unlessPosix;
const withMemfs = { skip: unlessMemfs };

function scenarios({ name, library, lockfile }) {
  const { lock, lockSync, unlock, unlockSync, check, checkSync } = lockfile;

  test('the module is lock, by require and by default or named import', async () => {
    const imported = await import(name);
    assert.equal(lockfile, lock);
    assert.equal(imported.default, lock);
    const names = ['check', 'checkSync', 'lock', 'lockSync', 'unlock', 'unlockSync'];
    assert.deepEqual(Object.keys(lockfile).sort(), names);
    for (const key of names) assert.equal(imported[key], lockfile[key], key);
  });

  for (const [form, take, give, ask] of [
    ['async', lock, unlock, check],
    ['sync', lockSync, unlockSync, checkSync],
  ]) {
    test(`${form}: a lock is an empty directory, with one holder and one release`, async (t) => {
      const file = dataFile(t);
      assert.equal(await ask(file), false);
      const release = await take(file, { stale: undefined, update: undefined, other: 1 });
      assert.deepEqual(fs.readdirSync(`${file}.lock`), []);
      assert.equal(await ask(file), true);
      await assert.rejects(async () => take(file), { ...LOCKED, file });
      const result = release();
      assert.equal(result instanceof Promise, form === 'async');
      assert.equal(await result, undefined);
      await assert.rejects(async () => release(), RELEASED);
      assert.equal(await ask(file), false);
      assert.deepEqual(beside(file), ['data']);
    });

    test(`${form}: unlock by path ends this process's lock, and no other's`, async (t) => {
      const file = dataFile(t);
      const release = await take(file);
      assert.equal(await give(relative('.', file)), undefined);
      await client(t, library, file);
      await assert.rejects(async () => release(), RELEASED);
      await assert.rejects(async () => give(file), NOT_ACQUIRED);
      await assert.rejects(async () => take(file), LOCKED);
      assert.equal(await ask(file), true);
    });

    test(`${form}: a missing file needs realpath: false, and its folder`, async (t) => {
      const file = join(scratch(t), 'missing');
      for (const call of [take, give, ask])
        await assert.rejects(async () => call(file), { code: 'ENOENT' });
      await assert.rejects(async () => take(join(file, 'deep'), { realpath: false }), {
        code: 'ENOENT',
      });
      assert.equal(await ask(join(file, 'deep'), { realpath: false }), false);
      await take(file, { realpath: false });
      await give(file, { realpath: false });
      assert.deepEqual(beside(file), []);
    });

    test(`${form}: a directory left by another is stale after \`stale\``, async (t) => {
      const file = dataFile(t);
      oldDirectory(`${file}.lock`, { age: HOUR });
      assert.equal(await ask(file, { stale: 2 * HOUR }), true);
      await assert.rejects(async () => take(file, { stale: 2 * HOUR }), LOCKED);
      await assert.rejects(async () => take(file, { stale: Infinity }), LOCKED);
      assert.equal(await ask(file), false);
      await (
        await take(file)
      )();
      assert.deepEqual(beside(file), ['data']);
    });

    test(
      `${form}: an in-memory fs excludes, and nothing reaches the disk`,
      withMemfs,
      async (t) => {
        const file = join(scratch(t), 'data');
        const [options, elsewhere] = [1, 2].map(() => ({ fs: memfs({ [file]: '' }).fs }));
        const release = await take(file, options);
        assert.ok(options.fs.statSync(`${file}.lock`).isDirectory());
        assert.deepEqual([await ask(file, options), await ask(file, elsewhere)], [true, false]);
        await assert.rejects(async () => take(file, options), LOCKED);
        assert.deepEqual(beside(file), []);
        await release();
        assert.equal(options.fs.existsSync(`${file}.lock`), false);
      },
    );

    test(`${form}: graceful-fs and a wrapped fs lock the real disk`, async (t) => {
      const file = dataFile(t);
      await client(t, library, file);
      for (const options of [{ fs: gracefulFs }, { fs: { ...fs } }]) {
        await assert.rejects(async () => take(file, options), LOCKED);
        assert.equal(await ask(file, options), true);
        await (
          await take(dataFile(t), options)
        )();
      }
    });
  }

  test('an fs with callback methods only is enough for the async calls', withMemfs, async (t) => {
    const file = dataFile(t);
    for (const { mkdir, realpath, rmdir, stat, utimes } of [fs, memfs({ [file]: '' }).fs]) {
      const options = { fs: { mkdir, realpath, rmdir, stat, utimes } };
      const release = await lock(file, options);
      assert.equal(await check(file, options), true);
      await release();
    }
  });

  test('a symbolic link locks its target, unless realpath is false', { skip }, async (t) => {
    const file = dataFile(t);
    const link = `${file}-link`;
    fs.symlinkSync(file, link);
    const release = await lock(file);
    await assert.rejects(lock(link), { ...LOCKED, file });
    await (
      await lock(link, { realpath: false })
    )();
    await release();
  });

  test('`stale` is at least 2 s, and a time in the future is fresh', async (t) => {
    const file = dataFile(t);
    oldDirectory(`${file}.lock`, { age: -HOUR });
    await assert.rejects(lock(file), LOCKED);
    makeOld(`${file}.lock`, 20);
    assert.equal(checkSync(file, { stale: 1 }), true);
  });

  test('the sync calls refuse retries', (t) => {
    const file = dataFile(t);
    for (const call of [lockSync, unlockSync, checkSync]) {
      for (const retries of [1, { retries: 1 }])
        assert.throws(() => call(file, { retries }), NOT_SYNC);
    }
    for (const retries of [0, null, { retries: 0 }]) lockSync(file, { retries })();
  });

  test('retries run out in every form, or end with the lock', { timeout: 60_000 }, async (t) => {
    const file = dataFile(t);
    const other = await client(t, library, file);
    for (const retries of [{ retries: 2, minTimeout: 5 }, [5, 5], { retries: undefined }]) {
      await assert.rejects(lock(file, { retries }), { ...LOCKED, file });
    }
    await assert.rejects(
      lock(file, { retries: { minTimeout: 2, maxTimeout: 1 }, realpath: false }),
      {
        message: 'minTimeout is greater than maxTimeout',
      },
    );
    const forever = { forever: true, retries: 1, minTimeout: 5 };
    const waits = [1, PATIENT, forever].map((retries) =>
      lock(file, { retries }).then(
        (release) => release(),
        (error) => assert.equal(retries, 1, error),
      ),
    );
    await other.release();
    await Promise.all(waits);
  });

  test('retries outlast a folder that does not exist yet', async (t) => {
    const file = join(scratch(t), 'later/data');
    const pending = lock(file, {
      realpath: false,
      retries: PATIENT,
      fs: { ...fs, mkdir: (...args) => fs.mkdir(...args) },
    });
    setTimeout(() => fs.mkdirSync(dirname(file)), 50);
    const release = await pending;
    assert.equal(fs.existsSync(`${file}.lock.kernlock`), library === DROP_IN);
    await release();
  });

  test('of tasks that ask together, one gets it; with retries, each in turn', async (t) => {
    const file = dataFile(t);
    const tries = await Promise.allSettled([1, 2, 3].map(() => lock(file)));
    assert.equal(tries.filter(({ reason }) => reason?.code === 'ELOCKED').length, 2);
    await unlock(file);
    const addOne = async () => {
      const release = await lock(file, { retries: PATIENT });
      await fs.promises.writeFile(file, `${await fs.promises.readFile(file)}x`);
      await release();
    };
    await Promise.all(Array.from({ length: 10 }, addOne));
    assert.equal(fs.statSync(file).size, 10);
  });

  test('asking in a loop lets a holder in the same process finish', async (t) => {
    const file = dataFile(t);
    const isRefused = () =>
      lock(file).then(
        (release) => release(),
        () => true,
      );
    for (const isBusy of [() => check(file), isRefused]) {
      setTimeout(await lock(file), 10);
      const limit = Date.now() + 10_000;
      while (await isBusy()) assert.ok(Date.now() < limit);
    }
  });

  test('a directory can be locked from inside, and is left as it was', async (t) => {
    const folder = scratch(t);
    const options = { lockfilePath: join(folder, '__dirlock/'), retries: PATIENT };
    const other = await client(t, library, folder, options);
    assert.equal(await check(folder, { lockfilePath: options.lockfilePath }), true);
    const [release] = await Promise.all([lock(folder, options), other.release()]);
    await release();
    assert.deepEqual(fs.readdirSync(folder), []);
  });

  test(
    'a release succeeds after the locked directory was deleted and made again',
    { skip },
    async (t) => {
      const folder = join(scratch(t), 'cache');
      fs.mkdirSync(folder);
      for (const lockfilePath of [undefined, join(folder, 'lock')]) {
        const release = await lock(folder, { lockfilePath });
        fs.rmSync(folder, { recursive: true });
        fs.mkdirSync(folder);
        await release();
        assert.deepEqual(fs.readdirSync(dirname(folder), { recursive: true }), ['cache']);
      }
    },
  );
}

againstBoth(scenarios);
