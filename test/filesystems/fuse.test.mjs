import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { withLock } from 'kernlock';
import { faultyMount } from './faulty-fs.mjs';

/**
 * Makes the named calls at once, at each line that it hears. Says how each ended, and whether the
 * event loop and `fs` ran before the first of them ended.
 */
async function caller(kernlock, { say, heard, require }, paths, names, timeout) {
  const fs = require('node:fs');
  const options = { timeout: timeout ?? Infinity };
  const fd = fs.openSync(paths.file, 'r+');
  const stopFile = `${paths.file}.stop`;
  const pass = () => {};
  const calls = {
    path: () => kernlock.withLock(paths.file, pass, options),
    shared: () => kernlock.withLock(paths.file, pass, { ...options, shared: true }),
    labelled: () => kernlock.withLock(paths.file, pass, { ...options, label: 'job' }),
    link: () => kernlock.withLock(paths.link, pass, options),
    tryLock: async () => (await kernlock.tryLock(paths.file, options)).release(),
    abort: () => kernlock.withLock(paths.file, pass, { signal: AbortSignal.timeout(1000) }),
    flock: () => kernlock.flock(fd, 'exclusive', options),
    lockf: () => kernlock.lockf(fd, 'exclusive', { ...options, length: 1 }),
    abortFlock: () => kernlock.flock(fd, 'exclusive', { signal: AbortSignal.timeout(1000) }),
    inspect: () => kernlock.inspect(paths.file),
    stopFile: () => kernlock.withLock(paths.local, pass, { ...options, stopFile }),
    bridge: () => kernlock.withLock(`${paths.file}.d`, pass, { ...options, legacyMkdir: true }),
    stopFileSync: () => kernlock.withLockSync(paths.local, pass, { ...options, stopFile }),
    pathSync: () => kernlock.withLockSync(paths.file, pass, options),
    linkSync: () => kernlock.withLockSync(paths.link, pass, options),
    flockSync: () => kernlock.flockSync(fd, 'exclusive', options),
    lockfSync: () => kernlock.lockfSync(fd, 'exclusive', { ...options, length: 1 }),
  };
  const outcome = async (name) => {
    try {
      await calls[name]();
      return 'ok';
    } catch (error) {
      return typeof error.code === 'string' ? error.code : error.name;
    }
  };

  // From here on the link's folder is known to be local, and its files are tried on this thread.
  await kernlock.withLock(paths.local, pass);
  say('ready');
  while ((await heard()) !== undefined) {
    const outcomes = names.map(outcome);
    const otherWork = require('node:timers/promises')
      .setTimeout(100)
      .then(() => fs.promises.stat(paths.local))
      .then(() => kernlock.withLock(`${paths.local}.other`, () => true));
    const ranMeanwhile = await Promise.race([
      otherWork,
      ...outcomes.map((one) => one.then(() => false)),
    ]);
    say(JSON.stringify({ outcomes: await Promise.all(outcomes), ranMeanwhile }));
  }
}

