// A daemon that runs once at a time, with no pid file to go stale: node daemon.mjs
import { lock } from 'kernlock';

const path = new URL('daemon.lock', import.meta.url);

const held = await lock(path, { label: 'daemon', timeout: 0 }).catch((error) => {
  if (error.code !== 'ELOCKED') throw error;
  const [{ pid = 'unknown', since = 'an unknown time' } = {}] = error.holders;
  console.error(`already running as pid ${pid}, since ${since}`);
  process.exit(75);
});

// A clean release removes the holder's record, so one that is left means a crash or a reboot.
if (held.abandoned) console.log(`recovering after pid ${held.abandoned.pid}`);

const work = setInterval(() => console.log('working'), 60_000);
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    clearInterval(work);
    await held.release();
  });
}
console.log('started');
