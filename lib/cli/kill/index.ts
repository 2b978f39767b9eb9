import { setTimeout as pause } from 'node:timers/promises';
import { isWindows, LockError, now, quote, runSync, Volume, type ProcessRow } from '../../system';
import { describeHolders, Survey } from '../../holders';
import { examine, type Findings } from '../../lock';
import { slotFiles } from '../../api/slots';
import { duration, flagsAndOperands, type FlagTypes } from '../flags';
import { HELP } from '../help';
import { Exit, ExitCode, print, usageError } from '../output';
import { TARGET_FLAGS, targetOf, warnOfOtherSlots, warnOfWrongFile } from '../target';
import { Family, signal } from './family';
import { Holds } from './proof';

const FLAGS: FlagTypes = {
  'kill-after': { type: 'string' },
  ...TARGET_FLAGS,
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
async function end(holds: Holds[], killAfterMs: number): Promise<void> {
  const killAt = now() + killAfterMs;
  const family = new Family();
  const forbidden = new Map<number, ProcessRow>();
  const send = (rows: ProcessRow[], name: NodeJS.Signals): void => {
    for (const row of rows) if (!signal(row, name)) forbidden.set(row.pid, row);
  };
  const living = (): ProcessRow[] => family.refresh().filter(({ pid }) => !forbidden.has(pid));
  const isJob = ({ pid }: ProcessRow): boolean => !holds.some(({ wrappers }) => wrappers.has(pid));
  const heirs = (): ProcessRow[] => {
    const survey = new Survey();
    return holds.flatMap((some) => some.heirs(survey));
  };

  family.add(holds.flatMap(({ keepers }) => keepers));
  for (let rows = living(); rows.length > 0; family.add(heirs()), rows = living()) {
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
  if (process.platform === 'darwin' && state.holders.every(({ label }) => label === undefined)) {
    const guess = state.holders.length > 0 ? ` It may be ${describeHolders(state.holders)}.` : '';
    return `macOS can't prove who holds a lock that has no label.${guess} Check and end it yourself, and give the lock a label for next time`;
  }
  return `it is held by ${describeHolders(state.holders)}, but no process here can be shown to keep it. Run this as the holder's user, on its machine and in its container`;
}

/** A holder that could not be found may simply have left. */
function hasStayed(before: Findings, { state }: Findings): boolean {
  if (state.locked === false) return false;
  const names = new Set(before.state.holders.map((holder) => JSON.stringify(holder)));
  return state.holders.length === 0 || state.holders.some((one) => names.has(JSON.stringify(one)));
}

export async function kill(args: string[]): Promise<number> {
  const [flags, [file, ...extra]] = flagsAndOperands(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  if (!file || extra.length > 0) throw usageError('kill needs one FILE');
  const killAfter = flags.get('kill-after');
  const killAfterMs = killAfter ? duration(killAfter) : 10_000;
  try {
    const request = targetOf(file, flags, true);
    const { spec, deadline, slots } = request;
    const look = (path: string, survey: Survey): Findings =>
      runSync(examine({ ...spec, file: path }, deadline.forCleanUp(), survey));
    // All slots are looked at before any signal, or a waiter would enter one and be ended too.
    const held = (slots ? runSync(slotFiles(request, slots)) : [spec.file]).flatMap((path) => {
      const survey = new Survey();
      const found = look(path, survey);
      const { locked } = found.state;
      if (locked === null) throw failure(`can't tell whether anyone holds ${quote(file)}`);
      // Known only once the look has opened the file.
      const isLocal = new Volume(path).isLocal === true;
      return locked ? [{ path, found, holds: new Holds(found, survey, isLocal) }] : [];
    });
    await end(
      held.map(({ holds }) => holds),
      killAfterMs,
    );
    for (const { path, found, holds } of held) {
      const after = holds.isAnyHidden && look(path, new Survey());
      if (after && hasStayed(found, after)) {
        throw failure(`can't end the holder of ${quote(file)}: ${whyHidden(after)}`);
      }
    }
    const ended = held.flatMap(({ found, holds }) =>
      holds.keepers.length > 0 ? [found.state.holders] : [],
    );
    if (ended.length > 0) print(`ended ${describeHolders(ended.flat())}`);
    else print(held.length > 0 ? 'released' : 'free');
    if (held.length === 0) warnOfWrongFile(file, request);
    warnOfOtherSlots(file, flags);
    return 0;
  } catch (error) {
    throw error instanceof LockError ? failure(error.message) : error;
  }
}
