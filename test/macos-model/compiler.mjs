// The prebuilds' compiler, with Apple's headers for what must be seen as macOS sees it.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { root } from '../../scripts/prebuilds/targets.mjs';
import { zig } from '../../scripts/prebuilds/toolchain.mjs';

export const darwinFlags = [
  '--target=aarch64-apple-macos11',
  '-nostdlibinc',
  `-isystem${join(zig, 'libc/include/any-macos-any')}`,
];

export const clang = (...args) =>
  execFileSync('clang-19', args, {
    cwd: root,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
