// Every form of argument and every error, in the drop-in and in proper-lockfile itself.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { constants } from 'node:os';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { memfs } from 'memfs';
import { beside, dataFile, HOUR, makeOld, scratch } from '../../support/files.mjs';
import { oldDirectory } from '../../support/legacy.mjs';
import { againstBoth } from '../../support/proper-lockfile.mjs';
import { unlessDeletedAtOnce, unlessMemfs, unlessPosix } from '../../support/skips.mjs';

const LOCKED = { code: 'ELOCKED' };
const REFUSAL = new Error('refused');
const skip = unlessPosix;
const isRefusal = (error) => error === REFUSAL;

/** `base`, but one call fails in both of its forms. */
const refusing = (name, base = fs) => ({
  ...base,
  [name]: (...args) => args.at(-1)(REFUSAL),
  [`${name}Sync`]() {
    throw REFUSAL;
  },
});

function argumentForms(form, take, give, ask) {
  test(`${form}: a link that is repointed leads to its new target`, { skip }, async (t) => {
    const link = join(scratch(t), 'link');
    for (const file of [dataFile(t), dataFile(t)]) {
      fs.rmSync(link, { force: true });
      fs.symlinkSync(file, link);
      await take(link);
      assert.ok(fs.existsSync(`${file}.lock`));
      await give(link);
    }
  });

  test(`${form}: a file is a string, or with realpath a Buffer or a URL`, async (t) => {
    const file = dataFile(t);
    const objects = [Buffer.from(file), pathToFileURL(file)];
    for (const given of [relative('.', file), join(file, '../data'), ...objects]) {
      await take(given);
      assert.equal(await ask(given), true);
      await assert.rejects(async () => take(given), { ...LOCKED, file });
      await give(given);
    }
    for (const given of [...objects, undefined, null, 7]) {
      for (const call of [take, give, ask]) {
        await assert.rejects(async () => call(given, { realpath: false }), {
          code: 'ERR_INVALID_ARG_TYPE',
        });
      }
    }
    for (const given of [undefined, null, 7]) {
      await assert.rejects(async () => take(given), { code: 'ENOENT' });
    }
  });

  test(`${form}: lockfilePath is any path, or nothing`, async (t) => {
    const file = dataFile(t);
    const path = `${file}-own`;
    for (const lockfilePath of [relative('.', path), Buffer.from(path), pathToFileURL(path)]) {
      await take(file, { lockfilePath });
      assert.deepEqual([fs.existsSync(path), await ask(file)], [true, false]);
      assert.equal(await ask(file, { lockfilePath }), true);
      await give(file, { lockfilePath });
    }
    for (const lockfilePath of ['', null, undefined]) {
      await take(file, { lockfilePath });
      assert.ok(fs.existsSync(`${file}.lock`));
      await give(file);
    }
    assert.deepEqual(beside(file), ['data']);
  });

  test(`${form}: what is no path is refused, and nothing is made`, async (t) => {
    const file = join(scratch(t), 'data');
    for (const call of [take, ask]) {
      for (const [given, lockfilePath, code] of [
        [`${file}\0x`, undefined, 'ERR_INVALID_ARG_VALUE'],
        [file, `${file}\0x`, 'ERR_INVALID_ARG_VALUE'],
        [file, 7, 'ERR_INVALID_ARG_TYPE'],
      ]) {
        await assert.rejects(async () => call(given, { realpath: false, lockfilePath }), { code });
      }
    }
    assert.deepEqual(beside(file), []);
  });

  test(`${form}: only an object's own keys are options`, async (t) => {
    const file = dataFile(t);
    const inherited = Object.create({ lockfilePath: `${file}-own` });
    for (const options of [null, 5, 'text', true, () => {}, inherited, Object.freeze({})]) {
      await take(file, options);
      assert.deepEqual([fs.existsSync(`${file}.lock`), await ask(file, options)], [true, true]);
      await give(file, options);
    }
  });

  test(`${form}: stale may be a numeral, and anything falsy means 2 s`, async (t) => {
    const file = dataFile(t);
    oldDirectory(`${file}.lock`, { age: 5000 });
    assert.equal(await ask(file, { stale: `${HOUR}` }), true);
    for (const stale of [0, -1, false, null, undefined, NaN]) {
      assert.equal(await ask(file, { stale }), false, `${stale}`);
    }
  });
}

