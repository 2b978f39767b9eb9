// Runs test/*.test.mjs under Bun's or Deno's own test runner, one file at a time.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

const TIME_LIMIT_MS = 5 * 60_000;
/** These test the repository, or programs that are written for Node. */
const NODE_ONLY = /^(examples|manual|migrating|prebuilds)\./;

// `gaps` are the tests that a runtime can't pass. docs/platforms.md lists what each means to a user.
const runners = {
  bun: {
    args: ['test', '--timeout', '60000'],
    failure: /^\(fail\) (.+?)(?: \[[\d.]+ms\])?$/gm,
    summary: /^ *(\d+) pass$/m,
    gaps: [/stopImmediatePropagation/, /under fake timers/],
  },
  deno: {
    args: ['test', '-A', '--no-check', '--no-lock'],
    failure: /^ *(.+) \.\.\. FAILED \((?!due to)/gm,
    summary: /^(?:ok|FAILED) \| (\d+) passed/m,
    gaps: [/stopImmediatePropagation/, /under fake timers/, /nested call in a Worker/],
  },
};

/** Whether every file ran to its end, with no failure but the known gaps. */
export function runUnderOwnRunner(name, { words: [program], env }, cwd) {
  const { args, failure, summary, gaps } = runners[name];
  const runFile = (file) => {
    const { status, stdout, stderr } = spawnSync(program, [...args, `./test/${file}`], {
      cwd,
      env: { ...process.env, ...env, NO_COLOR: '1' },
      encoding: 'utf8',
      timeout: TIME_LIMIT_MS,
    });
    const output = stdout + stderr;
    const failed = [...new Set(Array.from(output.matchAll(failure), ([, test]) => test))];
    const count = summary.exec(output)?.[1];
    const isKnown = (test) => gaps.some((gap) => gap.test(test));
    const passed =
      count !== undefined && (status === 0 || (failed.length > 0 && failed.every(isKnown)));
    if (!passed) console.log(output);
    console.log(`${passed ? 'ok  ' : 'FAIL'} ${file}: ${count ?? 0} passed`);
    for (const test of failed)
      console.log(`     ${isKnown(test) ? 'known gap' : 'failed'}: ${test}`);
    return passed;
  };
  return readdirSync(join(cwd, 'test'))
    .filter((file) => file.endsWith('.test.mjs') && !NODE_ONLY.test(file))
    .map(runFile)
    .every(Boolean);
}
