#!/usr/bin/env node
import { printable } from '../core';
import { HELP } from './help';
import { Exit, ExitCode, print, usageError, warn } from './output';
import { exit, refuseGarbledArguments, restoreDefault } from './runtime';

async function dispatch([name, ...args]: string[]): Promise<number> {
  restoreDefault('SIGUSR1'); // Node would open its debugger.
  refuseGarbledArguments(args);
  switch (name) {
    case 'run':
      return await (require('./run') as typeof import('./run')).run(args);
    case 'status':
      return await (require('./status') as typeof import('./status')).status(args);
    case 'flock':
      return await (require('./flock') as typeof import('./flock')).flock(args);
    case 'lockf':
      return await (require('./lockf') as typeof import('./lockf')).lockf(args);
    case '--help':
    case '-h':
    case 'help':
      return print(HELP);
    case '--version':
    case '-V':
      return print((require('./version') as typeof import('./version')).version());
    default:
      throw usageError(
        name === undefined
          ? 'say run, status, flock or lockf'
          : `unknown command or flag '${name}'`,
      );
  }
}

function fail(error: unknown): number {
  if (!(error instanceof Exit)) throw error;
  if (error.message) warn(printable(error.message));
  if (error.code === ExitCode.Usage) warn("try 'kernlock --help'");
  return error.code;
}

void dispatch(process.argv.slice(2)).catch(fail).then(exit);
