// Prints the microseconds that a new process takes to load a subject and take and release a lock.
const subjects = require('./subjects.cjs');

const [name, path] = process.argv.slice(2);
const start = process.hrtime.bigint();
subjects[name]()
  .withLock(path, () => {})
  .then(() => {
    const elapsed = process.hrtime.bigint() - start;
    console.log(Number(elapsed) / 1000);
  });
