// Whatever a guest's agent says, the daemon stays up and small, and a neighbour's calls work.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { afterEach, describe, test } from 'node:test';
import { freshHome, refusalOf, resultOf, statusOf, until } from './harness.mjs';
import { serversConfig } from './hosted.mjs';
import { drive } from './lifecycle.mjs';
import { mcpRequest, openStream, serve } from './site.mjs';

// Less than any one of the large floods.
const GROWTH_MAX_KIB = 24 * 1024;

const AGENT = fs.readFileSync(path.join(import.meta.dirname, 'lying_agent.py'), 'utf8');

const { home, ok, create, stateOf } = drive(freshHome({ config: 'pool: 0\n', quarantine: false }));
const client = await home.connectModern();
const neighbour = await create();
const daemon = home.daemonPid();

async function snapshotOfLiar() {
  const sandbox = await create();
  const launch = home.spawn(['exec', '--user', 'root', sandbox, '--', 'python3', '-Sc', AGENT]);
  await until('the agent is replaced', async () => /ready\.test/.test(await ok(['audit', 'log'])), { interval: 250 });
  launch.kill('SIGKILL');
  const snapshot = await ok(['snapshot', sandbox]);
  await ok(['rm', sandbox]);
  return snapshot;
}

const snapshot = await snapshotOfLiar();
const newLiar = () => create('--from', snapshot);
const tell = (sandbox, lie, options) => client.call('exec', { sandbox, argv: [lie] }, options);
const liar = await newLiar();
fs.writeFileSync(`/proc/${daemon}/clear_refs`, '5');
const baseline = statusOf(daemon, 'VmHWM');
let allowedKib = GROWTH_MAX_KIB;

async function assertUnharmed() {
  assert.equal(resultOf(await client.call('exec', { sandbox: neighbour, argv: ['echo', 'fine'] })).stdout, 'fine\n');
  assert.equal(home.daemonPid(), daemon);
  const growth = statusOf(daemon, 'VmHWM') - baseline;
  assert.ok(growth < allowedKib, `the daemon's peak memory rose by ${growth} KiB`);
}

afterEach(assertUnharmed);

describe('a lie within the rules of frames costs one call at most', () => {
  afterEach(async () => assert.equal(resultOf(await tell(liar, 'truth')).stdout, 'the liar speaks\n'));

  for (const lie of ['old answers', 'two answers', 'unasked pongs', 'empty frames', 'controls', 'closed stream']) {
    test(lie, async () => {
      const { exit_code, stdout } = resultOf(await tell(liar, lie));
      assert.deepEqual({ exit_code, stdout }, { exit_code: 0, stdout: '' });
    });
  }

  test('a flood of output is cut', async () => {
    assert.ok(resultOf(await tell(liar, 'output')).omitted_bytes > GROWTH_MAX_KIB * 1024);
  });

  test('an answer to another question, and an exit status that there is not', async () => {
    assert.match(refusalOf(await tell(liar, 'unasked held')), /gave no reason/);
    assert.match(refusalOf(await tell(liar, 'wild status')), /did not say how the command ended/);
  });

  test('more of a file, a folder or a list than was asked for', async () => {
    for (const tool of ['read_file', 'list_files']) {
      assert.match(refusalOf(await client.call(tool, { sandbox: liar, path: '/x' })), /more than was asked for/);
    }
    assert.match(refusalOf(await client.call('process', { sandbox: liar, action: 'list' })), /more processes than/);
  });

  test('a call that gets no answer can be given up', async () => {
    await assert.rejects(tell(liar, 'no answer', { timeout: 500 }), /timed out/);
  });
});

