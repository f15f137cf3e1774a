// Pause, resume, snapshot and fork.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { freshHome, until } from './harness.mjs';
import { counter, drive } from './lifecycle.mjs';

const shared = drive(freshHome({ config: 'pool: 0\n' }));

test('a paused sandbox holds no process, and wakes on the next use with all that ran', async (t) => {
  const { home, create, shell, stateOf } = drive(freshHome({ t, config: 'pool: 0\n' }));
  const sandbox = await create();
  await shell(sandbox, counter.start);
  assert.equal(await shell(sandbox, counter.next), '1');

  await home.ok(['pause', sandbox]);
  await home.ok(['pause', sandbox]);
  assert.deepEqual(home.descendants(), []);
  assert.equal(await stateOf(sandbox), 'paused');
  assert.equal(await shell(sandbox, counter.next), '2');

  await home.stop();
  assert.equal(await stateOf(sandbox), 'paused');
  await home.ok(['resume', sandbox]);
  assert.equal(await stateOf(sandbox), 'running');
  assert.equal(await shell(sandbox, counter.next), '3');

  await home.ok(['pause', sandbox]);
  process.kill(home.daemonPid(), 'SIGKILL');
  await until('the daemon is gone', () => !home.daemonPid());
  assert.equal(await shell(sandbox, counter.next), '4');

  await home.ok(['pause', sandbox]);
  await home.ok(['rm', sandbox]);
  for (const folder of ['sandboxes', 'bases', 'drafts']) {
    assert.deepEqual(fs.readdirSync(path.join(home.state, folder)), [], folder);
  }
});

test('an idle sandbox pauses by itself, and one at work does not', async (t) => {
  const { home, create, shell, stateOf } = drive(freshHome({ t, config: 'pool: 0\nidle_pause: 3s\n' }));
  const [waiting, idle] = [await create(), await create()];
  const call = home.spawn(['exec', waiting, '--', 'sh', '-c', 'echo begun; cat']);
  await once(call.stdout, 'data');
  await shell(idle, counter.start);
  await until('it has paused', async () => (await stateOf(idle)) === 'paused', { interval: 500 });
  assert.equal(await stateOf(waiting), 'running');
  call.stdin.end();
  assert.equal((await call.done).status, 0);
  assert.equal(await shell(idle, counter.next), '1');
});

