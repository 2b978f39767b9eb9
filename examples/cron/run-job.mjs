// The crontab beside this file, with the library in place of the command. Each job's line becomes:
//
//   4 * * * * /opt/node/bin/node "/home/you/Мои боты/run-job.mjs" orders
//
// The job runs in this process, so the time limit can't end one that blocks the event loop, nor a
// browser that it leaves. `kernlock run` can.
import { appendFileSync, mkdirSync } from 'node:fs';
import { tryLock } from 'kernlock';

const MAX_RUNTIME_MS = 20 * 60_000;

const label = process.argv[2];
// cron starts in the home folder, so the jobs are found from this file.
const beside = (name) => new URL(name, import.meta.url);
// Outside the folder that a deploy replaces.
const STATE = '/home/you/.local/state/bots';
mkdirSync(STATE, { recursive: true });

function finish(status, exitCode) {
  const line = JSON.stringify({ ts: new Date().toISOString(), status, label });
  appendFileSync(`${STATE}/runs.jsonl`, `${line}\n`);
  process.exit(exitCode);
}

const held = await tryLock(`${STATE}/profile.lock`, { label, stopFile: `${STATE}/STOP` }).catch(
  (error) => {
    if (error.code === 'ESTOPPED') finish('skipped_stopped', 0);
    throw error;
  },
);
if (!held) finish('skipped_locked', 0);
if (held.abandoned) console.error(`${held.abandoned.label} died while it had the profile`);

setTimeout(() => finish('timed_out', 124), MAX_RUNTIME_MS);
let hasFailed = false;
try {
  // A job awaits its work at the top level, so the import ends when the work does.
  await import(beside(`jobs/${label}.mjs`));
} catch (error) {
  console.error(error);
  hasFailed = true;
}
await held.release();
finish(hasFailed ? 'failed' : 'ok', hasFailed ? 1 : 0);
