// The E2B SDK's control plane: lives, lists, copies, tokens and the network.
import { ALL_TRAFFIC, AuthenticationError, Sandbox, SandboxNotFoundError, Volume } from 'e2b';
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { keyOf, LIFE_MS, optionsOf, serveE2b } from './e2b.mjs';
import { freshHome, inLanes, PATIENCE_MS, until } from './harness.mjs';
import { httpServer, networkConfig } from './servers.mjs';
import { ask, serve } from './site.mjs';

const MINUTE_MS = 60_000;
const METADATA = { 'a b=': 'c&d%20+é', team: 'rain' };

const web = await httpServer({}, (request, response) => response.end(request.headers.host[0]));
const [A, B] = ['a.test', 'b.test'].map((name) => `${name}:${web.port}`);
const home = freshHome({
  config: `${networkConfig({ names: ['a.test', 'b.test', 'c.test'] })}
sandbox: {ttl: 2h, allow: ["${A}", "${B}"]}
tenants: {small: {max_memory: 256M}}
policy:
  rules:
    - {name: blind, effect: deny, tools: [sandbox_list], subjects: [ada], scopes: [blind]}
    - {name: no-forks, effect: deny, tools: [sandbox_fork], subjects: [intern]}
    - {name: not-b, effect: deny, tools: [sandbox_create], subjects: [intern], when: {allow: {equals: "${B}"}}}
`,
});
const { site, apiKey, options } = await serveE2b(home);

const create = (more = {}, template = 'base') => Sandbox.create(template, { ...options, timeoutMs: LIFE_MS, ...more });
const run = async (sandbox, command) => (await sandbox.commands.run(command, { timeoutMs: PATIENCE_MS })).stdout;
const idsOf = async (paginator) => (await paginator.nextItems()).map((each) => each.sandboxId ?? each.snapshotId);
const listed = (query, more) => idsOf(Sandbox.list({ ...options, query, ...more }));
const stateOf = async (sandbox) => (await sandbox.getInfo()).state;
const call = (method, route, body) => site.request(route, { method, body, headers: { 'x-api-key': apiKey } });

// The letters of the hosts that answer.
const reached = (sandbox) => run(sandbox, `curl -fs 'http://{a,b,c}.test:${web.port}/'; :`);

// The status of a request within a sandbox.
async function statusWith(id, token, server = site) {
  const headers = { 'e2b-sandbox-id': id, ...(token && { 'x-access-token': token }), 'content-type': 'application/json' };
  return (await server.request('/process.Process/List', { body: '{}', headers })).status;
}

// Asserts that `act` makes the sandbox end `ms` from then.
async function assertEndsIn(ms, sandbox, act) {
  const before = Date.now();
  await act();
  const { endAt } = await sandbox.getInfo();
  assert.ok(endAt > before + ms - 1000 && endAt <= Date.now() + ms, `it ends at ${endAt.toISOString()}`);
}

const shared = await create({ metadata: METADATA, envs: { CITY: 'Oslo' } });

test('a sandbox has what it was made with', async () => {
  const { sandboxId, templateId, state, metadata, cpuCount, memoryMB, lifecycle, startedAt, endAt } = await shared.getInfo();
  assert.deepEqual(
    { sandboxId, templateId, state, metadata, cpuCount, memoryMB, lifecycle },
    { sandboxId: shared.sandboxId, templateId: 'base', state: 'running', metadata: METADATA, cpuCount: 1, memoryMB: 512, lifecycle: { onTimeout: 'kill', autoResume: false } },
  );
  assert.ok(endAt - startedAt > LIFE_MS - 1000 && startedAt <= Date.now());
  assert.equal(await run(shared, 'echo $CITY'), 'Oslo\n');
  const [{ envelope }] = await home.audited('--sandbox', shared.sandboxId);
  assert.deepEqual([envelope.operation, envelope.caller.door, envelope.caller.subject], ['sandbox_create', 'e2b', 'ada']);
});

