// Runtimes and system libraries for the matrix, each unpacked once into .cache/matrix.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const cache = join(root, '.cache/matrix');

const run = (program, args, options) =>
  execFileSync(program, args, { stdio: ['ignore', 'ignore', 'inherit'], ...options });

/** The folder `name`. It gets that name only once `fill(folder, downloads)` has succeeded. */
function cached(name, fill) {
  const folder = join(cache, name.replaceAll('/', '-'));
  if (existsSync(folder)) return folder;
  console.log(`fetching ${name}`);
  const work = `${folder}.partial`;
  const [draft, downloads] = [join(work, 'draft'), join(work, 'downloads')];
  rmSync(work, { recursive: true, force: true });
  mkdirSync(downloads, { recursive: true });
  mkdirSync(draft);
  fill(draft, downloads);
  renameSync(draft, folder);
  rmSync(work, { recursive: true });
  return folder;
}

/** An npm package's files. None of its scripts run, and it may be for another system. */
export const fromNpm = (name, version) =>
  cached(`${name}-${version}`, (folder, downloads) => {
    run('npm', ['pack', '--loglevel=error', `${name}@${version}`], { cwd: downloads });
    const tarball = join(downloads, readdirSync(downloads)[0]);
    run('tar', ['-xzf', tarball, '-C', folder, '--strip-components=1']);
  });

/** A conda-forge package for `platform`, with its libraries. */
export const fromCondaForge = (name, version, platform) =>
  cached(`${name}-${version}-${platform}`, (folder) => {
    rmSync(folder, { recursive: true });
    const source = ['--override-channels', '-c', 'conda-forge', '--platform', platform];
    run('micromamba', ['create', '-qy', '-p', folder, ...source, `${name}=${version}`], {
      env: { ...process.env, CONDA_OVERRIDE_GLIBC: '2.36' },
    });
  });

/** Runs apt-get on a state of its own, so that the host's apt and dpkg are left as they were. */
function aptGet(state, architecture, args, cwd) {
  const settings = [
    `APT::Architecture=${architecture}`,
    `APT::Architectures=${architecture}`,
    'APT::Sandbox::User=root',
    `Dir::Etc::SourceList=${join(state, 'sources.list')}`,
    'Dir::Etc::SourceParts=/dev/null',
    `Dir::State::lists=${join(state, 'lists')}`,
    'Dir::State::status=/dev/null',
    `Dir::Cache=${state}`,
  ];
  run('apt-get', ['-qq', ...settings.flatMap((setting) => ['-o', setting]), ...args], { cwd });
}

/** The Debian mirror that the host uses. */
function debianMirror() {
  const query = ['indextargets', '--no-release-info', '--format', '$(REPO_URI)'];
  const mirrors = execFileSync('apt-get', query, { encoding: 'utf8' }).split('\n');
  return mirrors.find((mirror) => !mirror.includes('security'));
}

/** Debian packages, without their dependencies. `adapt(folder)` runs once they are unpacked. */
export function fromDebian({ name, suite, arch, packages, adapt }) {
  const architecture = arch === 'x64' ? 'amd64' : arch;
  return cached(`${name}-${suite}-${architecture}`, (folder, downloads) => {
    const state = join(downloads, 'apt');
    mkdirSync(join(state, 'lists'), { recursive: true });
    writeFileSync(join(state, 'sources.list'), `deb ${debianMirror()} ${suite} main\n`);
    aptGet(state, architecture, ['update']);
    aptGet(state, architecture, ['download', ...packages], downloads);
    for (const file of readdirSync(downloads).filter((file) => file.endsWith('.deb'))) {
      run('dpkg-deb', ['-x', join(downloads, file), folder]);
    }
    adapt?.(folder);
  });
}
