// Checks what callers pass, and turns it into a spec and a deadline.
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import type { Bridge } from '../legacy/bridge';
import type { LockSpec } from '../lock';
import { absolute, Deadline, Opening } from '../system';
import { features } from './load-features';
import type { InspectOptions, LockOptions, WaitOptions, WithLockOptions } from './types';

const LONGEST_LABEL = 1024;
const MOST_PATHS = 1024;
const MOST_SLOTS = 1024;

const NO_OPTIONS: WaitOptions = {};

export const WAIT_OPTIONS: string[] = ['timeout', 'signal'];
const FILE_OPTIONS = [
  ...WAIT_OPTIONS,
  'label',
  'stopFile',
  'onWait',
  'createFolder',
  'mode',
  'remove',
];
const LOCK_OPTIONS = [...FILE_OPTIONS, 'shared', 'legacyMkdir', 'slots'];
const BODY_OPTIONS = [...LOCK_OPTIONS, 'reentrant'];
const UPDATE_OPTIONS = [...FILE_OPTIONS, 'encoding'];

export interface Request {
  readonly spec: LockSpec;
  readonly deadline: Deadline;
  /** For an array: a request for each entry. `spec` and `deadline` are then like the first one's. */
  readonly parts?: readonly Request[];
  readonly slots?: number | undefined;
  readonly isReentrant?: boolean;
}

export interface UpdateRequest extends Request {
  readonly isText: boolean;
  readonly mode: number | undefined;
  readonly lockOptions: LockOptions;
}

export function wrong(
  name: string,
  takes: string,
  got: unknown,
  isRightType: boolean = false,
): Error {
  const shown = inspect(got, { depth: 0, maxStringLength: 80, breakLength: Infinity });
  return new (isRightType ? RangeError : TypeError)(`${name} must be ${takes}; got ${shown}`);
}

export function pathText(name: string, path: unknown): string {
  if (typeof path === 'object' && path instanceof URL && path.protocol === 'file:') {
    path = fileURLToPath(path);
  }
  if (typeof path !== 'string' || path === '') {
    throw wrong(name, 'a non-empty string or a file: URL', path);
  }
  if (path.includes('\0')) throw wrong(name, 'a path without NUL bytes', path);
  return path;
}

function milliseconds(name: string, value: unknown, fallback: number = Infinity): number {
  if (value === undefined) return fallback;
  if (typeof value === 'number' && value >= 0) return value;
  throw wrong(name, 'a number of milliseconds, 0 or more', value, typeof value === 'number');
}

// A misspelled `timeout` or `shared` would otherwise hang, or lock the wrong way, in silence.
function knownOptions<Options>(name: string, value: unknown, known: string[]): Options {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw wrong(name, 'an object of options', value);
  }
  for (const key in value) {
    if (!known.includes(key)) throw wrong(`a key of ${name}`, `one of ${known.join(', ')}`, key);
  }
  return value as Options;
}

export function waitOptions<Options extends WaitOptions>(value: unknown, known: string[]): Options {
  if (value === undefined) return NO_OPTIONS as Options;
  if (typeof value === 'number') return { timeout: value } as Options;
  if (typeof value !== 'object' || value === null || 'aborted' in value) {
    throw wrong('timeout', 'a number of milliseconds, or an object of options', value);
  }
  const options = knownOptions<Options>('options', value, known);
  const { signal } = options;
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
    throw wrong('signal', 'an AbortSignal', signal);
  }
  return options;
}

/** `next` is the argument after it, where users of Web Locks put the function. */
export function checkFunction(name: string, value: unknown, next?: unknown): void {
  if (typeof value === 'function') return;
  if (typeof next !== 'function') throw wrong(name, 'a function', value);
  throw new TypeError(`${name} comes second, and the options last: (path, ${name}, options)`);
}

function checkFlag(name: string, value: unknown = false): void {
  if (typeof value !== 'boolean') throw wrong(name, 'a boolean', value);
}

function checkWhole(
  name: string,
  takes: string,
  value: unknown,
  least: number,
  most: number,
): void {
  const isNumber = typeof value === 'number';
  if (isNumber && Number.isInteger(value) && value >= least && value <= most) return;
  throw wrong(name, takes, value, isNumber);
}

function checkMode(mode: unknown): void {
  checkWhole(
    'mode',
    'permissions that let the owner read, from 0o400 to 0o777',
    mode,
    0o400,
    0o777,
  );
}

function checkSlots({ slots, shared, legacyMkdir }: LockOptions): void {
  checkWhole('slots', 'a whole number from 1 to 1,024', slots, 1, MOST_SLOTS);
  if (shared) throw wrong('shared', 'false with slots', shared);
  if (legacyMkdir) throw wrong('legacyMkdir', 'false with slots', legacyMkdir);
}

function checkLabel(label: unknown): void {
  if (typeof label === 'string' && label !== '' && label.length <= LONGEST_LABEL) return;
  throw wrong('label', 'a string of 1 to 1,024 characters', label, typeof label === 'string');
}

