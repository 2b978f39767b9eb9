// The examples' own lines, run as cron and launchd run them: no environment, no terminal.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { inspect, lock } from 'kernlock';
import { logLines, wrapping } from '../support/command.mjs';
import { recordsOf } from '../support/files.mjs';
import { isFree } from '../support/locks.mjs';
import { root } from '../support/paths.mjs';
import { finished, isRunning, started } from '../support/processes.mjs';
import { project, shellIn } from '../support/project.mjs';
import { unlessPosix } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

const JOB = `
  import { once } from 'node:events';
  console.log(process.pid);
  const [order] = await Promise.race([once(process.stdin, 'data'), once(process.stdin, 'end')]);
  process.stdin.destroy();
  if (String(order) === 'crash') throw new Error('the job crashed');`;

const stateOf = (folder) => join(dirname(folder), 'state');

/** An example with its paths edited, as its reader would. */
const edited = (name, folder) =>
  readFileSync(join(root, 'examples', name), 'utf8')
    .replaceAll('/opt/node/bin', dirname(process.execPath))
    .replaceAll(/\/(home|Users)\/you\/Мо[ий] (боты|блог)/g, folder)
    .replaceAll(
      /\/(home|Users)\/you\/(\.local\/state\/bots|Library\/(Logs|Application Support\/publisher))/g,
      stateOf(folder),
    );

const cronLine = (variables, line) => ['env', '-i', ...variables, '/bin/sh', '-c', line];
const SCHEDULE = /^(?:[\d*][\d*/,]* +){5}(.*)$/gm;

