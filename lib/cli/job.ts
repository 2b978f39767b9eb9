import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { codeOf, isWindows, quote } from '../system';

export interface Ending {
  /** The job's exit code, or 128 + its signal. */
  exitCode: number;
  signal?: NodeJS.Signals;
  /** Why it never started. */
  failure?: { code: string; message: string };
}

export interface Job {
  /** Undefined if it could not start. */
  pid: number | undefined;
  ended: Promise<Ending>;
  /** Does nothing once the job has ended. */
  kill(signal: NodeJS.Signals): void;
}

export interface JobOptions {
  /** Passed on under their own numbers. */
  descriptors: number[];
  env?: NodeJS.ProcessEnv;
  detached?: boolean;
}

export function startFailure(code: string, program: string): Required<Ending>['failure'] {
  const why = code === 'ENOENT' ? 'not found' : code === 'EACCES' ? 'permission denied' : code;
  const hint = isWindows ? '. A batch file, such as npm, needs "cmd /c" before it' : '';
  return { code, message: `can't execute ${quote(program)}: ${why}${hint}` };
}

/** Starts a command with this process's streams and terminal. No shell sees it. */
export function startJob([program = '', ...args]: string[], options: JobOptions): Job {
  const { descriptors, ...rest } = options;
  const stdio = Array.from({ length: Math.max(2, ...descriptors) + 1 }, (_, fd) =>
    fd <= 2 || descriptors.includes(fd) ? fd : ('ignore' as const),
  );
  const failed = (error: unknown): Ending => {
    const code = codeOf(error) ?? 'EIO';
    return { exitCode: code === 'ENOENT' ? 127 : 126, failure: startFailure(code, program) };
  };
  try {
    const child = spawn(program, args, { ...rest, stdio });
    const ended = new Promise<Ending>((resolve) => {
      child.on('error', (error) => child.pid === undefined && resolve(failed(error)));
      child.on('exit', (code, signal) =>
        resolve(
          signal ? { exitCode: 128 + constants.signals[signal], signal } : { exitCode: code ?? 1 },
        ),
      );
    });
    return { pid: child.pid, ended, kill: (signal): void => void child.kill(signal) };
  } catch (error) {
    return { pid: undefined, ended: Promise.resolve(failed(error)), kill: (): void => {} };
  }
}
