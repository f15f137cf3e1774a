// `toolvm setup` when things go wrong. These tests borrow the image in the cache, and their
// downloads end at a proxy of their own.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { test } from 'node:test';
import { TOOLVM, descendantsOf, freshHome, isAlive, refusalOf, resultOf, until } from './harness.mjs';

const CACHE = await freshHome().cache();

// apt takes no note of a source whose list is empty.
const PACKAGES = 'Package: example\nVersion: 1\nArchitecture: all\n';
const UNSIGNED_RELEASE = `Origin: Debian
Label: Debian
Date: Sat, 01 Jan 2000 00:00:00 UTC
Components: main
Architectures: amd64
SHA256:
 ${createHash('sha256').update(PACKAGES).digest('hex')} ${PACKAGES.length} main/binary-amd64/Packages
`;

// A home with a cache of its own, which starts with copies of `parts`.
function homeWith(t, ...parts) {
  const home = freshHome({ t, config: 'pool: 0\n' });
  home.env.TOOLVM_CACHE = path.join(home.scratch, 'a cache: with $pecial name');
  home.inCache = (...names) => path.join(home.env.TOOLVM_CACHE, 'setup', ...names);
  home.cached = () => fs.readdirSync(home.inCache()).filter((name) => !/^(lock|status)$/.test(name));
  home.supply = (part) => fs.cpSync(path.join(CACHE, 'setup', part), home.inCache(part), { recursive: true });
  parts.forEach(home.supply);
  return home;
}

