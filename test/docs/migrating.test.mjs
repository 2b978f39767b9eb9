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

/** A step that the page gives in words, as a change to a snippet. */
function edit({ language, code }, from, to) {
  const edited = code.replace(from, to);
  assert.notEqual(edited, code);
  return { language, code: edited };
}

const OLD_NODE = {
  language: 'js',
  code: `const { mkdirSync, rmdirSync } = require('node:fs');
    try { mkdirSync('/var/lock/report.lock'); } catch { process.exit(0); }
    require('node:child_process').execFileSync('./work', { stdio: 'inherit' });
    rmdirSync('/var/lock/report.lock');`,
};
const OLD_PROPER_LOCKFILE = {
  language: 'js',
  code: `const lockfile = require('proper-lockfile');
    if (lockfile.checkSync('state.json')) process.exit(0);
    const release = lockfile.lockSync('state.json');
    require('node:child_process').execFileSync('./work', { stdio: 'inherit' });
    release();`,
};
const [oldShell, bridged, plain] = snippets('Shell');
const inPhp = (snippet) => edit(snippet, '-- ./work', '-- php report.php');
const [bridgedNode] = snippets("Node's mkdirSync");
const plainNode = edit(bridgedNode, "', { legacyMkdir: true }", ".kernlock'");
const [oldPidFile, wrapped] = snippets('shlock or a pid file');
const unwrapped = edit(wrapped, 'sh report.sh', './work');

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
  write('report.sh', oldPidFile.code);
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

for (const [name, stages, skip] of [
  ['Shell', [oldShell, bridged, plain], unlessPosix],
  ['PHP', [...snippets('PHP'), inPhp(edit(bridged, '--stale 180m ', '')), inPhp(plain)], unlessPhp],
  ["Node's mkdirSync", [OLD_NODE, bridgedNode, plainNode], unlessPosix],
  ['shlock or a pid file', [oldPidFile, wrapped, unwrapped], unlessPosix],
]) {
  test(`${name}: each step excludes the one before it, both ways`, { skip }, (t) =>
    assertNeighboursExclude(t, stages),
  );
}

test('proper-lockfile: changing the import is the whole move', { skip: unlessPosix }, (t) => {
  const [{ code: line }] = snippets('proper-lockfile');
  const after = edit(OLD_PROPER_LOCKFILE, /const lockfile .*/, line);
  return assertNeighboursExclude(t, [OLD_PROPER_LOCKFILE, after]);
});

test(
  'each recipe for the command ends a hung job, and logs a skip by its label',
  { skip: unlessPosix },
  async (t) => {
    for (const { language, code } of [bridged, plain, wrapped, unwrapped]) {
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