const variablesOf = (crontab) =>
  [...crontab.matchAll(/^(\w+)=("?)(.*)\2$/gm)].map(([, name, , value]) => `${name}=${value}`);

function cronJobs(folder) {
  const crontab = edited('cron/crontab', folder);
  const variables = variablesOf(crontab);
  return [...crontab.matchAll(SCHEDULE)].map(([, line]) => {
    assert.doesNotMatch(line, /%/, 'cron turns % into a new line');
    return { label: /--label (\w+)/.exec(line)[1], words: cronLine(variables, line) };
  });
}

function scriptJobs(folder) {
  const script = edited('cron/run-job.mjs', folder);
  writeFileSync(join(folder, 'run-job.mjs'), script);
  const [[, line]] = script.replaceAll(/^\/\/ +/gm, '').matchAll(SCHEDULE);
  return cronJobs(folder).map(({ label }) => ({
    label,
    words: cronLine([], line.replace(/orders$/, label)),
  }));
}

const elsewhere = { cwd: '/' };

for (const [name, jobsIn] of [
  ['the crontab', cronJobs],
  ['the tryLock script', scriptJobs],
]) {
  describe(name, { skip: unlessPosix, concurrency: true }, () => {
    function setUp(t) {
      const folder = project(t);
      const jobs = jobsIn(folder);
      mkdirSync(join(folder, 'jobs'));
      for (const { label } of jobs) writeFileSync(join(folder, `jobs/${label}.mjs`), JOB);
      const log = () =>
        logLines(join(stateOf(folder), 'runs.jsonl')).map((line) => `${line.label} ${line.status}`);
      return { folder, jobs, log };
    }

    test('while one job runs, the other twelve log a skip and exit 0 in silence', async (t) => {
      const {
        folder,
        jobs: [first, ...others],
        log,
      } = setUp(t);
      assert.equal(others.length, 12);
      const running = await wrapping(t, first.words, elsewhere);
      const results = await Promise.all(others.map(({ words }) => finished(words, elsewhere)));
      for (const { code, stdout, stderr } of results)
        assert.deepEqual([code, stdout, stderr], [0, '', '']);
      assert.deepEqual(log().sort(), others.map(({ label }) => `${label} skipped_locked`).sort());
      assert.equal(
        (await inspect(join(stateOf(folder), 'profile.lock'))).holders[0].label,
        first.label,
      );
      assert.equal((await running.finish()).code, 0);
      assert.equal(log().at(-1), `${first.label} ok`);
    });

    test('a crash fails one run and not the next, and STOP stops them', async (t) => {
      const { folder, jobs, log } = setUp(t);
      assert.equal((await finished(jobs[0].words, { ...elsewhere, input: 'crash' })).code, 1);
      assert.equal((await finished(jobs[1].words, elsewhere)).code, 0);
      writeFileSync(join(stateOf(folder), 'STOP'), '');
      const { code, stdout, stderr } = await finished(jobs[2].words, elsewhere);
      assert.deepEqual([code, stdout, stderr], [0, '', '']);
      assert.deepEqual(log(), ['inbox failed', 'replies ok', 'orders skipped_stopped']);
    });
  });
}

test("the crontab's watch speaks only of an overdue job", { skip: unlessPosix }, async (t) => {
  const folder = project(t);
  const crontab = edited('cron/crontab', folder);
  const [, line] = /^@hourly +(.*)/m.exec(crontab);
  const watch = (limit) =>
    finished(cronLine(variablesOf(crontab), line.replace('30m', limit)), elsewhere);
  const held = await lock(join(stateOf(folder), 'profile.lock'), {
    label: 'inbox',
    createFolder: true,
  });
  const [quiet, loud] = [await watch('30m'), await watch('1ms')];
  await held.release();
  assert.deepEqual([quiet.code, quiet.stdout, loud.code], [0, '', 1]);
  assert.match(loud.stdout, /inbox/);
});

describe('the launchd publisher', { skip: unlessPosix, concurrency: true }, () => {
  function setUp(t) {
    const folder = project(t);
    writeFileSync(join(folder, 'publish.mjs'), JOB);
    const plist = edited('launchd/com.example.publisher.plist', folder);
    assert.equal(plist.match(/<key>Hour</g).length, 10);
    assert.doesNotMatch(/<!--(.*?)-->/s.exec(plist)[1], /--/, 'XML forbids it in a comment');
    const [, array] = /ProgramArguments<\/key>\s*<array>(.*?)<\/array>/s.exec(plist);
    const program = [...array.matchAll(/<string>(.*)<\/string>/g)].map(([, word]) => word);
    const [, cwd] = /WorkingDirectory<\/key>\s*<string>(.*)</.exec(plist);
    return {
      cwd,
      words: ['env', '-i', 'PATH=/nowhere', ...program],
      path: join(stateOf(folder), 'publish.lock'),
    };
  }

  test('busy is 75, and a failure is not', async (t) => {
    const { cwd, words, path } = setUp(t);
    const held = await lock(path, { createFolder: true });
    assert.equal((await finished(words, { cwd })).code, 75);
    await held.release();
    assert.equal((await finished(words, { cwd, input: 'crash' })).code, 1);
  });

  test('after every process dies, the next run enters and logs who had the lock', async (t) => {
    const { cwd, words, path } = setUp(t);
    const first = await wrapping(t, words, { cwd, detached: true });
    process.kill(-first.pid, 'SIGKILL');
    await until(async () => !isRunning(first.job) && (await isFree(path)));
    assert.equal((await finished(words, { cwd })).code, 0);
    const [{ status, abandoned }] = logLines(join(stateOf(cwd), 'publisher.jsonl'));
    assert.deepEqual([status, abandoned.label, abandoned.pid], ['ok', 'publisher', first.job]);
  });
});

test(
  'the daemon runs once at a time, and knows a crash from a stop',
  { skip: unlessPosix },
  async (t) => {
    const folder = project(t);
    copyFileSync(join(root, 'examples/daemon.mjs'), join(folder, 'daemon.mjs'));
    const words = ['env', '-i', process.execPath, join(folder, 'daemon.mjs')];
    const first = started(t, words, elsewhere);
    assert.equal(await first.line(), 'started');

    const second = await finished(words, elsewhere);
    assert.equal(second.code, 75);
    assert.match(second.stderr, new RegExp(`^already running as pid ${first.pid}, since 2`));

    await first.kill();
    const third = started(t, words, elsewhere);
    assert.equal(await third.line(), `recovering after pid ${first.pid}`);
    assert.equal(await third.line(), 'started');
    assert.equal((await third.kill('SIGTERM')).code, 0);
    assert.deepEqual(recordsOf(join(folder, 'daemon.lock')), []);
  },
);

describe('docs/command.md', { skip: unlessPosix, concurrency: 4 }, () => {
  const page = readFileSync(join(root, 'docs/command.md'), 'utf8');
  const steady = (text) =>
    text.replaceAll(/"ts":"[^"]+"/g, 'TIME').replaceAll(/(pid|Ms)":\d+/g, '$1');

  test('"When a job is stuck" finds a hung job, ends it and lets its waiter in', async (t) => {
    const options = shellIn(project(t));
    const run = (label, job) => [
      'sh',
      '-c',
      `exec kernlock run --label ${label} backup.lock -- ${job}`,
    ];
    const hung = await wrapping(t, run('hung', "sh -c 'echo $$; exec sleep 600'"), options);
    const waiter = started(t, run('next', 'echo ran'), options);
    await waiter.errorLine();
    const [, find, end] = /## When a job is stuck.*?```sh\n(.*?)```.*?```sh\n(.*?)```/s.exec(page);
    const script = find + end;
    const { code, stdout, stderr } = await finished(['sh', '-c', script], options);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /backup\.lock +held +hung/);
    assert.deepEqual([isRunning(hung.job), await waiter.line()], [false, 'ran']);
  });

  for (const [, script, output = ''] of page.matchAll(
    /```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?/gs,
  )) {
    test(script.split('\n')[0], async (t) => {
      const folder = project(t);
      writeFileSync(join(folder, 'backup.sh'), '#!/bin/sh\n', { mode: 0o755 });
      const { code, stdout, stderr } = await finished(['sh', '-ec', script], shellIn(folder));
      assert.deepEqual([code, steady(stdout)], [0, steady(output)], stderr);
    });
  }
});
