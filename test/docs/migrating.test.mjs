// Runs the snippets of docs/migrating.md.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { scratch } from '../support/files.mjs';
import { command, root } from '../support/paths.mjs';
import { start } from '../support/processes.mjs';
import { unlessPhp, unlessPosix } from '../support/skips.mjs';

const page = fs.readFileSync(join(root, 'docs/migrating.md'), 'utf8');
const PROGRAMS = { sh: 'sh', php: 'php', js: process.execPath };

function snippets(heading) {
  const section = page.split(/^## /m).find((text) => text.startsWith(heading));
  const blocks = section.matchAll(/^```(sh|php|js)\r?\n(.*?)^```/gms);
  return Array.from(blocks, ([, language, code]) => ({ language, code }));
}

/** A project with kernlock installed, whose job says "working" and lasts until it reads a line. */
function project(t) {
  const folder = scratch(t);
  const write = (name, text) =>
    fs.writeFileSync(join(folder, name), text.replaceAll(/\/var\/lo(ck|g)/g, folder), {
      mode: 0o755,
    });
  write('work', '#!/bin/sh\necho working\nread -r line\n');
  write('kernlock', `#!/bin/sh\nexec '${process.execPath}' '${command}' "$@"\n`);
  write('report.php', "<?php passthru('./work');");
  write('report.sh', snippets('shlock')[0].code);
  write('state.json', '{}');
  fs.mkdirSync(join(folder, 'node_modules'));
  fs.symlinkSync(root, join(folder, 'node_modules/kernlock'));
  fs.symlinkSync(
    join(root, 'node_modules/proper-lockfile'),
    join(folder, 'node_modules/proper-lockfile'),
  );

  const env = { ...process.env, PATH: folder + delimiter + process.env.PATH };
  let count = 0;
  return ({ language, code }) => {
    const name = `snippet${count++}.${language}`;
    write(name, code);
    return start(t, PROGRAMS[language], [name], { cwd: folder, env });
  };
}

async function assertNeighboursExclude(t, stages) {
  const run = project(t);
  const pairs = stages.slice(1).map((stage, i) => [stages[i], stage]);
  for (const [first, second] of pairs.flatMap((pair) => [pair, pair.toReversed()])) {
    const working = run(first);
    assert.equal(await working.line(), 'working', first.code);
    const skipping = run(second);
    assert.equal(await skipping.line(), undefined, second.code);
    assert.equal((await skipping.ended).code, 0, second.code);
    working.say();
    assert.equal((await working.ended).code, 0, first.code);
  }
}

for (const [heading, skip] of [
  ['Shell', unlessPosix],
  ['PHP', unlessPhp],
  ["Node's mkdirSync", unlessPosix],
  ['shlock or a pid file', unlessPosix],
]) {
  test(`${heading}: each step excludes the one before it, both ways`, { skip }, (t) => {
    assert.equal(snippets(heading).length, 3);
    return assertNeighboursExclude(t, snippets(heading));
  });
}

test('proper-lockfile: changing the import is the whole move', { skip: unlessPosix }, (t) => {
  const [before, { code: line }] = snippets('proper-lockfile');
  const code = before.code.replace(/^const lockfile .*/m, line);
  assert.notEqual(code, before.code);
  return assertNeighboursExclude(t, [before, { ...before, code }]);
});

test(
  'each recipe for the command ends a hung job, and logs a skip by its label',
  { skip: unlessPosix },
  async (t) => {
    const recipes = ['Shell', 'shlock or a pid file'].flatMap((heading) =>
      snippets(heading).slice(1),
    );
    for (const { language, code } of recipes) {
      const run = project(t);
      const hung = run({
        language,
        code: code.replace('--max-runtime 180m', '--max-runtime 50ms'),
      });
      assert.equal((await hung.ended).code, 124, code);
      const working = run({ language, code });
      assert.equal(await working.line(), 'working');
      const skipping = run({ language, code: `${code}tail -n 1 /var/log/report.jsonl` });
      const { status, label } = JSON.parse(await skipping.line());
      assert.deepEqual([status, label], ['skipped_locked', 'report']);
      working.say();
      await working.ended;
    }
  },
);
