// The drop-in and proper-lockfile itself, side by side.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { describe } from 'node:test';
import { actor } from './actors.mjs';
import { DROP_IN, ORIGINAL } from './paths.mjs';

/** Another process that has `file` through `library`. A line makes it release and say the result. */
export async function client(t, library, file, options = {}) {
  const other = actor(
    t,
    async (_, { say, heard, require }, library, file, options) => {
      const onCompromised = (error) => say(error.code);
      const release = await require(library).lock(file, { ...options, onCompromised });
      say('held');
      await heard();
      say(
        await release().then(
          () => 'released',
          (error) => error.code,
        ),
      );
    },
    [library, file, options],
  );
  assert.equal(await other.line(), 'held');
  const release = () => {
    other.say();
    return other.line();
  };
  return { ...other, release };
}

/** Declares the same tests for both. `library` is the name by which an actor can require one. */
export function againstBoth(scenarios) {
  const require = createRequire(import.meta.url);
  describe('the same scenarios', { concurrency: true }, () => {
    for (const [name, library] of [
      ['kernlock/proper-lockfile', DROP_IN],
      [ORIGINAL, ORIGINAL],
    ]) {
      describe(name, { concurrency: 4 }, () =>
        scenarios({ name, library, lockfile: require(name) }),
      );
    }
  });
}
