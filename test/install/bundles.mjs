// Runs the recipes of docs/bundling.md as they stand on the page.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { root } from '../support/paths.mjs';
import { addMainJob, attempt, newFolder, newProject, run, withCompiler } from './support.mjs';

const page = readFileSync(join(root, 'docs/bundling.md'), 'utf8');

/** The first block of code under `heading`. */
export function recipe(heading) {
  const start = page.indexOf(`# ${heading}\n`);
  assert.notEqual(start, -1, `docs/bundling.md has no heading ${heading}`);
  return /```\w+\n([^]*?)```/.exec(page.slice(start))[1];
}

/** A project of its own, with `installed`'s packages and the program app.mjs. */
export function newBuilder(installed) {
  const project = newProject();
  cpSync(join(installed, 'node_modules'), join(project, 'node_modules'), {
    recursive: true,
    verbatimSymlinks: true,
  });
  addMainJob(project);
  cpSync(join(root, 'test/install/bundled-app.mjs'), join(project, 'app.mjs'));
  return project;
}

/** Runs `script` in a shell whose PATH starts with the folders `tools`. */
export function build(project, script, tools = []) {
  const PATH = [...tools, join(root, 'node_modules/.bin'), process.env.PATH].join(delimiter);
  return run(project, ['sh', '-ec', script], { ...withCompiler, PATH });
}

/** Moves `folder` out of `project`, deletes the project, and gives the folder's new path. */
export function ship(project, folder) {
  const shipped = join(newFolder('shipped'), 'app');
  renameSync(join(project, folder), shipped);
  rmSync(project, { recursive: true });
  return shipped;
}

/** `script` must build out/`file`, which is an executable unless its name ends in js. */
export function assertRecipeWorks({ installed, script, file, tools }) {
  const start = (folder) => [...(file.endsWith('js') ? ['node'] : []), join(folder, file)];
  const project = newBuilder(installed);
  build(project, script, tools);

  const onBuilder = start(join(project, 'out'));
  assert.equal(run(project, [...onBuilder, '--help']), 'usage\n');
  const { status, output } = attempt(project, [...onBuilder, 'counter']);
  assert.notEqual(status, 0);
  assert.match(output, /ENOADDON: .* is in a bundle.*Copy the folder.*docs\/bundling\.md/m);

  build(project, recipe('Bundling'));
  assert.equal(attempt(newFolder('elsewhere'), start(ship(project, 'out'))).output, '150\n');
}
