// kernlock loads its parts when they are first used, and a second user may be unable to read the
// clone. So a process that becomes one loads them all first.
const { join } = require('node:path');

function loadAll() {
  const { inspectSync } = require('../../dist/index.js');
  inspectSync(join(__dirname, 'none'), { legacyMkdir: true });
  require('../../dist/proper-lockfile.js');
  require('signal-exit');
}

for (const name of ['setuid', 'seteuid']) {
  const become = process[name];
  if (become) process[name] = (user) => (loadAll(), become(user));
}
