// A user's machine: a folder outside the checkout, and a PATH with no compiler on it.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fromNpm } from '../../scripts/matrix/downloads.mjs';
import { node } from '../../scripts/matrix/runtimes.mjs';
import { root } from '../support/paths.mjs';

const home = realpathSync(mkdtempSync(join(tmpdir(), 'kernlock-install-')));
process.on('exit', () => rmSync(home, { recursive: true, force: true }));

export const newFolder = (name) => mkdtempSync(join(home, `${name}-`));
export const devTool = (name) => join(root, 'node_modules/.bin', name);

function barePath() {
  const bin = newFolder('bin');
  symlinkSync(process.execPath, join(bin, 'node'));
  const folders = [dirname(process.execPath), ...process.env.PATH.split(delimiter)];
  // pnpm's launchers use the last three.
  for (const name of ['npm', 'npx', 'git', 'sh', 'dirname', 'sed', 'uname']) {
    symlinkSync(folders.map((folder) => join(folder, name)).find(existsSync), join(bin, name));
  }
  return bin;
}

// `npm run` describes the checkout in these, and an inner npm would act on it.
const isOfCheckout = /^(npm_(package|lifecycle)_|npm_config_(local_)?prefix$|NODE_(PATH|TEST))/;
export const withCompiler = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOfCheckout.test(name))),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
  npm_config_update_notifier: 'false',
};
export const noCompiler = { ...withCompiler, PATH: barePath() };

/** Gives `{ status, stdout, output }`, where `output` has standard error too. */
export function attempt(cwd, [program, ...args], env = noCompiler) {
  const result = spawnSync(program, args, { cwd, env, encoding: 'utf8', timeout: 300_000 });
  assert.ifError(result.error);
  return { ...result, output: result.stdout + result.stderr };
}

/** The standard output of a command that must succeed. */
export function run(cwd, words, env) {
  const { status, stdout, output } = attempt(cwd, words, env);
  assert.equal(status, 0, `${words.join(' ')}\n${output}`);
  return stdout;
}

/** The files that git has or would add, as they are in the work tree. */
export function copyOfSource() {
  const folder = newFolder('source');
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const files = execFileSync('git', listing, { cwd: root, encoding: 'utf8' }).split('\0');
  for (const file of files.filter((file) => file && existsSync(join(root, file)))) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    cpSync(join(root, file), join(folder, file));
  }
  return folder;
}

/** Builds and packs a copy of the source, less the folders in `without`. */
export function pack(without = []) {
  const source = copyOfSource();
  for (const name of without) rmSync(join(source, name), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(source, 'node_modules'));
  const [{ filename, size, files }] = JSON.parse(run(source, ['npm', 'pack', '--json']));
  return { tarball: join(source, filename), size, files: files.map(({ path }) => path) };
}

export function newProject() {
  const project = newFolder('project');
  writeFileSync(join(project, 'package.json'), '{ "name": "app", "private": true }');
  return project;
}

const pnpms = {
  11: () => [...node(22).words, join(fromNpm('pnpm', '11.29.2'), 'bin/pnpm.mjs')], // Needs Node 22.
  12: () => [join(fromNpm(`@pnpm/exe.linux-${process.arch}`, '12.31.0'), 'pnpm')],
};

/** Installs `tarball` with that major version of pnpm, and gives all that it printed. */
export function pnpmAdd(major, project, tarball) {
  const env = {
    ...noCompiler,
    // pnpm does not read npm's settings from the environment.
    pnpm_config_registry: run(project, ['npm', 'config', 'get', 'registry']).trim(),
    pnpm_config_update_notifier: 'false',
    XDG_CACHE_HOME: newFolder('cache'),
    XDG_STATE_HOME: newFolder('state'),
  };
  const add = [...pnpms[major](), 'add', '--store-dir', newFolder('store'), tarball];
  const { status, output } = attempt(project, add, env);
  assert.equal(status, 0, output);
  return output;
}

/** Puts the program that checks withLock across processes in `folder`, and gives its path. */
export function addMainJob(folder) {
  const path = join(folder, 'main-job.mjs');
  cpSync(join(root, 'test/install/main-job.mjs'), path);
  return path;
}

/** `folder` is one from which 'kernlock' resolves. */
export function assertLibraryWorks(folder) {
  assert.equal(run(folder, ['node', addMainJob(folder)]), '150\n');
  const loadBothWays = `
    import { createRequire } from 'node:module';
    import { withLock } from 'kernlock';
    import { lock } from 'kernlock/proper-lockfile';
    const require = createRequire(process.cwd() + '/');
    console.log(withLock === require('kernlock').withLock, lock === require('kernlock/proper-lockfile').lock);`;
  assert.equal(run(folder, ['node', '--input-type=module', '-e', loadBothWays]), 'true true\n');
}

/** `kernlock` is the words that start the command. */
export function assertCommandWorks(folder, kernlock) {
  const status = [...kernlock, 'status', 'job.lock'];
  const held = attempt(folder, [
    ...kernlock,
    'run',
    '--label',
    'nightly',
    'job.lock',
    '--',
    ...status,
  ]);
  assert.equal(held.status, 75, held.output);
  assert.match(held.stdout, /nightly/);
  run(folder, status);
}
