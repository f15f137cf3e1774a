// `adopt` on client configs in a scratch home. Servers that would reach a real host are never started.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { freshHome, TOOLVM } from './harness.mjs';
import { connect, mockCommand, run } from './hosted.mjs';
import { tar, writeImage } from './oci.mjs';
import { httpServer } from './servers.mjs';
import { writeTree } from './tree.mjs';

const home = freshHome();
const user = writeTree(path.join(home.scratch, 'user'), {});
Object.assign(home.env, { HOME: user, XDG_CONFIG_HOME: '', CLAUDE_CONFIG_DIR: '', CODEX_HOME: '' });

const KEY = 'dummy-0123456789abcdef';
const PLACEHOLDER = /toolvm_secret_\w+/g;
const read = (file) => fs.readFileSync(file, 'utf8');
const project = (files) => writeTree(fs.mkdtempSync(path.join(user, 'project-')), files);
const secrets = async () => JSON.parse(await home.ok(['secret', 'ls', '--json'])).map(({ name }) => name);
const readToml = (file) =>
  JSON.parse(execFileSync('python3', ['-c', 'import json, sys, tomllib; print(json.dumps(tomllib.load(sys.stdin.buffer)))'], { input: read(file) }));
const filesHolding = (text, folder) =>
  fs.readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.join(entry.parentPath, entry.name))
    .filter((file) => fs.statSync(file).size < 1 << 24 && fs.readFileSync(file).includes(text));

let serial = 0;

// What becomes of one entry, with no start: its flags and command, less its name and labels.
async function adopted(entry, { file = '.mcp.json', section = 'mcpServers', files, flags = [], env } = {}) {
  const name = `s${++serial}`;
  const folder = project({ ...files, [file]: { [section]: { [name]: entry } } });
  const before = read(path.join(folder, file));
  const { status, stdout, stderr } = await home.run(['adopt', '--yes', '--no-start', ...flags, path.join(folder, file)], { env });
  const after = read(path.join(folder, file));
  assert.ok(!(stdout + stderr).includes(KEY), stdout + stderr);
  if (status !== 0) {
    assert.deepEqual([status, after], [1, before], stderr);
    return { left: stderr };
  }
  const { command, args, ...rest } = JSON.parse(after.replaceAll(folder, 'DIR').replaceAll(PLACEHOLDER, 'HIDDEN'))[section][name];
  assert.deepEqual([command, ...args.slice(0, 3)], [TOOLVM, 'wrap', '--name', name]);
  const line = args.slice(3).join(' ').replaceAll(name.toUpperCase(), 'S');
  return { line: line.replaceAll(/--label \w+ ?/g, '').trim(), labels: line.match(/(?<=--label )\w+/g) ?? [], ...rest };
}

const npx = (args, env) => ({ command: 'npx', args: ['-y', 'pkg', ...args], env });

