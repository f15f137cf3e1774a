// E2B's files, watches and signed URLs, through the real SDK.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { before, test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError, Sandbox, TimeoutError } from 'e2b';

import { keyOf, LIFE_MS, optionsOf, serveE2b } from './e2b.mjs';
import { freshHome, PATIENCE_MS, until } from './harness.mjs';

const MIB = 1 << 20;
const CONFIG = 'pool: 0\n';
const HOME = '/home/user';

const home = freshHome({ config: CONFIG });
// ASan would otherwise keep what has been freed.
home.env.ASAN_OPTIONS += ':quarantine_size_mb=1';
let site, options, sandbox, files;

before(async () => {
  ({ site, options } = await serveE2b(home));
  sandbox = await Sandbox.create({ ...options, timeoutMs: LIFE_MS });
  ({ files } = sandbox);
});

const sh = async (command, user) => (await sandbox.commands.run(command, { user, timeoutMs: PATIENCE_MS })).stdout;
const namesIn = async (path, more) => (await files.list(path, more)).map(({ name }) => name);
const headersOf = (one = sandbox) => ({ 'e2b-sandbox-id': one.sandboxId, 'x-access-token': one.envdAccessToken });
const upload = (query, body, headers) => site.request(`/files${query}`, { body, headers: { ...headersOf(), ...headers } });

async function rpc(method, message) {
  const headers = { ...headersOf(), 'content-type': 'application/json', 'connect-protocol-version': '1' };
  return JSON.parse((await site.request(`/filesystem.Filesystem/${method}`, { headers, body: JSON.stringify(message) })).text);
}

function usePolicy(t, policy) {
  home.writeConfig(`${CONFIG}policy: ${JSON.stringify(policy)}\n`);
  t.after(() => home.writeConfig(CONFIG));
}

test('a file comes back as it went in, by every kind of upload and download', async () => {
  const bytes = Buffer.concat([randomBytes(200_000), Buffer.from('\r\n--\r\n\r\n')]);
  const blob = new Blob([bytes]);
  for (const [data, how] of [[blob], [blob, { useOctetStream: true }], [blob, { gzip: true }], [blob.stream()]]) {
    assert.deepEqual(await files.write('new/data.bin', data, how),
      { name: 'data.bin', type: 'file', path: `${HOME}/new/data.bin`, metadata: undefined });
    assert.ok(bytes.equals(await files.read('new/data.bin', { format: 'bytes' })));
    await files.remove('new');
  }
  await files.write('~/text', 'héllo');
  assert.equal(await files.read(`${HOME}/text`, { gzip: true }), 'héllo');
  assert.equal(await (await files.read('text', { format: 'blob' })).text(), 'héllo');
  await files.write('text', '');
  assert.equal(await files.read('text'), '');
  assert.match(await files.read('/proc/version'), /^Linux/);
});

test('many files go in one request, whatever their names', async () => {
  const names = ['a b;c=d', 'say "hi"', 'back\\slash', 'ünï/çode', '100%', 'line\nbreak'];
  const written = await files.write(names.map((name) => ({ path: `many/${name}`, data: name })));
  assert.deepEqual(written.map(({ path }) => path), names.map((name) => `${HOME}/many/${name}`));
  for (const name of names) assert.equal(await files.read(`many/${name}`), name);
});

test('an entry has its owner, mode, time, target and metadata', async () => {
  const metadata = { author: 'a=b', empty: '' };
  assert.deepEqual((await files.write('info/f', 'four', { metadata: { Author: 'a=b', empty: '' } })).metadata, metadata);
  await sh('cd info; touch -d @1700000000.25 f; ln -s f link; ln -s nowhere dangling');
  assert.deepEqual(await files.getInfo('info/../info/f'), {
    name: 'f', type: 'file', path: `${HOME}/info/f`, size: 4, mode: 0o644, permissions: '-rw-r--r--', owner: 'user',
    group: 'user', modifiedTime: new Date(1700000000250), symlinkTarget: undefined, metadata,
  });
  assert.deepEqual((await files.list('info')).map((entry) => [entry.type, entry.symlinkTarget, entry.metadata]),
    [['symlink', 'nowhere', undefined], ['file', undefined, metadata], ['symlink', `${HOME}/info/f`, undefined]]);
  assert.deepEqual((await files.rename('info/f', 'info/deeper/g')).metadata, metadata);

  await files.write(`${HOME}/info/deeper/g`, 'new', { user: 'root' });
  const { owner, metadata: left } = await files.getInfo('info/deeper/g');
  assert.deepEqual([owner, left], ['root', undefined]);
  assert.equal((await files.write('mine', '', { user: 'root' })).path, '/root/mine');
  await assert.rejects(files.write('x', '', { user: 'nemo' }), /there is no user nemo/);
  await assert.rejects(files.write('x', '', { metadata: { big: 'x'.repeat(5000) } }), /bytes of metadata/);
});

