// Other programs, which never outlive their test.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { afterTest } from './clean-up.mjs';
import { hasProc } from './kernel.mjs';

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

/** As `start`, and `errorLine()` gives the next line of standard error. */
export function started(t, [program, ...args], options) {
  const running = start(t, program, args, { stdio: 'pipe', ...options });
  const lines = createInterface({ input: running.child.stderr })[Symbol.asyncIterator]();
  afterTest(t, () => running.child.stderr.destroy());
  return { ...running, errorLine: async () => (await lines.next()).value };
}

/** Runs a program to its end. */
export async function finished([program, ...args], { input, ...options } = {}) {
  const child = spawn(program, args, { timeout: 60_000, killSignal: 'SIGKILL', ...options });
  child.stdin.on('error', () => {}).end(input);
  const [stdout, stderr, [code, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'exit'),
  ]);
  return { code, signal, stdout, stderr, pid: child.pid };
}

/** Reads the pid that a process says next. That process is killed after the test. */
export async function nextPid(t, running) {
  const line = await running.line();
  const pid = Number(line);
  if (!(pid > 1)) throw new Error(`expected a pid, got ${line}: ${await running.errorLine()}`);
  afterTest(t, () => isRunning(pid) && process.kill(pid, 'SIGKILL'));
  return pid;
}

/** The letter that ps shows for a process, or '' if there is none. */
export function stateOf(pid) {
  if (!hasProc) {
    const { stdout } = spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' });
    return String(stdout).trim().charAt(0);
  }
  try {
    return /^.*\) (.)/s.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'))[1];
  } catch {
    return '';
  }
}

/** False for a zombie too, which a container's first process may never reap. */
export const isRunning = (pid) => !['', 'Z', 'X'].includes(stateOf(pid));

/** Runs the words that follow in a new session, as setsid(1) does, which macOS lacks. */
export const SETSID = ['perl', '-MPOSIX', '-e', 'setsid; exec @ARGV'];

export const deadPid = () => spawnSync(process.execPath, ['--version']).pid;
