// `toolvm setup` when things go wrong. A whole image is made in install.test.mjs; these tests
// borrow the one in the cache, and stop at the kernel or at a proxy of their own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { test } from 'node:test';
import { TOOLVM, descendantsOf, freshHome, isAlive, until } from './harness.mjs';

const { stderr: ready } = await freshHome().run(['setup']);
const MADE = path.join(/are ready in (.*)\n$/.exec(ready)[1], 'setup');

const UNSIGNED_RELEASE = `Origin: Debian
Label: Debian
Date: Sat, 01 Jan 2000 00:00:00 UTC
Components: main
Architectures: amd64
SHA256:
 e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 0 main/binary-amd64/Packages
`;

// A home with a cache of its own, which starts with copies of `parts`.
function homeWith(t, ...parts) {
  const home = freshHome({ t });
  home.env.TOOLVM_CACHE = path.join(home.scratch, 'a cache: with $pecial name');
  home.inCache = (...names) => path.join(home.env.TOOLVM_CACHE, 'setup', ...names);
  home.cached = () => fs.readdirSync(home.inCache()).filter((name) => !/^(lock|status)$/.test(name));
  for (const part of parts) fs.cpSync(path.join(MADE, part), home.inCache(part), { recursive: true });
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

function serveUnsigned(request, response) {
  if (request.url.endsWith('/Release')) response.end(UNSIGNED_RELEASE);
  else response.writeHead(request.url.endsWith('/Packages') ? 200 : 404).end();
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

test('of two set-ups, one repairs a damaged kernel and the other waits for it', async (t) => {
  const home = homeWith(t, 'kernel-1', 'image-1');
  const kernel = home.inCache('kernel-1', 'vmlinux');
  const image = fs.statSync(home.inCache('image-1', 'root.squashfs'));
  fs.chmodSync(kernel, 0o644);
  fs.writeFileSync(kernel, 'junk', { flag: 'r+' });

  const both = await Promise.all([home.run(['setup']), home.run(['setup'])]);
  const said = both.map(({ stderr }) => stderr).join('');
  assert.deepEqual(both.map(({ status }) => status), [0, 0], said);
  assert.equal(said.match(/Making the kernel again: .*vmlinux has changed/g).length, 1);
  assert.equal(said.match(/Downloading linux-image/g).length, 1);
  assert.equal(said.match(/Waiting for the set-up/g).length, 1);

  assert.deepEqual(home.cached(), ['image-1', 'kernel-1']);
  assert.equal(fs.readFileSync(kernel).toString('latin1', 0, 4), '\x7fELF');
  assert.equal(fs.statSync(kernel).mode & 0o777, 0o444);
  assert.equal(fs.statSync(home.inCache('image-1', 'root.squashfs')).mtimeMs, image.mtimeMs);
});

test('a mirror that cannot be reached is named, with what to check', async (t) => {
  const home = homeWith(t);
  await behindProxy(t, home, (request, response) => response.writeHead(502).end());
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
