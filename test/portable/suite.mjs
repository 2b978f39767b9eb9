// The least of node:test that test/support needs, for runtimes that have none of their own.
const TIME_LIMIT_MS = 120_000;
const tests = [];

export function test(name, ...rest) {
  tests.push({ name, body: rest.at(-1), skip: rest.length > 1 && rest[0].skip });
}

async function runOne(body) {
  const cleanUps = [];
  let timer;
  const tooLong = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error('the test did not end')), TIME_LIMIT_MS);
  });
  const errors = [];
  const note = (error) => errors.push(error);
  await Promise.race([body({ after: (step) => cleanUps.push(step) }), tooLong]).catch(note);
  clearTimeout(timer);
  for (const step of cleanUps) await step().catch(note);
  // A failed test may still hold what its clean-up then trips on.
  if (errors.length > 0) throw errors[0];
}

/** Runs the tests whose names match, one at a time, and tells whether all of them passed. */
export async function runTests(pattern) {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const { name, body, skip } of tests.filter(({ name }) => pattern.test(name))) {
    const startedAt = Date.now();
    try {
      if (!skip) await runOne(body);
      console.log(skip ? `skip ${name}: ${skip}` : `ok   ${name} (${Date.now() - startedAt} ms)`);
      counts[skip ? 'skipped' : 'passed']++;
    } catch (error) {
      console.log(`FAIL ${name}\n${error?.stack ?? error}`);
      counts.failed++;
    }
  }
  console.log(`${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped`);
  return counts.failed === 0 && counts.passed > 0;
}