test('a timeout may shorten a life, a connect only lengthens it, and the grant bounds both', async () => {
  await assertEndsIn(30 * MINUTE_MS, shared, () => shared.setTimeout(30 * MINUTE_MS));
  const { endAt } = await shared.getInfo();
  await shared.connect({ timeoutMs: MINUTE_MS });
  assert.deepEqual((await shared.getInfo()).endAt, endAt);
  await assertEndsIn(LIFE_MS, shared, () => shared.connect({ timeoutMs: LIFE_MS }));

  await assert.rejects(shared.setTimeout(121 * MINUTE_MS), /over the limit of 7200 s/);
  await assert.rejects(create({ timeoutMs: 121 * MINUTE_MS }), /over the limit of 7200 s/);
  await shared.setTimeout(120 * MINUTE_MS);
  const last = await shared.getInfo();
  assert.ok(last.endAt - last.startedAt <= 120 * MINUTE_MS);
});

test('metrics show what it uses now', async () => {
  const [before] = await shared.getMetrics();
  await run(shared, 'head -c 20M /dev/zero > /dev/shm/held; fallocate -l 30M held; sync');
  const [after] = await shared.getMetrics({ start: before.timestamp });
  assert.ok(after.memUsed - before.memUsed > 10 << 20 && after.memUsed < after.memTotal && after.memTotal <= 512 << 20);
  assert.ok(after.diskUsed - before.diskUsed > 20 << 20 && after.diskUsed < after.diskTotal);
  const busy = await shared.commands.run('rm held /dev/shm/held; while :; do :; done', { background: true, timeoutMs: 0 });
  await until('its CPU is busy', async () => (await shared.getMetrics())[0].cpuUsedPct > 50);
  await busy.kill();
  assert.deepEqual(await shared.getMetrics({ start: new Date(1e9), end: new Date(2e9) }), []);
});

test('network options narrow the grant, and never widen it', async () => {
  assert.equal(await reached(shared), 'ab');
  const only = (...allowOut) => ({ allowOut, denyOut: [ALL_TRAFFIC] });
  await assert.rejects(create({ network: only('a.test', 'c.test') }), /"c\.test" is not granted/);
  await assert.rejects(shared.updateNetwork(only('c.test')), /"c\.test" is not granted/);
  await shared.updateNetwork({ allowOut: [ALL_TRAFFIC], allowInternetAccess: true });
  assert.equal(await reached(shared), 'ab');

  const narrow = await create({ network: only('a.test') });
  assert.equal(await reached(narrow), 'a');
  assert.deepEqual((await narrow.getInfo()).network.allowOut, [A]);
  for (const wider of [only('a.test', 'b.test'), only('*.test'), {}]) await assert.rejects(narrow.updateNetwork(wider), /given up earlier/);
  const [fork] = await narrow.fork();
  await narrow.updateNetwork({ denyOut: [ALL_TRAFFIC] });
  assert.deepEqual([await reached(narrow), await reached(fork)], ['', 'a']);

  const offline = await create({ allowInternetAccess: false });
  assert.equal(await reached(offline), '');
  assert.equal((await offline.getInfo()).allowInternetAccess, false);
  assert.ok(!web.requests.some(({ headers }) => headers.host.startsWith('c.test')));
  await Promise.all([narrow, fork, offline].map((each) => each.kill()));
});

test('forks and snapshots are copies, and lists find them a page at a time', async () => {
  await run(shared, 'echo one > note');
  const forks = await shared.fork({ count: 2, timeoutMs: LIFE_MS });
  const [first, second] = forks.map((fork) => fork.sandboxId);
  assert.equal(await run(forks[0], 'cat note; echo $CITY; echo two > note'), 'one\nOslo\n');
  assert.equal(await statusWith(first, shared.envdAccessToken), 401);

  const older = await shared.createSnapshot({ name: 'daily' });
  const newer = await forks[0].createSnapshot({ name: 'daily' });
  assert.deepEqual(newer.names, ['daily']);
  assert.deepEqual(await idsOf(shared.listSnapshots()), [older.snapshotId]);
  assert.deepEqual(await idsOf(Sandbox.listSnapshots({ ...options, name: 'daily' })), [newer.snapshotId]);
  const copy = await create({ envs: { MORE: 'rain' } }, 'daily');
  assert.equal(await run(copy, 'cat note; echo $CITY $MORE'), 'two\nOslo rain\n');
  for (const { snapshotId } of [older, newer]) assert.equal(await Sandbox.deleteSnapshot(snapshotId, options), true);
  assert.equal(await Sandbox.deleteSnapshot(older.snapshotId, options), false);
  await assert.rejects(create({}, 'daily'), /404/);

  assert.deepEqual(await listed({ metadata: METADATA }, { order: 'asc' }), [shared.sandboxId, first, second]);
  assert.deepEqual(await listed({ metadata: { team: 'snow' } }), []);
  assert.deepEqual(await listed({ template: 'daily' }), [copy.sandboxId]);
  assert.deepEqual(await listed({ startedAfter: (await forks[1].getInfo()).startedAt }), [copy.sandboxId, second]);
  const pages = Sandbox.list({ ...options, limit: 2 });
  assert.deepEqual(await idsOf(pages), [copy.sandboxId, second]);
  await Promise.all([copy.kill(), forks[1].kill()]);
  assert.deepEqual([await idsOf(pages), pages.hasNext], [[first, shared.sandboxId], false]);

  assert.deepEqual([await forks[0].kill(), await forks[0].kill(), await forks[0].isRunning()], [true, false, false]);
  for (const gone of ['getInfo', 'connect', 'pause', 'fork', 'createSnapshot', 'getMetrics']) await assert.rejects(forks[0][gone](), SandboxNotFoundError);
});

