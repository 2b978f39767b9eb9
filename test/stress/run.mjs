// node test/stress/run.mjs [--short] [--grants N] [--kills N] [--seed N] [plain|mixed|control...]
// Looks for two holders at once. journal.mjs says how, and why what it finds is real.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { root } from '../support/paths.mjs';
import { runRound } from './round.mjs';
import { buildVariant } from './variant.mjs';

const number = { type: 'string' };
const { values: flags, positionals } = parseArgs({
  options: { short: { type: 'boolean' }, grants: number, kills: number, seed: number },
  allowPositionals: true,
});

function refuse(message) {
  console.error(`stress: ${message}`);
  process.exit(64);
}

function wholeNumber(name, short, full) {
  const text = flags[name] ?? String(flags.short ? short : full);
  if (!/^\d+$/.test(text)) refuse(`--${name} takes a whole number, not "${text}"`);
  return Number(text);
}

const grants = wholeNumber('grants', 60_000, 1_000_000);
const kills = wholeNumber('kills', 80, 1000);
const seed = wholeNumber('seed', 1, randomInt(2 ** 31));

const plain = {
  roles: ['tasks', 'tasks', 'sync', 'sync', 'host'],
  abusesFile: true,
  longHolds: 0.005,
  rests: 0.02,
  grants,
  kills,
};
const oldCode = ['oldProperLockfile', 'oldMkdir'];
const withoutGuard = {
  file: 'native/lock/guard.cc',
  from: 'bool Guard::claim(Mode mode) {',
  to: 'bool Guard::claim(Mode mode) { return true;',
};

const rounds = {
  plain: () => plain,
  mixed: () => ({
    roles: ['bridge', 'bridgeSync', 'dropIn', 'dropIn', 'sideFile', ...oldCode],
    spared: oldCode,
    longHolds: 0.1,
    rests: 0.6,
    grants: Math.ceil(grants / 30),
    kills: Math.ceil(kills / 4),
  }),
  // The plain round, on a build that must fail it.
  control: async () => ({
    ...plain,
    product: await buildVariant('without-guard', { patch: withoutGuard }),
    mustOverlap: true,
    grants: 10_000,
    kills: 10,
  }),
};

function faultOf({ roles, mustOverlap }, { failure, overlaps, byRole }) {
  if (failure) return failure;
  if (mustOverlap) return overlaps.length === 0 && 'the checker missed the lack of the name guard';
  if (overlaps.length > 0) return `two holders at once, first ${JSON.stringify(overlaps[0])}`;
  const starved = roles.find((role) => role !== 'host' && !byRole[role]);
  return starved && `no ${starved} contender ever got the lock`;
}

const names = positionals.length > 0 ? positionals : Object.keys(rounds);
const unknown = names.find((name) => !Object.hasOwn(rounds, name));
if (unknown) refuse(`no round "${unknown}". Choose from ${Object.keys(rounds).join(', ')}`);

const count = (amount) => amount.toLocaleString('en-US');
console.log(`seed ${seed}`);
for (const name of names) {
  const startedAt = performance.now();
  const round = { product: root, seed, ...(await rounds[name]()) };
  const found = await runRound(round);
  const byRole = Object.entries(found.byRole).map(([role, held]) => `${role} ${count(held)}`);
  console.log(`${name}: ${count(found.overlaps.length)} overlaps${round.mustOverlap ? ' (without the name guard there must be some)' : ''} in ${count(found.grants)} grants (${Math.round((performance.now() - startedAt) / 1000)} s)
  ${count(found.kills)} kills, ${count(found.pauses)} pauses, ${count(found.fileAbuses)} deletions and renames, ${count(found.refusals)} timeouts and aborts
  ${count(found.handoffs)} grants went to another thread than the last; ${count(found.diedHolding)} holds ended by death
  ${byRole.toSorted().join(', ')}`);
  const fault = faultOf(round, found);
  if (fault) {
    console.error(`FAILED: ${fault}\nThe journals are in ${found.folder}`);
    process.exitCode = 1;
  } else {
    found.remove();
  }
}
