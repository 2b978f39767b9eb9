import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { nodeFileTrace } from '@vercel/nft';
import { addMainJob, attempt, devTool, newProject, pack, run } from './support.mjs';

const { tarball, size, files } = pack();
const project = newProject();
run(project, ['npm', 'install', '--ignore-scripts', tarball]);

test('the tarball is at most 400 KB, with eight prebuilds', (t) => {
  t.diagnostic(`${size} bytes`);
  assert.ok(size <= 400_000, `${size} bytes`);
  assert.equal(files.filter((file) => file.endsWith('.node')).length, 8);
});

test('publint passes', () => {
  run(project, [devTool('publint'), 'run', '--strict', tarball]);
});

test('attw passes', () => {
  run(project, [devTool('attw'), '--no-definitely-typed', tarball]);
});

test("a copy of what Vercel's file tracer finds works", async () => {
  const main = addMainJob(project);
  const { fileList } = await nodeFileTrace([main], { base: project });
  const copy = newProject();
  for (const file of fileList) cpSync(join(project, file), join(copy, file));
  assert.equal(attempt(copy, ['node', relative(project, main)]).output, '150\n');
});

function runBundled(format, ...options) {
  const bundle = join(project, `out/app.${format === 'esm' ? 'mjs' : 'cjs'}`);
  const recipe = ['--bundle', '--platform=node', `--format=${format}`, ...options];
  run(project, [devTool('esbuild'), addMainJob(project), ...recipe, `--outfile=${bundle}`]);
  return attempt(project, ['node', bundle]);
}

for (const format of ['cjs', 'esm']) {
  test(`an esbuild bundle (${format}) works with --external:kernlock`, () => {
    assert.equal(runBundled(format, '--external:kernlock').output, '150\n');
  });

  test(`an esbuild bundle (${format}) without it names the fix`, () => {
    const { status, output } = runBundled(format);
    assert.notEqual(status, 0);
    assert.match(output, /--external:kernlock/);
  });
}
