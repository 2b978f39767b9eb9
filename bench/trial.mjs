// Runs the subjects of one measure side by side, and turns their samples into figures.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const program = (name) => fileURLToPath(new URL(`programs/${name}`, import.meta.url));

function quantile(samples, share) {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))];
}

/** One subject's folder and processes. */
class Entrant {
  #runners = new Set();

  constructor(subject, folder, quick) {
    Object.assign(this, { subject, folder, quick, path: join(folder, 'lock') });
    mkdirSync(folder);
    writeFileSync(this.path, '');
  }

  /** A duration or a count, cut short in a quick run. */
  scaled(amount) {
    return this.quick ? Math.ceil(amount / 10) : amount;
  }

  /** A new process with the subject loaded. `ask` has it do a task of programs/runner.cjs. */
  async runner() {
    const options = { cwd: this.folder, execArgv: ['--expose-gc'] };
    const child = fork(program('runner.cjs'), [this.subject], options);
    const ended = once(child, 'exit');
    const failure = ended.then(([code, signal]) => {
      throw new Error(`${this.subject} ended with ${signal ?? code}`);
    });
    const answer = async () => (await Promise.race([once(child, 'message'), failure]))[0].result;
    const runner = {
      ask: (task, parameters) => {
        child.send({ task, path: this.path, ...parameters });
        return answer();
      },
      kill() {
        child.kill('SIGKILL');
        return ended;
      },
    };
    this.#runners.add(runner);
    await answer();
    return runner;
  }

  runners(count) {
    return Promise.all(Array.from({ length: count }, () => this.runner()));
  }

  end() {
    return Promise.all([...this.#runners].map((runner) => runner.kill()));
  }
}

/**
 * An entry is `{ subject, start, once? }`. `start(entrant)` sets up and gives the function that runs
 * one round, which gives one sample or several. Returns each entry's figure.
 */
export async function runTrial(entries, { rounds = 5, share = 0.5, quick }) {
  const folder = mkdtempSync(join(tmpdir(), 'kernlock-bench-'));
  const lanes = entries.map((entry, index) => ({
    ...entry,
    entrant: new Entrant(entry.subject, join(folder, String(index)), quick),
    samples: [],
  }));
  try {
    await Promise.all(lanes.map(async (lane) => (lane.round = await lane.start(lane.entrant))));
    // Round 0 warms up. Each round starts with another subject.
    for (let round = quick ? 1 : 0; round <= (quick ? 1 : rounds); round++) {
      for (let place = 0; place < lanes.length; place++) {
        const lane = lanes[(round + place) % lanes.length];
        if (lane.once && round !== 1) continue;
        const samples = [await lane.round()].flat();
        if (round > 0) lane.samples.push(...samples);
      }
    }
    return lanes.map(({ samples }) => quantile(samples, share));
  } finally {
    await Promise.all(lanes.map(({ entrant }) => entrant.end()));
    rmSync(folder, { recursive: true, force: true });
  }
}
