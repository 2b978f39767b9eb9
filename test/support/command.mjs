// Running the kernlock command.
import { existsSync, readFileSync } from 'node:fs';
import { command } from './paths.mjs';
import { finished, nextPid, started } from './processes.mjs';

export const KERNLOCK = [process.execPath, command];

/** A job that says its pid, then runs until it is sent a line or its input closes. */
export const PATIENT_JOB = ['sh', '-c', 'echo $$; read line; exit 0'];
export const cli = (args, options) => finished([...KERNLOCK, ...args], options);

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

export const logLines = (path) =>
  existsSync(path)
    ? readFileSync(path, 'utf8')
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line))
    : [];
