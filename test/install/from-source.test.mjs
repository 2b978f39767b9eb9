// A tarball without prebuilds stands for a system that has none.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  addMainJob,
  assertCommandWorks,
  assertLibraryWorks,
  attempt,
  newProject,
  pack,
  run,
  withCompiler,
} from './support.mjs';

const { tarball } = pack(['prebuilds']);

// Node's own headers, where it has them, spare node-gyp a download.
const nodeFolder = join(process.execPath, '../..');
const hasHeaders = existsSync(join(nodeFolder, 'include/node/node_api.h'));
const toolchain = {
  ...withCompiler,
  JOBS: '2',
  ...(hasHeaders && { npm_config_nodedir: nodeFolder }),
};

function assertExplains({ status, output }) {
  assert.notEqual(status, 0);
  assert.ok(output.includes(`native module for ${process.platform}-${process.arch}`), output);
  assert.match(output, /prebuilds\/\S+\.node: missing/);
  assert.match(output, /install Python, make and a C\+\+17 compiler.*npm rebuild kernlock/);
}

test('with no prebuild, the install builds from source', () => {
  const project = newProject();
  run(project, ['npm', 'install', tarball], toolchain);
  assertLibraryWorks(project);
  assertCommandWorks(project, [join(project, 'node_modules/.bin/kernlock')]);
});

test('with no compiler either, the install says what was tried and what to do', () => {
  assertExplains(attempt(newProject(), ['npm', 'install', tarball]));
});

test('with install scripts off, the first use says so, and its advice works', () => {
  const project = newProject();
  run(project, ['npm', 'install', '--ignore-scripts', tarball]);
  assertExplains(attempt(project, ['node', addMainJob(project)]));
  assertExplains(
    attempt(project, [join(project, 'node_modules/.bin/kernlock'), 'status', 'job.lock']),
  );
  run(project, ['npm', 'rebuild', 'kernlock'], toolchain);
  assertLibraryWorks(project);
});