function errors(form, take, give, ask) {
  test(`${form}: the system's errors are Node's own`, { skip }, async (t) => {
    const file = dataFile(t);
    const loose = { realpath: false };
    const [missing, deep, inFile] = [`${file}-no`, `${file}-no/deep`, `${file}/deep`];
    for (const [call, given, options, code, syscall, path] of [
      [take, missing, {}, 'ENOENT', 'lstat', missing],
      [give, deep, {}, 'ENOENT', 'lstat', missing],
      [ask, inFile, {}, 'ENOTDIR', 'lstat', inFile],
      [take, deep, loose, 'ENOENT', 'mkdir', `${deep}.lock`],
      [take, inFile, loose, 'ENOTDIR', 'mkdir', `${inFile}.lock`],
      [ask, inFile, loose, 'ENOTDIR', 'stat', `${inFile}.lock`],
    ]) {
      const message = new RegExp(`^${code}: [a-z ]+, ${syscall} '`);
      const errno = -constants.errno[code];
      await assert.rejects(async () => call(given, options), {
        code,
        errno,
        syscall,
        path,
        message,
      });
    }
    await assert.rejects(async () => take(file + 'x'.repeat(300), loose), { code: 'ENAMETOOLONG' });
  });

  test(`${form}: a release that can't remove the directory says so`, async (t) => {
    for (const isByPath of [false, true]) {
      const file = dataFile(t);
      const release = await take(file);
      fs.writeFileSync(`${file}.lock/work`, 'kept');
      await assert.rejects(async () => (isByPath ? give(file) : release()), {
        code: 'ENOTEMPTY',
        syscall: 'rmdir',
      });
      await assert.rejects(async () => release(), { code: 'ERELEASED' });
      assert.equal(fs.readFileSync(`${file}.lock/work`, 'utf8'), 'kept');
    }
  });

  test(`${form}: a release of a directory that has gone succeeds`, async (t) => {
    const file = dataFile(t);
    const release = await take(file);
    fs.rmdirSync(`${file}.lock`);
    await release();
    assert.deepEqual(beside(file), ['data']);
  });

  test(`${form}: a file or a full directory in the way is kept`, { skip }, async (t) => {
    for (const [inside, code] of [
      ['', 'ENOTDIR'],
      ['/work', 'ENOTEMPTY'],
    ]) {
      const file = dataFile(t);
      if (inside) fs.mkdirSync(`${file}.lock`);
      fs.writeFileSync(`${file}.lock${inside}`, '');
      await assert.rejects(async () => take(file, { stale: HOUR / 2 }), LOCKED);
      makeOld(`${file}.lock`, HOUR);
      assert.equal(await ask(file), false);
      await assert.rejects(async () => take(file), { code, syscall: 'rmdir' });
      assert.deepEqual(beside(file), ['data', 'data.lock']);
    }
  });

  for (const where of ['on the disk', 'in memory']) {
    const skip = where === 'in memory' && unlessMemfs;
    const prepare = (t) => {
      const file = dataFile(t);
      return { file, base: where === 'in memory' ? memfs({ [file]: '' }).fs : fs };
    };

    test(`${form}: a custom fs ${where} can refuse to lock`, { skip }, async (t) => {
      const { file, base } = prepare(t);
      const refused = (call, name) =>
        assert.rejects(async () => call(file, { fs: refusing(name, base) }), isRefusal, name);
      for (const call of [take, give, ask]) await refused(call, 'realpath');
      await refused(take, 'mkdir');
      assert.deepEqual(beside(file), ['data']);
      base.mkdirSync(`${file}.lock`);
      base.utimesSync(`${file}.lock`, 1, 1);
      await refused(ask, 'stat');
      await refused(take, 'stat');
      await refused(take, 'rmdir');
      await (
        await take(file, { fs: base })
      )();
    });

    test(`${form}: a custom fs ${where} can refuse to release`, { skip }, async (t) => {
      const [one, other] = [prepare(t), prepare(t)];
      const release = await take(one.file, { fs: refusing('rmdir', one.base) });
      await assert.rejects(async () => release(), isRefusal);
      await take(other.file, { fs: other.base });
      await assert.rejects(
        async () => give(other.file, { fs: refusing('rmdir', other.base) }),
        isRefusal,
      );
      for (const { file, base } of [one, other]) assert.ok(base.existsSync(`${file}.lock`));
    });
  }
}

