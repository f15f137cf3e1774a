// `toolvm mcp`, driven by real clients of both protocol eras.
import assert from 'node:assert/strict';
import path from 'node:path';
import readline from 'node:readline';
import { before, describe, test } from 'node:test';
import { freshHome, isAlive, refusalOf, resultOf, until } from './harness.mjs';

const MIB = 1 << 20;
const DEMO = path.join(import.meta.dirname, '../../examples/demo.mjs');
const home = freshHome();

for (const [name, connect] of [
  ['@modelcontextprotocol/client at 2026-07-28', 'connectModern'],
  ['@modelcontextprotocol/sdk 1.x', 'connectLegacy'],
]) {
  describe(name, () => {
    let client;
    let sandbox;
    before(async () => {
      client = await home[connect]();
      ({ sandbox } = resultOf(await client.call('sandbox_create')));
    });
    const call = async (tool, args, options) => resultOf(await client.call(tool, { sandbox, ...args }, options));
    const isRunning = async (line) => (await call('exec', { argv: ['pgrep', '-fx', line] })).exit_code === 0;

    test('it writes, edits and runs Python', async () => {
      assert.equal(client.getServerVersion().name, 'toolvm');
      assert.match(client.getInstructions(), /sandbox_create/);
      await call('write_file', { path: 'app/main.py', content: 'print(6 * 6)\n' });
      await call('edit_file', { path: 'app/main.py', old_string: '6)', new_string: '7)' });
      assert.equal((await call('read_file', { path: 'app/main.py' })).content, 'print(6 * 7)\n');
      assert.deepEqual(await call('exec', { command: 'python3 app/main.py' }), {
        ...{ exit_code: 0, signal: null, timed_out: false, stdout: '42\n', stderr: '', omitted_bytes: 0 },
        text: 'stdout:\n42\nThe command exited with status 0.',
      });
    });

    test('tools have annotations, and output schemas that name all of a result', async () => {
      const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
      for (const tool of Object.values(tools))
        assert.ok(tool.title && tool.description && tool.outputSchema && tool.annotations, tool.name);
      const made = resultOf(await client.call('sandbox_create'));
      assert.match(made.isolation, /^(hardware|emulated)$/);
      assert.equal(tools.sandbox_create.annotations.destructiveHint, false);
      const where = { sandbox: made.sandbox, path: 'file' };
      for (const [tool, readOnly, args] of [
        ['write_file', false, { ...where, content: 'a' }],
        ['edit_file', false, { ...where, old_string: 'a', new_string: 'b' }],
        ['read_file', true, where],
        ['list_files', true, where],
        ['exec', false, { sandbox: made.sandbox, argv: ['absent'] }],
        ['sandbox_list', true, {}],
        ['sandbox_destroy', false, { sandbox: made.sandbox }],
      ]) {
        const { annotations, outputSchema } = tools[tool];
        assert.deepEqual([annotations.readOnlyHint, annotations.destructiveHint], [readOnly, !readOnly], tool);
        const { structuredContent } = await client.call(tool, args);
        assert.deepEqual(Object.keys(structuredContent).filter((key) => !outputSchema.properties[key]), []);
      }
    });

    test('calls run side by side, and each gets its own answer', async () => {
      const all = Array.from({ length: 8 }, (_, n) => n);
      await call('exec', { command: `mkfifo /tmp/turn{0..${all.length}}` });
      // Each waits for the one that is sent after it.
      const pass = (n) => `${n < all.length - 1 ? `read </tmp/turn${n + 1};` : ''} echo ${n}; ${n ? `echo >/tmp/turn${n}` : ''}`;
      const ran = await Promise.all(all.map((n) => call('exec', { command: pass(n) })));
      assert.deepEqual(ran.map(({ stdout }) => stdout), all.map((n) => `${n}\n`));
    });

    test('a cancelled command dies with its children, and another call goes on', async () => {
      const control = new AbortController();
      const cancelled = call('exec', { command: 'trap "" TERM; setsid sleep 3001 & wait' }, { signal: control.signal });
      const other = call('exec', { command: 'sleep 3002; echo finished' });
      await until('both run', async () => (await isRunning('sleep 3001')) && isRunning('sleep 3002'));
      control.abort();
      await assert.rejects(cancelled);
      await until('it is gone', async () => !(await isRunning('sleep 3001')));
      assert.equal((await call('exec', { argv: ['pkill', '-fx', 'sleep 3002'] })).exit_code, 0);
      assert.equal((await other).stdout, 'finished\n');
    });

    test('a silent command reports progress', async () => {
      const reports = [];
      const slow = call('exec', { argv: ['sleep', '3003'] }, { onprogress: (report) => reports.push(report) });
      await until('two reports come', async () => reports.length >= 2 && isRunning('sleep 3003'));
      await call('exec', { argv: ['pkill', '-fx', 'sleep 3003'] });
      assert.equal((await slow).signal, 'SIGTERM');
      assert.ok(reports[1].progress > reports[0].progress);
      assert.match(reports[1].message, /Still running, after \d+ s/);
    });

    test('bad arguments get an error that says how to mend them', async () => {
      for (const [tool, args, complaint] of [
        ['exec', {}, /give either command.*or argv/],
        ['exec', { command: 'true', argv: ['true'] }, /give either command/],
        ['exec', { comand: 'true' }, /did you mean "command"/],
        ['exec', { command: ['ls'] }, /"command" must be a string, not an array/],
        ['exec', { command: 'a\0b' }, /NUL/],
        ['exec', { argv: [] }, /"argv" has too few/],
        ['exec', { argv: ['sleep', 1] }, /at index 1 must be a string/],
        ['exec', { command: 'true', timeout_s: -1 }, /"timeout_s" must be from/],
        ['exec', { command: 'true', env: { 'A=B': 'c' } }, /not a variable's name/],
        ['read_file', { path: 'file' }, /"sandbox" is missing/],
        ['sandbox_create', { cpus: 17 }, /from 1 to 16/],
        ['sandbox_create', { memory_mb: 32769 }, /to 32768/],
        ['sandbox_create', { image: '../../etc' }, /image/],
        ['sandbox_destroy', { sandbox: sandbox.slice(0, -1) }, /there is no sandbox/],
      ])
        assert.match(refusalOf(await client.call(tool, args)), complaint);
      await assert.rejects(client.call('no_such_tool'), /unknown tool "no_such_tool"/);
      assert.equal((await call('exec', { command: 'true', cwd: null, argv: null })).exit_code, 0);
    });

    test("the largest results fit the client's limit on a message", async () => {
      const fill = String.raw`
        head -c 1M /dev/zero | tr '\0' '\1' >controls; cat controls; cat controls >&2
        mkdir links; perl -e 'symlink "\1" x 4000, "links/$_" for 1..400'`;
      assert.equal((await call('exec', { command: fill })).exit_code, 0);
      assert.equal((await call('read_file', { path: 'controls', limit: MIB / 2 })).content, '\x01'.repeat(MIB / 2));
      assert.match(refusalOf(await client.call('read_file', { sandbox, path: 'controls', limit: MIB })), /524288/);
      const listing = await call('list_files', { path: 'links' });
      assert.ok(listing.truncated && listing.entries.length > 0);
    });

    test('a message past the limit is refused, and the next one works', async () => {
      await assert.rejects(call('write_file', { path: 'big', content: 'x'.repeat(17 * MIB) }), /at most 16 MiB/);
      assert.match((await call('sandbox_destroy')).text, /is gone/);
    });
  });
}

describe("the Inspector's CLI", () => {
  test('it finds the schemas portable', async () => {
    const { status, stderr, result } = await home.inspect(['--method', 'tools/list', '--strict']);
    assert.equal(status, 0, stderr);
    assert.ok(result.tools.some(({ name }) => name === 'exec'));
  });

  const callTool = (era, name, args) =>
    home.inspect(['--protocol-era', era, '--method', 'tools/call', '--tool-name', name, '--tool-args-json', JSON.stringify(args)]);

  test('a sandbox outlives the client that made it, for a client of the other era', async () => {
    const { sandbox } = resultOf((await callTool('legacy', 'sandbox_create', {})).result);
    await home.ok(['exec', sandbox, '--', 'sh', '-c', 'echo kept >file']);
    const { result } = await callTool('modern', 'exec', { sandbox, argv: ['cat', 'file'] });
    assert.equal(resultOf(result).stdout, 'kept\n');
    await home.ok(['rm', sandbox]);
  });
});

test('the demo runs', async () => {
  assert.match(await home.ok([DEMO], { program: process.execPath }), /found 168 primes/);
});

test('exec without a sandbox keeps nothing', async () => {
  const client = await home.connectModern();
  const command = 'ls /tmp/mark; touch /tmp/mark';
  for (let round = 0; round < 2; round++)
    assert.match(resultOf(await client.call('exec', { command })).stderr, /No such file/);
  assert.deepEqual(resultOf(await client.call('sandbox_list')).sandboxes, []);
});

describe('a model', () => {
  test('stays within the limits of the config and the flags', async (t) => {
    const own = freshHome({ t, config: 'pool: 0\nsandbox: {memory: 512M, cpus: 1}\n' });
    const client = await own.connectModern(['--ttl', '9h', '--timeout', '3s', '--image', 'default', '-e', 'A=granted']);
    for (const [tool, args, complaint] of [
      ['sandbox_create', { memory_mb: 513 }, /memory of 513 MiB is over the limit of 512/],
      ['sandbox_create', { cpus: 2 }, /cpus of 2 is over the limit of 1/],
      ['sandbox_create', { ttl_s: 9 * 3600 + 1 }, /ttl .* is over the limit/],
      ['sandbox_create', { image: 'other' }, /the only image that is granted/],
      ['sandbox_create', { allow: ['service.test'] }, /granted/],
      ['exec', { command: 'true', timeout_s: 4 }, /over the limit of 3/],
    ])
      assert.match(refusalOf(await client.call(tool, args)), complaint);

    const made = resultOf(await client.call('sandbox_create', { memory_mb: 500, cpus: 1, ttl_s: 8 * 3600 }));
    assert.equal(made.memory_mb, 512);
    assert.equal(Math.round((Date.parse(made.expires_at) - Date.parse(made.created_at)) / 3600e3), 8);
    const ran = resultOf(await client.call('exec', { sandbox: made.sandbox, argv: ['sh', '-c', 'echo $A; sleep 100'] }));
    assert.deepEqual([ran.stdout, ran.timed_out], ['granted\n', true]);
  });

  test("can neither see nor use what is the operator's", async () => {
    const client = await home.connectModern();
    const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
    for (const [tool, args, extras] of [
      ['exec', { command: 'true' }, { user: 'root', attach: true, rows: 1, argv_base64: ['aWQ='] }],
      ['sandbox_list', {}, { all: true }],
      ['sandbox_create', {}, { mounts: [`${home.scratch}:/host`], copy: [], workspace: home.scratch, flags: {} }],
    ]) {
      for (const [key, value] of Object.entries(extras)) {
        assert.equal(tools[tool].inputSchema.properties[key], undefined);
        assert.match(refusalOf(await client.call(tool, { ...args, [key]: value })), /unknown argument/);
      }
    }
    for (const operation of ['copy_in', 'copy_out', 'daemon_stop', 'image_import'])
      await assert.rejects(client.call(operation), /unknown tool/);
    assert.ok(home.daemonPid());
  });
});

describe('a client that leaves', () => {
  for (const [how, leave, status] of [
    ['closes stdin', (server) => server.stdin.end(), 0],
    ['kills the server', (server) => server.kill('SIGKILL'), null],
  ]) {
    test(`and ${how} ends its calls, but not its sandboxes`, async (t) => {
      const own = freshHome({ t, config: 'pool: 0\n' });
      const server = own.spawn(['mcp'], { collect: false });
      const lines = readline.createInterface(server.stdout)[Symbol.asyncIterator]();
      const send = (id, method, params) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
      const receive = async () => JSON.parse((await lines.next()).value).result;
      send(1, 'initialize', { protocolVersion: '2024-11-05', capabilities: {} });
      assert.equal((await receive()).protocolVersion, '2024-11-05');
      send(2, 'tools/call', { name: 'sandbox_create' });
      const { sandbox } = resultOf(await receive());

      const lasting = own.descendants().map(({ pid }) => pid);
      const isSleeping = async () => (await own.run(['exec', sandbox, '--', 'pgrep', '-x', 'sleep'])).status === 0;
      send(3, 'tools/call', { name: 'exec', arguments: { sandbox, argv: ['sleep', '3000'], timeout_s: 3000 } });
      send(4, 'tools/call', { name: 'exec', arguments: { argv: ['sleep', '3000'], timeout_s: 3000 } });
      await until('both run', async () => own.descendants().length >= 2 * lasting.length && isSleeping());
      leave(server);
      assert.equal((await server.done).status, status);
      await until('both are gone', async () => own.descendants().length === lasting.length && !(await isSleeping()));
      assert.ok(lasting.every(isAlive));
    });
  }
});
