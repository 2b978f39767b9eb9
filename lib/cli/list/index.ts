import { join } from 'node:path';
import { codeOf, LockError, printable, quote, runSync } from '../../system';
import { examine } from '../../lock';
import { toInspectRequest } from '../../api/options';
import { ageOf } from '../age';
import { duration, flagsAndOperands, type FlagTypes } from '../flags';
import { HELP } from '../help';
import { ExitCode, print, usageError, warn } from '../output';
import { FolderSurvey, type Candidate } from './folder';
import { table, type ListedLock } from './table';

const FLAGS: FlagTypes = {
  json: { type: 'boolean' },
  overdue: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
};

/** The locks in a folder that are held, awaited or abandoned. Undefined if it can't be read. */
function locksIn(folder: string, survey: FolderSurvey): ListedLock[] | undefined {
  let real: string;
  let candidates: Candidate[];
  try {
    [real, candidates] = survey.list(folder);
  } catch (error) {
    const hint = codeOf(error) === 'ENOTDIR' ? '. For one lock, use kernlock status' : '';
    warn(`can't list the folder ${quote(folder)}: ${codeOf(error)}${hint}`);
    return undefined;
  }
  const locks: ListedLock[] = [];
  const unknown: string[] = [];
  for (const { name, isBridged } of candidates) {
    // Not join(), which would fold a `..` that follows a link.
    const path = folder === '.' ? name : folder.replace(/\/*$/, '/') + name;
    try {
      const request = toInspectRequest(join(real, name), true, { legacyMkdir: isBridged });
      const { state } = runSync(examine(request.spec, request.deadline, survey));
      if (state.locked || state.waiters || state.abandoned) locks.push({ path, ...state });
      if (state.locked === null) unknown.push(path);
    } catch (error) {
      if (!(error instanceof LockError)) throw error;
      if (error.code !== 'EISDIR') unknown.push(path);
    }
  }
  const others = unknown.length > 1 ? ` or ${unknown.length - 1} more files there` : '';
  if (unknown[0]) warn(`can't tell whether anyone holds ${quote(unknown[0])}${others}`);
  return locks;
}

export function list(args: string[]): number {
  const [flags, folders] = flagsAndOperands(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  if (folders.includes('')) throw usageError('list needs a name for each FOLDER');
  const overdue = flags.get('overdue');
  const limit = overdue && duration(overdue);
  const survey = new FolderSurvey();
  const found = (folders.length > 0 ? folders : ['.']).map((folder) => locksIn(folder, survey));
  const locks = found
    .flatMap((some) => some ?? [])
    .filter(
      ({ holders }) => limit === undefined || holders.some((one) => (ageOf(one) ?? 0) > limit),
    );
  if (flags.has('json')) print(printable(JSON.stringify(locks)));
  else if (locks.length > 0) print(table(locks));
  if (found.includes(undefined)) return ExitCode.Unavailable;
  return overdue && locks.length > 0 ? 1 : 0;
}