test('folders are made, listed, moved and removed', async () => {
  assert.deepEqual([await files.makeDir('tree/b/c'), await files.makeDir('tree/b')], [true, false]);
  await files.write([{ path: 'tree/a', data: '' }, { path: 'tree/z', data: '' }]);
  const { type, permissions, owner } = await files.getInfo('tree/b');
  assert.deepEqual([type, permissions, owner], ['dir', 'drwxr-xr-x', 'user']);
  assert.deepEqual(await namesIn('tree'), ['a', 'b', 'z']);
  assert.deepEqual(await namesIn('tree', { depth: 9 }), ['a', 'b', 'c', 'z']);
  assert.deepEqual(await namesIn('tree/b/c'), []);
  assert.equal((await files.rename('tree', 'moved')).path, `${HOME}/moved`);

  await sh('ln -s moved shortcut; cd moved/b/c; seq 600 | xargs touch');
  assert.equal((await namesIn('shortcut/b/c')).length, 600);
  await files.remove('shortcut/');
  assert.deepEqual([await files.exists('shortcut'), await files.exists('moved/a')], [false, true]);
  await files.remove('moved');
  await files.remove('moved');
  assert.equal(await files.exists('moved'), false);
});

test('what is missing or of the wrong kind gets the error that the SDK has for it', async () => {
  await files.write('plain', 'kept');
  for (const act of [() => files.read('gone'), () => files.read('gone', { format: 'stream' }), () => files.getInfo('gone'),
    () => files.list('gone'), () => files.rename('gone', 'there'), () => files.watchDir('gone', () => {})]) {
    await assert.rejects(act, FileNotFoundError);
  }
  for (const act of [() => files.read('/etc'), () => files.read('/dev/zero'), () => files.write('/etc', ''), () => files.list('plain'),
    () => files.makeDir('plain'), () => files.watchDir('plain', () => {}), () => files.remove(''), () => files.remove('/'),
    () => files.remove('plain\0x'), () => files.rename('plain\0x', 'there'), () => files.write('plain\0x', ''), () => files.read('plain\0x')]) {
    await assert.rejects(act, InvalidArgumentError);
  }
  await sh('mkdir /small; mount -t tmpfs -o size=4k none /small', 'root');
  await assert.rejects(files.write('/small/f', 'x'.repeat(10_000)), NotEnoughSpaceError);
});

test('an upload that is damaged or given up leaves the old file', async () => {
  await files.write('safe/f', 'old');
  const packed = gzipSync(randomBytes(200_000));
  const form = { 'content-type': 'multipart/form-data; boundary=B' };
  for (const [body, headers, words] of [
    [packed.subarray(0, -4), { 'content-encoding': 'gzip' }, /damaged or cut/],
    [packed, { 'content-encoding': 'br' }, /must be gzip/],
    ['--B\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf', form, /ends before its last boundary/],
    ['--B--', form, /no part named/],
  ]) {
    const { status, text } = await upload('?path=safe/f', body, headers);
    assert.equal(status, 400);
    assert.match(text, words);
  }
  const lines = Object.entries({ ...headersOf(), host: new URL(site.url).host, 'content-length': MIB }).map((pair) => pair.join(': '));
  const socket = await site.raw(`POST /files?path=safe/f HTTP/1.1\r\n${lines.join('\r\n')}\r\n\r\nhalf`);
  await until('its draft is there', async () => (await namesIn('safe')).length === 2);
  socket.destroy();
  await until('its draft is gone', async () => (await namesIn('safe')).length === 1);
  assert.equal(await files.read('safe/f'), 'old');
});