// Gives the home apt settings whose proxy is `answer`. Returns the URLs that it is asked for.
async function behindProxy(t, home, answer) {
  const asked = [];
  const proxy = http.createServer((request, response) => {
    asked.push(request.url);
    answer(request, response);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.after(() => proxy.close().closeAllConnections());

  const apt = path.join(home.scratch, 'apt');
  for (const folder of ['etc/apt/apt.conf.d', 'var/lib/apt/lists/partial', 'var/cache/apt'])
    fs.mkdirSync(path.join(apt, folder), { recursive: true });
  home.sourcesFile = path.join(apt, 'etc/apt/sources.list');
  home.env.APT_CONFIG = path.join(apt, 'apt.conf');
  fs.writeFileSync(
    home.env.APT_CONFIG,
    `Dir "${apt}"; Dir::State::status "/dev/null";
     Acquire::http::Proxy "http://127.0.0.1:${proxy.address().port}";\n`,
  );
  return asked;
}

function neverAnswer() {}

function refuse(request, response) {
  response.writeHead(502).end();
}

// What a child has written to stderr so far.
function listenTo(child) {
  let said = '';
  child.stderr.on('data', (piece) => (said += piece));
  return () => said;
}

function serveUnsigned(request, response) {
  if (request.url.endsWith('/Release')) response.end(UNSIGNED_RELEASE);
  else if (request.url.endsWith('/Packages')) response.end(PACKAGES);
  else response.writeHead(404).end();
}

async function assertFails(home, ...patterns) {
  const { status, stderr } = await home.run(['setup']);
  assert.equal(status, 125, stderr);
  for (const pattern of patterns) assert.match(stderr, pattern);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGKILL']) {
  test(`${signal} leaves no process, no mount and no half-made image`, async (t) => {
    const home = homeWith(t, 'kernel-1');
    const asked = await behindProxy(t, home, neverAnswer);
    const setup = home.spawn(['setup']);
    await until('it downloads', () => asked.length > 0);
    const workers = descendantsOf(setup.pid);
    assert.ok(workers.some(({ name }) => name === 'mmdebstrap'));
    assert.match(home.cached().join(), /\.draft-/);

    setup.kill(signal);
    assert.equal((await setup.done).signal, signal);
    await until('its processes are gone', () => !workers.some(({ pid }) => isAlive(pid)));
    assert.ok(!fs.readFileSync('/proc/self/mountinfo', 'utf8').includes(home.root));
    assert.ok(!home.cached().includes('image-1'));

    // Only the next set-up can sweep up after SIGKILL.
    if (signal === 'SIGKILL') {
      await behindProxy(t, home, serveUnsigned);
      await assertFails(home);
    }
    assert.deepEqual(home.cached(), ['kernel-1']);
  });
}

test('while one set-up runs, others wait for it, and an MCP call is told so', async (t) => {
  const home = homeWith(t, 'image-1');
  fs.mkdirSync(path.join(CACHE, 'templates'), { recursive: true, mode: 0o700 });
  fs.symlinkSync(path.join(CACHE, 'templates'), path.join(home.env.TOOLVM_CACHE, 'templates'));
  const asked = await behindProxy(t, home, neverAnswer);
  const first = home.spawn(['setup']);
  await until('it downloads', () => asked.length > 0);

  const others = [home.spawn(['setup']), home.spawn(['run', 'echo', 'ran'])];
  const said = others.map(listenTo);
  await until('both wait', () => said.every((text) => /Waiting for the set-up/.test(text())));
  assert.equal(home.cached().filter((name) => name.startsWith('.draft-')).length, 1);
  const client = await home.connectModern();
  assert.match(refusalOf(await client.call('sandbox_create')), /making its default image.*now: Looking for Debian's kernel/);

  home.supply('kernel-1');
  first.kill('SIGKILL');
  const ended = await Promise.all(others.map((child) => child.done));
  assert.deepEqual(ended.map(({ status, stdout }) => [status, stdout]), [[0, ''], [0, 'ran\n']]);
  assert.deepEqual(home.cached(), ['image-1', 'kernel-1']);
  assert.equal(resultOf(await client.call('exec', { argv: ['true'] })).exit_code, 0);
});

test('the MCP server starts a set-up by itself, and passes on why it failed', async (t) => {
  const home = homeWith(t);
  const { promise: released, resolve: release } = Promise.withResolvers();
  const asked = await behindProxy(t, home, (...exchange) => released.then(() => refuse(...exchange)));
  const hasFailed = async () => {
    await home.ok([home.inCache('lock'), 'true'], { program: 'flock' });
    return fs.readFileSync(home.inCache('status'), 'utf8').startsWith('set-up failed');
  };

  const client = await home.connectLegacy();
  await until('it downloads', () => asked.length > 0);
  assert.match(refusalOf(await client.call('exec', { argv: ['true'] })), /making its default image/);
  release();
  await until('it has failed', hasFailed);
  assert.match(refusalOf(await client.call('exec', { argv: ['true'] })), /check the network.*Another try has started/);
  await until('that has failed too', hasFailed);
});

test('a damaged kernel is noticed, and made again', async (t) => {
  const home = homeWith(t, 'kernel-1');
  const asked = await behindProxy(t, home, serveUnsigned);
  const kernel = home.inCache('kernel-1', 'vmlinux');
  fs.chmodSync(kernel, 0o644);
  fs.writeFileSync(kernel, 'junk', { flag: 'r+' });
  await assertFails(home, /Making the kernel again: .*vmlinux has changed/, /cannot make the kernel/);
  assert.ok(asked.length > 0);
});

test('a damaged kernel is not booted', async (t) => {
  const home = homeWith(t, 'kernel-1');
  fs.symlinkSync(path.join(CACHE, 'setup/image-1'), home.inCache('image-1'));
  const kernel = home.inCache('kernel-1', 'vmlinux');
  fs.chmodSync(kernel, 0o644);
  fs.writeFileSync(kernel, 'junk', { flag: 'r+' });
  const { status, stderr } = await home.run(['run', '--', 'true']);
  assert.equal(status, 125);
  assert.match(stderr, /`toolvm setup` repairs it: .*vmlinux has changed its content/);
});

test('a mirror that cannot be reached is named, with what to check', async (t) => {
  const home = homeWith(t);
  await behindProxy(t, home, refuse);
  await assertFails(home, /check the network and apt's proxy/, /deb\.debian\.org/);
  assert.deepEqual(home.cached(), []);
});

test("the host's mirror is used, and is refused without Debian's signature", async (t) => {
  for (const parts of [[], ['kernel-1']]) {
    const home = homeWith(t, ...parts);
    const asked = await behindProxy(t, home, serveUnsigned);
    fs.writeFileSync(home.sourcesFile, 'deb [trusted=yes] http://mirror.test/debian old main\n');
    await home.ok(['update'], { program: 'apt-get' });

    await assertFails(home, /does not bear Debian's signature/);
    assert.ok(asked.includes('http://mirror.test/debian/dists/trixie/InRelease'), asked.join('\n'));
    assert.deepEqual(home.cached(), parts);
  }
});

test('a disk without room is refused before any download', async (t) => {
  const home = homeWith(t);
  const asked = await behindProxy(t, home, serveUnsigned);
  const script = 'mkdir "$TOOLVM_CACHE" && mount -t tmpfs -o size=64m small "$TOOLVM_CACHE" && "$0" setup';
  const { status, stderr } = await home.run(['--map-root-user', '--mount', 'sh', '-c', script, TOOLVM], {
    program: 'unshare',
  });
  assert.equal(status, 125, stderr);
  assert.match(stderr, /has 64 MiB free and set-up needs 2 GiB; free some space/);
  assert.deepEqual(asked, []);
});