test('at its timeout a sandbox ends, or pauses until it is wanted', async () => {
  const ending = await Sandbox.create(options);
  const { startedAt, endAt } = await ending.getInfo();
  assert.ok(endAt - startedAt > 5 * MINUTE_MS - 1000 && endAt <= Date.now() + 5 * MINUTE_MS);
  await ending.setTimeout(1000);
  await until('it has ended', async () => !(await ending.isRunning()));
  await assert.rejects(ending.getInfo(), SandboxNotFoundError);
  assert.deepEqual([await listed({}), await ending.kill()], [[shared.sandboxId], false]);

  const waking = await create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
  await run(waking, 'echo kept > /dev/shm/note');
  await waking.setTimeout(1000);
  await until('it is paused', async () => (await stateOf(waking)) === 'paused');
  await assertEndsIn(LIFE_MS, waking, async () => assert.equal(await run(waking, 'cat /dev/shm/note'), 'kept\n'));
  assert.equal(await stateOf(waking), 'running');
  await waking.kill();
});

test('sandboxes whose timeouts end together are written four at a time', async (t) => {
  const own = freshHome({ t, config: 'pool: 0\n' });
  const leased = { ...(await serveE2b(own)).options, timeoutMs: LIFE_MS, lifecycle: { onTimeout: 'pause' } };
  // The first save has further drafts, for the base.
  await (await Sandbox.create(leased)).pause();
  const sandboxes = await inLanes(8, 2, () => Sandbox.create(leased));
  // Its start makes a draft too.
  await own.spare();

  // Each save is a draft, which is a `rename` as it comes and again as it goes.
  const drafts = new Set();
  let [most, written] = [0, 0];
  const watcher = fs.watch(path.join(own.state, 'drafts'), (event, name) => {
    if (event !== 'rename') return;
    if (drafts.delete(name)) written++;
    else most = Math.max(most, drafts.add(name).size);
  });
  t.after(() => watcher.close());
  await Promise.all(sandboxes.map((sandbox) => sandbox.setTimeout(1000)));
  await until('each is written', () => written === sandboxes.length);
  assert.ok(most <= 4, `${most} were written at once`);
  for (const sandbox of sandboxes) await until('it is paused', async () => (await stateOf(sandbox)) === 'paused');
});

test('an idempotency key makes one sandbox', async () => {
  const once = { idempotencyKey: 'job-7', metadata: { job: '7' } };
  const [one, again] = await Promise.all([create(once), create(once)]);
  assert.deepEqual([await listed({ metadata: once.metadata }), again.sandboxId], [[one.sandboxId], one.sandboxId]);
  await assert.rejects(create({ ...once, envs: { A: 'b' } }), /409.*other options/);
  await one.kill();
});

