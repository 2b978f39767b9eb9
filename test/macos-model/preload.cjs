// Runs first in every process and Worker, from the built model's folder. It makes Node say that it
// is on macOS, and hands any Mach-O addon to the model's loader.
const { closeSync, openSync, readSync } = require('node:fs');
const Module = require('node:module');
const { constants } = require('node:os');
const { join } = require('node:path');
const util = require('node:util');
const threads = require('node:worker_threads');
const errno = require('./errno.json');

const MACH_O_MAGIC = 0xfeedfacf;
const preloadOption = `--require=${__filename}`;

// The tests' own tools, tsc and esbuild, pick an executable by platform, and need Linux's.
const isTsc = process.argv[1]?.endsWith('tsc');
if (!isTsc) Object.defineProperty(process, 'platform', { value: 'darwin' });
const resolve = Module._resolveFilename;
Module._resolveFilename = (name, ...rest) =>
  resolve(name.replace(/^@esbuild\/darwin-/, '@esbuild/linux-'), ...rest);

// Child processes come back through the launcher, which adds the option again.
process.execPath = process.argv[0] = join(__dirname, 'bin/node');
process.execArgv = process.execArgv.filter((option) => option !== preloadOption);

// A Worker inherits the preload, unless it is given options of its own.
threads.Worker = class Worker extends threads.Worker {
  constructor(file, options) {
    const execArgv = options?.execArgv && [preloadOption, ...options.execArgv];
    super(file, { ...options, execArgv });
  }
};

// The binary reports Darwin's error numbers.
const linuxErrno = constants.errno;
const linuxErrorName = util.getSystemErrorName;
constants.errno = errno;
util.getSystemErrorName = (status) => {
  const name = Object.keys(errno).find((name) => errno[name] === -status);
  return linuxErrorName(name ? -linuxErrno[name] : status);
};

// So it does the number of a signal that ended a child. These differ from Linux's.
constants.signals = {
  ...constants.signals,
  SIGBUS: 10,
  SIGSYS: 12,
  SIGUSR1: 30,
  SIGUSR2: 31,
  SIGPWR: 29,
  SIGSTKFLT: 7,
};

function isMachO(path) {
  const magic = Buffer.alloc(4);
  const file = openSync(path, 'r');
  readSync(file, magic);
  closeSync(file);
  return magic.readUInt32LE() === MACH_O_MAGIC;
}

const { dlopen } = process;
process.dlopen = (module, path, ...flags) => {
  if (!isMachO(path)) return dlopen(module, path, ...flags);
  const loader = { exports: {} };
  dlopen(loader, join(__dirname, 'model.node'));
  module.exports = loader.exports.load(path, module.exports) ?? module.exports;
};
