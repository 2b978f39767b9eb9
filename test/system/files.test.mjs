// Whatever is at the path, the lock works and leaves it untouched, or fails at once and says why.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { lock, LockError, lockSync, tryLock, withLock, withLockSync } from 'kernlock';
import { outcome } from '../support/actors.mjs';
import { lockPath, scratch } from '../support/files.mjs';
import { holder, isFreeElsewhere } from '../support/locks.mjs';
import { unlessLinuxFor, unlessPosix, unlessProc, unlessRoot } from '../support/skips.mjs';

const posix = { skip: unlessPosix };
const asRoot = { skip: unlessRoot };

/** No call has a timeout, so one that took the failure for "busy" would wait for ever. */
async function assertFails(path, code, message) {
  const isClear = (error) => {
    assert.ok(error instanceof LockError);
    assert.deepEqual([error.code, error.path], [code, path]);
    assert.match(error.message, message);
    return true;
  };
  await assert.rejects(tryLock(path), isClear);
  await assert.rejects(lock(path), isClear);
  assert.throws(() => lockSync(path), isClear);
}

async function assertExcludes(t, path) {
  assert.equal(await withLock(path, () => isFreeElsewhere(t, path)), false);
  withLockSync(path, () => {}, 0);
}

/** What a try gives a user whom permissions bind: this one, or `nobody` in place of root. */
function tryUnprivileged(t, path) {
  const body = ({ tryLock }, _, path) => {
    if (process.getuid() === 0) {
      process.setgroups([]);
      process.setgid(65534);
      process.setuid(65534);
    }
    return tryLock(path).then(
      (held) => (held ? 'held' : 'busy'),
      ({ code, message }) => (message.includes(path) ? code : message),
    );
  };
  return outcome(t, body, [path]);
}

async function withMode(path, mode, body) {
  fs.chmodSync(path, mode);
  try {
    await body();
  } finally {
    fs.chmodSync(path, 0o700);
  }
}

test('a missing file is created empty, stays, and is all that a lock leaves', async (t) => {
  const path = lockPath(t);
  await withLock(path, () => assert.deepEqual(fs.readdirSync(dirname(path)), ['job.lock']));
  assert.deepEqual(fs.readdirSync(dirname(path)), ['job.lock']);
  assert.equal(fs.statSync(path).size, 0);
});

test("a new file's mode follows the umask", posix, async (t) => {
  const body = ({ lockSync }, { require }, path) =>
    [0o022, 0o077, 0].map((umask) => {
      process.umask(umask);
      return require('node:fs').statSync(lockSync(path + umask).path).mode & 0o777;
    });
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), [0o644, 0o600, 0o666]);
});

test(
  'a file keeps its contents and times, locked by its name or through a symlink',
  posix,
  async (t) => {
    const path = lockPath(t);
    fs.writeFileSync(path, 'precious');
    fs.utimesSync(path, 1000, 2000);
    fs.symlinkSync(path, `${path}.link`);
    const before = fs.statSync(path, { bigint: true });
    await assertExcludes(t, path);
    await assertExcludes(t, `${path}.link`);
    assert.deepEqual(fs.statSync(path, { bigint: true }), before);
    assert.equal(fs.readFileSync(path, 'utf8'), 'precious');
    assert.equal(fs.readlinkSync(`${path}.link`), path);
  },
);

test(
  'names may have spaces, Cyrillic, emoji, odd signs and the greatest length',
  posix,
  async (t) => {
    const folder = join(scratch(t), 'Мои файлы 🔒');
    fs.mkdirSync(folder);
    for (const name of [' a b ', 'Замок', '🔒', '-n\n\\*', 'x'.repeat(255), 'İ'.repeat(127)]) {
      await assertExcludes(t, join(folder, name));
      assert.ok(fs.existsSync(join(folder, name)));
    }
  },
);

test(
  'names that a volume keeps apart are separate locks',
  { skip: unlessProc && "needs Linux's file names, which are not folded" },
  async (t) => {
    const folder = scratch(t);
    const held = ['job', 'JOB', 'Job', '\u00e9', 'e\u0301'].map((name) =>
      lockSync(join(folder, name), 0),
    );
    for (const each of held) each.release();
  },
);

