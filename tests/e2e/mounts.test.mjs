// --mount: live host folders and named volumes, seen from the guest and from the host.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { freshHome, isAlive, until } from './harness.mjs';

const home = freshHome();
const GIT = 'git -c user.name=t -c user.email=t@example.com';

const at = (name, place = home) => path.join(place.scratch, name);
const read = (name) => fs.readFileSync(at(name), 'utf8');
const onHost = (script, place = home) => place.ok(['-ec', script], { program: 'bash' });
const inGuest = (sandbox, script, place = home) => place.ok(['exec', sandbox, '--', 'bash', '-ec', script]);
const mountFlags = (mounts) => mounts.flatMap((mount) => ['--mount', mount]);
const create = async (mounts, place = home) => (await place.ok(['create', ...mountFlags(mounts)])).trim();
const fileServers = (place = home) => place.descendants().filter(({ argv }) => argv[1] === 'file-server');
const serverOf = (folder) => fileServers().find(({ argv }) => argv[2] === fs.realpathSync(at(folder)));

async function stateOf(sandbox, place) {
  const sandboxes = JSON.parse(await place.ok(['ls', '--json']));
  return sandboxes.find((entry) => entry.sandbox === sandbox).state;
}

async function assertRefused(args, reason, options) {
  const { status, stdout, stderr } = await home.run(args, options);
  assert.match(stderr, reason);
  assert.deepEqual({ status, stdout }, { status: 125, stdout: '' });
}

