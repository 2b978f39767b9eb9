// Values for a test's `skip` option: false, or the reason.
import { spawnSync } from 'node:child_process';
import { hasProc } from './kernel.mjs';

export const unlessLinuxFor = (thing) => process.platform !== 'linux' && `needs Linux's ${thing}`;
/** For a test that only watches through /proc, and so runs on the macOS model too. */
export const unlessProc = !hasProc && "needs Linux's /proc";
export const unlessPosix = process.platform === 'win32' && 'needs POSIX signals and files';
export const unlessWindows = process.platform !== 'win32' && 'needs Windows';

/** Wine sets this variable for every program that it runs. */
export const isWine = process.env.WINECONFIGDIR !== undefined;
export const unlessDeletedAtOnce =
  process.platform === 'win32' &&
  'Windows may keep a deleted directory while it is open, as Wine does';
export const unlessOwnTools =
  isWine && "needs node_modules installed on Windows, where Wine has Linux's esbuild and tsc";

export const unlessMemfs =
  process.platform === 'win32' &&
  'memfs drops drive letters, which proper-lockfile itself trips on';
export const unlessRoot = process.getuid?.() !== 0 && 'needs root, to act as a second user';

export const unlessInstalled = (program) =>
  spawnSync(program, ['--version']).error !== undefined && `needs ${program} on the PATH`;

export const unlessStrace = unlessProc ? "needs Linux's strace" : unlessInstalled('strace');
export const unlessPrlimit = unlessProc ? "needs Linux's prlimit" : unlessInstalled('prlimit');
export const unlessUtilLinux = unlessLinuxFor('flock(1)') || unlessInstalled('flock');
export const unlessPhp = unlessPosix || unlessInstalled('php');
