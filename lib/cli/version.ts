import { readFileSync } from 'node:fs';

export function version(): string {
  const manifest = readFileSync(`${__dirname}/../package.json`, 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}