test('a sandbox with live folders', async (t) => {
  await onHost(`
    mkdir docs 'my project' trusted
    echo one >docs/note; echo private >secret; ln -s ../secret docs/up; ln -s "$PWD/secret" docs/far
    git init -q trusted; cd 'my project'; git init -q; echo {} >.mcp.json`);
  const sandbox = await create(['./docs:/docs', './my project:/project:rw', './trusted:/trusted:rw,unprotected']);
  const sh = (script) => inGuest(sandbox, script);

  await t.test("sees the host's edits at once", async () => {
    assert.equal(await sh('cat /docs/note; test ! -e /docs/later'), 'one\n');
    await onHost('echo two >>docs/note; echo new >docs/later');
    assert.equal(await sh('cat /docs/note /docs/later'), 'one\ntwo\nnew\n');
  });

  await t.test('carries large files both ways', async () => {
    const bytes = randomBytes(3_000_001);
    fs.writeFileSync(at('docs/blob'), bytes);
    const said = await sh('cp /docs/blob /project/blob; sha256sum </project/blob');
    assert.equal(said, `${createHash('sha256').update(bytes).digest('hex')}  -\n`);
    assert.ok(bytes.equals(fs.readFileSync(at('my project/blob'))));
    fs.rmSync(at('my project/blob'));
  });

  await t.test("cannot write to a read-only one, even as the guest's root", async () => {
    const said = await sh(`
      sudo mount -o remount,bind,rw /docs; grep ' /docs ' /proc/mounts | grep -o ' rw,'
      sudo sh -c 'echo x >/docs/note; touch /docs/new; rm /docs/note; chmod 777 /docs' 2>&1 | grep -c Read-only`);
    assert.equal(said, ' rw,\n4\n');
    assert.equal(read('docs/note'), 'one\ntwo\n');
    assert.ok(!fs.existsSync(at('docs/new')));
  });

  await t.test('follows links in the guest, never on the host', async () => {
    assert.equal(await sh('readlink /docs/up; ! cat /docs/up /docs/far /docs/../secret 2>/dev/null'), '../secret\n');
  });

  await t.test("works as the guest's user, on files of the host's user", async () => {
    const said = await sh(`
      cd /project; mkdir -p src/deep; printf '#!/bin/sh\\necho ran\\n' >src/deep/tool; chmod +x src/deep/tool
      mv src/deep src/bin; ln -s src/bin/tool link; ./link; sudo install -m 4755 link by-root
      stat -c %U . by-root; ${GIT} add .; ${GIT} commit -qm 'From the guest'`);
    assert.equal(said, 'ran\nuser\nuser\n');
    for (const name of ['src', 'src/bin/tool', 'by-root']) {
      const { uid, mode } = fs.statSync(at(`my project/${name}`));
      assert.deepEqual([uid, mode & 0o7777], [process.getuid(), 0o755], name);
    }
    assert.equal(await onHost("cd 'my project'; git fsck; git status -s; git log --format=%s"), 'From the guest\n');
  });

  await t.test('serves SQLite, which locks and maps its files', async () => {
    const script = `import sqlite3
first, second = sqlite3.connect("/project/db"), sqlite3.connect("/project/db")
first.executescript("pragma journal_mode=wal; create table t(n); insert into t values (42)")
print(*second.execute("select n from t").fetchone())`;
    assert.equal(await home.ok(['exec', sandbox, '--', 'python3', '-c', script]), '42\n');
  });

  await t.test('keeps hooks and configs as they are, unless the operator says otherwise', async () => {
    const attempts = (folder) => `cd ${folder}
      for attempt in 'echo >.git/hooks/pre-commit' 'git config a.b c' 'echo >.mcp.json' 'mv .git moved'; do
        sh -c "$attempt" 2>/dev/null && echo -n 'done ' || echo -n 'refused '
      done`;
    // git replaces the file, which would end a protection by bind mount.
    await onHost("git -C 'my project' config user.name Me");
    const before = read('my project/.git/config');
    assert.equal(await sh(attempts('/project')), 'refused '.repeat(4));
    assert.equal(read('my project/.git/config'), before);
    assert.equal(await sh(attempts('/trusted')), 'done '.repeat(4));
  });

  await t.test('has each served from a jail that holds only that folder', () => {
    const { pid } = serverOf('docs');
    const inside = (name) => path.join(`/proc/${pid}/root`, fs.realpathSync(home.scratch), name);
    assert.deepEqual(fs.readdirSync(inside('.')), ['docs']);
    assert.deepEqual(fs.readdirSync(inside('..')), ['scratch']);
    assert.ok(!fs.existsSync(`/proc/${pid}/root/etc`));
    assert.throws(() => fs.writeFileSync(inside('docs/new'), ''), { code: 'EROFS' });
    assert.match(fs.readFileSync(`/proc/${pid}/status`, 'utf8'), /CapEff:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2/s);
    for (const kind of ['net', 'pid', 'user'])
      assert.notEqual(fs.readlinkSync(`/proc/${pid}/ns/${kind}`), fs.readlinkSync(`/proc/self/ns/${kind}`));
  });

  await t.test('gets an error, not a hang, from a mount whose server died', async () => {
    const { pid } = serverOf('trusted');
    process.kill(pid, 'SIGKILL');
    await until('the server is gone', () => !isAlive(pid));
    assert.equal(await sh('ls /trusted 2>/dev/null || cat /docs/later'), 'new\n');
  });

  await t.test('has them again after a pause, while what was open goes stale', async () => {
    await sh(`mkfifo /tmp/{go,said}; exec 3</docs/later
      (read </tmp/go; { cat <&3 || echo stale; cat /docs/later; } >/tmp/said) >/dev/null 2>&1 &`);
    await home.ok(['pause', sandbox]);
    assert.deepEqual(fileServers(), []);
    await onHost('echo meanwhile >docs/later');
    assert.equal(await sh('echo >/tmp/go; cat /tmp/said'), 'stale\nmeanwhile\n');
    assert.equal(await sh('grep -c " 9p " /proc/mounts; ls /trusted'), '3\nmoved\n');
  });

  await t.test('stays paused and whole while a folder is missing', async () => {
    await home.ok(['pause', sandbox]);
    fs.renameSync(at('docs'), at('away'));
    await assertRefused(['exec', sandbox, '--', 'true'], /cannot mount .*docs at \/docs: there is no such folder/);
    fs.renameSync(at('away'), at('docs'));
    assert.equal(await sh('cat /docs/later'), 'meanwhile\n');
  });

  await t.test('shares them with its fork, and keeps its own open files', async () => {
    await sh('exec 3</docs/later; (read </tmp/go; cat <&3 >/tmp/said) >/dev/null 2>&1 &');
    const fork = (await home.ok(['fork', sandbox])).trim();
    await inGuest(fork, 'echo fork >/project/log');
    assert.equal(await sh('echo origin >>/project/log; cat /project/log'), 'fork\norigin\n');
    assert.equal(await sh('echo >/tmp/go; cat /tmp/said'), 'meanwhile\n');
    await home.ok(['rm', fork]);
  });

  await t.test('hands none of them on through a snapshot', async () => {
    const snapshot = (await home.ok(['snapshot', sandbox])).trim();
    const copy = (await home.ok(['create', '--from', snapshot, '--mount', './trusted:/project'])).trim();
    assert.equal(await inGuest(copy, 'grep -c " 9p " /proc/mounts; ls /project; test ! -e /docs'), '1\nmoved\n');
    await home.ok(['rm', copy]);
  });

  await t.test('leaves no server behind', async () => {
    await home.ok(['rm', sandbox]);
    assert.deepEqual(fileServers(), []);
  });
});

