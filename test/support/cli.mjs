// For tests of the command and of holder records.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { tryLock } from 'kernlock';
import { afterTest, command, root, scratch, start } from './index.mjs';

export const KERNLOCK = [process.execPath, command];
/** A job that says its pid, then runs until it is sent a line or its input closes. */
export const PATIENT_JOB = ['sh', '-c', 'echo $$; read line; exit 0'];

export const lockPath = (t) => join(scratch(t), 'job.lock');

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

export const cli = (args, options) => finished([...KERNLOCK, ...args], options);

/** As `start`, and `errorLine()` gives the next line of standard error. */
export function started(t, [program, ...args], options) {
  const running = start(t, program, args, { stdio: 'pipe', ...options });
  const lines = createInterface({ input: running.child.stderr })[Symbol.asyncIterator]();
  afterTest(t, () => running.child.stderr.destroy());
  return { ...running, errorLine: async () => (await lines.next()).value };
}

/** Reads the pid that a process says next. That process is killed after the test. */
export async function nextPid(t, running) {
  const line = await running.line();
  const pid = Number(line);
  if (!(pid > 1)) throw new Error(`expected a pid, got ${line}: ${await running.errorLine()}`);
  afterTest(t, () => isRunning(pid) && process.kill(pid, 'SIGKILL'));
  return pid;
}

/** A wrapper whose job has started and said its pid. `finish()` lets the job end. */
export async function wrapping(t, words, options) {
  const wrapper = started(t, words, options);
  const job = await nextPid(t, wrapper);
  const finish = () => {
    wrapper.say();
    return wrapper.ended;
  };
  return { ...wrapper, job, finish };
}

export const runningJob = (t, args, job = PATIENT_JOB, options = {}) =>
  wrapping(t, [...KERNLOCK, 'run', ...args, '--', ...job], options);

/** False for a zombie too, which a container's first process may never reap. */
export function isRunning(pid) {
  if (process.platform !== 'linux') {
    const state = spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout;
    return /^\s*[^Z\s]/.test(state);
  }
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** For the few changes that no event announces, such as the end of another process's child. */
export async function until(isTrue) {
  for (const deadline = Date.now() + 30_000; !(await isTrue()); await delay(5)) {
    if (Date.now() > deadline) throw new Error(`never came true: ${isTrue}`);
  }
}

export async function isFree(path, options) {
  const held = await tryLock(path, options);
  await held?.release();
  return held !== null;
}

export const logLines = (path) =>
  existsSync(path)
    ? readFileSync(path, 'utf8')
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line))
    : [];

export const recordsOf = (path) =>
  readdirSync(dirname(path)).filter((name) => name.startsWith(`${basename(path)}.kernlock-holder`));

/** A folder with an awkward name, laid out as `npm install kernlock` leaves it. */
export function project(t) {
  const folder = join(scratch(t), 'Мои боты 2');
  mkdirSync(join(folder, 'node_modules/.bin'), { recursive: true });
  symlinkSync(root, join(folder, 'node_modules/kernlock'));
  symlinkSync('../kernlock/dist/cli.js', join(folder, 'node_modules/.bin/kernlock'));
  return folder;
}

/** Options for a shell in a project, with `kernlock` on its PATH. */
export function shellIn(folder) {
  const PATH = [join(folder, 'node_modules/.bin'), dirname(process.execPath), process.env.PATH];
  return { cwd: folder, env: { PATH: PATH.join(':'), LC_ALL: 'C' } };
}