test('adopted servers answer a real client, with their folder and their key and no more; undo restores the file', async (t) => {
  const api = await httpServer({ t });
  const [, program] = mockCommand(home, 'notes');
  const original = `\ufeff// mine\r\n{"servers": {\r
    "notes": {"type": "stdio", "command": "python3", "mine": 100000000000000000001,\r
      "args": ["${program}", /* no more */],\r
      "env": {"DIR": "\${workspaceFolder}/notes", "NOTES_URL": "${api.url()}", "NOTES_TOKEN": "${KEY}", // from the wiki\r
      }},\r
    "broken": {"command": "python3", "args": ["-c", "raise SystemExit(3)"], "env": {"BROKEN_TOKEN": "other-dummy"}},\r
  }}\r\n`;
  const folder = project({ '.vscode/mcp.json': original, 'notes/a': 'a note', canary: 'mine' });
  const file = path.join(folder, '.vscode/mcp.json');
  fs.chmodSync(file, 0o640);

  const unasked = await home.run(['adopt', file]);
  assert.match(unasked.stdout, /- python3 .*\n(.*\n)* {2}\+ .*wrap --name notes --mount/);
  assert.deepEqual([unasked.status, read(file), await secrets()], [125, original, []]);

  const { status, stderr } = await home.run(['adopt', '--yes', file]);
  assert.match(stderr, /notes answers\n(.*\n)*.*broken is left as it is.*did not answer/);
  assert.deepEqual([status, await secrets(), fs.statSync(file).mode & 0o777], [1, ['NOTES_TOKEN'], 0o640]);
  const text = read(file);
  for (const kept of ['\ufeff// mine\r\n', '/* no more */', '// from the wiki', '100000000000000000001', original.split('\n').at(-3)])
    assert.ok(text.includes(kept), kept);
  assert.doesNotMatch(text, /[^\r]\n/);

  const { command, args, env } = new Function(`return (${text.replaceAll('${workspaceFolder}', folder)})`)().servers.notes;
  const client = await connect(home, args, { t, program: command, env });
  const steps = [{ read: `${folder}/notes/a` }, { read: `${folder}/canary` }, { shell: `curl -s -H "X-Key: $NOTES_TOKEN" $NOTES_URL; echo $NOTES_TOKEN` }];
  assert.match(await run(client, steps), /^a note\nfailed.*\n.*GET \/\s+toolvm_secret_/s);
  assert.equal(api.requests[0].headers['x-key'], KEY);
  // Its labels do not hold up its own next call.
  assert.match(await run(client, steps), /GET \//);
  assert.deepEqual([...filesHolding(KEY, home.state), ...filesHolding(KEY, user)], []);

  assert.match((await home.run(['adopt', '--dry-run', file])).stderr, /notes is under toolvm already/);
  await home.ok(['adopt', '--undo', '--yes', file]);
  assert.equal(read(file), original);
  assert.match(await home.refused(['adopt', '--undo', '--yes', file]), /nothing to undo/);
});

test('a remote server gets its key from toolvm', async (t) => {
  const remote = await httpServer({ t }, async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    if (request.headers.authorization !== `Bearer ${KEY}`) return response.writeHead(401).end();
    const { id, method } = await new Response(request).json();
    const results = {
      initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'r', version: '1' } },
      'tools/list': { tools: [{ name: 'far', description: 'Is far away.', inputSchema: { type: 'object' } }] },
    };
    const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: 'no' } };
    if (id === undefined) return response.writeHead(202).end();
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
  });
  const far = { type: 'http', url: remote.url('localhost', '/mcp'), headers: { Authorization: 'Bearer ${FAR_TOKEN}' } };
  const file = path.join(project({ '.mcp.json': { mcpServers: { far } } }), '.mcp.json');
  await home.ok(['adopt', '--yes', file], { env: { FAR_TOKEN: KEY } });
  const { args, ...rest } = JSON.parse(read(file)).mcpServers.far;
  assert.deepEqual(rest, { type: 'stdio', command: TOOLVM });
  assert.deepEqual((await (await connect(home, args, { t })).listTools()).tools.map(({ name }) => name), ['far']);
});

test('paths become mounts', async () => {
  const files = { 'data/a.db': '', 'config.yml': '', 'server.py': '' };
  const lineOf = async (entry, options) => (await adopted(entry, { files, ...options })).line;
  writeTree(user, { 'notes/a': '' });
  assert.equal(await lineOf(npx(['.', '--out=./data', 'data', '/api/v1', '/etc/hosts'])),
    '--mount .:/mnt/project:rw --mount ./data:/mnt/project/data:rw -- npx -y pkg /mnt/project --out=/mnt/project/data data /api/v1 /etc/hosts');
  assert.equal(await lineOf(npx(['~/notes']), { flags: ['--read-only'] }), `--mount ${user}/notes:${user}/notes -- npx -y pkg ${user}/notes`);
  assert.equal(await lineOf({ command: 'uvx', args: ['pkg', '--db', 'data/a.db', 'config.yml'] }),
    '--mount ./data:/mnt/project/data:rw --copy config.yml:/mnt/project/config.yml -- uvx pkg --db /mnt/project/data/a.db /mnt/project/config.yml');
  assert.equal(await lineOf(npx([], { MEMORY_FILE_PATH: '${HOME}/notes/new.json' })),
    '--mount ${HOME}/notes:${HOME}/notes:rw -e MEMORY_FILE_PATH -- npx -y pkg');
  assert.deepEqual(await adopted({ command: 'python3 ./server.py', env: { PATH: '/x' } }, { files }), { line: '-- python3 ./server.py', labels: [] });
  assert.deepEqual((await adopted(npx(['./data']), { files })).labels, ['private']);
  assert.match((await adopted(npx(['~']))).left, /is left as it is.*home/);
});

