// The slower bundlers are in scripts/matrix/bundlers.test.mjs.
import assert from 'node:assert/strict';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRecipeWorks, build, newBuilder, recipe, ship } from './bundles.mjs';
import { attempt, newFolder, newProject, pack, run } from './support.mjs';

const installed = newProject();
run(installed, ['npm', 'install', pack().tarball]);

const COPY = recipe('Bundling');
const CJS = recipe('esbuild');
const ESM = recipe('esbuild, as an ES module');

function built(script) {
  const project = newBuilder(installed);
  build(project, script);
  return project;
}

test('esbuild', () => assertRecipeWorks({ installed, script: CJS, file: 'app.cjs' }));

test('esbuild, as an ES module', () =>
  assertRecipeWorks({ installed, script: ESM, file: 'app.mjs' }));

test('an ES module bundle works with the banner that other packages need', () => {
  const banner = `import { createRequire } from 'module'; const require = createRequire(import.meta.url);`;
  const project = built(`${ESM.trim()} --banner:js="${banner}"\n${COPY}`);
  assert.equal(attempt(ship(project, 'out'), ['node', 'app.mjs']).output, '150\n');
});

test('an ES module bundle finds a build from source in the copy', () => {
  const project = built(`${ESM + COPY} cd out/kernlock; mkdir -p build/Release
    mv prebuilds/${process.platform}-${process.arch}/*.glibc.node build/Release/kernlock.node`);
  assert.equal(attempt(ship(project, 'out'), ['node', 'app.mjs']).output, '150\n');
});

test('an ES module bundle that is started through a link finds the copy', () => {
  const folder = newFolder('bin');
  symlinkSync(join(ship(built(ESM + COPY), 'out'), 'app.mjs'), join(folder, 'app.mjs'));
  assert.equal(attempt(folder, ['node', 'app.mjs']).output, '150\n');
});

for (const [file, script] of Object.entries({
  'app.cjs': CJS,
  'app.mjs': `${ESM.trim()} --banner:js='const __dirname = import.meta.dirname;'\n`,
})) {
  test(`${file} finds the copy when another program imports it`, () => {
    const folder = newFolder('host');
    const bundle = join(ship(built(script + COPY), 'out'), file);
    writeFileSync(join(folder, 'host.mjs'), `import ${JSON.stringify(bundle)};`);
    assert.equal(attempt(folder, ['node', 'host.mjs']).output, '150\n');
  });
}

test('a copy needs only package.json and prebuilds/', () => {
  const project = built(`${CJS} mkdir out/kernlock
    cp -R node_modules/kernlock/package.json node_modules/kernlock/prebuilds out/kernlock`);
  assert.equal(attempt(ship(project, 'out'), ['node', 'app.cjs']).output, '150\n');
});

test('a copy of another version is refused', () => {
  const project = built(CJS + COPY);
  writeFileSync(join(project, 'out/kernlock/package.json'), '{ "version": "0.0.1" }');
  const { stderr } = attempt(project, ['node', 'out/app.cjs']);
  assert.match(stderr, /out\/kernlock: it is version 0\.0\.1, and the bundle has \d/);
});

for (const [format, file] of Object.entries({ cjs: 'app.cjs', esm: 'app.mjs' })) {
  test(`with --external:kernlock, a bundle (${format}) uses node_modules`, () => {
    const project = built(`esbuild app.mjs --bundle --platform=node --format=${format} \
      --external:kernlock --outfile=out/${file}`);
    assert.equal(attempt(project, ['node', `out/${file}`]).output, '150\n');
  });
}
