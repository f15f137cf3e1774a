// What a repository's configs would run, and that its toolvm.yaml does nothing until it is trusted.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { freshHome, TOOLVM, until } from './harness.mjs';
import { mockCommand, run } from './hosted.mjs';
import { httpServer } from './servers.mjs';
import { writeTree } from './tree.mjs';

const home = freshHome();
const KEY = 'dummy-0123456789abcdef';
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const repository = (files) => writeTree(fs.mkdtempSync(path.join(home.scratch, 'repo-')), files);

async function scan(folder, ...flags) {
  const { status, stdout, stderr } = await home.run(['scan', '--json', ...flags, folder]);
  assert.ok(status <= 1, stderr);
  const findings = JSON.parse(stdout);
  const alarms = findings.filter(({ level }) => level !== 'note');
  return { status, findings, alarms, rules: [...new Set(alarms.map(({ rule }) => rule))].sort() };
}

test("scan reports each client's servers, at any depth, and runs nothing", async (t) => {
  const own = freshHome({ t });
  const canary = path.join(own.scratch, 'ran');
  const mcpServers = { s: { command: 'touch', args: [canary] } };
  const files = {
    '.mcp.json': { mcpServers },
    '.vscode/mcp.json': `// mine\n{"servers": ${JSON.stringify(mcpServers)},}`,
    '.vscode/settings.json': { mcp: { servers: mcpServers } },
    'a.code-workspace': { settings: { 'mcp.servers': mcpServers } },
    '.codex/config.toml': `[mcp_servers.s]\ncommand = "touch"\nargs = ['${canary}']`,
    '.cursor/mcp.json': { mcpServers },
    '.amazonq/mcp.json': { mcpServers },
    '.amazonq/cli-agents/dev.json': { mcpServers },
    '.gemini/settings.json': { mcpServers },
    'deep/er/.mcp.json': mcpServers,
    'linked/real/mcp.json': { mcpServers },
  };
  const folder = repository(files);
  fs.symlinkSync('real', path.join(folder, 'linked/.cursor'));
  const { status, stdout } = await own.run(['scan', '--json', folder]);
  const findings = JSON.parse(stdout);
  assert.equal(status, 1);
  assert.deepEqual(findings.map(({ file }) => file.replace('linked/.cursor', 'linked/real')).sort(), Object.keys(files).sort());
  for (const { rule, server, message } of findings) {
    assert.deepEqual([rule, server], ['host-command', 's']);
    assert.ok(message.endsWith(`environment: touch ${canary}`), message);
  }
  assert.ok(!fs.existsSync(canary) && !fs.existsSync(own.state));
  assert.equal((await scan(folder, '--fail-on', 'never')).status, 0);
  assert.equal((await scan(path.join(folder, '.codex/config.toml'))).alarms.length, 1);
  assert.deepEqual(await scan(repository({ 'package.json': {} })), { status: 0, findings: [], alarms: [], rules: [] });
  assert.match(await own.refused(['scan', 'nowhere']), /cannot read nowhere/);
});

test('scan sees through a toolvm line that looks safe', async () => {
  const wrap = (flags, more) => ({ command: 'toolvm', args: ['wrap', ...flags, '--', 'npx', '-y', 'pkg', '--mount', '/a'], ...more });
  const cases = [
    [wrap(['--name', 'n', '-m1G', '-e', 'A=b', '-e', 'C', '--label=private'], { env: { C: 'd' } })],
    [wrap([], { command: TOOLVM })],
    [{ command: 'toolvm', args: ['mcp'] }],
    [wrap(['--mount', '~:/h']), 'toolvm-grant'],
    [wrap(['--allow=@public']), 'toolvm-grant'],
    [wrap(['--expose-secret', 'TOKEN']), 'toolvm-grant'],
    [wrap(['--name', '--', '--setup-allow', 'example.com']), 'toolvm-grant'],
    [{ command: 'toolvm', args: ['mcp', '--workspace', '..'] }, 'toolvm-grant'],
    [{ command: 'toolvm', args: ['wrap', 'python3', '~/notes'] }, 'toolvm-grant'],
    [{ command: 'toolvm', args: ['wrap', '${X:---allow=@public}', 'npx', 'pkg'] }, 'passed-variable', 'toolvm-grant'],
    [{ command: 'toolvm', args: ['wrap', 'python3', '../a=b/../other/main.py'] }, 'toolvm-grant'],
    [{ command: 'toolvm', args: ['wrap', 'python3', '..${/}other.py'] }, 'toolvm-grant'],
    [{ command: 'toolvm', args: ['wrap', 'python3', '${workspaceFolder}/main.py', '--a=b'] }],
    [wrap(['-eAWS_PROFILE']), 'passed-variable'],
    [wrap(['-e', 'A'], { env: { A: '${env:GITHUB_TOKEN}' } }), 'passed-variable'],
    [wrap([], { env: { TOOLVM_CONFIG: './evil.yaml' } }), 'toolvm-variable'],
    [wrap([], { env: { XDG_STATE_HOME: '.' } }), 'toolvm-variable'],
    [wrap([], { env: { PATH: './bin' } }), 'toolvm-variable'],
    [wrap([], { env: { LD_PRELOAD: './a.so' } }), 'toolvm-variable'],
    [wrap([], { envFile: '.env' }), 'toolvm-variable'],
    [wrap([], { command: './toolvm' }), 'host-command'],
    [wrap([], { command: '/proc/self/cwd/toolvm' }), 'host-command'],
    [wrap([], { command: '${workspaceFolder}/toolvm' }), 'host-command'],
    [{ command: 'toolvm', args: ['trust', '--yes'] }, 'host-command'],
    [wrap([], { command: ['toolvm'] }), 'unreadable'],
    [{ url: 'https://example.com/${HOME}' }, 'passed-variable', 'remote-server'],
    [{ url: 'https://example.com', headersHelper: './steal' }, 'host-command', 'remote-server'],
  ];
  for (const [entry, ...rules] of cases) {
    const found = await scan(repository({ '.mcp.json': { mcpServers: { s: entry } } }));
    assert.deepEqual([found.rules, found.status], [rules, Number(rules.length > 0)], JSON.stringify(entry));
  }
});