test('keys go to the store, each with its host, and none is overwritten', async () => {
  assert.deepEqual(await adopted(npx([], { GITHUB_TOKEN: KEY, MAX_TOKENS: 100, KEYBOARD: 'dvorak' })), {
    line: '--allow api.github.com --secret GITHUB_TOKEN@api.github.com -e MAX_TOKENS -e KEYBOARD -- npx -y pkg',
    labels: ['untrusted', 'outward'],
    env: { MAX_TOKENS: 100, KEYBOARD: 'dvorak' },
  });
  assert.match((await adopted(npx([], { GITHUB_TOKEN: KEY }))).line, /--secret GITHUB_TOKEN@/);
  const other = await adopted(npx([], { GITHUB_TOKEN: `${KEY}2` }));
  assert.deepEqual([other.line.match(/--secret \w+/)[0], other.env], ['--secret GITHUB_TOKEN_2', { GITHUB_TOKEN: 'HIDDEN' }]);
  assert.deepEqual(await adopted(npx(['--api-key', KEY]), { flags: ['--host', `S${serial + 1}_API_KEY=example.com`] }), {
    line: '--allow example.com --secret S_API_KEY@example.com -- npx -y pkg --api-key HIDDEN',
    labels: ['untrusted', 'outward'],
  });
  assert.equal((await adopted(npx([], { DATABASE_URL: `postgres://me:${KEY}@db.example.com/x`, ODD_TOKEN: KEY }))).line,
    '--allow tcp://db.example.com:5432 --expose-secret DATABASE_URL --expose-secret ODD_TOKEN -- npx -y pkg');
  assert.equal((await adopted(npx([], { DB: `User=me;Password=${KEY};` }))).line, '--expose-secret DB -- npx -y pkg');
  const bridged = await adopted(npx(['https://example.com', '--header', 'Authorization:${AUTH}'], { AUTH: `Bearer ${KEY}` }));
  assert.deepEqual([bridged.line.split(' ').at(-1), bridged.env], ['Authorization:${AUTH}', { AUTH: 'Bearer HIDDEN' }]);
  const named = await adopted(npx([], { ACME: KEY, OTHER: KEY }), { flags: ['--host', 'ACME=example.com', '--expose-secret', 'OTHER'] });
  assert.deepEqual([named.line, named.env], ['--allow example.com --secret ACME@example.com --expose-secret OTHER -- npx -y pkg', undefined]);
  assert.match((await adopted(npx([], { ODD_TOKEN: `${KEY}2` }))).left, /has another value as ODD_TOKEN/);
});

test("each client's variables are understood", async () => {
  const cases = [
    ['.mcp.json', '${MINE}'], ['.mcp.json', `\${UNSET:-${KEY}}`], ['.vscode/mcp.json', '${env:MINE}', 'servers'],
    ['.cursor/mcp.json', '${env:MINE}'], ['.amazonq/mcp.json', '${env:MINE}'], ['.gemini/settings.json', '$MINE'],
  ];
  await home.ok(['secret', 'set', 'SLACK_TOKEN'], { stdin: KEY });
  const withKey = (text, file, section) => adopted(npx([], { SLACK_TOKEN: text }), { file, section, env: { MINE: KEY } });
  for (const [file, text, section] of cases) assert.match((await withKey(text, file, section)).line, /SLACK_TOKEN@slack\.com/, file);
  assert.match((await withKey('$MINE', '.mcp.json')).line, /SLACK_TOKEN_2@/);
  assert.match((await withKey('${MINE}', 'claude_desktop_config.json')).line, /SLACK_TOKEN_3@/);
  assert.match((await withKey('${input:key}', '.vscode/mcp.json', 'servers')).line, /SLACK_TOKEN@/);
  const asked = await adopted(npx([], { LINEAR_KEY: '${input:key}' }), { file: '.vscode/mcp.json', section: 'servers' });
  assert.match(asked.left, /`toolvm secret set LINEAR_KEY`/);
  const fromFile = await adopted({ ...npx([]), envFile: '.env' }, { files: { '.env': `# mine\r\nSLACK_TOKEN="${KEY}"\r\nTEAM=a\r\n` } });
  assert.equal(fromFile.line, '--allow slack.com --secret SLACK_TOKEN@slack.com -e TEAM -- npx -y pkg');
});

