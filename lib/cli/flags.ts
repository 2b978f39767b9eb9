import { parseArgs } from 'node:util';
import { usageError } from './output';

export type FlagTypes = Record<string, { type: 'string' | 'boolean'; short?: string }>;

export interface Flag {
  name: string;
  /** As it was typed. */
  typed: string;
  /** Empty for a switch. */
  value: string;
}

/** The flags up to the first operand or `--`, in order, and the arguments from there on. */
export function leadingFlags(args: string[], options: FlagTypes): [Flag[], string[]] {
  const flags: Flag[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind !== 'option') return [flags, args.slice(token.index)];
    const { name, rawName: typed, value, inlineValue } = token;
    const type = Object.hasOwn(options, name) ? options[name]?.type : undefined;
    if (type === undefined) throw usageError(`unknown flag '${typed}'`);
    if (type === 'boolean' && value !== undefined) throw usageError(`${typed} takes no value`);
    // After `--label $UNSET`, the next flag would be lost as its value.
    const isMissing = !value || (!inlineValue && value.startsWith('--'));
    if (type === 'string' && isMissing) throw usageError(`${typed} needs a value`);
    flags.push({ name, typed, value: value ?? '' });
  }
  return [flags, []];
}

/** Flags may stand on either side of the one FILE. Gives them, FILE, and what follows. */
export function flagsAroundFile(
  args: string[],
  options: FlagTypes,
): [Map<string, Flag>, string | undefined, string[]] {
  const [before, operands] = leadingFlags(args, options);
  const [after, rest] = leadingFlags(operands.slice(1), options);
  const flags = new Map([...before, ...after].map((flag) => [flag.name, flag]));
  return operands[0] === '--' ? [flags, undefined, operands] : [flags, operands[0], rest];
}

/** Flags may stand anywhere before a `--`. */
export function flagsAndOperands(
  args: string[],
  options: FlagTypes,
): [Map<string, Flag>, string[]] {
  const flags = new Map<string, Flag>();
  const operands: string[] = [];
  for (let rest = args; rest.length > 0;) {
    const [found, next] = leadingFlags(rest, options);
    for (const flag of found) flags.set(flag.name, flag);
    if (next[0] === '--') return [flags, [...operands, ...next.slice(1)]];
    operands.push(...next.slice(0, 1));
    rest = next.slice(1);
  }
  return [flags, operands];
}

export function withoutDashes(operands: string[]): string[] {
  return operands[0] === '--' ? operands.slice(1) : operands;
}

export function wrongValue({ typed, value }: Flag, takes: string): Error {
  return usageError(`${typed} takes ${takes}; got '${value}'`);
}

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** In milliseconds. */
export function duration(flag: Flag, needsUnit: boolean = false): number {
  const [, amount, unit] = /^(\d+\.?\d*|\.\d+)(ms|s|m|h|d)?$/.exec(flag.value) ?? [];
  if (amount === undefined || (needsUnit && unit === undefined)) {
    throw wrongValue(flag, `a duration${needsUnit ? ' with a unit' : ''}, such as 30s, 1.5m or 2h`);
  }
  return Number(amount) * UNIT_MS[(unit ?? 's') as keyof typeof UNIT_MS];
}

export function exitCode(flag: Flag): number {
  if (/^\d+$/.test(flag.value) && Number(flag.value) <= 255) return Number(flag.value);
  throw wrongValue(flag, 'an exit code from 0 to 255');
}

/** Of files, slots and waiters. */
export const MOST: number = 1024;

export function count(flag: Flag | undefined, least: number): number | undefined {
  if (!flag) return undefined;
  const value = /^\d+$/.test(flag.value) ? Number(flag.value) : NaN;
  if (value >= least && value <= MOST) return value;
  throw wrongValue(flag, `a whole number from ${least} to 1,024`);
}