test("a key reaches only its own subject's sandboxes, within its scopes, quotas and policy", async () => {
  await assert.rejects(Sandbox.getInfo(shared.sandboxId, optionsOf(site, `e2b_${'0'.repeat(40)}`)), AuthenticationError);
  for (const who of [['rival', 'ada'], ['acme', 'bob', '--role', 'operator']]) {
    const other = optionsOf(site, await keyOf(home, ...who));
    assert.deepEqual([await listed({}, other), await Sandbox.kill(shared.sandboxId, other)], [[], false]);
    await assert.rejects(Sandbox.connect(shared.sandboxId, other), SandboxNotFoundError);
  }
  const reader = optionsOf(site, await keyOf(home, 'acme', 'ada', '--scope', 'read'));
  assert.deepEqual(await listed({}, reader), [shared.sandboxId]);
  await assert.rejects(Sandbox.connect(shared.sandboxId, reader), /may only read/);
  await assert.rejects(shared.getInfo({ apiKey: await keyOf(home, 'acme', 'ada', '--scope', 'blind') }), /"blind"/);
  await assert.rejects(create({ apiKey: await keyOf(home, 'small', 'ada'), retries: 0 }), /over its quota/);

  const intern = { apiKey: await keyOf(home, 'acme', 'intern') };
  await assert.rejects(create({ ...intern, network: { allowOut: ['b.test'] } }), /"not-b"/);
  const own = await create({ ...intern, network: { allowOut: ['a.test'] } });
  await assert.rejects(own.fork(), /"no-forks"/);
  assert.equal(await statusWith(own.sandboxId, own.envdAccessToken), 200);
  await home.ok(['subject', 'disable', '--tenant', 'acme', 'intern']);
  assert.equal(await statusWith(own.sandboxId, own.envdAccessToken), 401);
});

test("a sandbox's tokens die with the key that got them", async () => {
  const key = await keyOf(home, 'acme', 'ada');
  const { envdAccessToken: token } = await Sandbox.connect(shared.sandboxId, optionsOf(site, key));
  const statuses = (...tokens) => Promise.all(tokens.map((each) => statusWith(shared.sandboxId, each)));
  assert.deepEqual(await statuses(token, undefined, key, shared.trafficAccessToken), [200, 401, 401, 401]);
  await home.ok(['token', 'revoke', key]);
  assert.deepEqual(await statuses(token, shared.envdAccessToken), [401, 200]);
});

test('a sandbox that was made over MCP is left alone', async () => {
  const tool = async (name, values) => (await ask(site, 'tools/call', { name, arguments: values }, { token: apiKey })).result;
  assert.match((await tool('sandbox_create', { template: 'base' })).content[0].text, /template/);
  const { sandbox } = (await tool('sandbox_create', {})).structuredContent;
  assert.deepEqual(await listed({}), [shared.sandboxId]);
  await assert.rejects(Sandbox.connect(sandbox, options), SandboxNotFoundError);
  assert.equal(await Sandbox.kill(sandbox, options), false);
  assert.deepEqual((await tool('sandbox_destroy', { sandbox })).structuredContent, { sandbox });
});

test('what is not supported says so, and bad input names its fault', async () => {
  const unsupported = [
    () => create({ volumeMounts: { '/data': 'data' } }),
    () => create({ mcp: { exa: {} } }),
    () => create({ iam: { tokens: { aws: { audience: 'a', tokenType: 'JWT-SVID' } } } }),
    () => create({ lifecycle: { onTimeout: { action: 'pause', mode: 'filesystem' } } }),
    () => create({ network: { denyOut: ['192.0.2.1'] } }),
    () => create({ network: { allowOut: ['192.0.2.0/24'] } }),
    () => create({ network: { egressProxy: { address: 'a.test:1080' } } }),
    () => create({ network: { dnsServers: ['192.0.2.1'] } }),
    () => create({ network: { httpsPorts: [8443] } }),
    () => shared.updateNetwork({ rules: { 'a.test': [{ transform: { headers: { a: 'b' } } }] } }),
    () => shared.pause({ mode: 'filesystem' }),
    () => shared.createSnapshot({ mode: 'filesystem' }),
    () => shared.connect({ onResume: 'reboot' }),
    () => Volume.create('data', options),
  ];
  for (const act of unsupported) await assert.rejects(act(), /not supported by toolvm/, String(act));
  // Misspelt or out of place, these would leave open what the caller means to close.
  assert.equal((await call('POST', '/v2/sandboxes', '{"allowInternetAccess": false}')).status, 501);
  const update = async (body) => (await call('PUT', `/sandboxes/${shared.sandboxId}/network`, body)).status;
  assert.deepEqual([await update('{"allowPublicTraffic": false}'), await update('{"rules": {}}')], [501, 204]);

  const bad = [
    ['POST', '/v2/sandboxes', '[', /one JSON object/],
    ['POST', '/v2/sandboxes', '{"timeout": "soon"}', /`timeout` must be a whole number/],
    ['POST', '/v2/sandboxes', '{"metadata": {"a": 1}}', /metadata.*must be a string/],
    ['POST', '/v2/sandboxes', '{"network": {"allowOut": "a.test"}}', /`allowOut` must be a list/],
    ['POST', '/v2/sandboxes', '{"network": {"allowOut": ["a b"]}}', /host/],
    ['POST', '/v2/sandboxes', JSON.stringify({ metadata: { a: 'x'.repeat(40_000) } }), /at most 32768/],
    ['GET', '/v2/sandboxes?limit=0', undefined, /`limit`/],
    ['GET', '/v2/sandboxes?state=asleep', undefined, /`state`/],
    ['GET', '/v2/sandboxes?metadata=a%3D%25zz', undefined, /`metadata`/],
    ['GET', '/v2/sandboxes?startedAfter=noon', undefined, /`startedAfter`/],
    ['GET', '/v2/sandboxes?state=paused&template=100%', undefined, /the query must be/],
    ['GET', '/sandboxes/%ff', undefined, /UTF-8/],
  ];
  for (const [method, route, body, expected] of bad) {
    const { code, message } = JSON.parse((await call(method, route, body)).text);
    assert.equal(code, 400, `${route} ${body}: ${message}`);
    assert.match(message, expected);
  }
  assert.deepEqual(await listed({ state: ['running'] }), [shared.sandboxId]);
});