test('the CPUs of a sandbox with no process stop, and its clock is right afterwards', async (t) => {
  const { home, create, shell } = drive(freshHome({ t, config: 'pool: 0\n' }));
  const sandbox = await create();
  const { pid } = home.vms()[0];
  const usage = () =>
    fs.readdirSync(`/proc/${pid}/task`).map((task) => fs.readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8')).join();
  const isStill = async () => {
    const before = usage();
    await sleep(3000);
    return usage() === before;
  };
  await until('QEMU does not run at all', isStill);
  await home.ok(['snapshot', sandbox]);
  await until('it has stopped again', isStill);
  const earliest = Date.now() - 1000;
  assert.ok(Number(await shell(sandbox, 'date +%s%3N')) >= earliest);
  await until('it has stopped after a command too', isStill);
});

test('copies start from the same moment, and never affect each other', async () => {
  const { home, create, shell, lines } = shared;
  const parent = await create('-e', 'KEPT=yes', '-w', '/tmp');
  await shell(parent, `${counter.start}; echo before > note`);
  await shell(parent, counter.next);
  const snapshot = (await home.ok(['snapshot', '--name', 'one', parent])).trim();
  const forks = await lines(['fork', '-n', '2', parent]);
  await shell(parent, `${counter.next}; ${counter.next}; echo parent > note`);

  const copies = [...forks, await create('--from', snapshot), await create('--from', 'one')];
  await home.ok(['rm', parent]);
  await home.ok(['snapshots', 'rm', 'one']);
  for (const copy of copies) {
    assert.equal(await shell(copy, `${counter.next}; cat note; echo $KEPT $PWD; echo ${copy} > note`), '2\nbefore\nyes /tmp');
  }
  await home.ok(['pause', ...copies]);
  for (const copy of copies) assert.equal(await shell(copy, 'cat note'), copy);
  await home.ok(['rm', ...copies]);
});

// With no process started, since a kernel that has run for a while reseeds itself.
test("sandboxes of one template differ from their kernels' first random bytes on", async () => {
  const { home, create } = shared;
  const draws = new Set();
  for (let i = 0; i < 5; i++) {
    const sandbox = await create();
    await home.ok(['cp', `${sandbox}:/proc/sys/kernel/random/uuid`, 'uuid']);
    draws.add(fs.readFileSync(path.join(home.scratch, 'uuid'), 'utf8'));
    await home.ok(['rm', sandbox]);
  }
  assert.equal(draws.size, 5);
});

test('ten restores of one snapshot have their own random bytes, and the present time', async () => {
  const { home, create, shell } = shared;
  const origin = await create();
  await shell(origin, 'head -c 16 /dev/urandom >/dev/null; sudo date -s 2001-01-01 >/dev/null');
  const snapshot = (await home.ok(['snapshot', origin])).trim();
  const draws = [];
  for (let i = 0; i < 10; i++) {
    const earliest = Date.now() - 1000;
    const copy = await create('--from', snapshot);
    const script = 'import os, random, time; print(os.urandom(8).hex(), random.random(), time.time())';
    const [bytes, number, time] = (await shell(copy, `exec python3 -Sc '${script}'`)).split(' ');
    assert.ok(time * 1000 >= earliest && time * 1000 <= Date.now() + 1000, time);
    draws.push(bytes, number);
    await home.ok(['rm', copy]);
  }
  assert.equal(new Set(draws).size, 20);
  await home.ok(['rm', origin]);
  await home.ok(['snapshots', 'rm', snapshot]);
});

test('a chain of 20 snapshots, each taken while output streams, loses nothing', async () => {
  const { home, create, shell } = shared;
  let sandbox = await create();
  for (let round = 1; round <= 20; round++) {
    const stream = home.spawn(['exec', sandbox, '--', 'sh', '-c', 'echo >> rounds; exec seq 100000000']);
    await once(stream.stdout, 'data');
    const snapshot = (await home.ok(['snapshot', sandbox])).trim();
    await once(stream.stdout, 'data');
    await home.ok([round % 2 ? 'rm' : 'pause', sandbox]);
    const { status, stdout, stderr } = await stream.done;
    assert.equal(status, 125);
    assert.match(stderr, round % 2 ? /it was destroyed/ : /the sandbox was paused/);
    assert.ok(stdout.split('\n').slice(0, -1).every((line, index) => Number(line) === index + 1));

    if (round % 2 === 0) await home.ok(['rm', sandbox]);
    sandbox = await create('--from', snapshot);
    await home.ok(['snapshots', 'rm', snapshot]);
    assert.equal(await shell(sandbox, 'wc -l < rounds'), String(round));
  }
  await home.ok(['rm', sandbox]);
});

test('a sandbox with several CPUs forks and resumes', async () => {
  const { home, create, shell, lines } = shared;
  const parent = await create('--cpus', '3', '--memory', '1G');
  await shell(parent, counter.start);
  const [child] = await lines(['fork', parent]);
  await home.ok(['pause', child]);
  assert.equal(await shell(child, `nproc; taskset -c 2 echo last; ${counter.next}`), '3\nlast\n1');
  await home.ok(['rm', parent, child]);
});

test('a fork that is interrupted leaves no copy', async () => {
  const { home, ok, create } = shared;
  const count = async () => JSON.parse(await ok(['ls', '--json'])).length;
  const parent = await create();
  const before = await count();
  const call = home.spawn(['fork', '-n', '32', parent]);
  await until('a copy has started', async () => (await count()) > before);
  call.kill('SIGINT');
  await until('the copies are gone', async () => (await count()) === before, { interval: 250 });
  await ok(['rm', parent]);
});

test('a sandbox that has no room for another call still pauses', async (t) => {
  const { home, ok, create, shell } = drive(freshHome({ t, config: 'pool: 0\n' }));
  const sandbox = await create();
  const listen = 'import socket, time; s = [socket.create_server(("", p), backlog=256) for p in (81, 82, 83)]';
  await shell(sandbox, `${counter.start}; (python3 -Sc '${listen}; print(flush=True); time.sleep(600)' &) | head -1`);
  const addresses = await Promise.all(['81', '82', '83'].map((port) => ok(['port', sandbox, port])));
  await until('connections have taken every stream', async () => {
    for (let i = 0; i < 300; i++) {
      const peer = net.connect(Number(addresses[i % 3].split(':')[1]), '127.0.0.1').on('error', () => {});
      t.after(() => peer.destroy());
    }
    return /too many calls/.test((await home.run(['exec', sandbox, '--', 'true'])).stderr);
  }, { interval: 1000 });
  await home.stop();
  assert.equal(await shell(sandbox, counter.next), '1');
});

test('the memory that a sandbox used goes back to the host at its end', async (t) => {
  const { home, ok, create, shell } = drive(freshHome({ t, config: 'pool: 1\n' }));
  const folder = () => `/proc/${home.daemonPid()}/fd`;
  const holdsMuch = () =>
    fs.readdirSync(folder()).some((number) => {
      const file = fs.statSync(path.join(folder(), number), { throwIfNoEntry: false });
      return file?.nlink === 0 && file.blocks * 512 > 300 * 1024 * 1024;
    });
  const sandbox = await create();
  await shell(sandbox, 'dd if=/dev/zero of=/dev/null bs=350M count=1');
  assert.ok(holdsMuch());
  await ok(['rm', sandbox]);
  await until('it is freed', () => !holdsMuch(), { timeout: 30_000 });
  assert.equal(await ok(['run', '--', 'echo', 'fine']), 'fine');
});

test('the lifetime of a paused sandbox runs on, and its files go with it', async () => {
  const { home, create, stateOf } = shared;
  // A first pause may have to copy the image, which could outlast the lifetime.
  await home.ok(['pause', await create()]);
  const sandbox = await create('--ttl', '8s');
  await home.ok(['pause', sandbox]);
  const folder = path.join(home.state, 'sandboxes', sandbox);
  assert.ok(fs.existsSync(folder));
  await until('its folder is gone', () => !fs.existsSync(folder), { interval: 250 });
  assert.equal(await stateOf(sandbox), 'expired');
});
