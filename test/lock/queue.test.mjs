// The in-process queue, driven through the public calls, against a model that is plainly right.
import assert from 'node:assert/strict';
import { closeSync, mkdtempSync, openSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { flockSync, lock } from 'kernlock';
import { scratch } from '../support/files.mjs';

const seed = Number(process.env.SEED ?? 1);
const numRuns = Number(process.env.RUNS ?? 100);

/** A list in order of asking. The first waiter enters when it can share with every holder. */
class Model {
  tasks = [];
  /** A holder that only the kernel knows about. */
  outsider = undefined;

  inState(state) {
    return this.tasks.filter((task) => task.state === state);
  }

  admits({ shared }) {
    const holders = [...this.inState('held'), ...(this.outsider ? [this.outsider] : [])];
    return holders.every((other) => shared && other.shared);
  }

  ask(wish) {
    const task = { ...wish, state: 'waiting' };
    this.tasks.push(task);
    this.advance();
    if (task.state === 'waiting' && wish.timeout === 0) task.state = 'ELOCKED';
  }

  advance() {
    for (const task of this.inState('waiting')) {
      if (!this.admits(task)) return;
      task.state = 'held';
    }
  }

  /** Ends one of the tasks that are in a state, if any is, and gives its index. */
  end(from, to, choice) {
    const candidates = this.inState(from);
    const task = candidates[choice % candidates.length];
    if (task) task.state = to;
    this.advance();
    return this.tasks.indexOf(task);
  }
}

/** Does each step to the model and to a real lock. */
class Pair {
  model = new Model();
  tasks = [];

  constructor(path) {
    this.path = path;
    this.outside = openSync(path, 'a');
  }

  ask(wishes) {
    for (const { isLate, ...wish } of wishes) {
      // A call that comes late in a busy turn of the event loop is put off until the next.
      if (isLate) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2.1);
      this.model.ask(wish);
      const task = { state: 'asking', controller: new AbortController() };
      const onWait = () => void (task.state = 'waiting');
      lock(this.path, { ...wish, signal: task.controller.signal, onWait }).then(
        (held) => Object.assign(task, { state: 'held', held }),
        (error) => (task.state = error.code ?? error),
      );
      this.tasks.push(task);
    }
  }

  async release(choice) {
    const task = this.tasks[this.model.end('held', 'released', choice)];
    if (!task) return;
    await task.held.release();
    task.state = 'released';
  }

  abort(choice) {
    this.tasks[this.model.end('waiting', 'aborted', choice)]?.controller.abort('aborted');
  }

  /** The outsider leaves, or tries to enter: the kernel must agree with the model on that. */
  toggleOutsider(shared) {
    const { model } = this;
    const enter = () => flockSync(this.outside, shared ? 'shared' : 'exclusive', { timeout: 0 });
    if (model.outsider) {
      flockSync(this.outside, 'unlock');
      model.outsider = undefined;
      model.advance();
    } else if (model.admits({ shared })) {
      enter();
      model.outsider = { shared };
    } else {
      assert.throws(enter, { code: 'ELOCKED' });
    }
  }

  async assertAgreement() {
    const states = ({ tasks }) => tasks.map(({ state }) => state);
    const mayYetAgree = ({ state }, index) =>
      ['asking', 'waiting'].includes(state) && state !== this.model.tasks[index].state;
    const limit = performance.now() + 5000;
    do await turn();
    while (this.tasks.some(mayYetAgree) && performance.now() < limit);
    assert.deepEqual(states(this), states(this.model));
  }

  async run(steps) {
    try {
      for (const [name, argument] of steps) {
        await this[name](argument);
        await this.assertAgreement();
      }
      if (this.model.outsider) this.toggleOutsider();
      for (await this.assertAgreement(); this.model.inState('held').length > 0;) {
        await this.release(0);
        await this.assertAgreement();
      }
      this.toggleOutsider(false);
    } finally {
      for (const { controller } of this.tasks) controller.abort('over');
      closeSync(this.outside);
    }
  }
}

const step = (name, argument) => fc.tuple(fc.constant(name), argument);
const wish = fc.record({
  shared: fc.boolean(),
  timeout: fc.constantFrom(Infinity, 3_600_000, 0),
  isLate: fc.integer({ min: 0, max: 9 }).map((draw) => draw === 5),
});
const ownSteps = [
  step('ask', fc.array(wish, { minLength: 1, maxLength: 4 })),
  step('release', fc.nat(7)),
  step('abort', fc.nat(7)),
];

for (const [name, steps] of [
  ['readers, writers, tries and aborts', ownSteps],
  ['the same beside a holder from outside', [...ownSteps, step('toggleOutsider', fc.boolean())]],
]) {
  test(`the queue does what the model does: ${name}`, async (t) => {
    const folder = scratch(t);
    let runs = 0;
    const script = fc.array(fc.oneof(...steps), { maxLength: 40, size: 'max' });
    // A new folder's first lock goes off-thread, and a known one's does not.
    const property = fc.asyncProperty(script, fc.boolean(), (script, isNewFolder) =>
      new Pair(`${isNewFolder ? mkdtempSync(`${folder}/in`) : folder}/${runs++}`).run(script),
    );
    await fc.assert(property, {
      seed,
      numRuns,
      includeErrorInReport: true,
      interruptAfterTimeLimit: 60_000,
    });
  });
}
