// The path is locked too, whatever is removed, renamed or relinked along it.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect, lockSync, withLock, withLockSync } from 'kernlock';
import dropIn from 'kernlock/proper-lockfile';
import { actor, outcome } from '../support/actors.mjs';
import { scratch } from '../support/files.mjs';
import { kernelLocks } from '../support/kernel.mjs';
import { holder, isFree, pendingLock } from '../support/locks.mjs';
import { command, root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { unlessLinuxFor, unlessPosix, unlessProc, unlessRoot } from '../support/skips.mjs';

const posix = { skip: unlessPosix };
const make = (folder, mode = 0o755) => (fs.mkdirSync(folder), fs.chmodSync(folder, mode), folder);

function relink(link, target) {
  fs.symlinkSync(target, `${link}.new`);
  fs.renameSync(`${link}.new`, link);
}

/** `app/current/cache/k.lock`, where `current` leads to the first of two releases. */
function site(t) {
  const app = make(join(scratch(t), 'app'));
  for (const release of ['r1', 'r2']) make(join(make(join(app, release)), 'cache'));
  fs.symlinkSync('r1', join(app, 'current'));
  return { app, path: join(app, 'current/cache/k.lock') };
}

const remake = (app) => fs.mkdirSync(join(app, 'current/cache'), { recursive: true });
const CHANGES = {
  'its folder is removed': (app) => fs.rmSync(join(app, 'r1/cache'), { recursive: true }),
  'its folder is renamed': (app) => fs.renameSync(join(app, 'r1/cache'), join(app, 'r1/old')),
  'a folder above is renamed': (app) => fs.renameSync(app, `${app}.old`),
  'a link is pointed elsewhere': (app) => relink(join(app, 'current'), 'r2'),
  'a link is replaced by a folder': (app) => fs.unlinkSync(join(app, 'current')),
  'a folder is replaced by a link': (app) => {
    fs.renameSync(join(app, 'r1/cache'), join(app, 'r1/old'));
    fs.symlinkSync('../r2/cache', join(app, 'r1/cache'));
  },
};

for (const [changed, change] of Object.entries(CHANGES)) {
  test(`when ${changed}, the next call waits for the holder`, posix, async (t) => {
    const { app, path } = site(t);
    const first = await holder(t, path);
    change(app);
    assert.equal((await inspect(path)).locked, true);
    remake(app);
    assert.equal(await isFree(path), false);
    assert.equal(await isFree(path, { shared: true }), false);
    assert.equal(await isFree(`${path}2`), true);
    const { granted } = await pendingLock(path);
    await first.kill();
    await (await granted).release();
  });
}

test(
  'readers from before and after a deploy keep a writer out, but not each other',
  posix,
  async (t) => {
    const { app, path } = site(t);
    const before = await holder(t, path, { shared: true });
    relink(join(app, 'current'), 'r2');
    const after = await holder(t, path, { shared: true });
    await after.release();
    assert.equal(await isFree(path), false);
    assert.equal((await inspect(path)).shared, true);
    await before.release();
    assert.equal(await isFree(path), true);
  },
);

test('other spellings of a path meet after its folder is removed', posix, async (t) => {
  const { app, path } = site(t);
  await holder(t, path);
  CHANGES['its folder is removed'](app);
  remake(app);
  for (const other of ['r1/cache/k.lock', 'r2/../r1//./cache/k.lock']) {
    assert.equal(await isFree(`${app}/${other}`), false, other);
  }
  assert.equal(await isFree(join(app, 'r2/cache/k.lock')), true);
});

test(
  'a path with `..` is held as spelled when the name before it becomes a link',
  posix,
  async (t) => {
    const { app } = site(t);
    const path = `${app}/r1/cache/../k.lock`;
    await holder(t, path);
    CHANGES['a folder is replaced by a link'](app);
    assert.equal(await isFree(path), false);
  },
);

test('a link that leads to another closed folder is held as spelled', posix, async (t) => {
  const link = join(scratch(t), 'current');
  fs.symlinkSync(scratch(t), link);
  await holder(t, join(link, 'k.lock'));
  relink(link, scratch(t));
  assert.equal(await isFree(join(link, 'k.lock')), false);
});

test('a link in an open folder is held as spelled within the closed one', posix, async (t) => {
  const [open, { app }] = [scratch(t), site(t)];
  fs.chmodSync(open, 0o755);
  fs.symlinkSync(join(app, 'r1'), join(open, 'current'));
  await holder(t, join(open, 'current/k.lock'));
  relink(join(open, 'current'), join(app, 'r2'));
  assert.equal(await isFree(join(open, 'current/k.lock')), false);
});

test('a nested call is EDEADLK after the body has remade the folder', posix, (t) => {
  const { app, path } = site(t);
  withLockSync(path, () => {
    CHANGES['its folder is removed'](app);
    remake(app);
    assert.throws(() => lockSync(path.replace('current', 'r1'), 5000), { code: 'EDEADLK' });
  });
});

const HOLDERS = {
  'the bridge': (t, path) => holder(t, path, { legacyMkdir: true }),
  'the drop-in': (t, path) => {
    const body = async (_, { say, heard, require }, path) => {
      await require('kernlock/proper-lockfile').lock(path, { realpath: false, lockfilePath: path });
      say();
      await heard();
    };
    return actor(t, body, [path]).line();
  },
};

for (const [name, hold] of Object.entries(HOLDERS)) {
  test(`${name} holds its path after a deploy`, posix, async (t) => {
    const { app, path } = site(t);
    await hold(t, path);
    relink(join(app, 'current'), 'r2');
    assert.equal(await isFree(path, { legacyMkdir: true }), false);
  });
}

test('the drop-in holds the path that it was given, though it resolves links', posix, async (t) => {
  const { app } = site(t);
  const file = join(app, 'current/cache');
  const release = await dropIn.lock(file);
  relink(join(app, 'current'), 'r2');
  assert.equal(await dropIn.check(file), true);
  await assert.rejects(dropIn.lock(file), { code: 'ELOCKED' });
  await release();
  await (
    await dropIn.lock(file)
  )();
});

test(
  'a job that has remade the folder gets EDEADLK for the lock of its wrapper',
  posix,
  async (t) => {
    const { app, path } = site(t);
    const script = 'rm -r "$1" && mkdir "$1" && shift && exec "$@"';
    const run = [command, 'run', '--timeout', '5s', path, '--'];
    const job = ['sh', '-c', script, 'sh', join(app, 'r1/cache'), process.execPath, ...run, 'true'];
    assert.match(String(spawnSync(process.execPath, [...run, ...job]).stderr), /EDEADLK/);
  },
);

test('a job keeps its path locked when its wrapper and its folder are gone', posix, async (t) => {
  const { app, path } = site(t);
  const words = [command, 'run', path, '--', 'sh', '-c', 'echo $$; exec sleep 600'];
  const wrapper = start(t, process.execPath, words);
  const job = Number(await wrapper.line());
  try {
    await wrapper.kill();
    CHANGES['its folder is removed'](app);
    remake(app);
    assert.equal(await isFree(path), false);
  } finally {
    process.kill(job, 'SIGKILL');
  }
});

/** A second user puts the lock's own marks on each of the folders that it can open. */
async function markAllAs(t, user, folders) {
  const body = async ({ lockfSync }, { say, heard, require }, [uid, gid], folders, taken) => {
    const { openSync } = require('node:fs');
    process.setgroups([]);
    process.setgid(gid);
    process.setuid(uid);
    const opened = folders.flatMap((folder) => {
      try {
        return [openSync(folder)];
      } catch {
        return [];
      }
    });
    for (const fd of opened) {
      for (const byte of taken) lockfSync(fd, 'shared', { start: BigInt(byte), length: 1 });
    }
    say(opened.length);
    await heard();
  };
  const path = join(folders.at(-1), 'k.lock');
  const taken = withLockSync(path, () =>
    folders.flatMap(kernelLocks).map((line) => line.split(' ').at(-1)),
  );
  return Number(await actor(t, body, [user, folders, taken]).line());
}

const withSecondUser = { skip: unlessProc || unlessRoot };

for (const [who, modes, isFreeAfter] of [
  ["can't reach the folder can't block", [0o755, 0o700, 0o755], true],
  ["can list a folder above but not enter it can't block", [0o744, 0o755, 0o755], true],
  ["gets only part of the way through a group can't block", [0o750, 0o700, 0o755], true],
  ['can reach the folder meets', [0o750, 0o755, 0o755], false],
]) {
  test(`a user who ${who} the lock`, withSecondUser, async (t) => {
    const folders = [scratch(t)];
    fs.chmodSync(folders[0], 0o755);
    for (const mode of modes) {
      folders.push(make(join(folders.at(-1), 'down'), mode));
      fs.chownSync(folders.at(-1), 0, 100);
    }
    assert.ok((await markAllAs(t, [65534, 100], folders)) > 0);
    assert.equal(await isFree(join(folders.at(-1), 'k.lock')), isFreeAfter);
  });
}

test("a closed folder's lock leaves no mark above that folder", { skip: unlessProc }, async (t) => {
  const { path } = site(t);
  await withLock(path, () => {
    const marked = fs
      .readdirSync('/proc/self/fd')
      .filter((fd) => fs.existsSync(`/proc/self/fdinfo/${fd}`))
      .filter((fd) => fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8').includes('OFDLCK'))
      .map((fd) => fs.readlinkSync(`/proc/self/fd/${fd}`));
    const top = path.slice(0, path.indexOf('/app/'));
    assert.deepEqual(marked.toSorted(), [top, join(top, 'app/r1/cache')]);
  });
});

test('two users hold one path across a deploy', withSecondUser, async (t) => {
  const { app, path } = site(t);
  fs.chmodSync(join(app, '..'), 0o755);
  fs.chmodSync(join(app, 'r2/cache'), 0o777);
  await holder(t, path);
  relink(join(app, 'current'), 'r2');
  const body = ({ tryLockSync }, _, path) => {
    process.setuid(65534);
    return tryLockSync(path) !== null;
  };
  assert.equal(await outcome(t, body, [path]), false);
});

test(
  'a deploy is guarded below a folder that a user can enter but not list',
  withSecondUser,
  async (t) => {
    const { app, path } = site(t);
    fs.chownSync(join(app, '..'), 0, 100);
    fs.chmodSync(join(app, '..'), 0o710);
    fs.chmodSync(join(app, 'r2/cache'), 0o777);
    await holder(t, path);
    relink(join(app, 'current'), 'r2');
    const body = ({ tryLockSync }, _, path) => {
      process.setgid(100);
      process.setuid(65534);
      return tryLockSync(path) !== null;
    };
    assert.equal(await outcome(t, body, [path]), false);
  },
);

const withNamespaces = {
  skip:
    unlessLinuxFor('mount namespaces') ||
    (spawnSync('unshare', ['-m', 'true']).status !== 0 && "can't make a mount namespace"),
};

/** Whether the lock is free for a process that sees `source` at `target`. */
function isFreeWithMount(t, source, target, path) {
  const script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"';
  const through = ['unshare', '-m', 'sh', '-c', script, 'sh', source, target];
  return outcome(t, ({ tryLockSync }, _, path) => tryLockSync(path) !== null, [path], {
    through,
    cwd: root,
  });
}

test(
  'one spelling is two locks where a private mount makes it two files',
  withNamespaces,
  async (t) => {
    const { app, path } = site(t);
    await holder(t, path);
    const [one, other] = ['r1', 'r2'].map((release) => join(app, release));
    // The link lies outside the mount, in a folder that both sides share.
    assert.equal(await isFreeWithMount(t, other, one, path), true);
    assert.equal(await isFreeWithMount(t, other, one, join(one, 'cache/k.lock')), true);
    assert.equal(await isFreeWithMount(t, one, one, path), false);
  },
);

test('namespaces that share a volume hold one path across a deploy', withNamespaces, async (t) => {
  const { app, path } = site(t);
  const [top, elsewhere] = [join(app, '..'), scratch(t)];
  await holder(t, path);
  relink(join(app, 'current'), 'r2');
  assert.equal(
    await isFreeWithMount(t, top, elsewhere, join(elsewhere, 'app/current/cache/k.lock')),
    false,
  );
});

test(
  'a path through /proc/self is a lock of its own in each process',
  { skip: unlessLinuxFor('/proc/self') },
  async (t) => {
    const [one, other] = [scratch(t), scratch(t)];
    // Only a folder that all can reach would be marked at the link, in /proc.
    for (const folder of [one, other]) fs.chmodSync(folder, 0o755);
    const body = async ({ tryLockSync }, { say, heard }) => {
      say(tryLockSync('/proc/self/cwd/k.lock') !== null);
      await heard();
    };
    assert.equal(await actor(t, body, [], { cwd: one }).line(), 'true');
    assert.equal(await actor(t, body, [], { cwd: other }).line(), 'true');
    assert.equal(await actor(t, body, [], { cwd: one }).line(), 'false');
  },
);

// Versions of kernlock exclude each other only while this stays. It follows docs/formats.md.
test('the mark of a path is where the format says', { skip: unlessProc }, (t) => {
  const top = scratch(t);
  const low = (number) => BigInt.asUintN(64, number);
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from('cache/k.lock'))
    hash = low((hash ^ BigInt(byte)) * 0x100000001b3n);
  const block = 2n ** 62n + (low((hash ^ (hash >> 32n)) * 0x9e3779b97f4a7c15n) >> 17n) * 16384n;
  const mounts = fs.readFileSync('/proc/self/mountinfo', 'utf8');
  const rootMount =
    process.platform === 'linux' ? /^(\d+) \d+ \S+ \S+ \/ /m.exec(mounts)[1] : fs.statSync('/').dev;
  const path = join(make(join(top, 'cache')), 'k.lock');
  for (const shared of [false, true]) {
    const byte = block + (shared ? 8192n : 0n) + (BigInt(rootMount) % 4096n) * 2n;
    const marks = withLockSync(path, () => kernelLocks(top), { shared });
    assert.deepEqual(new Set(marks.map((line) => line.split(' ').at(-1))), new Set([String(byte)]));
  }
});
