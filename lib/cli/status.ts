import { existsSync } from 'node:fs';
import { LockError, printable, quote, runAsync, type Holder } from '../system';
import { describeHolders } from '../holders';
import { examine, type Findings } from '../lock';
import { inspectSlots } from '../api/slots';
import { ageOf, describeAge } from './age';
import { flagsAndOperands, type FlagTypes } from './flags';
import { HELP } from './help';
import { Exit, ExitCode, print, usageError, warn } from './output';
import { TARGET_FLAGS, targetOf, warnOfOtherSlots } from './target';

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
    // It may be mistyped. The bridge's files, though, are gone whenever it is free.
    const { spec } = request;
    const isMissing = state.locked === false && !spec.bridge && !existsSync(spec.file);
    if (isMissing && !flags.has('json')) warn(`${quote(file)} does not exist`);
    warnOfOtherSlots(file, flags);
    return state.locked === null ? ExitCode.Unavailable : state.locked ? ExitCode.Busy : 0;
  } catch (error) {
    throw error instanceof LockError ? new Exit(ExitCode.Unavailable, error.message) : error;
  }
}