test('uploads and downloads take memory that does not grow with the file', async (t) => {
  const SIZE = 32 * MIB;
  const status = `/proc/${site.child.pid}/status`;
  const peak = () => Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(status, 'utf8'))[1]) * 1024;
  async function inLittleMemory(what, work) {
    fs.writeFileSync(`/proc/${site.child.pid}/clear_refs`, '5');
    const start = peak();
    await work();
    const growth = peak() - start;
    t.diagnostic(`${what}: ${growth >> 10} KiB more`);
    assert.ok(growth < SIZE / 3, what);
  }

  const zeros = new Blob([Buffer.alloc(SIZE)]);
  await inLittleMemory('gzip', () => files.write('big', zeros.stream(), { gzip: true }));
  assert.equal((await files.getInfo('big')).size, SIZE);
  const bytes = randomBytes(SIZE);
  await inLittleMemory('a form', () => files.write('big', new Blob([bytes])));
  await inLittleMemory('a download', async () => {
    const stream = await files.read('big', { format: 'stream' });
    // Nothing reads yet, so the guest must come to a stop with the file still open.
    const position = () => sh('for f in /proc/1/fd/*; do [ $f -ef ~user/big ] && head -1 /proc/1/fdinfo/${f##*/}; done; true', 'root');
    let last;
    await until('the guest waits', async () => last === (last = await position()));
    assert.match(last, /^pos:/);
    const hash = createHash('sha256');
    for await (const piece of stream) hash.update(piece);
    assert.equal(hash.digest('hex'), createHash('sha256').update(bytes).digest('hex'));
  });
  await files.remove('big');
});

async function watch(t, path, how) {
  const seen = { events: [] };
  seen.handle = await files.watchDir(path, (event) => seen.events.push(event), { timeoutMs: 0, onExit: (error) => (seen.end = { error }), ...how });
  t.after(() => seen.handle.stop());
  seen.lines = () => seen.events.map(({ type, name }) => `${type} ${name}`);
  seen.has = (line) => until(`the watch tells "${line}"`, () => seen.lines().includes(line));
  return seen;
}

test('a watch tells each kind of change, and ends when it is stopped', async (t) => {
  await files.makeDir('watched/inner');
  const seen = await watch(t, 'watched', { includeEntry: true });
  await files.write('watched/f', 'one');
  await seen.has('write f');
  await files.write('watched/f', 'two');
  await sh('cd watched; echo unseen >inner/x; chmod 600 f; mv f g; echo more >>g; rm g');
  await seen.has('remove g');
  assert.deepEqual(seen.lines(), ['create f', 'chmod f', 'write f', 'write f', 'chmod f', 'rename f', 'create g', 'write g', 'remove g']);
  assert.deepEqual([seen.events[2].entry.path, seen.events[2].entry.size, seen.events.at(-1).entry], [`${HOME}/watched/f`, 3, undefined]);

  const watches = async () => (await sh('ls -l /proc/1/fd', 'root')).match(/inotify/g)?.length ?? 0;
  assert.equal(await watches(), 1);
  await seen.handle.stop();
  await until('the guest has let go', async () => (await watches()) === 0);
  assert.deepEqual(seen.end, { error: undefined });

  const brief = await watch(t, 'watched', { timeoutMs: 1 }).then((one) => until('it ends', () => one.end), (error) => ({ error }));
  assert.ok(brief.error instanceof TimeoutError, brief.error);
});

test('a recursive watch follows folders that come, move and leave', async (t) => {
  await files.makeDir('deep/old');
  const seen = await watch(t, 'deep', { recursive: true });
  await files.write([{ path: 'deep/old/a', data: '' }, { path: 'deep/x/y/b', data: 'b' }]);
  await seen.has('write old/a');
  await seen.has('write x/y/b');
  await sh('mv deep/x deep/z; mv deep/old outside');
  await seen.has('rename old');
  await sh('touch outside/unseen deep/z/y/c');
  await seen.has('create z/y/c');
  assert.doesNotMatch(seen.lines().join(), /unseen|toolvm/);
});

