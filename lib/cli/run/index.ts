import type { Grant, Hold } from '../../lock';
import {
  Deadline,
  isWindows,
  LockError,
  processCalls,
  now,
  quote,
  runAsync,
  runSync,
} from '../../system';
import { announceWrapper, describeHolders } from '../../holders';
import { Descendants } from './descendants';
import { descriptorsOf, inheritedDescriptors, letGo, reserveShellNumbers } from '../descriptors';
import { startJob, type Job } from '../job';
import { appendLog, isLogPipe, leadsToLog, type Outcome } from './log';
import { ExitCode, postponeWarnings, warn } from '../output';
import { parseRun, type RunOptions } from './options';
import { dieOf } from '../runtime';
import { SignalRelay } from './signals';
import { takeLock } from './take';

type Result = Omit<Outcome, 'waitedMs'> & { exitCode: number };

const since = (start: number): number => Math.round(now() - start);

function refuse(options: RunOptions, error: unknown, waitedMs: number): number {
  if (!(error instanceof LockError)) throw error;
  const { code, holders } = error;
  if (code !== 'ELOCKED' && code !== 'ESTOPPED') {
    warn(error.message);
    appendLog(options, {
      status: 'failed',
      exitCode: ExitCode.CannotCreate,
      error: code,
      waitedMs,
    });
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
  const deadline = new Deadline('', false, milliseconds);
  let hasEnded = false;
  void job.ended.then(() => {
    hasEnded = true;
    deadline.wake();
  });
  while (!hasEnded && !deadline.isOver()) await deadline.sleep();
  return !hasEnded;
}

async function supervise(
  options: RunOptions,
  { holds, slot }: Grant,
  inherited: number[],
): Promise<Result> {
  const held = holds.map(({ lock, spec: { file, shared } }) => ({ lock, file, shared }));
  const KERNLOCK_HELD = runSync(announceWrapper(new Deadline(options.files[0]!, true), held));
  const hasSlots = options.lock.slots !== undefined;
  const relay = new SignalRelay(options.ignoredSignals);
  // On Windows the job can't inherit the lock, so it must not outlive this process.
  const descendants =
    options.killsLeftovers || options.maxRuntimeMs < Infinity || isWindows
      ? new Descendants(relay, KERNLOCK_HELD)
      : undefined;

  const start = now();
  const job = startJob(options.command, {
    descriptors: [...inherited, ...holds.flatMap(descriptorsOf)],
    variables: { KERNLOCK_HELD, ...(hasSlots && { KERNLOCK_SLOT: String(slot) }) },
    ignoredSignals: relay.ignoredSignals,
    leadsGroup: descendants?.needsOwnGroup,
  });
  relay.follow(job);
  letGo([0, 1].filter((fd) => !leadsToLog(options, fd)));
  if (job.pid !== undefined) for (const hold of holds) await nameJob(hold, job.pid);

  const isOverdue = await outlasts(job, options.maxRuntimeMs);
  if (isOverdue) warn(`${quote(options.lock.label)} has reached --max-runtime, and is being ended`);
  if (isOverdue) await descendants?.end(options.killAfterMs);
  const killed =
    options.killsLeftovers && !isOverdue ? await descendants?.endLeftovers(options.killAfterMs) : 0;
  const { exitCode, signal, failure } = await job.ended;
  if (failure) warn(failure.message);
  if (isWindows) processCalls().keepDescendants(false);
  return {
    status: isOverdue ? 'timed_out' : exitCode === 0 ? 'ok' : 'failed',
    pid: job.pid,
    exitCode: isOverdue ? ExitCode.TimedOut : exitCode,
    signal,
    slot: hasSlots ? slot : undefined,
    killed: killed || undefined,
    ranMs: since(start),
  };
}

export async function run(args: string[]): Promise<number> {
  const options = parseRun(args);
  for (const signal of options.ignoredSignals) process.on(signal, () => {});
  const inherited = inheritedDescriptors();
  reserveShellNumbers();
  const start = now();
  let grant: Grant;
  try {
    grant = await takeLock(options);
  } catch (error) {
    return refuse(options, error, since(start));
  }
  const waitedMs = since(start);
  const abandoned = grant.holds.find(({ record }) => record?.abandoned)?.record?.abandoned;
  if (abandoned && !options.quiet) warn(`${describeHolders([abandoned])} died holding this lock`);
  const logsAfterRelease = isLogPipe(options);
  const resumeWarnings = postponeWarnings();
  let outcome: Result | undefined;
  try {
    outcome = await supervise(options, grant, inherited);
    if (!logsAfterRelease) appendLog(options, { ...outcome, waitedMs, abandoned });
  } finally {
    runSync(grant.release(true, outcome?.status !== 'ok'));
    resumeWarnings();
  }
  if (logsAfterRelease) appendLog(options, { ...outcome, waitedMs, abandoned });
  // A shell goes on with its script after Ctrl-C, unless the command died of it.
  if (outcome.status === 'failed' && outcome.signal === 'SIGINT') dieOf('SIGINT');
  return outcome.exitCode;
}
