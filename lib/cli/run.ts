import { acquire, type Hold } from '../acquire';
import { Caller, isWindows, LockError, native, now, runAsync, runSync, type Holder } from '../core';
import { announceWrapper, describeHolders } from '../evidence';
import { toRequest, type Request } from '../options';
import { descriptorsOf, inheritedDescriptors } from './descriptors';
import { startJob, type Job } from './job';
import { appendLog, type Outcome } from './log';
import { ExitCode, warn } from './output';
import { parseRun, type RunOptions } from './run-options';
import { dieOf } from './runtime';
import { SignalRelay } from './signals';

type Result = Omit<Outcome, 'waitedMs'> & { exitCode: number };

const since = (start: number): number => Math.round(now() - start);

async function take(options: RunOptions): Promise<[Request, Hold]> {
  let stopShowing: (() => void) | undefined;
  const onWait = (holders: Holder[]): void => {
    stopShowing = (require('./waiting') as typeof import('./waiting')).showWait(
      options.file,
      holders,
    );
  };
  try {
    const request = toRequest(
      options.file,
      options.quiet ? options.lock : { ...options.lock, onWait },
      Infinity,
    );
    return [request, (await runAsync(acquire(request, false, false)))!];
  } finally {
    stopShowing?.();
  }
}

function refuse(options: RunOptions, error: unknown, waitedMs: number): number {
  if (!(error instanceof LockError)) throw error;
  const { code, holders } = error;
  if (code !== 'ELOCKED' && code !== 'ESTOPPED') {
    warn(error.message);
    appendLog(options, { status: 'failed', exitCode: ExitCode.CannotCreate, waitedMs });
    return ExitCode.CannotCreate;
  }
  if (!options.quiet) warn(`skipped: ${error.message}`);
  const status = code === 'ELOCKED' ? 'skipped_locked' : 'skipped_stopped';
  appendLog(options, { status, waitedMs, holders });
  return options.skipCode;
}

/** The job is the holder from now on, whatever becomes of this process. */
async function nameJob({ record, directory }: Hold, pid: number): Promise<void> {
  try {
    if (record) await runAsync(record.name(pid));
    if (directory) await runAsync(directory.name(pid));
  } catch (error) {
    warn(`can't name the job as the holder: ${(error as NodeJS.ErrnoException).code}`);
  }
}

async function outlasts(job: Job, milliseconds: number): Promise<boolean> {
  const caller = new Caller('', false, milliseconds);
  let hasEnded = false;
  void job.ended.then(() => {
    hasEnded = true;
    caller.wake();
  });
  while (!hasEnded && !caller.hasGivenUp()) await caller.sleep(caller.deadline);
  return !hasEnded;
}

async function supervise(
  options: RunOptions,
  request: Request,
  hold: Hold,
  inherited: number[],
): Promise<Result> {
  const KERNLOCK_HELD = runSync(
    announceWrapper(new Caller(options.file, true), hold.kernel, request),
  );
  const relay = new SignalRelay();
  // On Windows the job can't inherit the lock, so it must not outlive this process.
  const descendants =
    options.killsLeftovers || options.maxRuntimeMs < Infinity || isWindows
      ? new (require('./descendants') as typeof import('./descendants')).Descendants(relay)
      : undefined;

  const start = now();
  const job = startJob(options.command, {
    descriptors: [...inherited, ...descriptorsOf(hold)],
    env: { ...process.env, KERNLOCK_HELD },
    detached: descendants?.needsOwnGroup ?? false,
  });
  relay.follow(job);
  if (job.pid !== undefined) await nameJob(hold, job.pid);

  const isOverdue = await outlasts(job, options.maxRuntimeMs);
  if (isOverdue) warn('the job has reached --max-runtime; ending it');
  if (isOverdue || options.killsLeftovers) await descendants?.end(options.killAfterMs);
  const { exitCode, signal, failure } = await job.ended;
  if (failure) warn(failure.message);
  if (isWindows) native.keepDescendants(false);
  return {
    status: isOverdue ? 'timed_out' : exitCode === 0 ? 'ok' : 'failed',
    pid: job.pid,
    exitCode: isOverdue ? ExitCode.TimedOut : exitCode,
    signal,
    ranMs: since(start),
  };
}

export async function run(args: string[]): Promise<number> {
  const options = parseRun(args);
  const inherited = inheritedDescriptors();
  const start = now();
  let request: Request;
  let hold: Hold;
  try {
    [request, hold] = await take(options);
  } catch (error) {
    return refuse(options, error, since(start));
  }
  const waitedMs = since(start);
  const abandoned = hold.record?.abandoned;
  if (abandoned && !options.quiet) warn(`${describeHolders([abandoned])} died holding this lock`);
  let outcome: Result;
  try {
    outcome = await supervise(options, request, hold, inherited);
    appendLog(options, { ...outcome, waitedMs, abandoned });
  } finally {
    runSync(hold.release(true));
  }
  // A shell goes on with its script after Ctrl-C, unless the command died of it.
  if (outcome.status === 'failed' && outcome.signal === 'SIGINT') dieOf('SIGINT');
  return outcome.exitCode;
}