function scenarios({ lockfile: { lock, lockSync, unlock, unlockSync, check, checkSync } }) {
  for (const calls of [
    ['async', lock, unlock, check],
    ['sync', lockSync, unlockSync, checkSync],
  ]) {
    argumentForms(...calls);
    errors(...calls);
  }

  test('a custom fs on the disk makes and removes the directory, by its path alone', async (t) => {
    const file = dataFile(t);
    const seen = [];
    const spy = (name) => (path, callback) => (seen.push([name, path]), fs[name](path, callback));
    await (
      await lock(file, { fs: { ...fs, mkdir: spy('mkdir'), rmdir: spy('rmdir') } })
    )();
    assert.deepEqual(seen, [
      ['mkdir', `${file}.lock`],
      ['rmdir', `${file}.lock`],
    ]);
  });

  test("retries outlast a custom fs's refusal", async (t) => {
    let refusals = 2;
    const mkdir = (path, callback) =>
      refusals-- > 0 ? callback(REFUSAL) : fs.mkdir(path, callback);
    const retries = { retries: 3000, factor: 1, minTimeout: 10 };
    await (
      await lock(dataFile(t), { fs: { ...fs, mkdir }, retries })
    )();
    assert.equal(refusals, -1);
  });

  test('retries in loose forms wait, or are none', async (t) => {
    const file = dataFile(t);
    for (const retries of [true, '3', {}, { retries: '3' }, 0.5, ['1', '2000']]) {
      const release = await lock(file);
      setTimeout(release, 20);
      await (
        await lock(file, { retries })
      )();
    }
    await lock(file);
    for (const retries of [-1, false, null, NaN, [], { retries: 2, minTimeout: 0 }]) {
      await assert.rejects(lock(file, { retries }), LOCKED);
    }
    for (const odd of [{ minTimeout: Infinity }, { minTimeout: 1, maxRetryTime: 'x' }]) {
      await assert.rejects(lock(file, { retries: { retries: 1, ...odd } }), LOCKED);
    }
    await unlock(file);
    for (const retries of ['3', { retries: '3' }, {}, [5], -1]) lockSync(file, { retries })();
  });

  for (const [where, options, skip] of [
    ['on the disk', { update: NaN }, unlessDeletedAtOnce],
    ['under an endless stale', { stale: Infinity }, unlessDeletedAtOnce],
    ['in memory', { update: false }, unlessMemfs],
  ]) {
    test(`a directory that is deleted ${where} is compromised by ENOENT`, { skip }, async (t) => {
      const file = dataFile(t);
      const disk = where === 'in memory' ? memfs({ [file]: '' }).fs : fs;
      const keepAlive = setTimeout(() => {}, 30_000);
      const error = await new Promise((onCompromised) => {
        lock(file, { fs: disk, ...options, onCompromised }).then(() =>
          disk.rmdirSync(`${file}.lock`),
        );
      });
      clearTimeout(keepAlive);
      assert.deepEqual([error.code, error.path], ['ECOMPROMISED', `${file}.lock`]);
      assert.match(error.message, /^ENOENT: /);
      await (
        await lock(file, { fs: disk })
      )();
    });
  }
}

againstBoth(scenarios);
