import { Mode, WHOLE_FILE, type Range } from '../system';
import {
  exitCode,
  leadingFlags,
  withoutDashes,
  wrongValue,
  type Flag,
  type FlagTypes,
} from './flags';
import { FLOCK_HELP } from './help';
import { Exit, print, usageError } from './output';
import { version } from './version';

const FLAGS: FlagTypes = {
  shared: { type: 'boolean', short: 's' },
  exclusive: { type: 'boolean', short: 'x' },
  e: { type: 'boolean', short: 'e' },
  unlock: { type: 'boolean', short: 'u' },
  nonblocking: { type: 'boolean', short: 'n' },
  nb: { type: 'boolean' },
  timeout: { type: 'string', short: 'w' },
  wait: { type: 'string' },
  'conflict-exit-code': { type: 'string', short: 'E' },
  close: { type: 'boolean', short: 'o' },
  'no-fork': { type: 'boolean', short: 'F' },
  verbose: { type: 'boolean' },
  fcntl: { type: 'boolean' },
  start: { type: 'string' },
  length: { type: 'string' },
  fd: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'V' },
};

const MODES: Record<string, Mode> = {
  shared: Mode.Shared,
  exclusive: Mode.Exclusive,
  e: Mode.Exclusive,
  unlock: Mode.Unlock,
};

export interface FlockOptions {
  /** A path, or a descriptor. */
  target: string | number;
  command: string[];
  mode: Mode;
  range: Range;
  timeout: number;
  busyCode: number;
  closes: boolean;
  execs: boolean;
  verbose: boolean;
}

/** getopt takes any start of a long flag that fits only one. */
function inFull(arg: string): string {
  const [, start, value = ''] = /^--([^=]+)(=.*)?$/s.exec(arg) ?? [];
  const names = Object.keys(FLAGS).filter(
    (name) => name !== 'e' && start && name.startsWith(start),
  );
  return names.length === 1 ? `--${names[0]}${value}` : arg;
}

function seconds(flag: Flag): number {
  const value = Number(flag.value);
  if (value >= 0 && flag.value.trim() !== '') return value * 1000;
  throw wrongValue(flag, 'a number of seconds');
}

function bytes(flag: Flag | undefined): bigint {
  if (!flag) return 0n;
  const [, digits, unit = '', kind] = /^(\d+)(?:([KMGTP])(iB|B)?)?$/.exec(flag.value) ?? [];
  const size =
    digits &&
    BigInt(digits) * (kind === 'B' ? 1000n : 1024n) ** BigInt(unit ? 'KMGTP'.indexOf(unit) + 1 : 0);
  if (typeof size === 'bigint' && size < 2n ** 63n) return size;
  throw wrongValue(flag, 'a number of bytes');
}

function descriptor(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw usageError(`bad file descriptor: '${text}'`);
}

function commandOf(words: string[]): string[] {
  if (words[0] !== '-c' && words[0] !== '--command') return words;
  if (words.length !== 2) throw usageError(`${words[0]} requires exactly one command argument`);
  return [process.env.SHELL || '/bin/sh', '-c', words[1]!];
}

export function parseFlock(args: string[]): FlockOptions {
  const [flags, rest] = leadingFlags(args.map(inFull), FLAGS);
  const operands = withoutDashes(args.slice(args.length - rest.length));
  const last = (...names: string[]): Flag | undefined =>
    flags.findLast(({ name }) => names.includes(name));
  if (last('help')) throw new Exit(print(FLOCK_HELP));
  if (last('version')) throw new Exit(print(`flock from kernlock ${version()}`));
  if (last('close') && last('no-fork')) {
    throw usageError('the --no-fork and --close options are incompatible');
  }

  const fd = last('fd');
  const [first, ...words] = fd ? [fd.value, ...operands] : operands;
  if (first === undefined) throw usageError('requires file descriptor, file or directory');
  const wait = last('timeout', 'wait');
  const timeout = wait ? seconds(wait) : Infinity;
  const busyCode = last('conflict-exit-code');
  return {
    target: fd || words.length === 0 ? descriptor(first) : first,
    command: commandOf(words),
    mode: MODES[last(...Object.keys(MODES))?.name ?? 'exclusive']!,
    range: last('fcntl', 'start', 'length')
      ? { start: bytes(last('start')), length: bytes(last('length')) }
      : WHOLE_FILE,
    timeout: last('nonblocking', 'nb') ? 0 : timeout,
    busyCode: busyCode ? exitCode(busyCode) : 1,
    closes: last('close') !== undefined,
    execs: last('no-fork') !== undefined,
    verbose: last('verbose') !== undefined,
  };
}
