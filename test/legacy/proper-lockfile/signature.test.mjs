// The drop-in's directory says by its mode alone that kernlock made it.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { tryLockSync } from 'kernlock';
import lockfile from 'kernlock/proper-lockfile';
import { scratch } from '../../support/files.mjs';
import { unlessPosix } from '../../support/skips.mjs';

const options = { skip: unlessPosix };

function signedDirectory(path) {
  fs.mkdirSync(path);
  fs.chmodSync(path, 0o1755);
}

test('a signed directory is taken over if its side file is free', options, (t) => {
  const file = join(scratch(t), 'file');
  fs.writeFileSync(`${file}.lock.kernlock`, '');
  signedDirectory(`${file}.lock`);
  lockfile.lockSync(file, { realpath: false })();
  assert.deepEqual(fs.readdirSync(join(file, '..')), []);
});

test('a signed directory is respected if its side file has been replaced', options, (t) => {
  const file = join(scratch(t), 'file');
  const birthOf = (path) => fs.statSync(path, { bigint: true }).birthtimeNs;
  signedDirectory(`${file}.lock`);
  if (birthOf(`${file}.lock`) === 0n) return t.skip('this file system keeps no birth times');
  do {
    fs.rmSync(`${file}.lock.kernlock`, { force: true });
    fs.writeFileSync(`${file}.lock.kernlock`, '');
  } while (birthOf(`${file}.lock.kernlock`) === birthOf(`${file}.lock`));
  assert.throws(() => lockfile.lockSync(file, { realpath: false }), { code: 'ELOCKED' });
});

test("old code's live pid counts for more than the mode", options, (t) => {
  const path = join(scratch(t), 'job');
  fs.writeFileSync(`${path}.kernlock`, '');
  signedDirectory(path);
  fs.writeFileSync(join(path, 'pid'), `${process.pid}\n`);
  assert.equal(tryLockSync(path, { legacyMkdir: true }), null);
});

test('other users can read the side file under any umask', options, (t) => {
  const file = join(scratch(t), 'file');
  const umask = process.umask(0o077);
  t.after(() => process.umask(umask));
  const release = lockfile.lockSync(file, { realpath: false });
  assert.equal(fs.statSync(`${file}.lock.kernlock`).mode & 0o777, 0o644);
  release();
});