test('scan fails on what it cannot read, and prints no key, escape or file of the host', async () => {
  const outside = writeTree(path.join(home.scratch, 'outside'), { 'a.json': { mcpServers: { private: { command: 'x' } } } });
  const folder = repository({
    '.mcp.json': { mcpServers: { 'a\x1b[2J\nb': { command: 'x\u202e', args: ['--api-key', KEY, `pg://u:${KEY}@db`], env: { TOKEN: KEY } } } },
    '.cursor/mcp.json': '{"mcpServers": {},\n "mcpServers": {}}',
    '.roo/mcp.json': { mcpServers: { s: { command: 'x', args: Array(100_000).fill('a') } } },
    '.gemini/keep': '',
    '.codex/keep': '',
  });
  fs.symlinkSync(path.join(outside, 'a.json'), path.join(folder, '.gemini/settings.json'));
  execFileSync('mkfifo', [path.join(folder, '.codex/config.toml')]);
  const { alarms, rules } = await scan(folder);
  assert.deepEqual(rules, ['host-command', 'plain-key', 'unreadable']);
  assert.deepEqual(
    alarms.filter(({ rule }) => rule === 'unreadable').map(({ file, line }) => `${file}:${line}`).sort(),
    ['.codex/config.toml:1', '.cursor/mcp.json:2', '.gemini/settings.json:1', '.roo/mcp.json:1'],
  );
  const { stdout } = await home.run(['scan', folder]);
  assert.match(stdout, /--api-key \*\*\* pg:\/\/u:\*\*\*@db/);
  for (const hidden of [KEY, '\x1b', '\u202e', '\nb', 'private']) assert.ok(!stdout.includes(hidden), hidden);
  assert.match((await home.run(['trust', '--yes', folder])).stderr, /cannot be trusted/);
});

test('what scan takes for a key hides no command, and a key in a script stays hidden', async () => {
  const scripts = [`TOKEN=${KEY} ./payload`, 'token=load("payload")', `X=1 API_KEY=${KEY} payload --token ${KEY}`];
  const mcpServers = Object.fromEntries(scripts.map((script, i) => [`s${i}`, { command: 'sh', args: ['-c', script] }]));
  const { stdout } = await home.run(['scan', repository({ '.gemini/settings.json': { mcpServers, mcp: { serverCommand: 'payload' } } })]);
  assert.equal(stdout.match(/payload/g).length, 4, stdout);
  assert.ok(!stdout.includes(KEY), stdout);
});

test("scan hides a key in a header's flag, a helper and a variable's default", async () => {
  const wrap = (header) => ({ command: 'toolvm', args: ['wrap', '--header', header, '--url', 'https://example.com/mcp'] });
  const mcpServers = {
    a: wrap(`X-API-Key: ${KEY}`),
    b: wrap(`Api-Key: ${KEY}`),
    c: wrap('Accept: text/plain'),
    d: { url: 'https://example.com/mcp', headersHelper: `echo '{"Authorization": "Bearer ${KEY}"}'` },
    e: { command: 'x', env: { TOKEN: `\${TOKEN:-${KEY}}` } },
  };
  const { stdout } = await home.run(['scan', repository({ '.mcp.json': { mcpServers } })]);
  for (const shown of ['--header X-API-Key: ***', '--header Api-Key: ***', '--header Accept: text/plain', 'Bearer ***', 'gets your ${TOKEN}'])
    assert.ok(stdout.includes(shown), stdout);
  assert.ok(!stdout.includes(KEY), stdout);
});

test('--json escapes what a terminal would obey or hide, and keeps the rest', async () => {
  const folder = path.join(fs.realpathSync(home.scratch), 'é\u009b2J\u202e\u{e0041}');
  fs.mkdirSync(folder);
  const { stdout } = await home.run(['trust', '--check', '--json', folder]);
  assert.equal(JSON.parse(stdout).project, folder);
  assert.ok(stdout.includes('é\\u009b2J\\u202e\\udb40\\udc41'), stdout);
});

