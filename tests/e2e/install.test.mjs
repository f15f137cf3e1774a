// The main job for a user who is not root, from an installed copy, with the checkout out of sight.
// The user gets a copy of the cache's image, which takes minutes to make.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { TOOLVM, freshHome, resultOf } from './harness.mjs';

const CHECKOUT = path.resolve(import.meta.dirname, '../..');
const IS_ROOT = process.getuid() === 0;
// Has no account, and so no range in /etc/subuid either.
const UID = IS_ROOT ? 61234 : process.getuid();

function dropRoot() {
  const kvmGroup = fs.statSync('/dev/kvm', { throwIfNoEntry: false })?.gid;
  const groups = kvmGroup ? `--groups=${kvmGroup}` : '--clear-groups';
  return IS_ROOT ? ['setpriv', `--reuid=${UID}`, `--regid=${UID}`, groups] : [];
}

const home = freshHome();
const installed = path.join(home.root, 'stage/opt/toolvm/bin/toolvm');
const userEnv = [
  `HOME=${home.scratch}`,
  'PATH=/usr/bin:/bin',
  ...Object.entries(home.env)
    .filter(([name]) => /^[A-Z]+SAN_OPTIONS$/.test(name))
    .map(([name, value]) => `${name}=${value}`),
];

// Has bubblewrap run a program as the user, with no toolvm setting and an empty checkout.
function userCommand(argv) {
  const hideCheckout = ['--dev-bind', '/', '/', '--tmpfs', CHECKOUT];
  return [...hideCheckout, ...dropRoot(), 'env', '-i', ...userEnv, ...argv];
}

function asUser(argv) {
  return home.ok(userCommand(argv), { program: 'bwrap' });
}

function inSandbox(script) {
  return asUser([installed, 'run', '--', 'bash', '-ec', script]);
}

test('an ordinary user runs code with an installed copy', async (t) => {
  const places = [`BUILD=${path.dirname(TOOLVM)}`, `DESTDIR=${home.root}/stage`, 'PREFIX=/opt/toolvm'];
  // --old-file installs the binary under test as it is.
  await home.ok(['-C', CHECKOUT, '--old-file=all', 'install', ...places], { program: 'make' });
  const cache = path.join(home.scratch, '.cache/toolvm');
  const made = path.join(await home.cache(), 'setup');
  for (const part of ['kernel-1', 'image-1'])
    fs.cpSync(path.join(made, part), path.join(cache, 'setup', part), { recursive: true });
  await home.ok(['-R', String(UID), home.root], { program: 'chown' });
  assert.equal(await asUser(['sh', '-c', 'id -u; ls -A "$0"', CHECKOUT]), `${UID}\n`);

  t.after(() => asUser([installed, 'stop']));
  await asUser([installed, 'setup']);
  assert.match(await asUser([installed, 'doctor']), new RegExp(`^ok +image +${cache}$`, 'm'));

  const client = await home.connectModern([], { launcher: ['bwrap', ...userCommand([installed])] });
  const reports = [];
  const onprogress = ({ message }) => reports.push(message);
  const ran = await client.call('exec', { argv: ['python3', '-c', 'print(6 * 7)'] }, { onprogress });
  assert.equal(resultOf(ran).stdout, '42\n');
  assert.match(reports.join('\n'), /Booting this image/);
  await client.close();
  assert.equal(fs.statSync(path.join(home.scratch, '.local/state/toolvm/audit.jsonl')).uid, UID);

  if (IS_ROOT) {
    const env = { TOOLVM_HOME: path.join(home.scratch, '.local/state/toolvm') };
    assert.match(await home.refused(['ls'], { env }), /is another user's/);
  }

  await t.test('the user can fork, pause and resume', async () => {
    const toolvm = async (...args) => (await asUser([installed, ...args])).trim();
    const parent = await toolvm('create');
    await toolvm('exec', parent, '--', 'sh', '-c', 'echo kept > /dev/shm/note');
    const child = await toolvm('fork', parent);
    await toolvm('pause', child);
    assert.equal(await toolvm('exec', child, '--', 'cat', '/dev/shm/note'), 'kept');
    await toolvm('rm', parent, child);
  });

  await t.test('the image has its user, who may sudo', async () => {
    const said = await inSandbox('id; pwd; stat -c %U:%G . /etc/shadow; sudo id -u 2>&1');
    assert.match(said, /^uid=1000\(user\) gid=1000\(user\).*\n\/home\/user\nuser:user\nroot:shadow\n0\n$/);
  });

  await t.test('the image has its tools', async () => {
    const said = await inSandbox(`
      echo 'int main(void) { return puts("from C") < 0; }' >a.c
      make --silent a CFLAGS='-include stdio.h' && ./a
      node --print '"from Node"'
      python -c 'import ensurepip, pip, venv; print("from Python")'
      type npm git curl rg g++ ps less unzip xz vi vim >/dev/null`);
    assert.equal(said, 'from C\nfrom Node\nfrom Python\n');
  });

  await t.test('pip installs outside a virtual environment', async () => {
    const said = await inSandbox(`
      pip install --quiet --no-index --no-compile --no-deps /usr/share/python-wheels/setuptools-*.whl
      python -c 'import importlib.util as u; print(u.find_spec("setuptools").origin)'`);
    assert.match(said, /^\/home\/user\/\.local\//);
  });

  await t.test("the image keeps nothing of the host's apt settings", async () => {
    const said = await inSandbox(`
      grep -rhoE '[a-z]+://[^/]+' /etc/apt/sources.list* | sort -u
      apt-config dump Acquire::http Acquire::https APT::Sandbox::User
      cat /etc/hostname`);
    assert.equal(said, 'http://deb.debian.org\nAPT::Sandbox::User "_apt";\nsandbox\n');
  });
});
