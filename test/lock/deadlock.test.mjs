// Waiting for oneself is EDEADLK, never a hang or a silent exit. Nothing else is.
// Some async deadlocks show only when the event loop empties, so each case has a process of its own.
import assert from 'node:assert/strict';
import { linkSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { lock, lockSync, tryLock, tryLockSync, withLock, withLockSync } from 'kernlock';
import { outcome } from '../support/actors.mjs';
import { never } from '../support/callbacks.mjs';
import { lockPath } from '../support/files.mjs';
import { holder, isFreeElsewhere, pendingLock } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';
import { thread } from '../support/threads.mjs';

function linked(link) {
  return (path) => {
    writeFileSync(path, '');
    link(path, `${path}.link`);
    return `${path}.link`;
  };
}

for (const [spelling, spell, skip] of [
  ['the same path', (path) => path, false],
  ['a path with a dot in it', (path) => path.replace('job.lock', './job.lock'), false],
  ['a symlink', linked(symlinkSync), unlessPosix],
  ['a hard link', linked(linkSync), unlessPosix],
]) {
  test(`a nested async call by ${spelling} is EDEADLK`, { skip }, async (t) => {
    const path = lockPath(t);
    const inner = spell(path);
    const body = async ({ withLock }, _, outer, inner) => {
      const { code, path } = await withLock(outer, () => withLock(inner, () => ({}))).catch(
        (e) => e,
      );
      return [code, path, await withLock(inner, () => 'free again', 0)];
    };
    assert.deepEqual(await outcome(t, body, [path, inner]), ['EDEADLK', inner, 'free again']);
  });

  test(
    `a nested sync call by ${spelling} is EDEADLK, and the lock stays held`,
    { skip },
    async (t) => {
      const path = lockPath(t);
      const inner = spell(path);
      const expected = { code: 'EDEADLK', path: inner };
      await withLock(path, async () => {
        assert.throws(() => lockSync(inner, 5000), expected);
        assert.throws(() => tryLockSync(inner), expected);
        assert.throws(() => withLockSync(inner, never, { shared: true, timeout: 5000 }), expected);
        assert.equal(await isFreeElsewhere(t, path), false);
      });
    },
  );

  test(
    `a sync call by ${spelling} for a lock that its thread awaits is EDEADLK`,
    { skip },
    async (t) => {
      const path = lockPath(t);
      const other = spell(path);
      const first = await holder(t, path);
      const { granted } = await pendingLock(path);
      assert.throws(() => lockSync(other, 5000), { code: 'EDEADLK' });
      await first.release();
      await (await granted).release();
    },
  );

  test(`a nested call by ${spelling} that times out names this process`, { skip }, async (t) => {
    const path = lockPath(t);
    const inner = spell(path);
    await withLock(path, async () => {
      await assert.rejects(lock(inner, 10), {
        code: 'ELOCKED',
        message: /This process is the holder/,
      });
      assert.equal(await tryLock(inner), null);
    });
  });
}

test(
  'a nested call is EDEADLK after the body has deleted the file',
  { skip: unlessPosix },
  async (t) => {
    const path = lockPath(t);
    withLockSync(path, () => {
      unlinkSync(path);
      assert.throws(() => lockSync(path, 5000), { code: 'EDEADLK' });
    });
    const body = ({ withLock }, { require }, path) =>
      withLock(
        path,
        () => (require('node:fs').unlinkSync(path), withLock(path, () => 'ran')),
      ).catch(({ code }) => code);
    assert.equal(await outcome(t, body, [path]), 'EDEADLK');
  },
);

test(
  'a sync call for a deleted link in the middle of a held chain is EDEADLK',
  { skip: unlessPosix },
  async (t) => {
    const body = ({ lockSync }, { require }, path) => {
      const fs = require('node:fs');
      fs.writeFileSync(path, '');
      fs.symlinkSync(path, `${path}.middle`);
      fs.symlinkSync(`${path}.middle`, `${path}.first`);
      lockSync(`${path}.first`);
      fs.unlinkSync(`${path}.middle`);
      try {
        return lockSync(`${path}.middle`, 2000);
      } catch ({ code }) {
        return code;
      }
    };
    assert.equal(await outcome(t, body, [lockPath(t)]), 'EDEADLK');
  },
);

test('a second lock() after a forgotten release is EDEADLK', async (t) => {
  const body = ({ lock }, _, path) =>
    lock(path)
      .then(() => lock(path))
      .catch(({ code }) => code);
  assert.equal(await outcome(t, body, [lockPath(t)]), 'EDEADLK');
});

test('a reader may read again inside its body, but not write', async (t) => {
  const body = ({ withLock, withLockSync }, _, path) => {
    const shared = { shared: true };
    const nest = async () => [
      await withLock(path, () => 'read', shared),
      withLockSync(path, () => 'read', shared),
      await withLock(path, () => 'wrote').catch(({ code }) => code),
    ];
    return withLock(path, nest, shared);
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), ['read', 'read', 'EDEADLK']);
});