test('a paused sandbox waits for a connect, and a restart keeps states and tokens', async () => {
  const running = await create({ metadata: { kept: 'yes' } });
  await run(shared, 'echo kept > /dev/shm/note');
  assert.deepEqual([await shared.pause(), await shared.pause(), await shared.isRunning()], [true, false, false]);
  await assert.rejects(run(shared, 'true'), { name: 'SandboxNotRunningError' });
  for (const act of [() => shared.fork(), () => shared.createSnapshot(), () => shared.setTimeout(MINUTE_MS)]) await assert.rejects(act(), /is paused/);
  assert.deepEqual(await shared.getMetrics(), []);

  await home.stop();
  await serve(home, [], { listen: `127.0.0.1:${site.port}` });
  assert.deepEqual([await listed({ state: ['paused'] }), await listed({ state: ['running'], metadata: { kept: 'yes' } })], [[shared.sandboxId], [running.sandboxId]]);
  assert.equal(await run(running, 'echo awake'), 'awake\n');
  await assertEndsIn(10 * MINUTE_MS, shared, () => shared.connect({ timeoutMs: 10 * MINUTE_MS }));
  assert.equal(await run(shared, 'cat /dev/shm/note; echo $CITY'), 'kept\nOslo\n');
  assert.equal((await Sandbox.connect(shared.sandboxId, options)).envdAccessToken, shared.envdAccessToken);
  await Promise.all([shared.kill(), running.kill()]);
});

test('--no-auth takes any word for a key, and its tokens end with it', async (t) => {
  const own = freshHome({ t, config: 'pool: 0\n' });
  const open = await serve(own, ['--no-auth']);
  // By the routes of older SDKs.
  const post = async (route, body) => JSON.parse((await open.request(route, { body, headers: { 'x-api-key': 'any' } })).text);
  const { sandboxID } = await post('/sandboxes', '{"templateID": "base", "timeout": 3600, "secure": true}');
  const { envdAccessToken } = await post(`/sandboxes/${sandboxID}/connect`, '{"timeout": 300}');
  assert.equal(await statusWith(sandboxID, envdAccessToken, open), 200);
  await own.stop();
  const closed = await serve(own);
  assert.equal(await statusWith(sandboxID, envdAccessToken, closed), 401);
  await assert.rejects(Sandbox.create(optionsOf(closed, 'any')), AuthenticationError);
});

test('variables alone point the SDK at toolvm', async () => {
  const env = { E2B_API_URL: site.url, E2B_SANDBOX_URL: site.url, E2B_API_KEY: apiKey, E2B_DOMAIN: options.domain };
  const printed = await home.ok([path.join(import.meta.dirname, '../../examples/e2b.mjs')], { program: process.execPath, env });
  assert.match(printed, /^Started sbx\w+\nOslo has 3 readings\nNow it is paused\nPython still knows them: 132 mm in all\n$/);
});
