import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fromNpm } from '../../scripts/matrix/downloads.mjs';
import {
  assertCommandWorks,
  assertLibraryWorks,
  copyOfSource,
  newFolder,
  newProject,
  noCompiler,
  pack,
  run,
} from './support.mjs';

const { tarball } = pack();

function assertProjectWorks(project) {
  assert.equal(existsSync(join(project, 'node_modules/kernlock/build')), false);
  assertLibraryWorks(project);
  assertCommandWorks(project, [join(project, 'node_modules/.bin/kernlock')]);
}

test('the tarball works with install scripts off', () => {
  const project = newProject();
  run(project, ['npm', 'install', '--ignore-scripts', tarball]);
  assertProjectWorks(project);
});

test('npm ci, with install scripts on, compiles nothing', () => {
  const project = newProject();
  run(project, ['npm', 'install', '--package-lock-only', tarball]);
  run(project, ['npm', 'ci']);
  assertProjectWorks(project);
});

test('an install from a git URL works', () => {
  const repository = copyOfSource();
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid'];
  run(repository, [...git, 'init']);
  run(repository, [...git, 'add', '.']);
  run(repository, [...git, 'commit', '--message', 'Add the source']);
  const project = newProject();
  run(project, ['npm', 'install', `git+file://${repository}`]);
  assertProjectWorks(project);
});

test('a global install works', () => {
  const prefix = newFolder('prefix');
  run(prefix, ['npm', 'install', '--global', '--prefix', prefix, tarball]);
  assertLibraryWorks(join(prefix, 'lib'));
  assertCommandWorks(newFolder('elsewhere'), [join(prefix, 'bin/kernlock')]);
});

test('npx runs the command', () => {
  const folder = newFolder('elsewhere');
  const npx = ['npx', '--yes', '--cache', newFolder('cache'), `file:${tarball}`];
  assertCommandWorks(folder, npx);
});

test('an install by pnpm works', () => {
  const pnpm = ['node', join(fromNpm('pnpm', '10.34.11'), 'bin/pnpm.cjs')];
  const project = newProject();
  const env = {
    ...noCompiler,
    XDG_CACHE_HOME: newFolder('cache'),
    XDG_STATE_HOME: newFolder('state'),
  };
  run(project, [...pnpm, 'add', '--store-dir', newFolder('store'), tarball], env);
  assertProjectWorks(project);
});