// As the Python SDK's synchronous client watches.
test('a watcher that is polled keeps its events across a pause, which ends a streamed watch', async (t) => {
  await files.makeDir('polled');
  const streamed = await watch(t, 'polled');
  const watcher = await rpc('CreateWatcher', { path: 'polled' });
  assert.deepEqual(await rpc('GetWatcherEvents', watcher), { events: [] });
  await sh('mkdir polled/before');
  await sandbox.pause();
  assert.ok((await until('the streamed watch ends', () => streamed.end)).error);
  await sandbox.connect({ timeoutMs: LIFE_MS });
  await files.remove('polled/before');
  assert.deepEqual((await rpc('GetWatcherEvents', watcher)).events,
    [{ name: 'before', type: 'EVENT_TYPE_CREATE' }, { name: 'before', type: 'EVENT_TYPE_REMOVE' }]);
  assert.equal((await rpc('GetWatcherEvents', { watcherId: watcher.watcherId.replace('polled', 'other') })).code, 'not_found');
  assert.deepEqual(await rpc('RemoveWatcher', watcher), {});
  assert.equal((await rpc('GetWatcherEvents', watcher)).code, 'not_found');
});

test('a signed URL is good for its own path, user, operation and time alone', async () => {
  const body = new FormData();
  body.append('file', '<script>alert(1)</script>');
  const stored = await fetch(await sandbox.uploadUrl('page.html', { useSignatureExpiration: 3600 }), { method: 'POST', body });
  assert.deepEqual(await stored.json(), [{ name: 'page.html', type: 'file', path: `${HOME}/page.html` }]);

  const url = await sandbox.downloadUrl('page.html', { useSignatureExpiration: 3600 });
  const fetched = await fetch(url);
  assert.equal(await fetched.text(), '<script>alert(1)</script>');
  assert.deepEqual(['content-type', 'content-disposition'].map((name) => fetched.headers.get(name)),
    ['application/octet-stream', "attachment; filename*=UTF-8''page.html"]);

  const changed = (name, value, from = url) => {
    const other = new URL(from);
    if (value) other.searchParams.set(name, value);
    else other.searchParams.delete(name);
    return other;
  };
  for (const other of [changed('path', '/etc/passwd'), changed('username', 'root'), changed('signature_expiration', '9999999999'),
    changed('signature_expiration'), changed('signature'), changed('signature', 'v1_x')]) {
    assert.equal((await fetch(other)).status, 401, other.search);
  }
  assert.equal((await fetch(url, { method: 'POST', body })).status, 401);
  // Both spell the same signed text.
  const shifted = changed('username', ':read:', changed('path', 'page.html', await sandbox.downloadUrl('page.html:write:')));
  assert.equal((await fetch(shifted, { method: 'POST', body })).status, 401);
  const late = await fetch(await sandbox.downloadUrl('page.html', { useSignatureExpiration: -5 }));
  assert.deepEqual(await late.json(), { code: 401, message: 'signature is already expired' });
  assert.doesNotMatch(JSON.stringify(site.journal), /v1_/);
});

test('a signed URL dies with the API key that it came from', async () => {
  const apiKey = await keyOf(home, 'acme', 'ada');
  const url = await (await Sandbox.connect(sandbox.sandboxId, optionsOf(site, apiKey))).downloadUrl('/etc/passwd');
  assert.equal((await fetch(url)).status, 200);
  await home.ok(['token', 'revoke', apiKey]);
  assert.equal((await fetch(url)).status, 401);
  assert.equal((await fetch(await sandbox.downloadUrl('/etc/passwd'))).status, 200);
});

test('rules on read_file, write_file and list_files hold here, and are audited', async (t) => {
  await files.write([{ path: '/shut/f', data: 'kept' }, { path: '/open/f', data: 'free' }]);
  const rule = (tool) => ({ name: `no-${tool.replace('_', '-')}`, effect: 'deny', tools: [tool], when: { path: { under: '/shut' } } });
  usePolicy(t, { rules: ['read_file', 'write_file', 'list_files'].map(rule) });
  for (const [folder, expect] of [['/open', (act) => act()], ['/shut', assert.rejects]]) {
    await expect(() => files.read(`${folder}/f`), /no-read-file/);
    await expect(() => files.getInfo(`${folder}/f`), /no-list-files/);
    await expect(() => files.list(folder), /no-list-files/);
    await expect(() => watch(t, folder), /no-list-files/);
    await expect(() => files.write(`${folder}/g`, ''), /no-write-file/);
    await expect(() => files.makeDir(`${folder}/d`), /no-write-file/);
    await expect(() => files.rename(`${folder}/f`, '/open/moved'), /no-read-file/);
    await expect(() => files.rename('/open/moved', `${folder}/f`), /no-write-file/);
    await expect(() => files.remove(`${folder}/f`), /no-write-file/);
  }
  assert.equal((await fetch(await sandbox.downloadUrl('/shut/f'))).status, 403);
  const { envelope } = (await home.audited()).findLast((record) => record.envelope.operation === 'file_download');
  assert.deepEqual([envelope.caller.door, envelope.caller.subject, envelope.decision], ['e2b', 'ada', 'deny']);
});