test('a dangling symlink is a clear error, and its target is not created', posix, async (t) => {
  const path = lockPath(t);
  fs.symlinkSync('target', path);
  await assertFails(path, 'ENOENT', /dangling/);
  assert.deepEqual(fs.readdirSync(dirname(path)), ['job.lock']);
});

test('a loop of symlinks is ELOOP', posix, async (t) => {
  const path = lockPath(t);
  fs.symlinkSync(path, path);
  await assertFails(path, 'ELOOP', /loop/);
});

test('a missing folder is ENOENT, is not created, and works once it is there', async (t) => {
  const path = join(scratch(t), 'missing', 'job.lock');
  await assertFails(path, 'ENOENT', /folder/);
  fs.mkdirSync(dirname(path));
  await assertExcludes(t, path);
  fs.rmSync(dirname(path), { recursive: true });
  await assertFails(path, 'ENOENT', /folder/);
});

test('a directory is EISDIR, with both ways out', async (t) => {
  const folder = scratch(t);
  for (const path of [folder, `${folder}/`, `${folder}/.`]) {
    await assertFails(path, 'EISDIR', /legacyMkdir.*beside/);
  }
});

test('a file in place of a folder is ENOTDIR', posix, async (t) => {
  const path = lockPath(t);
  fs.writeFileSync(path, '');
  await assertFails(`${path}/inner`, 'ENOTDIR', /not a folder/);
  await assertFails(`${path}/`, 'ENOTDIR', /not a folder/);
});

test('an over-long name or path is ENAMETOOLONG', posix, async (t) => {
  const folder = scratch(t);
  for (const name of ['x'.repeat(256), `${'x/'.repeat(3000)}x`, 'x'.repeat(1_000_000)]) {
    await assertFails(`${folder}/${name}`, 'ENAMETOOLONG', /^.{0,5000}too long/);
  }
});

test("an error message can't be split or steered by the path", posix, async (t) => {
  await assertFails(`${scratch(t)}/a\n\u001b[2J/b`, 'ENOENT', /^\P{Cc}*$/u);
});

test(
  'a FIFO with no other end locks without blocking',
  { skip: unlessLinuxFor('flock on a FIFO') },
  async (t) => {
    const path = lockPath(t);
    execFileSync('mkfifo', [path]);
    await assertExcludes(t, path);
  },
);

test(
  'a missing file in a folder that is not writable is EACCES, naming the path',
  posix,
  async (t) => {
    const path = lockPath(t);
    await withMode(dirname(path), 0o555, async () => {
      assert.equal(await tryUnprivileged(t, path), 'EACCES');
    });
  },
);

test("a file that can't be opened is EACCES, even while it is held", posix, async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  fs.chmodSync(dirname(path), 0o755);
  fs.chmodSync(path, 0);
  assert.equal(await tryUnprivileged(t, path), 'EACCES');
});

for (const [folder, mode] of [
  ["can't be written", 0o555],
  ["can't be listed", 0o111],
]) {
  test(`a read-only file locks in a folder that ${folder}`, posix, async (t) => {
    const path = lockPath(t);
    const other = await holder(t, path);
    fs.chmodSync(path, 0o444);
    await withMode(dirname(path), mode, async () => {
      assert.equal(await tryUnprivileged(t, path), 'busy');
      await other.release();
      assert.equal(await tryUnprivileged(t, path), 'held');
    });
  });
}

test("another user's file of mode 0644 locks in a sticky folder", asRoot, async (t) => {
  const path = lockPath(t);
  fs.chmodSync(dirname(path), 0o1777);
  fs.writeFileSync(path, '', { mode: 0o644 });
  fs.chownSync(path, 1, 1);
  assert.equal(await withLock(path, () => tryUnprivileged(t, path)), 'busy');
  assert.equal(await tryUnprivileged(t, path), 'held');
});

test("another user can't enter after the file is deleted", asRoot, async (t) => {
  const path = lockPath(t);
  fs.chmodSync(dirname(path), 0o1777);
  await holder(t, path);
  fs.unlinkSync(path);
  assert.equal(await tryUnprivileged(t, path), 'busy');
});
