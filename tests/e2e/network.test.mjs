// A guest's network: what it reaches, how it is refused, and what the user learns of that.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { freshHome, resultOf, until } from './harness.mjs';
import { writeImage, tar } from './oci.mjs';
import { startPostgres } from './postgres.mjs';
import { httpServer, networkConfig, tcpServer, testAuthority, upstreamProxy } from './servers.mjs';

const ca = testAuthority();
const NAMES = ['api.test', 'other.test', 'db.test'];
const CONFIG = networkConfig({ ca, names: NAMES });
const home = freshHome({ config: CONFIG });

const api = await httpServer({ tls: ca.issue(...NAMES) }, (request, response) => {
  if (request.url === '/open/away') response.writeHead(302, { location: '/closed' });
  if (request.url === '/open/endless') return response.write('first\n');
  response.end(`${request.method} ${request.url}\n`);
});
const plain = await httpServer();
const echo = await tcpServer();
const resetter = await tcpServer({}, (socket) => socket.on('data', () => socket.resetAndDestroy()));
const mute = await tcpServer({}, (socket) => socket.resume());
const nobody = await tcpServer();
nobody.close();

const API = api.url('api.test', '');
const ECHO = `tcp://db.test:${echo.port}`;
const allowing = (...rules) => rules.flatMap((rule) => ['--allow', rule]);
const shared = await home.create(
  allowing(
    `api.test:${api.port}`,
    `GET ${api.url('other.test', '/open/*')}`,
    `http://localhost:${plain.port}`,
    ...[echo, resetter, mute, nobody].map((server) => `tcp://db.test:${server.port}`),
  ),
);

const shell = (sandbox, script, options) =>
  home.run(['exec', sandbox, '--', 'sh', '-c', script], options);

// dial() gives a socket, and attempt() says how a step ended.
const PRELUDE = `
import errno, hashlib, os, socket, struct, sys, threading
def dial(port, host="db.test"):
    return socket.create_connection((host, port))
def attempt(step):
    try:
        step()
        return "ok"
    except OSError as error:
        return errno.errorcode.get(error.errno, "unresolved")
`;
const pythonWords = (sandbox, code) => ['exec', sandbox, '--', 'python3', '-uc', PRELUDE + code];
const python = (sandbox, code, options) => home.run(pythonWords(sandbox, code), options);

async function recordsOf(sandbox) {
  const lines = await home.ok(['audit', 'log', '--json', '--sandbox', sandbox]);
  return lines.trim().split('\n').map((line) => JSON.parse(line).envelope);
}

const proxies = () =>
  home.descendants().filter(({ name, argv }) => name !== 'bwrap' && argv[1] === 'egress-proxy');

test('with no rule a connection is refused, and the rule that it names then allows it', async () => {
  const curl = ['--', 'curl', '-sS', `${API}/a`];
  const refused = await home.run(['run', ...curl]);
  assert.equal(refused.status, 7);
  assert.equal(api.accepted, 0);
  assert.deepEqual(proxies(), [], 'a proxy starts on first use, even where there are rules');
  const [, rule] = /^toolvm: blocked api\.test:\d+: .* --allow (\S+)$/m.exec(refused.stderr);

  const twin = await home.run(['run', ...allowing(rule), ...curl, '-k']);
  assert.deepEqual([twin.stdout, twin.stderr], ['GET /a\n', '']);
});

test('curl, Python, Node and apt trust the proxy with no settings, under sudo too', async () => {
  const { stdout, stderr } = await shell(
    shared,
    `env | grep -i _proxy=
     curl -sS ${API}/curl
     sudo curl -sS ${API}/sudo
     python3 -c 'import urllib.request as u; print(u.urlopen("${API}/python").read().decode(), end="")'
     node -e 'fetch("${API}/node").then((r) => r.text()).then((t) => process.stdout.write(t))'
     sudo /usr/lib/apt/apt-helper -qq download-file ${API}/apt /tmp/apt >/dev/null; cat /tmp/apt`,
  );
  assert.equal(stdout, 'GET /curl\nGET /sudo\nGET /python\nGET /node\nGET /apt\n', stderr);
});

