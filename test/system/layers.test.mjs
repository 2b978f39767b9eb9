// The shape that docs/architecture.md describes.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { test } from 'node:test';
import { root } from '../support/paths.mjs';

const LAYERS = ['system', 'holders', 'lock', 'legacy', 'api', 'index.ts', 'cli'];
const read = (file) => readFileSync(join(root, file), 'utf8');
const sources = readdirSync(join(root, 'lib'), { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => file.replaceAll('\\', '/'));
const importsOf = (file) =>
  Array.from(read(`lib/${file}`).matchAll(/from '(\.[^']*)'/g), ([, path]) =>
    posix.join(dirname(file), path),
  );
const layerOf = (file) => LAYERS.indexOf(file.split('/')[0]);

test('each layer imports only from those below it', () => {
  for (const file of sources) {
    assert.notEqual(layerOf(file), -1, `${file} is in no layer`);
    for (const path of importsOf(file)) {
      assert.ok(layerOf(path) <= layerOf(file), `${file} imports ${path}`);
    }
  }
});

test('only lib/system reaches the addon', () => {
  const users = sources.filter((file) => importsOf(file).includes('system/addon'));
  assert.deepEqual(new Set(users.map(dirname)), new Set(['system']));
});

test('C++ and TypeScript agree on every code', () => {
  const codes = (file, pattern) =>
    Array.from(read(file).matchAll(pattern), ([, name, value]) => `${name} = ${value}`);
  const native = codes('native/codes.h', /\bk(\w+) = (-?\d+)/g);
  assert.ok(native.includes('Busy = 1'));
  assert.deepEqual(codes('lib/system/codes.ts', /^ +(\w+) = (-?\d+)/gm), native);
});
