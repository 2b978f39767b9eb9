// Checks what callers pass, and turns it into a spec and a deadline.
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { Bridge, PidDirectory } from '../legacy/bridge';
import type { LockSpec } from '../lock';
import { absolute, Deadline } from '../system';
import type { InspectOptions, LockOptions, WaitOptions } from './types';

const LONGEST_LABEL = 1024;

export const WAIT_OPTIONS: string[] = ['timeout', 'signal'];
const LOCK_OPTIONS = [...WAIT_OPTIONS, 'shared', 'label', 'stopFile', 'onWait', 'legacyMkdir'];

export interface Request {
  readonly spec: LockSpec;
  readonly deadline: Deadline;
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

function pathText(name: string, path: unknown): string {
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
  if (value === undefined || typeof value === 'number') return { timeout: value } as Options;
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

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') throw wrong(name, 'a function', value);
}

function checkLabel(label: unknown): void {
  if (typeof label === 'string' && label !== '' && label.length <= LONGEST_LABEL) return;
  throw wrong('label', 'a string of 1 to 1,024 characters', label, typeof label === 'string');
}

function toBridge(path: string, legacyMkdir: InspectOptions['legacyMkdir']): Bridge | undefined {
  if (legacyMkdir === undefined || legacyMkdir === false) return undefined;
  if (legacyMkdir !== true && (typeof legacyMkdir !== 'object' || legacyMkdir === null)) {
    throw wrong('legacyMkdir', 'a boolean or { staleMs }', legacyMkdir);
  }
  const { staleMs } =
    legacyMkdir === true
      ? {}
      : knownOptions<{ staleMs?: unknown }>('legacyMkdir', legacyMkdir, ['staleMs']);
  return new Bridge(path, milliseconds('legacyMkdir.staleMs', staleMs), PidDirectory);
}

export function toDeadline(name: string, how: WaitOptions, sync: boolean, wait?: number): Deadline {
  const timeout = milliseconds('timeout', how.timeout, wait);
  if (sync && how.signal && timeout === Infinity) {
    throw new TypeError(
      "a sync call can't hear its signal while it blocks, so signal needs a finite timeout there. Add one, or use the async call",
    );
  }
  return new Deadline(name, sync, timeout, how.signal);
}

/** `timeout` is the default. */
export function toRequest(
  path: unknown,
  timeoutOrOptions: unknown,
  sync: boolean,
  timeout?: number,
): Request {
  const given = pathText('path', path);
  const options = waitOptions<LockOptions>(timeoutOrOptions, LOCK_OPTIONS);
  const { shared = false, label, onWait } = options;
  if (typeof shared !== 'boolean') throw wrong('shared', 'a boolean', shared);
  if (label !== undefined) checkLabel(label);
  if (onWait !== undefined) checkFunction('onWait', onWait);
  const file = absolute(given);
  const bridge = toBridge(file, options.legacyMkdir);
  if (bridge && shared) throw wrong('shared', 'false with legacyMkdir', shared);
  const stopFile =
    options.stopFile === undefined ? undefined : absolute(pathText('stopFile', options.stopFile));
  return {
    spec: { file: bridge?.sideFile ?? file, shared, label, stopFile, onWait, bridge },
    deadline: toDeadline(given, options, sync, timeout),
  };
}

export function toInspectRequest(path: unknown, sync: boolean, options: unknown = {}): Request {
  return toRequest(path, knownOptions('options', options, ['legacyMkdir']), sync, 0);
}