test('only the nested call fails, and not the tasks before and behind it', async (t) => {
  const body = async ({ withLock }, _, path) => {
    const sibling = () => withLock(path, () => 'ran').catch(({ code }) => code);
    const nest = async () => {
      await new Promise((resolve) => setTimeout(resolve, 5));
      setImmediate(() => tasks.push(sibling()));
      return await withLock(path, () => 'ran');
    };
    const tasks = [withLock(path, nest).catch(({ code }) => code), sibling()];
    await tasks[0];
    return Promise.all(tasks);
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), ['EDEADLK', 'ran', 'ran']);
});

test('only the nested call fails when the body returns its promise without await', async (t) => {
  const body = async ({ withLock }, _, path) => {
    const sibling = () => withLock(path, () => 'ran').catch(({ code }) => code);
    const nest = () => {
      setImmediate(() => tasks.push(sibling()));
      return withLock(path, () => 'ran');
    };
    const tasks = [withLock(path, nest).catch(({ code }) => code), sibling()];
    await tasks[0];
    return Promise.all(tasks);
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), ['EDEADLK', 'ran', 'ran']);
});

test('each of several nested calls fails, and the process goes on', async (t) => {
  const body = ({ withLock }, _, path) => {
    const nest = () => withLock(path, () => withLock(path, () => 'ran')).catch(({ code }) => code);
    return Promise.all([nest(), nest(), nest()]);
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), ['EDEADLK', 'EDEADLK', 'EDEADLK']);
});

test('of two tasks that take two locks in opposite order, one fails and one finishes', async (t) => {
  const body = ({ withLock }, _, one, other) => {
    const both = async (first, second) => {
      await withLock(first, () => {});
      return withLock(first, async () => {
        await new Promise((resolve) =>
          meeting.push(resolve) === 2 ? meeting.forEach((go) => go()) : 0,
        );
        return withLock(second, () => 'ran');
      }).catch(({ code }) => code);
    };
    const meeting = [];
    return Promise.all([both(one, other), both(other, one)]);
  };
  const results = await outcome(t, body, [lockPath(t), lockPath(t)]);
  assert.deepEqual(new Set(results), new Set(['EDEADLK', 'ran']));
});

test('a task that a body starts and does not await runs after it', async (t) => {
  const body = async ({ withLock }, _, path) => {
    let later;
    await withLock(path, async () => {
      later = withLock(path, () => 'ran');
      await new Promise((resolve) => setTimeout(resolve, 10));
    });
    return later;
  };
  assert.equal(await outcome(t, body, [lockPath(t)]), 'ran');
});

test("a holder that the program's own beforeExit listener releases is no deadlock", async (t) => {
  const body = async ({ lock, withLock }, _, path) => {
    const held = await lock(path);
    process.once('beforeExit', () => setTimeout(() => held.release(), 20));
    return withLock(path, () => 'ran').catch(({ code }) => code);
  };
  assert.equal(await outcome(t, body, [lockPath(t)]), 'ran');
});

test('a nested call in a Worker is EDEADLK', async (t) => {
  const body = ({ withLock }, { say }, path) =>
    withLock(path, () => withLock(path, () => 'ran'))
      .catch(({ code }) => code)
      .then(say);
  const other = thread(t, body, [lockPath(t)]);
  assert.equal(await Promise.race([other.line(), other.ended]), 'EDEADLK');
});

test('a sync call waits for another thread of its process', async (t) => {
  const path = lockPath(t);
  const body = ({ withLock }, { say }, path) =>
    withLock(path, () => (say(), new Promise((resolve) => setTimeout(resolve, 50))));
  await thread(t, body, [path]).line();
  assert.equal(
    withLockSync(path, () => 'ran'),
    'ran',
  );
});
