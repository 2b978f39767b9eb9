import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const command = join(root, 'dist/cli.js');

/** Values for a test's `skip` option: false, or the reason. */
export const unlessLinux = process.platform !== 'linux' && 'needs Linux';
export const unlessPosix = process.platform === 'win32' && 'needs POSIX signals and files';
export const unlessInstalled = (program) =>
  spawnSync(program, ['--version']).error !== undefined && `needs ${program} on the PATH`;

const cleanUps = new WeakMap();

/** Runs after the test, last first, so that processes end before their folder goes. */
export function afterTest(t, cleanUp) {
  if (!cleanUps.has(t)) {
    cleanUps.set(t, []);
    t.after(async () => {
      for (const step of cleanUps.get(t).toReversed()) await step();
    });
  }
  cleanUps.get(t).push(cleanUp);
}

/** A new folder that is removed after the test. */
export function scratch(t) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'kernlock-')));
  afterTest(t, () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/**
 * Starts a program that is killed after the test. `line()` gives its next line of output, `say()`
 * sends it one, and `ended` gives `{ code, signal }` once it has exited.
 */
export function start(t, program, args, options = {}) {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'], ...options });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ended = once(child, 'exit').then(([code, signal]) => ({ code, signal }));
  child.stdin.on('error', () => {});
  const kill = (signal = 'SIGKILL') => {
    child.kill(signal);
    return ended;
  };
  afterTest(t, async () => {
    await kill();
    child.stdin.destroy();
    child.stdout.destroy();
  });
  return {
    child,
    pid: child.pid,
    ended,
    kill,
    line: async () => (await lines.next()).value,
    say: (text = '') => child.stdin.write(`${text}\n`),
  };
}

/**
 * Runs a function in a new process, as `body(kernlock, { say, heard, require }, ...args)`. It is
 * sent as text, so it can't see the variables around it. `heard()` gives the next line sent to it.
 */
export function actor(t, body, args = [], options = {}) {
  const script = join(root, 'test/support/actor.cjs');
  const { execArgv = [], ...rest } = options;
  const words = [...execArgv, script, body.toString(), JSON.stringify(args)];
  return start(t, process.execPath, words, rest);
}

/** Another process that has the lock when this resolves, and keeps it until `release()`. */
export async function holder(t, path, options = {}) {
  const other = actor(
    t,
    async ({ lock }, { say, heard }, path, options) => {
      const held = await lock(path, options);
      say('held');
      await heard();
      await held.release();
      say('released');
    },
    [path, options],
  );
  const expect = async (wanted) => {
    const line = await other.line();
    if (line !== wanted) throw new Error(`the holder said ${line}, not ${wanted}`);
  };
  await expect('held');
  const release = () => {
    other.say();
    return expect('released');
  };
  return { ...other, release };
}
