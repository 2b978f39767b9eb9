// The program that each bundler gets. It uses both entry points, and neither for --help.
import { lockSync } from 'kernlock/proper-lockfile';
import './main-job.mjs';

if (process.argv.includes('--help')) console.log('usage');
else lockSync(`${process.pid}`, { realpath: false })();
