// Many sandboxes live and end in one daemon, which must then hold what it held before.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { freshHome, inLanes, resultOf, statusOf, until } from './harness.mjs';
import { drive } from './lifecycle.mjs';
import { dice } from './seeded.mjs';
import { httpServer } from './servers.mjs';

const WIDTH = 2;
const STILL_LOOKS = 5;

// What the allocator and SQLite's cache may keep. It is the same for any number of lifetimes.
const MEMORY_SLACK_KIB = 12 * 1024;

// These grow by design: the logs, and SQLite's, which starts over at 4 MiB.
const GROWING = /^(audit.*\.jsonl|daemon\.log|state\.db-wal)$/;
const DISK_SLACK_KIB = 64;

function livesIn(home, client, server) {
  const { ok, create, shell, stateOf } = drive(home);
  const call = async (name, args) => resultOf(await client.call(name, args));
  const use = async (sandbox) => assert.equal((await call('exec', { sandbox, argv: ['echo', 'up'] })).stdout, 'up\n');
  const lasting = (live, ...flags) => async () => {
    const sandbox = await create(...flags);
    await live(sandbox);
    await call('sandbox_destroy', { sandbox });
  };
  return {
    passing: () => use(undefined),
    plain: lasting(use),
    paused: lasting(async (sandbox) => {
      await call('sandbox_pause', { sandbox });
      await use(sandbox);
    }),
    forked: lasting(async (sandbox) => ok(['rm', await ok(['fork', sandbox])])),
    restored: lasting(async (sandbox) => {
      const snapshot = await ok(['snapshot', sandbox]);
      await ok(['rm', await create('--from', snapshot)]);
      await ok(['snapshots', 'rm', snapshot]);
    }),
    connected: lasting(
      async (sandbox) => assert.equal(await shell(sandbox, `ls /data; curl -sS ${server.url()}`), 'GET /'),
      ...['--mount', `${home.scratch}:/data`, '--allow', server.url('localhost', '')],
    ),
    expired: lasting(
      (sandbox) => until('it expires', async () => (await stateOf(sandbox)) === 'expired', { interval: 500 }),
      ...['--ttl', '1s'],
    ),
    abandoned: async () => {
      const run = home.spawn(['run', '--', 'sh', '-c', 'echo begun; exec sleep 3000']);
      await Promise.race([once(run.stdout, 'data'), run.done]);
      run.kill('SIGKILL');
      assert.equal((await run.done).stdout, 'begun\n');
    },
  };
}

// Files with no name count too: disks and templates' memory are among the descriptors.
function census(home) {
  const daemon = home.daemonPid();
  const sizeOf = (name) => fs.statSync(path.join(home.state, name), { throwIfNoEntry: false })?.size ?? 0;
  const files = fs.readdirSync(home.state, { recursive: true }).filter((name) => !GROWING.test(name));
  return {
    processes: home.descendants().length,
    descriptors: fs.readdirSync(`/proc/${daemon}/fd`).length,
    threads: statusOf(daemon, 'Threads'),
    files: files.length,
    diskKib: Math.ceil(files.reduce((sum, name) => sum + sizeOf(name), 0) / 1024),
    memoryKib: statusOf(daemon, 'RssAnon'),
  };
}

// With no sandbox left, and nothing changing any more.
async function censusAtRest(home) {
  await until('no process is left', () => home.descendants().length === 0);
  await home.spare();
  const looks = [];
  const isStill = () => {
    looks.unshift(census(home));
    return looks.length > STILL_LOOKS && looks.slice(1, STILL_LOOKS).every((look) => isDeepStrictEqual(look, looks[0]));
  };
  await until('the daemon is at rest', isStill, { interval: 100 });
  return looks[0];
}

export async function soak(t, seed, count) {
  const home = freshHome({ t, quarantine: false });
  const client = await home.connectModern();
  const lives = Object.values(livesIn(home, client, await httpServer({ t })));
  const live = async (total, choose) => {
    // Under emulation the pool's rehearsals cost more than most of these lives, so a third have them.
    const pooled = Math.max(Math.ceil(total / 3), Math.min(total, lives.length));
    home.writeConfig('pool: 1\nidle_exit: 1h\n');
    await inLanes(pooled, WIDTH, (index) => choose(index)());
    home.writeConfig('pool: 0\nidle_exit: 1h\n');
    await inLanes(total - pooled, WIDTH, (index) => choose(pooled + index)());
    // One more sandbox empties the pool.
    await lives[0]();
    return censusAtRest(home);
  };

  // Each kind of life first makes what the daemon keeps for good, such as its keys.
  const before = await live(lives.length, (index) => lives[index]);
  const daemon = home.daemonPid();
  const first = dice(seed).below(lives.length);
  // The first of them are one of each kind.
  const after = await live(count, (index) =>
    index < lives.length ? lives[(first + index) % lives.length] : dice(`${seed} ${index}`).pick(lives),
  );
  t.diagnostic(`before: ${JSON.stringify(before)}`);
  t.diagnostic(`after:  ${JSON.stringify(after)}`);

  assert.equal(home.daemonPid(), daemon);
  // GLib keeps a few unused threads of its pools for 15 s, so a thread has leaked only if it stays.
  await until(`its threads are down to ${before.threads}`, () => (after.threads = statusOf(daemon, 'Threads')) <= before.threads);
  const slack = { diskKib: DISK_SLACK_KIB, memoryKib: MEMORY_SLACK_KIB };
  for (const [what, was] of Object.entries(before)) {
    assert.ok(after[what] <= was + (slack[what] ?? 0), `${what} rose from ${was} to ${after[what]}`);
  }
  await home.ok(['audit', 'verify']);
}