test('a guarded folder is not reached by a rename, or from the folder above it', async (t) => {
  await files.write(['read', 'write', 'list', 'free'].map((name) => ({ path: `/${name}/shut/f`, data: name })));
  const rule = (name, tool) => ({ name: `no-${name}`, effect: 'deny', tools: [tool], when: { path: { under: `/${name}/shut` } } });
  usePolicy(t, { rules: [rule('read', 'read_file'), rule('write', 'write_file'), rule('list', 'list_files')] });
  await files.rename('/read/shut/f', '/read/shut/g');
  for (const from of ['/read/shut/g', '/read']) await assert.rejects(files.rename(from, '/out'), /no-read/);
  for (const act of [() => files.rename('/write', '/out'), () => files.rename('/free', '/write'), () => files.remove('/write')]) {
    await assert.rejects(act, /no-write/);
  }
  assert.deepEqual([await namesIn('/list'), await namesIn('/free', { depth: 2 })], [['shut'], ['shut', 'f']]);
  await assert.rejects(files.list('/list', { depth: 2 }), /no-list/);
  await assert.rejects(watch(t, '/list', { recursive: true }), /no-list/);
  await files.rename('/free', '/out');
  await files.remove('/out');
});

test('content is scanned on its way, wherever the pieces are cut', async (t) => {
  const credential = `ghp_${'aB3dE6gH9'.repeat(4)}`;
  const text = `${'.'.repeat(4999)} ${credential} `.repeat(60);
  await files.write('leaky', text);
  assert.equal(await files.read('leaky'), text);
  usePolicy(t, { scan: { arguments: { credentials: 'block' }, results: { credentials: 'redact' } } });
  const redacted = await files.read('leaky');
  assert.equal(redacted.length, text.length);
  assert.doesNotMatch(redacted, /ghp_|aB3|gH9/);
  await assert.rejects(files.write('leaky', `late${'.'.repeat(300_000)} ${credential}`, { gzip: true }), /scan.arguments.credentials/);
  assert.equal(await sh('head -c 4 leaky'), '....');

  // A download that has begun is cut, and cannot pass for whole.
  await sh('head -c 300000 /dev/zero | cat - leaky >late');
  usePolicy(t, { scan: { results: { credentials: 'block' } } });
  await assert.rejects(files.read('leaky'), /scan.results.credentials/);
  await assert.rejects(files.read('late'));
});

test('a message with too many values is refused undecoded', async () => {
  const stat = (count) => rpc('Stat', { path: '/', spare: Array(count).fill(0) });
  assert.ok((await stat(60_000)).entry);
  assert.match((await stat(70_000)).message, /over 65536 values/);
  const body = JSON.stringify({ spare: Array(70_000).fill(0) });
  assert.match((await site.request('/v2/sandboxes', { body, headers: { 'x-api-key': options.apiKey } })).text, /"code":400.*65536/);
});

test('a drain refuses new requests, ends watches, and lets an upload finish', async (t) => {
  const seen = await watch(t, HOME);
  const url = await sandbox.downloadUrl('/etc/passwd');
  const head = Object.entries({ ...headersOf(), host: new URL(site.url).host, expect: '100-continue', 'content-length': 2 });
  const slow = await site.raw(`POST /files?path=last HTTP/1.1\r\n${head.map((pair) => pair.join(': ')).join('\r\n')}\r\n\r\n`);
  await once(slow, 'data');
  site.child.kill('SIGTERM');
  assert.match((await until('the watch ends', () => seen.end)).error.message, /stopping/);

  const listed = await site.request('/v2/sandboxes', { headers: { 'x-api-key': options.apiKey } });
  assert.deepEqual([listed.status, listed.headers['retry-after'], JSON.parse(listed.text).code], [503, '1', 503]);
  assert.equal((await rpc('Stat', { path: '/' })).code, 'unavailable');
  assert.equal((await fetch(url)).status, 503);
  slow.write('ok');
  assert.match(await slow.answer, /HTTP\/1.1 200 .*"name":"last"/s);
  assert.equal((await site.child.done).status, 0);
});
