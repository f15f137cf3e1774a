// Which addresses a rule reaches, and how the host resolves names. This file runs in namespaces of
// its own, where every address below is its loopback device and the only name server is its own.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import { after, test } from 'node:test';
import { freshHome, until } from './harness.mjs';
import { httpServer, tcpServer, upstreamProxy } from './servers.mjs';

const PUBLIC = '93.184.216.34';
const PRIVATE = '10.9.8.7';
const METADATA = '169.254.169.254';
const PUBLIC_6 = '2606:2800:0:0:0:0:0:7';
const PRIVATE_6 = 'fd00:0:0:0:0:0:0:7';
const SILENT = '93.184.217.1';

// The second user namespace gives up the privileges that the set-up needs.
const ENTER = `
ip link set lo up
for address in ${PUBLIC} ${PRIVATE} ${METADATA} ${PUBLIC_6} ${PRIVATE_6}; do ip address add $address dev lo; done
ip route add ${SILENT} dev lo
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
echo 'nameserver 127.0.0.1' >"$FOLDER/resolv.conf"
echo 'hosts: dns' >"$FOLDER/nsswitch.conf"
for file in resolv.conf nsswitch.conf; do mount --bind "$FOLDER/$file" /etc/$file; done
exec unshare --map-user=1000 --map-group=1000 "$@"`;

if (process.argv[2] !== 'inside') {
  const folder = fs.mkdtempSync(`${os.tmpdir()}/toolvm-etc-`);
  const self = [process.execPath, import.meta.filename, 'inside'];
  const { status } = spawnSync('unshare', ['-rnm', 'sh', '-ec', ENTER, 'sh', ...self], {
    stdio: 'inherit',
    env: { ...process.env, FOLDER: folder, PATH: `${process.env.PATH}:/usr/sbin` },
  });
  fs.rmSync(folder, { recursive: true });
  process.exit(status ?? 1);
}
assert.deepEqual(Object.keys(os.networkInterfaces()), ['lo'], 'this must be a namespace of its own');

const ZONE = {
  'public.wild.test': [PUBLIC],
  'six.wild.test': [PUBLIC_6],
  'both.wild.test': [PUBLIC_6, PUBLIC],
  'slow.wild.test': [SILENT, PUBLIC],
  'mixed.wild.test': [PRIVATE, '127.0.0.1', PUBLIC],
  'private.wild.test': [PRIVATE],
  'private6.wild.test': [PRIVATE_6],
  'loopback.wild.test': ['127.0.0.1'],
  'mapped.wild.test': ['0:0:0:0:0:ffff:a09:807'],
  'metadata.wild.test': [METADATA],
  'named-metadata.test': [METADATA],
  'partly.wild.test': [PRIVATE],
};

function recordOf(address) {
  const bytes = net.isIPv4(address)
    ? Buffer.from(address.split('.').map(Number))
    : Buffer.from(address.split(':').map((group) => group.padStart(4, '0')).join(''), 'hex');
  const type = bytes.length === 4 ? 1 : 28;
  return Buffer.from([0xc0, 12, 0, type, 0, 1, 0, 0, 0, 0, 0, bytes.length, ...bytes]);
}

// The names whose IPv4 address it was asked for. The second answer for `fickle` differs.
const lookedUp = [];
const dns = dgram.createSocket('udp4').on('message', (query, asker) => {
  const labels = [];
  let at = 12;
  for (; query[at]; at += 1 + query[at]) labels.push(query.subarray(at + 1, at + 1 + query[at]));
  const [name, type] = [labels.join('.'), query[at + 2]];
  const fickle = name === 'fickle.wild.test' && [lookedUp.includes(name) ? PRIVATE : PUBLIC];
  if (type === 1) lookedUp.push(name);
  const known = fickle || ZONE[name];
  const records = (known ?? []).map(recordOf).filter((record) => record[3] === type);
  const head = [query[0], query[1], 0x85, known ? 0x80 : 0x83, 0, 1, 0, records.length, 0, 0, 0, 0];
  const answer = Buffer.concat([Buffer.from(head), query.subarray(12, at + 5), ...records]);
  dns.send(answer, asker.port, asker.address);
});
await once(dns.bind(53, '127.0.0.1'), 'listening');
after(() => dns.close());

// Each tells which of its addresses was reached.
const reached = [];
const web = await httpServer({ host: '::', port: 80 }, (request, response) =>
  response.end(request.socket.localAddress.replace('::ffff:', '')),
);
web.on('connection', (socket) => reached.push(socket.localAddress.replace('::ffff:', '')));
const onlyIpv4 = await httpServer({ host: PUBLIC, port: 8080 }, (_, response) => response.end('v4'));
const tunnel = await tcpServer({ host: '::', port: 7000 }, (socket) =>
  socket.end(`HTTP/1.0 200 OK\r\n\r\n${socket.localAddress}`),
);

