// first-lock.cjs for `import`. It is copied to a folder whose node_modules has the subject.
const [name, path] = process.argv.slice(2);
const start = process.hrtime.bigint();
const { withLock, lock } = await import(name);
if (withLock) await withLock(path, () => {});
else await (await lock(path, { realpath: false }))();
const elapsed = process.hrtime.bigint() - start;
console.log(Number(elapsed) / 1000);
