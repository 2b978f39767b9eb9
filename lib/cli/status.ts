import { LockError, printable, runAsync, type Holder } from '../system';
import { describeHolders } from '../holders';
import { examine, type Findings } from '../lock';
import { inspectSlots } from '../api/slots';
import { ageOf, describeAge } from './age';
import { flagsAndOperands, type FlagTypes } from './flags';
import { HELP } from './help';
import { Exit, ExitCode, print, usageError } from './output';
import { TARGET_FLAGS, targetOf, warnOfOtherSlots, warnOfWrongFile } from './target';

const FLAGS: FlagTypes = {
  json: { type: 'boolean' },
  ...TARGET_FLAGS,
  help: { type: 'boolean', short: 'h' },
};

function withAge(holder: Holder): string {
  const age = ageOf(holder);
  return describeHolders([holder]) + (age === undefined ? '' : ` for ${describeAge(age)}`);
}

function describe({ state, oldCode }: Pick<Findings, 'state' | 'oldCode'>): string {
  if (state.slots) {
    return state.slots
      .map((one, slot) => describe({ state: one }).replaceAll(/^/gm, `slot ${slot}: `))
      .join('\n');
  }
  const { locked, shared, holders, waiters = [], abandoned } = state;
  const who = holders.length > 0 ? holders : [{}];
  const held = who.map((one) => `${shared ? 'shared' : 'held'} by ${withAge(one)}`);
  const lines =
    locked === null ? ["can't tell"] : !locked ? ['free'] : oldCode ? [`held: ${oldCode}`] : held;
  for (const waiter of waiters) lines.push(`awaited by ${describeHolders([waiter])}`);
  if (abandoned) lines.push(`abandoned by ${describeHolders([abandoned])}`);
  return lines.join('\n');
}

export async function status(args: string[]): Promise<number> {
  const [flags, [file, ...extra]] = flagsAndOperands(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  if (!file || extra.length > 0) throw usageError('status needs one FILE');
  try {
    const request = targetOf(file, flags, false);
    const findings = request.slots
      ? { state: await runAsync(inspectSlots(request, request.slots)) }
      : await runAsync(examine(request.spec, request.deadline));
    const { state } = findings;
    print(flags.has('json') ? printable(JSON.stringify(state)) : describe(findings));
    if (state.locked === false && !flags.has('json')) warnOfWrongFile(file, request);
    warnOfOtherSlots(file, flags);
    return state.locked === null ? ExitCode.Unavailable : state.locked ? ExitCode.Busy : 0;
  } catch (error) {
    throw error instanceof LockError ? new Exit(ExitCode.Unavailable, error.message) : error;
  }
}
