import { LockError, printable, runAsync } from '../system';
import { describeHolders } from '../holders';
import { examine, type Findings } from '../lock';
import { toInspectRequest } from '../api/options';
import { flagsAroundFile, type FlagTypes } from './flags';
import { HELP } from './help';
import { Exit, ExitCode, print, usageError } from './output';

const FLAGS: FlagTypes = {
  json: { type: 'boolean' },
  'legacy-mkdir': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
};

function describe({ state, oldCode }: Findings): string {
  const { locked, shared, holders, abandoned } = state;
  const who = holders.length > 0 ? holders.map((holder) => [holder]) : [[]];
  const held = who.map((one) => `${shared ? 'shared' : 'held'} by ${describeHolders(one)}`);
  const lines =
    locked === null ? ["can't tell"] : !locked ? ['free'] : oldCode ? [`held: ${oldCode}`] : held;
  if (abandoned) lines.push(`abandoned by ${describeHolders([abandoned])}`);
  return lines.join('\n');
}

export async function status(args: string[]): Promise<number> {
  const [flags, operand, rest] = flagsAroundFile(args, FLAGS);
  if (flags.has('help')) return print(HELP);
  const [file, ...extra] = operand === undefined ? rest.slice(1) : [operand, ...rest];
  if (!file || extra.length > 0) throw usageError('status needs one FILE');
  try {
    const { spec, deadline } = toInspectRequest(file, false, {
      legacyMkdir: flags.has('legacy-mkdir'),
    });
    const findings = await runAsync(examine(spec, deadline));
    const { state } = findings;
    print(flags.has('json') ? printable(JSON.stringify(state)) : describe(findings));
    return state.locked === null ? ExitCode.Unavailable : state.locked ? ExitCode.Busy : 0;
  } catch (error) {
    throw error instanceof LockError ? new Exit(ExitCode.Unavailable, error.message) : error;
  }
}