test('`docker run` becomes an image, and what cannot move is named', async () => {
  const layout = path.join(home.scratch, 'image');
  writeImage(layout, [tar({ file: 'x' })]);
  await home.ok(['image', 'import', 'localhost/tool:1', `oci:${layout}`]);
  const docker = (...flags) => ({ command: 'docker', args: ['run', '-i', '--rm', ...flags, 'localhost/tool:1', '--stdio'] });
  const moved = await adopted({ ...docker('-e', 'NOTION_TOKEN', '-eA=b', '-v', './data:/data:ro'), env: { NOTION_TOKEN: KEY } }, { files: { 'data/a': '' } });
  assert.equal(moved.line, '--mount ./data:/data --image localhost/tool:1 --allow api.notion.com --secret NOTION_TOKEN@api.notion.com -e A --arg --stdio');
  const mounts = [
    [['--mount', 'src=./data,dst=/data'], [], './data:/data:rw'],
    [['--mount', 'src=./data,dst=/data,readOnly=True'], [], './data:/data'],
    [['-v', './data:/data:O'], [], './data:/data'],
    [['-v', 'cache:/data'], ['--read-only'], 'cache:/data'],
  ];
  for (const [given, flags, mount] of mounts)
    assert.equal((await adopted(docker(...given), { flags, files: { 'data/a': '' } })).line.split(' ')[1], mount);
  const stays = [
    [docker('--privileged'), /nothing like docker's --privileged/],
    [docker('-v', './docker.sock:/docker.sock'), /needs the host's socket/],
    [{ type: 'sse', url: 'https://example.com/sse' }, /only Streamable HTTP/],
    [{ url: `https://example.com/mcp?api_key=${KEY}` }, /URL holds a key/],
    [npx([`postgres://me:${KEY}@db/x`]), /an argument holds a key/],
    [{ command: 'sh', args: ['-c', `GITHUB_TOKEN=${KEY} npx pkg`] }, /an argument holds a key/],
    [npx(['--config', JSON.stringify({ apiKey: KEY })]), /an argument holds a key/],
    [{ command: 'no-such-program' }, /not in \$PATH/],
    [{ command: 'node', args: ['gone.js'] }, /no such file/],
    [{ args: 'x' }, /needs either a command or a URL/],
  ];
  for (const [entry, reason] of stays) assert.match((await adopted(entry)).left, reason);
});

test("Codex's TOML is edited in place, and undo keeps what was added since", async () => {
  const original = `model = "x" # mine

[mcp_servers.docs]
command = "npx"
args = ["-y", "pkg"] # pinned soon
env_vars = ["FIGMA_TOKEN", "TEAM"]

[mcp_servers.docs.env]
STRIPE_KEY = '${KEY}'

[mcp_servers."far away"]
url = "https://example.com/mcp"
bearer_token_env_var = "CODEX_TOKEN"
tool_timeout_sec = 60
`;
  const file = path.join(writeTree(user, { '.codex/config.toml': original }), '.codex/config.toml');
  const before = readToml(file);
  await home.ok(['adopt', '--yes', '--no-start', file], { env: { FIGMA_TOKEN: KEY, TEAM: 'a', CODEX_TOKEN: KEY } });
  const { docs, 'far away': far } = readToml(file).mcp_servers;
  assert.deepEqual([Object.keys(docs), docs.env_vars], [['command', 'args', 'env_vars'], ['TEAM']]);
  assert.match(docs.args.join(' '), /--secret FIGMA_TOKEN@api.figma.com .*--secret STRIPE_KEY@api.stripe.com -e TEAM /);
  assert.deepEqual(Object.keys(far), ['tool_timeout_sec', 'command', 'args']);
  assert.match(far.args.join(' '), /--name far-away --url \S+ --secret CODEX_TOKEN@example.com --header Authorization: Bearer toolvm_secret_/);
  assert.match(read(file), /^model = "x" # mine\n.*# pinned soon\n/s);

  fs.appendFileSync(file, '[later]\nn = 1\n');
  await home.ok(['adopt', '--undo', '--yes', file]);
  assert.deepEqual(readToml(file), { ...before, later: { n: 1 } });
});

test("a file that git tracks stays, and the user's own config gets the lines", async () => {
  const mcpServers = { shared: { ...npx(['./data']), envFile: '.env', cwd: '.' } };
  const cwd = project({ '.mcp.json': { mcpServers }, '.cursor/mcp.json': { mcpServers }, 'data/a': '', '.env': '' });
  const git = (...args) => execFileSync('git', args, { cwd, env: home.env, encoding: 'utf8', stdio: 'pipe' });
  const adopt = (...args) => home.run(['adopt', '--yes', '--no-start', ...args], { cwd });
  git('init');
  git('add', '.');
  writeTree(user, { '.claude.json': { theme: 'dark' } });

  assert.match((await adopt('.mcp.json')).stderr, /git tracks .*--in-place/);
  const { theme, projects } = JSON.parse(read(path.join(user, '.claude.json')));
  assert.deepEqual([theme, projects[cwd].mcpServers.shared.command], ['dark', TOOLVM]);
  assert.match((await adopt('.mcp.json')).stderr, /under toolvm already/);
  assert.match((await adopt('.cursor/mcp.json')).stderr, /still runs them on the host/);
  // That line serves every project, so no other may supply its files or variables.
  const moved = JSON.parse(read(path.join(user, '.cursor/mcp.json'))).mcpServers['shared-toolvm'];
  assert.ok(moved.args.includes(`${cwd}/data:${cwd}/data:rw`));
  assert.deepEqual([moved.envFile, moved.cwd], [`${cwd}/.env`, cwd]);
  assert.equal(git('diff'), '');

  await adopt('--undo', '.mcp.json');
  await adopt('--undo', '.cursor/mcp.json');
  assert.deepEqual([JSON.parse(read(path.join(user, '.claude.json'))), fs.readdirSync(path.join(user, '.cursor'))], [{ theme: 'dark' }, []]);
  await adopt('--in-place', '.mcp.json');
  assert.match(git('diff'), /\+ +"command": "toolvm"/);
});

test('a syntax error has its place, a link stays a link, and a file keeps its owner', async () => {
  const folder = project({ 'broken.json': '{\n  "mcpServers": {"a" {}}\n}', 'real.json': { mcpServers: { linked: npx([]) } } });
  assert.match(await home.refused(['adopt', '--yes', path.join(folder, 'broken.json')]), /broken\.json:2:22: ':' expected/);
  fs.symlinkSync('real.json', path.join(folder, '.mcp.json'));
  const owner = process.getuid() === 0 ? [1234, 1235] : [process.getuid(), process.getgroups().at(-1)];
  fs.chownSync(path.join(folder, 'real.json'), ...owner);
  await home.ok(['adopt', '--yes', '--no-start', path.join(folder, '.mcp.json')]);
  const { uid, gid } = fs.statSync(path.join(folder, 'real.json'));
  assert.deepEqual([uid, gid], owner);
  assert.ok(fs.lstatSync(path.join(folder, '.mcp.json')).isSymbolicLink());
  assert.match(read(path.join(folder, 'real.json')), /"wrap"/);
});
