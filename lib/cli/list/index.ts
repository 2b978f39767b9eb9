import { codeOf, LockError, NO_ADDON, printable, quote, runSync, type Holder } from '../../system';
import { describeHolders } from '../../holders';
import { examine } from '../../lock';
import { toInspectRequest } from '../../api/options';
import { ageOf, processAge } from '../age';
import { duration, flagsAndOperands, type FlagTypes } from '../flags';
import { HELP } from '../help';
import { ExitCode, print, usageError, warn } from '../output';
import { FolderSurvey, inside, type Candidate } from './folder';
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
    if (codeOf(error) === NO_ADDON) throw error;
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
      const request = toInspectRequest(inside(real, name), true, { legacyMkdir: isBridged });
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

/** Only a label gives a hold an age. One with none gets a warning, unless its process is too young. */
function overdueAmong(locks: ListedLock[], limit: number): ListedLock[] {
  const mayBeLate = (holder: Holder): boolean =>
    ageOf(holder) === undefined && (processAge(holder) ?? Infinity) > limit;
  return locks.filter(({ path, locked, holders }) => {
    if (holders.some((holder) => (ageOf(holder) ?? 0) > limit)) return true;
    const doubtful = holders.filter(mayBeLate);
    if (locked && (holders.length === 0 || doubtful.length > 0)) {
      warn(
        `${quote(path)} may be overdue: it is held by ${describeHolders(doubtful)}, with no label to say since when`,
      );
    }
    return false;
  });
}

export function list(args: string[]): number {
  const [flags, folders] = flagsAndOperands(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  if (folders.includes('')) throw usageError('list needs a name for each FOLDER');
  const overdue = flags.get('overdue');
  const limit = overdue && duration(overdue);
  const survey = new FolderSurvey();
  const found = (folders.length > 0 ? folders : ['.']).map((folder) => locksIn(folder, survey));
  const all = found.flatMap((some) => some ?? []);
  const locks = limit === undefined ? all : overdueAmong(all, limit);
  if (flags.has('json')) print(printable(JSON.stringify(locks)));
  else if (locks.length > 0) print(table(locks));
  if (found.includes(undefined)) return ExitCode.Unavailable;
  return overdue && locks.length > 0 ? 1 : 0;
}
