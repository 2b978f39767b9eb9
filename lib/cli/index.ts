#!/usr/bin/env node
import { codeOf, NO_ADDON, printable } from '../system';
import { flock } from './flock';
import { HELP } from './help';
import { kill } from './kill';
import { refuseGarbled } from './launch';
import { list } from './list';
import { lockf } from './lockf';
import { Exit, ExitCode, print, usageError, warn } from './output';
import { run } from './run';
import { exit, restoreDefault } from './runtime';
import { status } from './status';
import { version } from './version';

async function dispatch([name, ...args]: string[]): Promise<number> {
  restoreDefault('SIGUSR1'); // Node would open its debugger.
  // Those that run a command check all but its words.
  if (name !== 'run' && name !== 'flock' && name !== 'lockf') refuseGarbled(args);
  switch (name) {
    case 'run':
      return await run(args);
    case 'status':
      return await status(args);
    case 'list':
      return list(args);
    case 'kill':
      return await kill(args);
    case 'flock':
      return await flock(args);
    case 'lockf':
      return await lockf(args);
    case '--help':
    case '-h':
    case 'help':
      return print(HELP);
    case '--version':
    case '-V':
      return print(version());
    default:
      throw usageError(
        name === undefined
          ? 'say run, status, list, kill, flock or lockf'
          : `unknown command or flag '${name}'`,
      );
  }
}

function fail(error: unknown): number {
  if (codeOf(error) === NO_ADDON) {
    return fail(new Exit(ExitCode.Unavailable, (error as Error).message));
  }
  if (!(error instanceof Exit)) throw error;
  if (error.message) warn(printable(error.message));
  if (error.code === ExitCode.Usage) warn("try 'kernlock --help'");
  return error.code;
}

void dispatch(process.argv.slice(2)).catch(fail).then(exit);
