// Runs the files of docs/recipes.md as they stand there.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { project } from '../support/project.mjs';
import { unlessPosix } from '../support/skips.mjs';

const page = readFileSync(join(root, 'docs/recipes.md'), 'utf8');
const recipes = Array.from(page.matchAll(/^```js\r?\n(\/\/ (\S+).*?)^```/gms));
const posix = { skip: unlessPosix };

function withRecipes(t) {
  const folder = project(t);
  for (const [, code, name] of recipes) writeFileSync(join(folder, name), code);
  return folder;
}

/** Runs `body(exports, { say, heard, fs })` in a new process. */
function user(t, cwd, name, body) {
  const source = `
    import * as recipe from './${name}';
    import fs from 'node:fs';
    const heard = () => new Promise((resolve) => process.stdin.once('data', resolve));
    await (${body})(recipe, { say: console.log, heard, fs });
    process.stdin.destroy();`;
  return start(t, process.execPath, ['--input-type=module', '-e', source], { cwd });
}

test('every recipe has a test here', () => {
  const names = recipes.map(([, , name]) => name);
  assert.deepEqual(names, ['token-store.mjs', 'cache.mjs', 'browsers.mjs', 'leader.mjs']);
});

test('the token is renewed once for all, and stays private', posix, async (t) => {
  const folder = withRecipes(t);
  const body = async ({ currentToken }, { say, fs }) => {
    const renew = async () => {
      await fs.promises.appendFile('renewals', 'x');
      return { token: `token ${process.pid}`, expiresAt: Date.now() + 3_600_000 };
    };
    say(await currentToken('config/auth.json', renew));
  };
  const tokens = await Promise.all(
    [1, 2, 3].map(() => user(t, folder, 'token-store.mjs', body).line()),
  );
  assert.match(tokens[0], /^token \d+$/);
  assert.equal(new Set(tokens).size, 1);
  assert.equal(readFileSync(join(folder, 'renewals'), 'utf8'), 'x');
  assert.equal(statSync(join(folder, 'config/auth.json')).mode & 0o777, 0o600);
});

test(
  'the cache outlives a killed download, fills once, and spares what is in use',
  posix,
  async (t) => {
    const folder = withRecipes(t);
    const killed = user(t, folder, 'cache.mjs', ({ withEntry }, { say, heard, fs }) =>
      withEntry('cache', 'a://b', (_, file) => (fs.writeFileSync(file, 'half'), say(''), heard())),
    );
    await killed.line();
    const body = ({ withEntry }, { say, heard, fs }) => {
      const download = async (url, file) => {
        await fs.promises.appendFile('downloads', 'x');
        await fs.promises.appendFile(file, url);
      };
      return withEntry(
        'cache',
        'a://b',
        download,
        (file) => (say(fs.readFileSync(file, 'utf8')), heard()),
      );
    };
    const first = user(t, folder, 'cache.mjs', body);
    await killed.kill();
    assert.equal(await first.line(), 'a://b');
    const second = user(t, folder, 'cache.mjs', body);
    assert.equal(await second.line(), 'a://b');

    const { collect, withEntry } = await import(pathToFileURL(join(folder, 'cache.mjs')));
    const cache = join(folder, 'cache');
    let downloads = 0;
    const download = (url, file) => (downloads++, writeFileSync(file, url));
    await Promise.all([1, 2, 3].map(() => withEntry(cache, 'other', download, () => {})));
    assert.deepEqual([downloads, readFileSync(join(folder, 'downloads'), 'utf8')], [1, 'x']);

    const entries = () => readdirSync(cache).filter((name) => name.endsWith('.entry')).length;
    await collect(cache, 3_600_000);
    assert.equal(entries(), 2);
    await collect(cache, -1000);
    assert.equal(entries(), 1);
    await Promise.all([first, second].map((reader) => (reader.say(), reader.ended)));
    await collect(cache, -1000);
    assert.deepEqual(readdirSync(cache), []);
  },
);

test("a fourth worker gets the port of a killed worker's browser", posix, async (t) => {
  const folder = withRecipes(t);
  const body = ({ withBrowser }, { say, heard }) => {
    const launch = ({ port }) => (say(port), { close: () => say('closed') });
    return withBrowser('browsers', launch, heard);
  };
  const workers = [1, 2, 3].map(() => user(t, folder, 'browsers.mjs', body));
  const ports = await Promise.all(workers.map((worker) => worker.line()));
  assert.deepEqual(ports.toSorted(), ['9300', '9301', '9302']);
  const fourth = user(t, folder, 'browsers.mjs', body);
  await workers[1].kill();
  assert.equal(await fourth.line(), ports[1]);
  fourth.say();
  assert.equal(await fourth.line(), 'closed');
});

test('another worker leads when the leader dies, and all shut down', posix, async (t) => {
  const primary = start(t, process.execPath, ['leader.mjs'], { cwd: withRecipes(t) });
  const lines = [await primary.line(), await primary.line(), await primary.line()];
  const leaders = lines.filter((line) => line.endsWith(' leads'));
  assert.equal(leaders.length, 1);
  process.kill(parseInt(leaders[0]), 'SIGKILL');
  assert.ok(lines.includes((await primary.line()).replace('leads', 'stands by')));
  assert.deepEqual(await primary.kill('SIGTERM'), { code: 0, signal: null });
  // The third may lead for a moment, if the second hears of the shutdown before it does.
  const last = await primary.line();
  if (last !== undefined) assert.ok(lines.includes(last.replace('leads', 'stands by')), last);
  assert.equal(await primary.line(), undefined);
});
