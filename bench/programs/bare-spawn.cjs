// The least that a wrapper written for Node can do.
require('node:child_process')
  .spawn('true', { stdio: 'inherit' })
  .on('exit', (code) => process.exit(code));