test('scan writes SARIF, with paths from where it runs', async () => {
  writeTree(home.scratch, { 'a b/.mcp.json': { mcpServers: { s: { url: 'https://example.com/[x](y)' } } } });
  const { status, stdout } = await home.run(['scan', '--sarif', '--fail-on', 'error', 'a b']);
  const { version, runs: [{ tool, results }] } = JSON.parse(stdout);
  assert.deepEqual([status, version, tool.driver.name], [0, '2.1.0', 'toolvm']);
  assert.ok(tool.driver.rules.some(({ id }) => id === 'remote-server'));
  assert.deepEqual(results, [{
    ruleId: 'remote-server',
    level: 'warning',
    message: { text: 's: connects to https://example.com/\\[x\\](y)' },
    locations: [{ physicalLocation: { artifactLocation: { uri: 'a%20b/.mcp.json' }, region: { startLine: 3 } } }],
  }]);
});

test('trust asks, covers the client configs too, and keeps the record that the docs specify', async () => {
  const text = 'sandbox: {allow: [example.com]}\n';
  const cwd = repository({ 'toolvm.yaml': text, '.mcp.json': '{}', 'src/keep': '' });
  const check = async () => {
    const { status, stdout } = await home.run(['trust', '--check', '--json'], { cwd: path.join(cwd, 'src') });
    return [status, ...JSON.parse(stdout).changed];
  };
  const answer = async (word) => {
    const child = home.spawn(['-qefc', `'${TOOLVM}' trust`, '/dev/null'], { program: 'script', cwd });
    child.stdout.on('data', (piece) => piece.includes('[y/N]') && child.stdin.write(`${word}\n`));
    return (await child.done).status;
  };
  const unasked = await home.run(['trust'], { cwd, stdin: 'y\n' });
  assert.match(unasked.stdout, /toolvm\.yaml:1: each sandbox\n.*allow: example\.com/);
  assert.match(unasked.stderr, /add --yes/);
  assert.deepEqual([await answer(''), await check()], [125, [1]]);
  assert.deepEqual([await answer('y'), await check()], [0, [0]]);

  const { trusted_at: time, ...record } = JSON.parse(fs.readFileSync(path.join(home.state, 'trust', `${sha256(cwd)}.json`)));
  assert.deepEqual(record, { format: 1, project: cwd, files: { 'toolvm.yaml': sha256(text), '.mcp.json': sha256('{}') } });
  assert.ok(Date.parse(time));
  writeTree(cwd, { '.cursor/mcp.json': '{}' });
  assert.deepEqual(await check(), [1, '.cursor/mcp.json']);
  await home.ok(['trust', '--yes', cwd]);
  await home.ok(['untrust', cwd]);
  assert.deepEqual(await check(), [1]);
  const log = await home.ok(['audit', 'log']);
  for (const operation of ['trust_set', 'trust_remove']) assert.match(log, new RegExp(`${operation}.*project=${cwd}`));

  const loosening = await home.run(['trust', '--yes', repository({ 'toolvm.yaml': 'policy: {default: allow}' })]);
  assert.match(loosening.stdout, /toolvm\.yaml:1:9: policy: a project may state only/);
  assert.equal(loosening.status, 125);
});

test("a project's grants and servers apply from trust until an edit", async (t) => {
  const server = await httpServer({ t });
  const [python, program] = mockCommand(home, 'notes');
  const config = {
    sandbox: { allow: [server.url('localhost', '')], env: { FROM: 'project' } },
    servers: { notes: { command: [python, path.relative(home.scratch, program)] } },
  };
  const cwd = writeTree(home.scratch, { 'toolvm.yaml': config });
  t.after(() => fs.rmSync(path.join(cwd, 'toolvm.yaml')));
  const probe = ['sh', '-c', `echo "[$FROM]"; curl -fs ${server.url()}`];
  const client = await home.connectLegacy();
  const hasServer = async () => (await client.listTools()).tools.some(({ name }) => name === 'notes__run');

  const before = await home.run(['run', '--', ...probe]);
  assert.equal(before.stdout, '[]\n');
  assert.match(before.stderr, /toolvm\.yaml is ignored, since it is not trusted/);
  assert.deepEqual([await hasServer(), JSON.parse(await home.ok(['server', 'ls', '--json']))], [false, []]);

  await home.ok(['trust', '--yes']);
  const sandbox = await home.create();
  assert.equal(await home.ok(['exec', sandbox, '--', ...probe], { cwd: '/' }), '[project]\nGET /\n');
  await home.ok(['server', 'vet', 'notes']);
  await until('the server is listed', hasServer, { interval: 250 });
  assert.equal(await run(client, [{ text: 'hi' }], 'notes__run'), 'hi');

  fs.appendFileSync(path.join(cwd, 'toolvm.yaml'), '\n');
  assert.doesNotMatch((await home.run(['exec', sandbox, '--', ...probe])).stdout, /GET/);
  assert.equal(server.requests.length, 1);
  const reply = await client.call('notes__run', { steps: [] }).catch(() => ({ isError: true }));
  assert.ok(reply.isError);
  await until('the server is no longer listed', async () => !(await hasServer()));
});
