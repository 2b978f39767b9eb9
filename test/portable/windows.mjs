// What is hard or different on Windows. The first two hold everywhere.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, unlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inspect, tryLock } from 'kernlock';
import { lockPath, scratch } from '../support/files.mjs';
import { becomesFree, holder } from '../support/locks.mjs';
import { command } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { unlessWindows } from '../support/skips.mjs';
import { test } from './suite.mjs';

test('long and non-ASCII paths work', async (t) => {
  const folder = join(scratch(t), ...Array(4).fill(`Größe 日本語 ${'x'.repeat(80)}`));
  mkdirSync(folder, { recursive: true });
  const path = join(folder, 'замок 🔒.lock');
  const other = await holder(t, path, { label: 'far' });
  assert.equal(await tryLock(path), null);
  assert.equal((await inspect(path)).holders[0]?.label, 'far');
  await other.release();
  assert.equal(readFileSync(path, 'utf8'), '');
  await becomesFree(`${path}.d`, { legacyMkdir: true });
});

test('another program can read and write the locked file', async (t) => {
  const path = lockPath(t);
  writeFileSync(path, 'before');
  await holder(t, path);
  assert.equal(readFileSync(path, 'utf8'), 'before');
  writeFileSync(path, 'after');
  assert.equal(await tryLock(path), null);
});

test('a held file cannot be deleted, renamed or replaced', { skip: unlessWindows }, async (t) => {
  const path = lockPath(t);
  const draft = `${path}.new`;
  writeFileSync(draft, '');
  const other = await holder(t, path);
  const refused = { code: /^(EBUSY|EPERM)$/ };
  assert.throws(() => unlinkSync(path), refused);
  assert.throws(() => renameSync(path, `${path}.old`), refused);
  assert.throws(() => renameSync(draft, path), refused);
  await other.release();
  renameSync(draft, path);
});

test('a file can be deleted as soon as it is released', async (t) => {
  const path = lockPath(t);
  for (let round = 0; round < 20; round++) await becomesFree(path);
  unlinkSync(path);
});

test('case and slashes make no other lock', { skip: unlessWindows }, async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  assert.equal(await tryLock(path.toUpperCase().replaceAll('\\', '/')), null);
});

test(
  'run starts a batch file through a shell that is named',
  { skip: unlessWindows },
  async (t) => {
    const path = lockPath(t);
    const batch = join(dirname(path), 'my job.cmd');
    writeFileSync(batch, '@exit /b %~1\r\n');
    const wrapper = start(t, process.execPath, [
      command,
      'run',
      path,
      '--',
      'cmd',
      '/c',
      batch,
      '7',
    ]);
    assert.equal((await wrapper.ended).code, 7);
  },
);
