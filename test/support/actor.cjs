// The far side of actor() in actors.mjs.
const { writeSync } = require('node:fs');
const { createInterface } = require('node:readline');
const { runInThisContext } = require('node:vm');
require('./second-user.cjs');

const say = (text) => void writeSync(1, `${text}\n`);

// Standard input keeps the process alive only while a line is awaited.
let lines;
async function heard() {
  lines ??= createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  process.stdin.ref?.();
  const { value } = await lines.next();
  process.stdin.unref?.();
  return value;
}

const [body, args] = process.argv.slice(2);
runInThisContext(`(${body})`)(
  require('../../dist/index.js'),
  { say, heard, require },
  ...JSON.parse(args),
);
