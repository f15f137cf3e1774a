// The tree keeps to the table "Layout" of docs/architecture.md.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { TOOLVM } from './harness.mjs';

const ROOT = path.join(import.meta.dirname, '../..');
const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');

// The folders of each row, top to bottom.
const LAYERS = [.../## Layout\n(.*?)\n## /s.exec(read('docs/architecture.md'))[1].matchAll(/^\| (`.*?) \|/gm)]
  .map(([, cell]) => cell.replaceAll('`', '').split(', '));

// The first row that fits, so the doors below `src/doors` share its layer.
const layerOf = (file) => LAYERS.findIndex((folders) => folders.some((folder) => file.startsWith(`${folder}/`)));

function upwardIncludes(file, text) {
  assert.notEqual(layerOf(file), -1, `${file} is in no folder of the table`);
  const included = [...text.matchAll(/^#include "(\w+\/.*)"/gm)].map(([, name]) => (/^(wire|guest)\//.test(name) ? name : `src/${name}`));
  const isAllowed = (name) => layerOf(name) >= layerOf(file) && (!name.startsWith('guest/') || file.startsWith('guest/'));
  return included.filter((name) => !isAllowed(name)).map((name) => `${file} includes ${name}`);
}

test('an include that points up is found', () => {
  assert.deepEqual(upwardIncludes('src/vm/a.c', '#include "base/b.h"\n#include "gate/c.h"\n'), ['src/vm/a.c includes src/gate/c.h']);
  assert.equal(upwardIncludes('guest/a.c', '#include "wire/b.h"\n#include "base/c.h"\n').length, 1);
});

test('includes point only downward', () => {
  const files = fs.globSync('{src,wire,guest}/**/*.{c,h}', { cwd: ROOT });
  assert.ok(files.includes('src/gate/gate.c'));
  assert.deepEqual(files.flatMap((file) => upwardIncludes(file, read(file))), []);
});

test('no two headers give one name to different types', () => {
  const named = fs.globSync('{src,wire}/**/*.h', { cwd: ROOT }).flatMap((file) => [...read(file).matchAll(/^\} (Tv\w+);/gm)]);
  const declared = fs.globSync('src/**/*.h', { cwd: ROOT }).flatMap((file) => [...read(file).matchAll(/^typedef struct \w+ (Tv\w+);/gm)]);
  const names = [...named.map(([, name]) => name), ...new Set(declared.map(([, name]) => name))];
  assert.ok(names.includes('TvVm') && names.includes('TvShape'));
  assert.deepEqual(names.filter((name, index) => names.indexOf(name) !== index), []);
});

test('the libraries of src/base/late.h are not loaded at the start', () => {
  const loaded = execFileSync('ldd', [TOOLVM], { encoding: 'utf8' });
  assert.match(loaded, /libglib/);
  assert.doesNotMatch(loaded, /libarchive|libjose/, 'a function is missing from late_archive.h or late_jose.h');
});