const home = freshHome({ config: 'pool: 0\n' });
const FETCH = `
import socket, sys
for url in sys.argv[1:]:
    place, _, path = url.partition("/")
    host, port = place.rsplit(":", 1) if place[-5:-4] == ":" and place[-1] != "]" else (place, 80)
    try:
        with socket.create_connection((host.strip("[]"), port)) as peer:
            peer.sendall(f"GET /{path} HTTP/1.1\\r\\nHost: {place}\\r\\nConnection: close\\r\\n\\r\\n".encode())
            head, _, body = peer.makefile("rb").read().decode().partition("\\r\\n\\r\\n")
        print(body if head[9:12] == "200" else head[9:12])
    except ConnectionRefusedError:
        print("refused")`;

// `expected` maps each HOST[:PORT][/PATH] to its body, its status or "refused". Gives the stderr.
async function assertFetches(rules, expected, options) {
  reached.length = 0;
  const flags = rules.flatMap((rule) => ['--allow', rule]);
  const urls = Object.keys(expected);
  const words = ['run', ...flags, '--', 'python3', '-Sc', FETCH, ...urls];
  const { stdout, stderr } = await home.run(words, options);
  const answers = stdout.split('\n');
  assert.deepEqual(Object.fromEntries(urls.map((url, i) => [url, answers[i]])), expected, stderr);
  return stderr;
}

const refused = (...urls) => Object.fromEntries(urls.map((url) => [url, 'refused']));
const HIDDEN = ['private', 'private6', 'loopback', 'mapped', 'metadata'].map((name) => `${name}.wild.test`);

test('a wildcard reaches public addresses alone, and only allowed names are looked up', async () => {
  const stderr = await assertFetches(['*.wild.test'], {
    'public.wild.test': PUBLIC,
    'six.wild.test': '2606:2800::7',
    'mixed.wild.test': PUBLIC,
    ...refused(...HIDDEN, 'missing.wild.test', 'leak.elsewhere.test'),
  });
  assert.deepEqual(reached, [PUBLIC, '2606:2800::7', PUBLIC]);
  assert.match(stderr, /blocked private\.wild\.test:80: .*private.*--allow private\.wild\.test/);
  assert.match(stderr, /missing\.wild\.test:80 failed: the host cannot resolve/);
  assert.ok(!lookedUp.some((name) => name.includes('elsewhere')));
});

test('@public reaches a public address, and no other in any spelling', async () => {
  const spellings = [PRIVATE, '0xa.0x9.0x8.0x7', '168364039', '[::ffff:a09:807]', '[fd00::7]'];
  await assertFetches(['@public'], {
    [PUBLIC]: PUBLIC,
    '[2606:2800::7]': '2606:2800::7',
    ...refused(...spellings, METADATA, ...HIDDEN),
  });
  assert.deepEqual(reached, [PUBLIC, '2606:2800::7']);
});

test('an exact name reaches a private address, and metadata needs the address itself', async () => {
  await assertFetches([...HIDDEN, 'named-metadata.test', PRIVATE, METADATA, 'tcp://[fd00::7]:7000'], {
    'private.wild.test': PRIVATE,
    'private6.wild.test': 'fd00::7',
    'loopback.wild.test': '127.0.0.1',
    [PRIVATE]: PRIVATE,
    [METADATA]: METADATA,
    [`[fd00::7]:${tunnel.port}`]: 'fd00::7',
    ...refused('named-metadata.test', 'metadata.wild.test'),
  });
});

test("a wildcard's requests do not ride on the connection that an exact rule got", async () => {
  await assertFetches(['*.wild.test', 'GET http://partly.wild.test/open'], {
    'partly.wild.test/open': PRIVATE,
    'partly.wild.test/closed': '403',
  });
  assert.ok(!web.requests.some(({ url }) => url === '/closed'));
});

test('a name is resolved once for each connection, and checked each time', async () => {
  await assertFetches(['*.wild.test'], { 'fickle.wild.test/1': PUBLIC, 'fickle.wild.test/2': 'refused' });
  assert.deepEqual(reached, [PUBLIC]);
  assert.equal(lookedUp.filter((name) => name === 'fickle.wild.test').length, 2);
});

test('an address that refuses, or is silent, gives way to the next', async () => {
  const [both, slow] = ['both', 'slow'].map((name) => `${name}.wild.test:${onlyIpv4.port}`);
  await assertFetches([both, slow], { [both]: 'v4', [slow]: 'v4' });
});

test('a sandbox ends while a connection still waits for a silent server', async () => {
  const sandbox = await home.create(['--allow', SILENT]);
  await home.ok(['exec', '-d', sandbox, '--', 'curl', SILENT]);
  const records = async () =>
    (await home.ok(['audit', 'log', '--sandbox', sandbox])).match(/egress_connect +\w+/g);
  await until('it connects', records);
  await home.ok(['rm', sandbox]);
  assert.deepEqual((await records()).map((record) => record.split(/ +/)[1]), ['allow', 'cancelled']);
});

test("the host's proxy gets names that only it knows, and no private ones", async (t) => {
  const upstream = await upstreamProxy({ t });
  const env = { http_proxy: `127.0.0.1:${upstream.port}` };
  const expected = { 'missing.wild.test/a': '127.0.0.1', ...refused('mixed.wild.test', PRIVATE) };
  await assertFetches(['@public'], expected, { env });
  assert.deepEqual(upstream.asked, ['http://missing.wild.test/a']);
});