/** Aborts so many waits, and says how many more signals are queued for this user a while later. */
async function abortMany({ flock }, { say, heard, require }, paths, waits) {
  const fs = require('node:fs');
  const countQueued = () => Number(/SigQ:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status'))[1]);
  const fds = Array.from({ length: waits }, () => fs.openSync(paths.file, 'r+'));
  say('ready');
  await heard();
  const before = countQueued();
  const signal = AbortSignal.timeout(1000);
  require('node:events').setMaxListeners(waits, signal);
  const outcomes = await Promise.all(
    fds.map((fd) => flock(fd, 'exclusive', { signal }).catch(({ name }) => name)),
  );
  // Long enough for each interrupt to be sent again hundreds of times.
  await require('node:timers/promises').setTimeout(1500);
  say(JSON.stringify({ outcomes, queued: countQueued() - before }));
}

/** Breaks one operation, then makes the calls and checks that each ends in `expected`. */
async function afterFault(t, [operation, fault], names, timeout, expected) {
  const mount = await faultyMount(t);
  const client = await mount.client(caller, names, timeout);
  await mount.fail(operation, fault);
  const { outcomes, ranMeanwhile } = await client.next();
  assert.deepEqual(
    names.map((name, index) => `${name}: ${outcomes[index]}`),
    names.map((name) => `${name}: ${expected}`),
  );
  return { mount, client, ranMeanwhile };
}

const pathCalls = ['path', 'shared', 'labelled', 'tryLock', 'link'];
const descriptorCalls = ['flock', 'lockf'];
const syncCalls = ['pathSync', 'linkSync', 'flockSync', 'lockfSync'];
const manyAtOnce = { concurrency: 12, timeout: 120_000 };

describe(
  'a file system that refuses locks fails every call, with no timeout set',
  manyAtOnce,
  () => {
    // Linux has one number for the last two.
    for (const [errno, code] of [['ENOSYS'], ['ENOLCK'], ['EOPNOTSUPP', 'ENOTSUP']]) {
      test(errno, async (t) => {
        const names = [...syncCalls, ...pathCalls, ...descriptorCalls, 'bridge'];
        await afterFault(t, ['lock', errno], names, null, code ?? errno);
      });
    }
  },
);

describe('a file system that hangs', manyAtOnce, () => {
  const queued = Array(8).fill('path');
  const stuckCalls = {
    lookup: [...pathCalls, ...queued, 'stopFile', 'inspect', 'bridge'],
    open: [...pathCalls, ...queued, 'inspect'],
    statfs: [...pathCalls, ...descriptorCalls],
    lock: [...pathCalls, ...queued, ...descriptorCalls],
    all: [...pathCalls, ...descriptorCalls],
  };
  for (const [operation, names] of Object.entries(stuckCalls)) {
    test(`in ${operation}: calls end in ETIMEDOUT, and the rest of the process runs`, async (t) => {
      const { ranMeanwhile } = await afterFault(t, [operation, 'hang'], names, 0, 'ETIMEDOUT');
      assert.ok(ranMeanwhile);
    });
  }

  for (const [operation, name] of [
    ['lookup', 'pathSync'],
    ['lookup', 'stopFileSync'],
    ['open', 'linkSync'],
    ['lock', 'pathSync'],
    ['lock', 'flockSync'],
    ['all', 'lockfSync'],
  ]) {
    test(`in ${operation}: ${name} ends in ETIMEDOUT`, async (t) => {
      await afterFault(t, [operation, 'hang'], [name], 100, 'ETIMEDOUT');
    });
  }

  for (const operation of ['unlock', 'flush', 'release']) {
    for (const name of ['path', 'pathSync']) {
      test(`in ${operation}: ${name} still returns from its release`, async (t) => {
        await afterFault(t, [operation, 'hang'], [name], 0, 'ok');
      });
    }
  }

  test('an abort ends a call that has no timeout', async (t) => {
    await afterFault(t, ['all', 'hang'], ['abort', 'abort', 'abortFlock'], null, 'TimeoutError');
  });

  test('aborted waits that stay stuck queue only a few signals each', async (t) => {
    const waits = 40;
    const mount = await faultyMount(t);
    const client = await mount.client(abortMany, waits);
    await mount.fail('lock', 'hang');
    const { outcomes, queued } = await client.next();
    assert.deepEqual(outcomes, Array(waits).fill('TimeoutError'));
    assert.ok(queued <= 5 * waits, `${queued} signals are queued`);
  });

  test('a grant that comes after the caller gave up is given back', async (t) => {
    const { mount, client } = await afterFault(t, ['lock', 'hang'], ['path'], 0, 'ETIMEDOUT');
    await mount.fail('lock', 'none');
    // The late grant may still be in the way of one more try.
    let outcome;
    do [outcome] = (await client.next()).outcomes;
    while (outcome === 'ELOCKED');
    assert.equal(outcome, 'ok');
    await withLock(mount.backingFile, () => {}, 30_000);
  });
});

describe('a slow file system gives a free lock with timeout 0', manyAtOnce, () => {
  for (const names of [['path'], ['link'], ['pathSync'], ['flock'], ['lockfSync']]) {
    test(names[0], async (t) => {
      await afterFault(t, ['all', 'slow'], names, 0, 'ok');
    });
  }
});

test('a real holder behind FUSE is reported as busy', async (t) => {
  const mount = await faultyMount(t);
  const client = await mount.client(caller, ['pathSync', 'path', 'flock'], 0);
  const { outcomes } = await withLock(mount.backingFile, () => client.next());
  assert.deepEqual(outcomes, ['ELOCKED', 'ELOCKED', 'ELOCKED']);
});
