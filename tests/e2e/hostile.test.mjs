// A guest that misbehaves costs its own sandbox alone, and the caller learns what it did.
import assert from 'node:assert/strict';
import { afterEach, describe, test } from 'node:test';
import { freshHome, until } from './harness.mjs';

const home = freshHome({ config: 'pool: 0\n' });
const create = async (...flags) => (await home.ok(['create', ...flags])).trim();
const shell = (sandbox, script, ...flags) =>
  home.run(['exec', ...flags, sandbox, '--', 'bash', '-c', script]);
const bystander = await create();
const daemon = home.daemonPid();

afterEach(async () => {
  assert.equal((await shell(bystander, 'echo fine')).stdout, 'fine\n');
  assert.equal(home.daemonPid(), daemon);
});

describe('a sandbox that meets a limit lives on', async () => {
  const small = await create('--memory', '128M', '--disk', '64M');
  afterEach(async () => assert.equal((await shell(small, 'echo alive')).stdout, 'alive\n'));

  test('the limits are what the guest has', async () => {
    const { stdout } = await shell(small, "free -m | awk '/Mem/ {print $2}'; df -m --output=size / | tail -1; nproc");
    const [memory, disk, cpus] = stdout.trim().split(/\s+/).map(Number);
    assert.ok(memory > 64 && memory <= 128 && disk > 48 && disk <= 64 && cpus === 1, stdout);
  });

  test('a fork bomb', async () => {
    const { status, stderr } = await shell(small, 'f() { f | f & }; f 2>&-; read -t 600 <> <(:)', '--timeout', '8s');
    assert.notEqual(status, 125, stderr);
    assert.match(stderr, /toolvm: the sandbox (reached its limit on processes|ran out of memory)/);
  });

  test('exhausted memory', async () => {
    const allocate = (megabytes) => shell(small, `exec dd if=/dev/zero of=/dev/null bs=${megabytes}M count=1`);
    assert.equal((await allocate(8)).status, 0);
    const { status, stderr } = await shell(small, 'exec tail /dev/zero');
    assert.equal(status, 137);
    assert.match(stderr, /ran out of memory/);
  });

  test('a full disk', async () => {
    const { status, stderr } = await shell(small, 'cat /dev/zero > filler');
    assert.equal(status, 1);
    assert.match(stderr, /toolvm: the sandbox's disk is full/);
    assert.deepEqual(await shell(small, 'rm filler; sync; echo room > file; cat file'), {
      status: 0,
      signal: null,
      stdout: 'room\n',
      stderr: '',
    });
  });

  test('endless output', async () => {
    const client = await home.connectModern();
    const result = await client.call('exec', { sandbox: small, argv: ['yes'], timeout_s: 3 });
    const { timed_out, stdout, omitted_bytes } = result.structuredContent;
    assert.ok(timed_out && omitted_bytes > 0 && stdout.length < 40_000);
  });
});

describe('a sandbox whose guest breaks has ended, with the reason', { concurrency: true }, () => {
  // Takes the channel from the agent, as a guest's root can.
  const speak = (bytes) => `python3 -c '
import ctypes, os, struct, time
port = next(int(n) for n in os.listdir("/proc/1/fd") if "vport" in os.readlink("/proc/1/fd/" + n))
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), port, 0), ${bytes})
time.sleep(600)'`;
  const freezeAgent = 'cd /sys/fs/cgroup; mkdir cold; echo 1 > cold/cgroup.procs; echo 1 > cold/cgroup.freeze; sleep 600';
  const cases = [
    ['a kernel panic', 'echo c > /proc/sysrq-trigger', /its kernel panicked/],
    ['a reboot', 'echo b > /proc/sysrq-trigger', /its guest shut down or restarted/],
    ['garbage', speak('b"\\xff" * 4096'), /its guest sent garbage/],
    ['a frame of 4 GiB', speak('struct.pack("<BBHII", 3, 1, 0, 1, 2**32 - 1)'), /its guest sent garbage/],
    ['silence', freezeAgent, /its guest stopped answering/],
  ];
  for (const [name, script, reason] of cases) {
    test(name, async () => {
      const sandbox = await create();
      for (const attempt of [script, 'true']) {
        const { status, stderr } = await shell(sandbox, attempt, '--user', 'root');
        assert.equal(status, 125);
        assert.match(stderr, reason);
      }
      const listed = JSON.parse(await home.ok(['ls', '--json'])).find((one) => one.sandbox === sandbox);
      assert.equal(listed.state, 'failed');
      assert.match(listed.reason, reason);
    });
  }
});

test('a VM that dies between calls is noticed, and leaves no process', async () => {
  const before = new Set(home.descendants().map(({ pid }) => pid));
  const sandbox = await create();
  const added = () => home.descendants().filter(({ pid }) => !before.has(pid));
  process.kill(added().find(({ name }) => name.startsWith('qemu')).pid, 'SIGKILL');
  await until('it is listed as failed', async () =>
    new RegExp(`${sandbox} +failed .*its VM was killed`).test(await home.ok(['ls'])),
  );
  assert.deepEqual(added(), []);
});