test('a folder that would hand over the host is refused', async (t) => {
  await onHost('mkdir -p me/project; ln -s me shortcut');
  const own = freshHome({ t, env: { HOME: at('me') } });
  const refusals = [
    ['/', /the whole host/],
    ['~', /your home folder/],
    [at('shortcut'), /your home folder/],
    [own.state, /toolvm's state/],
    [at('typo'), /no such folder/],
  ];
  for (const [folder, reason] of refusals)
    await assertRefused(['run', '--mount', `${folder}:/x`, '--', 'echo', 'ran'], reason, { env: own.env });
  assert.equal(await own.ok(['run', '--mount', '~/project:/x', '--', 'echo', 'ran']), 'ran\n');
});

test('a volume that is named like a folder here gets a warning', async () => {
  const complaintOf = async (source) => (await home.run(['mcp', '--mount', `${source}:/x:rw`])).stderr;
  assert.equal(await complaintOf('namesake'), '');
  fs.mkdirSync(`${home.scratch}/namesake`);
  assert.match(await complaintOf('namesake'), /names a volume; for the folder here, write \.\/namesake/);
  assert.equal(await complaintOf('./namesake'), '');
});

test('a volume outlives its sandboxes, and goes only when none uses it', async () => {
  await assertRefused(['run', '--mount', 'cache:/cache', '--', 'true'], /no such volume.*\.\/cache/);
  await home.ok(['run', '--mount', 'cache:/cache:rw', '--', 'sh', '-c', 'echo kept >/cache/file']);
  const reader = await create(['cache:/elsewhere']);
  await home.stop();
  await assertRefused(['volume', 'rm', 'cache'], new RegExp(`toolvm rm ${reader}`));
  const volumes = JSON.parse(await home.ok(['volume', 'ls', '--json']));
  assert.deepEqual(volumes.map((volume) => [volume.name, volume.used_by]), [['cache', reader]]);
  assert.equal(await inGuest(reader, 'cd /elsewhere; touch other 2>/dev/null || cat file'), 'kept\n');

  await home.ok(['rm', reader]);
  await home.ok(['volume', 'rm', 'cache']);
  assert.ok(!fs.existsSync(volumes[0].path));
});

test("an MCP client gets the config's mounts, and is not paused with a file open in one", async (t) => {
  const config = 'pool: 0\nidle_pause: 1s\nsandbox:\n  mounts: [./scratch/notes:/notes:rw]\n';
  const own = freshHome({ t, config });
  fs.mkdirSync(at('notes', own));
  const client = await own.connectModern();
  async function startSleeper(file) {
    const { sandbox } = (await client.call('sandbox_create')).structuredContent;
    await client.call('exec', { sandbox, command: `exec 3>${file}; sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid` });
    return sandbox;
  }
  const holder = await startSleeper('/notes/log');
  const idler = await startSleeper('/tmp/log');
  await until('the other sandbox is paused', async () => (await stateOf(idler, own)) === 'paused');
  assert.equal(await stateOf(holder, own), 'running');

  await client.call('write_file', { sandbox: idler, path: '/notes/todo', content: 'milk' });
  assert.equal(fs.readFileSync(at('notes/todo', own), 'utf8'), 'milk');

  await client.call('exec', { sandbox: holder, command: 'kill $(cat /tmp/pid)' });
  await until('it is paused once the file is closed', async () => (await stateOf(holder, own)) === 'paused');
  own.writeConfig('pool: 0\n');
  assert.equal(await inGuest(holder, 'ls /notes 2>/dev/null || echo withdrawn', own), 'withdrawn\n');
});