test('connect() succeeds only when the server is there, and all else fails at once', async () => {
  const { stdout, stderr } = await python(
    shared,
    `
print(attempt(lambda: dial(${echo.port})), attempt(lambda: dial(${echo.port}, "DB.Test.")))
print(attempt(lambda: dial(${nobody.port})), attempt(lambda: dial(${echo.port}, "other.test")))
print(attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("db.test", ${echo.port}))))
print(attempt(lambda: socket.socket(socket.AF_INET6).connect(("db.test", ${echo.port}))))`,
  );
  assert.equal(stdout, 'ok ok\nECONNREFUSED ECONNREFUSED\nENETUNREACH\nunresolved\n', stderr);
  assert.match(stderr, new RegExp(`db.test:${nobody.port} failed: .*Connection refused`));
  assert.match(stderr, new RegExp(`blocked other.test:${echo.port}: .*--allow tcp://other.test:`));
});

test('each request is checked and recorded, a redirected one too', async () => {
  const url = (rest) => api.url('other.test', rest);
  api.requests.length = 0;
  const { stdout, stderr } = await shell(
    shared,
    `ask() { curl -sS --path-as-is -o /tmp/body -w '%{http_code} ' "$@"; }
     ask '${url('/open/%61/./b?key=unlogged')}'; ask ${url('/open/%2e%2e/closed')}
     ask -L ${url('/open/away')}; ask -d x ${url('/open/a')}; cat /tmp/body`,
  );
  assert.match(stdout, /^200 403 403 403 toolvm: blocked POST .* --allow 'POST https:/);
  assert.deepEqual(api.requests.map((each) => each.url), ['/open/a/b?key=unlogged', '/open/away']);
  assert.equal(stderr.match(/^toolvm: blocked /gm).length, 2, 'a repeated refusal is told once');

  const records = await recordsOf(shared);
  const of = (target) => records.filter((record) => record.target === target);
  const [decision, outcome] = of(`GET ${url('/open/a/b')}`);
  assert.deepEqual([decision.decision, decision.rule], ['allow', `GET ${url('/open/*')}`]);
  assert.deepEqual([outcome.outcome, outcome.status], ['ok', 200]);
  assert.deepEqual(of(`GET ${url('/closed')}`).map((record) => record.decision), ['deny', 'deny']);
  assert.equal(of(`other.test:${api.port}`)[1].address, '127.0.0.1');
  assert.doesNotMatch(JSON.stringify(records), /unlogged/);
});

test("a granted port of localhost is the host's, and the guest's own servers stay its own", async () => {
  const { stdout, stderr } = await python(
    shared,
    `
own = socket.create_server(("0.0.0.0", ${echo.port}))
dial(${echo.port}, "localhost").sendall(b"own")
print(own.accept()[0].recv(9))
far = dial(${echo.port})
far.sendall(b"far")
print(far.recv(9), attempt(lambda: dial(${api.port}, "127.0.0.1")))
os.system("curl -sS localhost:${plain.port}/name 127.0.0.1:${plain.port}/four [::1]:${plain.port}/six")`,
  );
  assert.equal(stdout, "b'own'\nb'far' ECONNREFUSED\nGET /name\nGET /four\nGET /six\n", stderr);
});

test('a tunnel carries every byte, a half-close and a reset', async () => {
  const bytes = randomBytes(4 << 20);
  const { stdout, stderr } = await python(
    shared,
    `
peer = dial(${echo.port})
def send():
    peer.sendall(sys.stdin.buffer.read())
    peer.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
print(hashlib.sha256(peer.makefile("rb").read()).hexdigest())
peer = dial(${resetter.port})
peer.sendall(b"x")
print(attempt(lambda: peer.recv(1)))`,
    { stdin: bytes },
  );
  assert.equal(stdout, `${createHash('sha256').update(bytes).digest('hex')}\nECONNRESET\n`, stderr);
});

test('a connection ends with its program, although the server never closes it', async () => {
  await python(
    shared,
    `
peer = dial(${mute.port})
peer.shutdown(socket.SHUT_WR)
peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))`,
  );
  const hasEnded = ({ target, outcome }) => target === `db.test:${mute.port}` && outcome;
  await until('its end is recorded', async () => (await recordsOf(shared)).some(hasEnded));
});

test('many connections at once leave nothing behind', async () => {
  const descriptors = () => fs.readdirSync(`/proc/${home.daemonPid()}/fd`).length;
  const before = descriptors();
  const { stdout, stderr } = await python(
    shared,
    `
address = (socket.gethostbyname("db.test"), ${echo.port})
peers = [socket.socket() for _ in range(100)]
for peer in peers:
    peer.setblocking(False)
    peer.connect_ex(address)
for number, peer in enumerate(peers):
    peer.setblocking(True)
    peer.sendall(bytes([number]))
print([peer.recv(1)[0] for peer in peers] == list(range(100)))`,
  );
  assert.equal(stdout, 'True\n', stderr);
  await until('they are closed', () => echo.sockets.size === 0 && descriptors() <= before);
});

test('psql talks to a real PostgreSQL at localhost', async (t) => {
  const { port, clientFolder } = await startPostgres(t, home);
  const flags = [...allowing(`tcp://localhost:${port}`), '--copy', `${clientFolder}:/tmp/client`];
  const psql = `/tmp/client/psql -h localhost -p ${port} -U tester -Atc 'select 6 * 7' postgres`;
  assert.equal(await home.ok(['run', ...flags, '--', 'sh', '-c', psql]), '42\n');
});

test('limits on connections and bytes hold, and say so', async (t) => {
  home.writeConfig(`${CONFIG}sandbox: {max_connections: 2, max_transfer: 1M}\n`);
  t.after(() => home.writeConfig(CONFIG));
  const code = `
peers = [dial(${echo.port}), dial(${echo.port})]
print(attempt(lambda: dial(${echo.port})))
def bounce(count):
    for _ in range(count):
        peers[0].sendall(bytes(16384))
        assert len(peers[0].recv(16384, socket.MSG_WAITALL)) > 0
print(attempt(lambda: bounce(30)), attempt(lambda: bounce(4)), attempt(lambda: dial(${echo.port})))`;
  const words = ['run', ...allowing(ECHO), '--', 'python3', '-c', PRELUDE + code];
  const { stdout, stderr } = await home.run(words);
  assert.equal(stdout, 'ECONNREFUSED\nok ECONNRESET ECONNREFUSED\n', stderr);
  assert.match(stderr, /2 connections are open.*max_connections/);
  assert.match(stderr, /the 1 MiB that it may.*max_transfer/);
});

test('narrowing ends a tunnel and a response under way, and spares what it keeps', async () => {
  const kept = `tcp://other.test:${echo.port}`;
  const sandbox = await home.create(allowing(ECHO, kept, `api.test:${api.port}`));
  const child = home.spawn(
    pythonWords(
      sandbox,
      `
lost, kept = dial(${echo.port}), dial(${echo.port}, "other.test")
curl = os.popen("curl -sN ${API}/open/endless")
print(curl.readline(), end="")
input()
kept.sendall(b"still")
print(attempt(lambda: lost.recv(1)), kept.recv(9), bool(curl.close()), attempt(lambda: dial(${echo.port})))`,
    ),
  );
  await once(child.stdout, 'data');
  const client = await home.connectModern();
  const allow = [kept, `GET ${API}/another`];
  assert.equal(resultOf(await client.call('sandbox_narrow', { sandbox, allow })).ended_connections, 2);
  child.stdin.end('\n');
  const { stdout, stderr } = await child.done;
  assert.equal(stdout, "first\nECONNRESET b'still' True ECONNREFUSED\n", stderr);
  assert.match(stderr, /rules were narrowed/);

  const command = `curl -s ${API}/another; curl -s https://other.test/`;
  const result = resultOf(await client.call('exec', { sandbox, command }));
  assert.equal(result.stdout, 'GET /another\n');
  assert.match(result.text, /blocked other\.test:443: .*--allow other\.test$/m);
  await home.ok(['rm', sandbox]);
});

test('a program that runs across a pause and a fork loses its connections and keeps its trust', async () => {
  const sandbox = await home.create(allowing(ECHO, `api.test:${api.port}`));
  const client = await home.connectModern();
  const evaluate = async (where, code) => {
    const result = resultOf(await client.call('run_code', { sandbox: where, language: 'python', code }));
    return result.result ?? result.text;
  };
  await evaluate(
    sandbox,
    `${PRELUDE}
import ssl
trust, address, old = ssl.create_default_context(), socket.gethostbyname("api.test"), dial(${echo.port})
def fetch():
    peer = trust.wrap_socket(dial(${api.port}, address), server_hostname="api.test")
    peer.sendall(b"GET / HTTP/1.1\\r\\nHost: api.test:${api.port}\\r\\n\\r\\n")
    return peer.recv(12)`,
  );
  const probe = 'attempt(lambda: old.recv(1)), fetch()';
  const expected = "('ECONNRESET', b'HTTP/1.1 200')";
  const fork = (await home.ok(['fork', sandbox])).trim();
  assert.equal(await evaluate(fork, probe), expected);
  assert.equal(await evaluate(sandbox, 'old.send(b"a"), old.recv(1)'), "(1, b'a')");

  await home.ok(['pause', sandbox]);
  await until('its connection has ended', () => echo.sockets.size === 0);
  assert.equal(await evaluate(sandbox, probe), expected);

  const authority = async (where) => (await shell(where, 'cat /run/toolvm/ca.pem')).stdout;
  assert.match(await authority(sandbox), /^-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n$/);
  assert.notEqual(await authority(sandbox), await authority(shared));
  await home.ok(['rm', sandbox, fork]);
});

test('a crashed proxy means no network for that sandbox alone, until it is resumed', async () => {
  const sandbox = await home.create(allowing(`api.test:${api.port}`));
  const curl = (where) => shell(where, `curl -sS ${API}/a`);
  await curl(shared);
  const others = proxies().map(({ pid }) => pid);
  assert.equal((await curl(sandbox)).stdout, 'GET /a\n');
  const [own] = proxies().filter(({ pid }) => !others.includes(pid));
  process.kill(own.pid, 'SIGKILL');
  await until('it is gone', () => proxies().length === others.length);

  const accepted = api.accepted;
  const refused = await curl(sandbox);
  assert.deepEqual([refused.status, api.accepted], [7, accepted]);
  assert.match(refused.stderr, /proxy has crashed.*pause and resume/);
  assert.equal((await curl(shared)).stdout, 'GET /a\n');
  await home.ok(['pause', sandbox]);
  assert.equal((await curl(sandbox)).stdout, 'GET /a\n');
  await home.ok(['rm', sandbox]);
  assert.equal(proxies().length, others.length);
});

test("the caller's HTTPS_PROXY, NO_PROXY and a company's CA apply", async (t) => {
  const upstream = await upstreamProxy({ t, login: 'me:p@ss' });
  const env = {
    HTTPS_PROXY: `http://me:p%40ss@127.0.0.1:${upstream.port}`,
    no_proxy: 'example.test, .other.test',
    SSL_CERT_FILE: '',
  };
  const rules = allowing(`api.test:${api.port}`, `other.test:${api.port}`);
  const sandbox = (await home.ok(['create', ...rules], { env })).trim();
  const script = `curl -fsS ${API}/via ${api.url('other.test', '/direct')}`;
  assert.equal((await shell(sandbox, script)).stdout, 'GET /via\nGET /direct\n');
  assert.deepEqual(upstream.asked, [`api.test:${api.port}`]);

  home.writeConfig(networkConfig({ names: NAMES }));
  t.after(() => home.writeConfig(CONFIG));
  const untrusted = await shell(sandbox, script);
  assert.equal(untrusted.stdout, '');
  assert.match(untrusted.stderr, /^toolvm: .*Test CA/m);
  assert.doesNotMatch(JSON.stringify(await recordsOf(sandbox)), /p@ss|p%40ss/);
  await home.ok(['rm', sandbox]);
});

test('an exposed secret in a name or a path is kept out of the log', async () => {
  await home.ok(['secret', 'set', 'PASSWORD'], { stdin: 'Dummy-Value-17' });
  const script = `curl -s "${API}/$PASSWORD"; curl -s "https://$PASSWORD.test/"`;
  const flags = [...allowing(`api.test:${api.port}`), '--expose-secret', 'PASSWORD'];
  const { stdout } = await home.run(['run', ...flags, '--', 'sh', '-c', script]);
  assert.equal(stdout, 'GET /Dummy-Value-17\n');
  const log = await home.ok(['audit', 'export']);
  assert.ok(log.includes(`"GET ${API}/[PASSWORD]"`) && log.includes('"[PASSWORD].test:443"'));
  assert.doesNotMatch(log, /dummy-value/i);
});

test("an imported image needs no settings, and a built one keeps no sandbox's CA", async () => {
  const busybox = { content: fs.readFileSync('/usr/bin/busybox'), mode: 0o755 };
  const layer = tar({
    'bin/busybox': busybox,
    ...Object.fromEntries(['sh', 'wget', 'grep'].map((name) => [`bin/${name}`, { link: 'busybox' }])),
    'etc/resolv.conf': 'nameserver 203.0.113.53\n',
  });
  await home.ok(['image', 'import', 'busy', writeImage(path.join(home.scratch, 'oci'), [layer])]);
  const context = path.join(home.scratch, 'context');
  fs.mkdirSync(context);
  fs.writeFileSync(
    path.join(context, 'Dockerfile'),
    `FROM busy
RUN wget -qO /fetched ${plain.url('api.test', '/built')}
RUN grep -q BEGIN /etc/ssl/certs/ca-certificates.crt && grep -q BEGIN "$SSL_CERT_FILE"\n`,
  );
  await home.ok(['image', 'build', ...allowing(`api.test:${plain.port}`), 'built', context]);
  assert.equal(plain.requests.at(-1).url, '/built');

  const roots = fs.globSync(path.join(home.state, 'images/**/*.squashfs'));
  const listings = roots.map((root) => execFileSync('rdsquashfs', ['--describe', root]).toString());
  assert.doesNotMatch(listings.find((listing) => listing.includes('fetched')), /ssl|certificates/);
});

// Root in a guest takes the agent's end of the channel, and writes notes of its own.
const FORGER = `
import ctypes
number = next(n for n in os.listdir("/proc/1/fd") if "vport" in os.readlink("/proc/1/fd/" + n))
channel = ctypes.CDLL(None).syscall(438, os.pidfd_open(1), int(number), 0)
def note(host, port, knock=10**9):
    fields = b"knock=%d\\0host=%s\\0port=%d\\0" % (knock, host, port)
    return struct.pack("<BBHII", 12, 0, 0, 0, len(fields)) + fields
def write(frames):
    import select
    while frames:
        select.select([], [channel], [])
        frames = frames[os.write(channel, frames):]
`;
const forge = (sandbox, code) =>
  home.run(['exec', '-u', 'root', sandbox, '--', 'python3', '-c', PRELUDE + FORGER + code]);

test('a guest that writes its own knocks gets what its rules allow, and no more', async () => {
  const sandbox = await home.create(allowing(ECHO));
  // Or its CPUs could stop before the agent has said that it never knocked.
  await shell(sandbox, 'sleep 999 >/dev/null 2>&1 &');
  const before = echo.accepted;
  const hosts = ['other.test', 'db.test.other.test', 'db.test@other.test', 'db.test\\x1b[2J', '', 'DB.test.'];
  const knocks = hosts.map((host) => `note(b"${host}", ${echo.port})`);
  const forged = await forge(sandbox, `write(${knocks.join(' + ')})`);
  const decisions = await until('all are decided', async () => {
    const found = (await recordsOf(sandbox)).filter((each) => each.target && each.decision);
    return found.length === hosts.length && found;
  });
  const allowed = decisions.filter((each) => each.decision === 'allow');
  assert.deepEqual(allowed.map((each) => each.target), [`db.test:${echo.port}`]);
  await until('the allowed one has come and gone', () => echo.accepted > before && !echo.sockets.size);
  assert.equal(echo.accepted, before + 1);
  assert.ok(!(forged.stderr + (await shell(sandbox, 'true')).stderr).includes('\x1b'));

  const flood = await forge(sandbox, 'write(note(b"other.test", 1) * 5000); import time; time.sleep(99)');
  assert.equal(flood.status, 125);
  assert.match(flood.stderr, /sent garbage/);
  assert.ok((await recordsOf(sandbox)).length < 1000);
  assert.equal((await shell(shared, `curl -sS ${API}/a`)).stdout, 'GET /a\n');
});

test('a malformed knock ends its sandbox', async () => {
  const { status, stderr } = await forge(shared, 'write(note(b"db.test", 65536)); import time; time.sleep(99)');
  assert.equal(status, 125);
  assert.match(stderr, /sent garbage/);
});
