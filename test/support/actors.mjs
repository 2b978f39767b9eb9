// Functions that use kernlock in another process.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { root } from './paths.mjs';
import { start } from './processes.mjs';

/**
 * Runs a function in a new process, as `body(kernlock, { say, heard, require }, ...args)`. It is
 * sent as text, so it can't see the variables around it. `heard()` gives the next line sent to it.
 * `through` is a command that starts it, such as `['nice']`.
 */
export function actor(t, body, args = [], options = {}) {
  const script = join(root, 'test/support/actor.cjs');
  const { execArgv = [], through = [], ...rest } = options;
  const [program, ...words] = [
    ...through,
    process.execPath,
    ...execArgv,
    script,
    body.toString(),
    JSON.stringify(args),
  ];
  return start(t, program, words, rest);
}

/** The text of a body that says what `body` returns, as JSON. */
export const reporting = (body) =>
  `async (...args) => args[1].say(JSON.stringify(await (${body})(...args)))`;

/** What a reporting process says, once it has ended by itself and without an error. */
export async function reportOf(other) {
  const line = await other.line();
  assert.deepEqual(await other.ended, { code: 0, signal: null });
  assert.notEqual(line, undefined, 'the process exited in silence');
  return JSON.parse(line);
}

/** Runs a body as actor() does, and gives what it returns. */
export const outcome = (t, body, args, options) =>
  reportOf(actor(t, reporting(body), args, options));

/** The same, under `ulimit -n`. */
export const outcomeWithDescriptors = (t, count, body, args) =>
  outcome(t, body, args, { through: ['sh', '-c', `ulimit -n ${count} && exec "$0" "$@"`] });
