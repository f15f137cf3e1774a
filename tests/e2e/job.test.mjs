// One agent's whole job, through a real MCP client.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { freshHome } from './harness.mjs';

const PROJECT = {
  'shop/price.py': 'RATE = 10\n\n\ndef price(net):\n    return net + net * RATE // 100\n',
  'shop/test_price.py': `import unittest
from price import price


class Price(unittest.TestCase):
    def test_adds_the_rate(self):
        self.assertEqual(price(100), 120)
`,
  'shop/server.py': `import http.server, itertools, runpy

visits = itertools.count(1)


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"visit {next(visits)}: {runpy.run_path('price.py')['price'](100)}".encode())


server = http.server.HTTPServer(("127.0.0.1", 8000), Page)
print("listening", flush=True)
server.serve_forever()
`,
};

test('write, test, serve, snapshot, fork three ways, pause, restart, and go on', async (t) => {
  const home = freshHome({ t });
  const client = await home.connectModern();
  const call = async (name, args) => {
    const result = await client.call(name, args);
    assert.ok(!result.isError, JSON.stringify(result.content));
    return result.structuredContent;
  };
  const python = async (sandbox, code) => (await call('run_code', { sandbox, language: 'python', code })).result;
  const runTests = (sandbox) => call('exec', { sandbox, command: 'python3 -B -m unittest', cwd: 'shop' });
  const setRate = (sandbox, from, to) =>
    call('edit_file', { sandbox, path: 'shop/price.py', old_string: `RATE = ${from}`, new_string: `RATE = ${to}` });
  const page = async (sandbox) => (await call('exec', { sandbox, argv: ['curl', '-fsS', 'localhost:8000'] })).stdout;

  const { sandbox } = await call('sandbox_create');
  for (const [path, content] of Object.entries(PROJECT)) await call('write_file', { sandbox, path, content });
  assert.match((await runTests(sandbox)).stderr, /AssertionError: 110 != 120/);
  await setRate(sandbox, 10, 20);
  assert.equal((await runTests(sandbox)).exit_code, 0);

  const server = await call('exec', { sandbox, argv: ['python3', 'server.py'], cwd: 'shop', background: true });
  const started = await call('process', { sandbox, action: 'read', process: server.process, wait_s: 120 });
  assert.match(started.output, /^listening/);
  assert.equal(await page(sandbox), 'visit 1: 120');
  await python(sandbox, 'notes = ["served"]');

  await call('sandbox_snapshot', { sandbox, name: 'serving' });
  const forks = (await call('sandbox_fork', { sandbox, count: 3 })).sandboxes.map((fork) => fork.sandbox);
  const rates = [5, 25, 50];
  for (const [index, fork] of forks.entries()) {
    await setRate(fork, 20, rates[index]);
    await python(fork, `notes.append(${rates[index]})`);
    assert.equal(await page(fork), `visit 2: ${100 + rates[index]}`);
    assert.equal((await call('sandbox_pause', { sandbox: fork })).state, 'paused');
  }

  const daemon = home.daemonPid();
  await home.stop();
  for (const [index, fork] of forks.entries()) {
    assert.equal(await python(fork, 'notes'), `['served', ${rates[index]}]`);
    assert.equal(await page(fork), `visit 3: ${100 + rates[index]}`);
  }
  assert.notEqual(home.daemonPid(), daemon);
  const restored = await call('sandbox_create', { from: 'serving' });
  for (const untouched of [sandbox, restored.sandbox]) {
    assert.equal(await python(untouched, 'notes'), "['served']");
    assert.equal(await page(untouched), 'visit 2: 120');
  }
  const address = (await home.ok(['port', sandbox, '8000'])).trim();
  assert.equal(await (await fetch(`http://${address}`)).text(), 'visit 3: 120');
  await home.ok(['audit', 'verify']);
});

test('a model is told of the folders that it has, and not where they are on the host', async (t) => {
  const home = freshHome({ t, config: 'pool: 0\n' });
  for (const folder of ['project', 'data']) fs.mkdirSync(`${home.scratch}/${folder}`);
  const client = await home.connectModern(['--workspace', 'project', '--mount', './data:/data']);
  const result = await client.call('sandbox_create');
  const { sandbox, workspace, mounts } = result.structuredContent;
  assert.deepEqual([workspace, mounts], ['/workspace', [{ path: '/data', writable: false }]]);
  assert.match(result.content[0].text, new RegExp(`toolvm apply ${sandbox}.*/data is a live, read-only`));
  assert.ok(!JSON.stringify(result).includes(home.scratch));

  // Another client learns of a plain sandbox, and not of this one.
  const plain = (await home.ok(['create', '--ttl', '2h'])).trim();
  await client.call('sandbox_snapshot', { sandbox, name: 'project' });
  const seenBy = async (one) => {
    const { sandboxes } = (await one.call('sandbox_list')).structuredContent;
    const { snapshots } = (await one.call('snapshot_list')).structuredContent;
    return [sandboxes.map((listed) => listed.sandbox), snapshots.length];
  };
  assert.deepEqual(await seenBy(client), [[sandbox, plain], 1]);
  const other = await home.connectModern();
  assert.deepEqual(await seenBy(other), [[plain], 0]);
  assert.ok((await other.call('snapshot_remove', { snapshot: 'project' })).isError);
  assert.ok(!(await client.call('snapshot_remove', { snapshot: 'project' })).isError);
});
