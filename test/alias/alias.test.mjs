// Swaps kernlock in under a real dependent of proper-lockfile, from tarballs. It needs the npm
// registry and a built tree, so it has a command of its own: npm run test:install.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/files.mjs';
import { root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { unlessPosix } from '../support/skips.mjs';

const ALIAS = join(root, 'packages/kernlock-proper-lockfile');
const manifest = (folder) => JSON.parse(fs.readFileSync(join(folder, 'package.json'), 'utf8'));

const OPEN_DATABASE = `
  import { JsonlDB } from '@alcalzone/jsonl-db';
  const db = new JsonlDB('data.jsonl', { lockfile: { staleMs: 3600000 } });
  await db.open().then(() => console.log('open'), () => { console.log('refused'); process.exit(); });
  process.stdin.once('data', () => db.close().then(() => process.exit()));`;

const TYPED_USE = `
  import lockfile, { check, lockSync, type LockOptions } from 'proper-lockfile';
  const options: LockOptions = { stale: undefined, retries: { retries: 3 }, fs: await import('node:fs') };
  const release: () => Promise<void> = await lockfile.lock('a', options);
  await release();
  lockSync('a')();
  await lockfile.unlock('a');
  export const isLocked: boolean = await check('a');
  options.fs.mkdirSync('a');
  export const mock: typeof import('proper-lockfile') = {
    lock: async (_file: string) => async () => {},
    lockSync: () => () => {},
    unlock: async () => {},
    unlockSync: () => {},
    check: async () => false,
    checkSync: () => false,
  };
  // @ts-expect-error
  lockSync('a', { stale: 'long' });`;

test('the alias package follows the version of kernlock, and the docs name it', () => {
  const { version } = manifest(root);
  assert.equal(manifest(ALIAS).version, version);
  assert.equal(manifest(ALIAS).dependencies.kernlock, `^${version}`);
  for (const page of [join(root, 'docs/migrating.md'), join(ALIAS, 'README.md')]) {
    assert.ok(fs.readFileSync(page, 'utf8').includes(`npm:kernlock-proper-lockfile@^${version}`));
  }
});

test(
  'an override gives a dependent of proper-lockfile the kernel lock',
  { skip: unlessPosix },
  async (t) => {
    const cwd = scratch(t);
    const run = (program, ...args) => execFileSync(program, args, { cwd, encoding: 'utf8' });
    const pack = (folder) =>
      `file:${join(cwd, run('npm', 'pack', '--silent', '--ignore-scripts', folder).trim().split('\n').at(-1))}`;
    const application = {
      dependencies: { '@alcalzone/jsonl-db': '2.4.1', kernlock: pack(root) },
      overrides: { 'proper-lockfile': pack(ALIAS), kernlock: '$kernlock' },
    };
    fs.writeFileSync(join(cwd, 'package.json'), JSON.stringify(application));
    run('npm', 'install', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline');
    assert.match(run('npm', 'ls', 'proper-lockfile'), /kernlock-proper-lockfile/);

    await t.test('a second opener is refused, and a crash frees the lock at once', async (t) => {
      fs.writeFileSync(join(cwd, 'open.mjs'), OPEN_DATABASE);
      const open = async (wanted) => {
        const opener = start(t, process.execPath, ['open.mjs'], { cwd });
        assert.equal(await opener.line(), wanted);
        return opener;
      };
      const first = await open('open');
      await open('refused');
      await first.kill();
      assert.ok(fs.existsSync(join(cwd, 'data.jsonl.lock')));
      const next = await open('open');
      next.say();
      await next.ended;
      assert.deepEqual(
        fs.readdirSync(cwd).filter((name) => name.includes('.lock')),
        [],
      );
    });

    await t.test('named imports work through it', () => {
      const script = `import { lockSync } from 'proper-lockfile'; console.log(typeof lockSync)`;
      assert.equal(run(process.execPath, '--input-type=module', '-e', script), 'function\n');
    });

    // Node reads no `exports` for a path, and Jest before version 28 reads none at all.
    await t.test('its target is found by a resolver that ignores `exports`', () => {
      const script = `require('./node_modules/kernlock/proper-lockfile') === require('proper-lockfile')`;
      assert.equal(run(process.execPath, '-p', script), 'true\n');
    });

    await t.test('it is typed', () => {
      fs.writeFileSync(join(cwd, 'use.mts'), TYPED_USE);
      const tsc = join(root, 'node_modules/typescript/bin/tsc');
      const types = ['--typeRoots', join(root, 'node_modules/@types'), '--types', 'node'];
      run(
        process.execPath,
        tsc,
        '--noEmit',
        '--strict',
        '--module',
        'nodenext',
        ...types,
        'use.mts',
      );
    });
  },
);