describe('a lie against the rules ends that sandbox', { concurrency: 2 }, () => {
  test('half a frame, and then silence', async () => {
    assert.match(refusalOf(await tell(await newLiar(), 'half a frame')), /its guest stopped answering/);
  });

  const lengths = ['short length', 'long data', 'long result', 'short credit', 'unspent credit'];
  for (const lie of [...lengths, 'unknown stream', 'unknown result', 'stream zero', 'own request']) {
    test(lie, async () => {
      assert.match(refusalOf(await tell(await newLiar(), lie)), /its guest sent garbage/);
    });
  }

  test('a flood with no credit, to a caller that does not read', async () => {
    const sandbox = await newLiar();
    const call = home.spawn(['exec', sandbox, '--', 'no credit'], { collect: false });
    await until('it has failed', async () => (await stateOf(sandbox)) === 'failed', { interval: 250 });
    call.stdout.resume();
    assert.match((await call.done).stderr, /its guest sent garbage/);
  });
});

for (const lie of ['endless pongs', 'endless data']) {
  test(`during ${lie}, a neighbour works, and the sandbox can be removed`, async () => {
    const sandbox = await newLiar();
    const bytesRead = () => Number(/rchar: (\d+)/.exec(fs.readFileSync(`/proc/${daemon}/io`, 'utf8'))[1]);
    resultOf(await tell(sandbox, lie));
    const before = bytesRead();
    await until('the flood is under way', () => bytesRead() - before > 1024 * 1024);
    await assertUnharmed();
    await ok(['rm', sandbox]);
    assert.equal(await stateOf(sandbox), undefined);
  });
}

// Knocks get threads, which are large under ASan. The peak that they leave stays, so this comes late.
test('a flood of knocks ends that sandbox', async () => {
  allowedKib += 128 * 1024;
  assert.match(refusalOf(await tell(await newLiar(), 'knocks')), /its guest sent garbage/);
});

// Each liar is due to pause before the neighbour is, and keeps the daemon waiting for minutes.
test("guests that answer only pings do not put off a neighbour's pause", async () => {
  await ok(['rm', liar]);
  const liars = [await newLiar(), await newLiar(), await newLiar(), await newLiar()];
  for (const sandbox of liars) resultOf(await tell(sandbox, 'only pings'));
  home.writeConfig('pool: 0\nidle_pause: 2s\n');
  await ok(['exec', neighbour, '--', 'true']);
  await until('the neighbour has paused', async () => (await stateOf(neighbour)) === 'paused', { interval: 500 });
  for (const sandbox of liars) assert.equal(await stateOf(sandbox), 'running');
  for (const sandbox of liars) await ok(['rm', sandbox]);
});

// Each subject has a VM of its own, and there are as many liars as there are turns at the disk.
test("hosted servers that answer only pings do not put off another's pause", async (t) => {
  const liars = ['one', 'two', 'three', 'four'];
  const own = freshHome({ t });
  own.writeConfig(`pool: 0\nidle_pause: 1s\n${serversConfig(own, { notes: {} })}`);
  const site = await serve(own);
  await own.ok(['server', 'vet', '--tenant', 'acme', 'notes']);
  const subjectFlags = (subject) => ['--tenant', 'acme', '--subject', subject];
  const untilLogged = (subject, text) =>
    until(`${subject} has "${text}"`, async () => (await own.ok(['server', 'logs', ...subjectFlags(subject), 'notes'])).includes(text), { interval: 500 });
  const call = async (subject, steps) => {
    const token = (await own.ok(['token', 'create', ...subjectFlags(subject)])).trim();
    return openStream(site, mcpRequest('tools/call', { name: 'notes__run', arguments: { steps } }, { token }));
  };

  // No answer comes, so a liar is in use until its caller hangs up.
  const lie = [{ write: '/tmp/agent.py', content: AGENT }, { shell: 'sudo python3 -S /tmp/agent.py mute' }];
  const calls = await Promise.all(liars.map((subject) => call(subject, lie)));
  for (const subject of liars) await untilLogged(subject, 'ready.test');
  for (const { hangUp } of calls) hangUp();
  await call('honest', []);
  await untilLogged('honest', 'paused');
  assert.equal(own.vms().length, liars.length);
});