function checkLockOptions(options: WithLockOptions): void {
  const { shared, remove, label, onWait, mode, legacyMkdir } = options;
  checkFlag('reentrant', options.reentrant);
  checkFlag('shared', shared);
  checkFlag('createFolder', options.createFolder);
  checkFlag('remove', remove);
  if (options.slots !== undefined) checkSlots(options);
  if (label !== undefined) checkLabel(label);
  if (onWait !== undefined) checkFunction('onWait', onWait);
  if (mode !== undefined) checkMode(mode);
  if (legacyMkdir && shared) throw wrong('shared', 'false with legacyMkdir', shared);
  if (legacyMkdir && remove) throw wrong('remove', 'false with legacyMkdir', remove);
}

function lockOptionsOf<Options extends WithLockOptions>(value: unknown, known: string[]): Options {
  const options = waitOptions<Options>(value, known);
  if (typeof value === 'object') checkLockOptions(options);
  return options;
}

function toBridge(path: string, legacyMkdir: InspectOptions['legacyMkdir']): Bridge {
  if (legacyMkdir !== true && (typeof legacyMkdir !== 'object' || legacyMkdir === null)) {
    throw wrong('legacyMkdir', 'a boolean or { staleMs }', legacyMkdir);
  }
  const { staleMs } =
    legacyMkdir === true
      ? {}
      : knownOptions<{ staleMs?: unknown }>('legacyMkdir', legacyMkdir, ['staleMs']);
  const { Bridge, PidDirectory } = features();
  return new Bridge(path, milliseconds('legacyMkdir.staleMs', staleMs), PidDirectory);
}

/** `wait` is the default. */
export function timeoutOf(how: WaitOptions, sync: boolean, wait?: number): number {
  const timeout = milliseconds('timeout', how.timeout, wait);
  if (sync && how.signal && timeout === Infinity) {
    throw new TypeError(
      "a sync call can't hear its signal while it blocks, so signal needs a finite timeout there. Add one, or use the async call",
    );
  }
  return timeout;
}

function toSpec(given: string, options: LockOptions): LockSpec {
  const { label, onWait, mode, legacyMkdir = false } = options;
  const { shared = false, createFolder = false, remove = false } = options;
  const path = absolute(given);
  const bridge = legacyMkdir === false ? undefined : toBridge(path, legacyMkdir);
  const stopFile =
    options.stopFile === undefined ? undefined : absolute(pathText('stopFile', options.stopFile));
  const file = bridge?.sideFile ?? path;
  const opening = mode === undefined ? 0 : Opening.MustExist;
  return { file, shared, opening, label, stopFile, onWait, bridge, createFolder, mode, remove };
}

function requestFor(
  path: unknown,
  options: WithLockOptions,
  sync: boolean,
  wait?: number,
): Request {
  const { slots, signal, reentrant: isReentrant = false } = options;
  const timeout = timeoutOf(options, sync, wait);
  if (Array.isArray(path)) {
    if (slots !== undefined) throw wrong('slots', 'left out when path is an array', slots);
    checkWhole('the length of an array as path', 'from 1 to 1,024', path.length, 1, MOST_PATHS);
    const names = Array.from(path, (entry, index) => pathText(`path[${index}]`, entry));
    const deadline = new Deadline(names[0]!, sync, timeout, signal);
    const parts = names.map((name) => ({
      spec: toSpec(name, options),
      deadline: deadline.alongside(name),
    }));
    return { spec: parts[0]!.spec, deadline, parts, isReentrant };
  }
  const given = pathText('path', path);
  const spec = toSpec(given, options);
  return { spec, deadline: new Deadline(given, sync, timeout, signal), slots, isReentrant };
}

/** `timeout` is the default. */
export function toRequest(
  path: unknown,
  timeoutOrOptions: unknown,
  sync: boolean,
  timeout?: number,
): Request {
  return requestFor(path, lockOptionsOf(timeoutOrOptions, LOCK_OPTIONS), sync, timeout);
}

/** For `withLock`, which alone has a body that another call can be inside. */
export function toBodyRequest(path: unknown, timeoutOrOptions: unknown, sync: boolean): Request {
  return requestFor(path, lockOptionsOf(timeoutOrOptions, BODY_OPTIONS), sync);
}

export function toInspectRequest(path: unknown, sync: boolean, options: unknown = {}): Request {
  const known = knownOptions<InspectOptions>('options', options, ['legacyMkdir', 'slots']);
  checkLockOptions(known);
  return requestFor(pathText('path', path), known, sync, 0);
}

/** Its `spec` names the data file. */
export function toUpdateRequest(
  path: unknown,
  timeoutOrOptions: unknown,
  sync: boolean,
): UpdateRequest {
  const options = lockOptionsOf<LockOptions & { encoding?: unknown }>(
    timeoutOrOptions,
    UPDATE_OPTIONS,
  );
  const { encoding = 'utf8', mode, signal, label, onWait, createFolder, remove } = options;
  if (encoding !== 'utf8' && encoding !== null) throw wrong('encoding', "'utf8' or null", encoding);
  const { spec, deadline } = requestFor(pathText('path', path), options, sync);
  const lockOptions = { signal, label, onWait, createFolder, remove, stopFile: spec.stopFile };
  return { spec, deadline, isText: encoding !== null, mode, lockOptions };
}
