// Checks the GitHub Actions workflows with actionlint, which it installs from conda-forge.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './targets.mjs';
import { installFromCondaForge, installFromDebian } from './toolchain.mjs';

const folder = join(root, '.github/workflows');
const workflows = readdirSync(folder).map((name) => join(folder, name));
const prefix = installFromCondaForge('actionlint', ['actionlint=1.7.12', 'sysroot_linux-64=2.17']);
const command = [join(prefix, 'bin/actionlint'), ...workflows];
if (process.arch !== 'x64') {
  installFromDebian({ 'qemu-user': 'qemu-x86_64' });
  command.unshift('qemu-x86_64', '-L', join(prefix, 'x86_64-conda-linux-gnu/sysroot'));
}
const { status, error } = spawnSync(command[0], command.slice(1), { cwd: root, stdio: 'inherit' });
if (error) throw error;
process.exitCode = status ?? 1;
