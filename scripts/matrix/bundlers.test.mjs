// The recipes of docs/bundling.md whose tools are too large or slow for `npm run test:install`.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { assertRecipeWorks, build, newBuilder, recipe, ship } from '../../test/install/bundles.mjs';
import { newProject, noCompiler, pack, run } from '../../test/install/support.mjs';
import { bun, node } from './runtimes.mjs';

const { tarball } = pack();
const folderOf = ({ words: [program] }) => dirname(program);

function projectWith(...packages) {
  const project = newProject();
  run(project, ['npm', 'install', tarball, ...packages]);
  return project;
}

/** Tries `script` with the npm packages `packages` installed beside kernlock. */
function tryRecipe(script, file, packages, tools = []) {
  const installed = projectWith(...packages);
  assertRecipeWorks({ installed, script, file, tools: ['node_modules/.bin', ...tools] });
}

const ROLLUP = [
  'rollup@4.71.1',
  '@rollup/plugin-commonjs@29.1.2',
  '@rollup/plugin-node-resolve@16.1.0',
];

test('webpack', () =>
  tryRecipe(recipe('webpack'), 'main.js', ['webpack@5.114.5', 'webpack-cli@6.0.1']));

test('ncc', () => tryRecipe(recipe('ncc'), 'index.mjs', ['@vercel/ncc@0.45.0']));

test('ncc, from CommonJS', () => {
  const toCommonJs =
    'esbuild app.mjs --bundle --platform=node --packages=external --outfile=app.js';
  const script = `${toCommonJs}\n${recipe('ncc').replace('app.mjs', 'app.js')}`;
  tryRecipe(script, 'index.js', ['@vercel/ncc@0.45.0']);
});

test('Rollup', () => tryRecipe(recipe('Rollup'), 'app.mjs', ROLLUP));

test('Rollup, to CommonJS', () => {
  const script = recipe('Rollup').replace('es --file out/app.mjs', 'cjs --file out/app.cjs');
  tryRecipe(script, 'app.cjs', ROLLUP);
});

test('a Bun executable', () =>
  tryRecipe(recipe('Bun executable'), 'app', [], [folderOf(bun('glibc'))]));

test('a Node single executable', () =>
  tryRecipe(recipe('Node single executable'), 'app', [], [folderOf(node(26))]));

const NEXT_ROUTE = `
  import { tryLock, withLock } from 'kernlock';
  export const dynamic = 'force-dynamic';
  export async function GET() {
    const second = () => tryLock('job.lock').then((held) => (held ? 'two holders' : 'one holder'));
    return new Response(await withLock('job.lock', second).catch((error) => error.message));
  }`;

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Builds a standalone Next.js server, ships it, and gives its route's answer. */
async function answerOfNext(t, installed, flag, config) {
  const project = newBuilder(installed);
  mkdirSync(join(project, 'app/job'), { recursive: true });
  writeFileSync(join(project, 'app/job/route.js'), NEXT_ROUTE);
  writeFileSync(join(project, 'next.config.mjs'), config.replace('{', "{ output: 'standalone',"));
  const output = build(project, `NEXT_TELEMETRY_DISABLED=1 next build ${flag} 2>&1`, [
    'node_modules/.bin',
  ]);
  assert.doesNotMatch(output, /warning/i);

  const PORT = await freePort();
  const server = spawn(process.execPath, ['server.js'], {
    cwd: ship(project, '.next/standalone'),
    env: { ...noCompiler, HOSTNAME: '127.0.0.1', PORT },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.after(() => server.kill('SIGKILL'));
  for await (const line of createInterface(server.stdout)) if (line.includes('Ready')) break;
  return (await fetch(`http://127.0.0.1:${PORT}/job`)).text();
}

test('Next.js', async (t) => {
  const installed = projectWith('next@16.5.3', 'react@19.3.1', 'react-dom@19.3.1');
  for (const flag of ['--turbopack', '--webpack']) {
    await t.test(`${flag} works by the recipe`, async (t) => {
      assert.equal(await answerOfNext(t, installed, flag, recipe('Next.js')), 'one holder');
    });
    await t.test(`${flag} without it names the setting`, async (t) => {
      const answer = await answerOfNext(t, installed, flag, 'export default {};');
      assert.match(answer, /serverExternalPackages/);
    });
  }
});

test('@electron/rebuild compiles nothing', () => {
  const project = projectWith();
  const tools = newProject();
  run(tools, ['npm', 'install', '@electron/rebuild@4.2.1']);
  const rebuild = join(tools, 'node_modules/.bin/electron-rebuild');
  const output = run(project, [...node(26).words, rebuild, '--version', '38.0.0', '--force']);
  assert.doesNotMatch(output, /kernlock/);
  assert.equal(existsSync(join(project, 'node_modules/kernlock/build')), false);
});
