import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { inspect } from 'kernlock';
import { cli } from '../support/command.mjs';
import { beside, HOUR, lockPath, scratch } from '../support/files.mjs';
import { holder, waiter } from '../support/locks.mjs';
import { unlessPosix } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

const list = (cwd, ...args) => cli(['list', ...args], { cwd });
const listed = async (cwd, ...args) => JSON.parse((await list(cwd, '--json', ...args)).stdout);
const cells = (stdout) => stdout.match(/.+/g).map((line) => line.split(/ {2,}/));

describe('kernlock list', { concurrency: 4 }, () => {
  test('shows what is held, awaited or abandoned', { skip: unlessPosix }, async (t) => {
    const folder = scratch(t);
    const path = (name) => join(folder, name);
    writeFileSync(path('free.lock'), '');
    execFileSync('mkfifo', [path('pipe')]);
    const [writer, reader, dead] = await Promise.all([
      holder(t, path('a.lock'), { label: 'backup' }),
      holder(t, path('b.lock'), { shared: true }),
      holder(t, path('c.lock'), { label: 'crasher' }),
    ]);
    await dead.kill();
    await waiter(t, path('a.lock'));
    await until(async () => (await inspect(path('a.lock'))).waiters);
    const before = beside(path('a.lock'));
    const { code, stdout, stderr } = await list(folder);
    assert.deepEqual([code, stderr], [0, '']);
    assert.deepEqual(cells(stdout.replace(/(\d+m)?\d+s/g, 'age')), [
      ['FILE', 'STATE', 'LABEL', 'PID', 'AGE', 'WAITERS'],
      ['a.lock', 'held', 'backup', `${writer.pid}`, 'age', '1'],
      ['b.lock', 'shared', '-', `${reader.pid}`, '-', '0'],
      ['c.lock', 'abandoned', 'crasher', `${dead.pid}`, 'age', '0'],
    ]);
    const paths = ['a.lock', 'b.lock', 'c.lock'].map(path);
    const states = await Promise.all(
      paths.map(async (path) => ({ path, ...(await inspect(path)) })),
    );
    assert.deepEqual(await listed('/', folder), states);
    assert.deepEqual(beside(path('a.lock')), before);
  });

  test(
    'shows bridged locks, and held files that were deleted',
    { skip: unlessPosix },
    async (t) => {
      const folder = scratch(t);
      const holders = await Promise.all([
        holder(t, join(folder, 'bridged'), { legacyMkdir: true, label: 'bridged' }),
        holder(t, join(folder, 'labelled'), { label: 'labelled' }),
        holder(t, join(folder, 'plain')),
      ]);
      for (const name of ['labelled', 'plain']) rmSync(join(folder, name));
      assert.deepEqual(
        (await listed(folder)).map(({ path, holders }) => [path, holders[0].pid]),
        ['bridged', 'labelled', 'plain'].map((name, index) => [name, holders[index].pid]),
      );
    },
  );

  test(
    'cuts a label to fit 80 columns but never a path, and no name or label can forge a row',
    { skip: unlessPosix },
    async (t) => {
      const folder = scratch(t);
      const label = `x\nfake.lock held\x1b[2J\u202e${'y'.repeat(900)}`;
      const rows = async () => (await list(folder)).stdout.trimEnd().split('\n');
      await holder(t, join(folder, 'wide.lock'), { label: '備'.repeat(60) });
      for (const line of await rows()) assert.ok(line.replaceAll('備', '..').length <= 80, line);
      await holder(t, join(folder, `${'n'.repeat(240)}\r.lock`), { label });
      const lines = await rows();
      assert.equal(lines.length, 3);
      assert.match(lines[1], /^n{240}\\u000d\.lock +held +x\\u000a.{14}\.\.\. /);
      for (const line of lines) assert.doesNotMatch(line, /[\p{Cc}\u202e]/u);
      assert.doesNotMatch((await list(folder, '--json')).stdout, /\u202e/);
    },
  );

  test('--overdue shows only what is held for longer, and then exits 1', async (t) => {
    const path = lockPath(t);
    const folder = dirname(path);
    await Promise.all([holder(t, path, { label: 'old' }), holder(t, `${path}2`, { label: 'new' })]);
    const record = `${path}.kernlock-holder`;
    const since = new Date(Date.now() - 3.51 * HOUR).toISOString();
    const fields = { ...JSON.parse(readFileSync(record, 'utf8')), since };
    writeFileSync(record, JSON.stringify(fields), { flag: 'r+' });
    const late = await list(folder, '.', '--overdue', '3h');
    assert.deepEqual(
      [late.code, cells(late.stdout).map((row) => [row[2], row[4]])[1], cells(late.stdout).length],
      [1, ['old', '3h30m'], 2],
    );
    const { code, stdout } = await list(folder, '--overdue', '4h');
    assert.deepEqual([code, stdout], [0, '']);
  });

  test(
    '--overdue warns of a holder with no label, if its process is old enough',
    { skip: unlessPosix },
    async (t) => {
      const path = lockPath(t);
      const other = await holder(t, path);
      const late = await list(dirname(path), '--overdue', '1ms');
      assert.match(late.stderr, new RegExp(`may be overdue: it is held by pid ${other.pid} `));
      assert.equal((await list(dirname(path), '--overdue', '1h')).stderr, '');
    },
  );

  test('is 69 for a folder that it cannot read, and still lists the others', async (t) => {
    const path = lockPath(t);
    await holder(t, path, { label: 'backup' });
    const { code, stdout, stderr } = await list(dirname(path), 'missing', '.');
    assert.equal(code, 69);
    assert.match(stderr, /'missing': ENOENT/);
    assert.match(stdout, /backup/);
  });

  test('is 64 for wrong usage', async () => {
    for (const args of [[''], ['--overdue'], ['--overdue', 'soon'], ['--jsno']])
      assert.equal((await list('.', ...args)).code, 64, args.join(' '));
  });
});
