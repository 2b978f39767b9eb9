// How a lock ends without a release, in the drop-in and in proper-lockfile itself.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import dropIn from 'kernlock/proper-lockfile';
import { memfs } from 'memfs';
import { actor } from '../../support/actors.mjs';
import { beside, dataFile, HOUR, scratch } from '../../support/files.mjs';
import { oldDirectory } from '../../support/legacy.mjs';
import { againstBoth, client } from '../../support/proper-lockfile.mjs';
import { unlessDeletedAtOnce, unlessPosix } from '../../support/skips.mjs';
import { until } from '../../support/until.mjs';

const skip = unlessPosix;

function scenarios({ library, lockfile: { lock, check } }) {
  for (const change of ['removed', 'replaced']) {
    test(
      `a holder whose directory is ${change} is told`,
      { skip: unlessDeletedAtOnce },
      async (t) => {
        const file = dataFile(t);
        const other = await client(t, library, file, { update: 1000 });
        fs.rmdirSync(`${file}.lock`);
        if (change === 'replaced') oldDirectory(`${file}.lock`, { age: HOUR });
        assert.equal(await other.line(), 'ECOMPROMISED');
        assert.equal(await other.release(), 'ERELEASED');
        await other.ended;
        assert.deepEqual(beside(file), change === 'replaced' ? ['data', 'data.lock'] : ['data']);
      },
    );
  }

  test('in-memory file systems are apart, and copies of one are together', async () => {
    const [one, other] = [1, 2].map(() => memfs({ '/shared': '' }).fs);
    const tries = await Promise.allSettled(
      [one, { ...one }, other].map((disk) => lock('/shared', { fs: disk, onCompromised() {} })),
    );
    assert.deepEqual(
      tries.map(({ reason }) => reason?.code),
      [undefined, 'ELOCKED', undefined],
    );
  });

  test('an in-memory directory is kept fresh, and its replacement is told', async () => {
    const memory = memfs({ '/data': '' }).fs;
    let told;
    await lock('/data', { fs: memory, update: 1000, onCompromised: (error) => (told = error) });
    const { mtimeMs } = memory.statSync('/data.lock');
    await until(() => memory.statSync('/data.lock').mtimeMs !== mtimeMs);
    await sleep(50);
    memory.rmdirSync('/data.lock');
    memory.mkdirSync('/data.lock');
    memory.utimesSync('/data.lock', 1, 1);
    await until(() => told);
    assert.equal(told.code, 'ECOMPROMISED');
    assert.ok(memory.existsSync('/data.lock'));
  });

  /** Locks on an in-memory file system, whose `call` fails from then on. */
  async function lockAndBreak(call, stale) {
    const file = `/${call}-${stale}`; // The original knows one lock for each path.
    const memory = memfs({ [file]: '' }).fs;
    const disk = { ...memory };
    const seen = { memory, directory: `${file}.lock`, failures: 0 };
    const onCompromised = (error) => (seen.told = error);
    await lock(file, { fs: disk, stale, update: 1000, onCompromised });
    disk[call] = (...args) => {
      seen.failures++;
      args.at(-1)(new Error('out of order'));
    };
    return seen;
  }

  for (const call of ['stat', 'utimes']) {
    test(`an in-memory holder is told once its ${call} has failed for \`stale\``, async () => {
      const seen = await lockAndBreak(call, 2500);
      await until(() => seen.told);
      assert.deepEqual([seen.told.code, seen.told.message], ['ECOMPROMISED', 'out of order']);
      assert.ok(seen.failures > 1);
    });
  }

  test('an in-memory directory that is replaced after a failed refresh is left alone', async () => {
    const seen = await lockAndBreak('utimes', HOUR);
    await until(() => seen.failures > 0);
    seen.memory.utimesSync(seen.directory, 1, 1);
    await until(() => seen.told);
    assert.match(seen.told.message, /Unable to update lock/);
    assert.ok(seen.memory.existsSync(seen.directory));
  });

  for (const ending of ['', 'process.exit(3)', 'throw 1']) {
    test(`an end by ${ending || 'itself'} leaves nothing, after the exit listeners`, async (t) => {
      const file = dataFile(t);
      const body = `(_, { say, require }, library, file) =>
        require(library).lock(file).then(() => {
          process.on('exit', () => say(require('node:fs').existsSync(file + '.lock')));
          ${ending}
        })`;
      const other = actor(t, body, [library, file], { stdio: ['pipe', 'pipe', 'ignore'] });
      assert.equal(await other.line(), 'true');
      await other.ended;
      assert.deepEqual(beside(file), ['data']);
    });
  }

  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    test(`${signal} still kills the process, and nothing is left`, { skip }, async (t) => {
      const file = dataFile(t);
      const other = await client(t, library, file);
      assert.deepEqual(await other.kill(signal), { code: null, signal });
      assert.deepEqual(beside(file), ['data']);
    });
  }

  test('a signal that the program handles leaves the lock held', { skip }, async (t) => {
    const file = dataFile(t);
    const other = actor(
      t,
      async (_, { say, heard, require }, library, file) => {
        await require(library).lock(file);
        process.on('SIGTERM', () => setImmediate(say, 'handled'));
        say('held');
        await heard();
      },
      [library, file],
    );
    await other.line();
    other.child.kill('SIGTERM');
    assert.equal(await other.line(), 'handled');
    assert.equal(await check(file, { stale: HOUR }), true);
  });
}

againstBoth(scenarios);

test(
  "the drop-in keeps a directory that stays fresh, though its path can't be followed",
  { skip },
  async (t) => {
    const folder = join(scratch(t), 'folder');
    fs.mkdirSync(folder);
    let told;
    const options = { realpath: false, stale: 2000, onCompromised: (error) => (told = error) };
    const release = await dropIn.lock(join(folder, 'data'), options);
    fs.renameSync(folder, `${folder}.away`);
    fs.symlinkSync(folder, folder);
    await sleep(3500); // Past `stale`, and the check after it.
    fs.unlinkSync(folder);
    fs.renameSync(`${folder}.away`, folder);
    assert.equal(told, undefined);
    await release();
  },
);
