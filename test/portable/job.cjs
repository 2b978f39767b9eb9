// Usage: job.cjs PATH [stay]. Leaves a detached child that holds PATH, so that a test can see it end.
const { spawn } = require('node:child_process');

const [path, role] = process.argv.slice(2);
if (role === 'child') {
  require('../../dist/index.js').lockSync(path);
  console.log(process.pid);
  setTimeout(() => {}, 120_000);
} else {
  const options = { detached: true, stdio: ['ignore', 'pipe', 'ignore'] };
  spawn(process.execPath, [__filename, path, 'child'], options).stdout.once('data', (pid) => {
    process.stdout.write(pid, () => role === 'stay' || process.exit(0));
  });
}
