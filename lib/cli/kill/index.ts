import { existsSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { isWindows, LockError, now, quote, runSync, Volume, type ProcessRow } from '../../system';
import { describeHolders, Survey } from '../../holders';
import { examine, type Findings } from '../../lock';
import { toInspectRequest } from '../../api/options';
import { duration, flagsAndOperands, type FlagTypes } from '../flags';
import { HELP } from '../help';
import { Exit, ExitCode, print, usageError } from '../output';
import { Family, signal } from './family';
import { Holds } from './proof';

const FLAGS: FlagTypes = {
  'kill-after': { type: 'string' },
  'legacy-mkdir': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
};

const POLL_MS = 20;
/** How long a `kernlock run` may take to log its job's end. */
const WRAPPER_GRACE_MS = 2000;
/** Past this, a process that KILL has not ended is stuck on a disk. */
const UNKILLABLE_MS = 5000;

const failure = (reason: string): Exit => new Exit(ExitCode.Unavailable, reason);
const pidsOf = (rows: Iterable<ProcessRow>): string =>
  Array.from(rows, ({ pid }) => pid).join(', ');

/** TERM, then KILL after `killAfterMs`. Resolves when none is left. */
async function end(holds: Holds, killAfterMs: number): Promise<void> {
  const killAt = now() + killAfterMs;
  const family = new Family();
  const forbidden = new Map<number, ProcessRow>();
  const send = (rows: ProcessRow[], name: NodeJS.Signals): void => {
    for (const row of rows) if (!signal(row, name)) forbidden.set(row.pid, row);
  };
  const living = (): ProcessRow[] => family.refresh().filter(({ pid }) => !forbidden.has(pid));
  const isJob = ({ pid }: ProcessRow): boolean => !holds.wrappers.has(pid);

  family.add(holds.keepers);
  for (let rows = living(); rows.length > 0; family.add(holds.heirs()), rows = living()) {
    // Only once: what a holder starts on TERM is its clean-up, and has until KILL.
    send(rows.filter(isJob), 'SIGTERM');
    if (!isWindows) send(rows, 'SIGCONT');
    for (; rows.length > 0; await pause(POLL_MS), rows = living()) {
      const late = now() - killAt;
      if (late > UNKILLABLE_MS) throw failure(`KILL has not ended process ${pidsOf(rows)}`);
      if (late >= 0) send(late > WRAPPER_GRACE_MS ? rows : rows.filter(isJob), 'SIGKILL');
    }
  }
  const left = family.refresh();
  if (left.length > 0)
    throw failure(`may not signal process ${pidsOf(left)}. Run this as its user`);
}

function whyHidden({ state, oldCode }: Findings): string {
  if (oldCode) return `${oldCode}. No kernel lock shows who made it, so it gets no signal`;
  return `it is held by ${describeHolders(state.holders)}, but no process here can be shown to keep it. Run this as the holder's user, on its machine and in its container`;
}

export async function kill(args: string[]): Promise<number> {
  const [flags, [file, ...extra]] = flagsAndOperands(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  if (!file || extra.length > 0) throw usageError('kill needs one FILE');
  const killAfter = flags.get('kill-after');
  const killAfterMs = killAfter ? duration(killAfter) : 10_000;
  // `list` shows a bridged lock under its directory's name.
  const legacyMkdir = flags.has('legacy-mkdir') || existsSync(`${file}.kernlock`);
  try {
    const { spec, deadline } = toInspectRequest(file, true, { legacyMkdir });
    const look = (survey: Survey): Findings =>
      runSync(examine(spec, deadline.forCleanUp(), survey));
    const survey = new Survey();
    const found = look(survey);
    const { locked, holders } = found.state;
    if (locked === false) return print('free');
    if (locked === null) throw failure(`can't tell whether anyone holds ${quote(file)}`);
    const holds = new Holds(found, survey, new Volume(spec.file).isLocal === true);
    await end(holds, killAfterMs);
    if (holds.isAnyHidden) {
      // A holder that could not be found may simply have left.
      const after = look(new Survey());
      const names = new Set(holders.map((holder) => JSON.stringify(holder)));
      const stayers = after.state.holders.filter((holder) => names.has(JSON.stringify(holder)));
      if (
        after.state.locked !== false &&
        (stayers.length > 0 || after.state.holders.length === 0)
      ) {
        throw failure(`can't end the holder of ${quote(file)}: ${whyHidden(after)}`);
      }
    }
    return print(holds.keepers.length > 0 ? `ended ${describeHolders(holders)}` : 'released');
  } catch (error) {
    throw error instanceof LockError ? failure(error.message) : error;
  }
}
