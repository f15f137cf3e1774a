// The egress proxy, between a guest's own clients and real servers.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { before, test } from 'node:test';
import zlib from 'node:zlib';
import { freshHome, until } from './harness.mjs';
import { httpServer, networkConfig, testAuthority } from './servers.mjs';

const VALUE = `sk-${randomBytes(12).toString('hex')}`;
const BULK = randomBytes(8 << 20);
const CODINGS = {
  identity: Buffer.from,
  gzip: zlib.gzipSync,
  deflate: zlib.deflateSync,
  br: zlib.brotliCompressSync,
  zstd: zlib.zstdCompressSync,
};

const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const streams = new Set();

function answer(request, response) {
  const [, action, detail] = request.url.split('/');
  if (action === 'mirror') return request.pipe(response);
  if (action === 'redirect') return response.writeHead(302, { location: atob(detail) }).end();
  if (action === 'events') {
    streams.add(response.on('close', () => streams.delete(response)));
    return response.write('data: one\n\n');
  }
  if (action !== 'echo') return response.end('served\n');
  response.writeHead(200, { 'content-encoding': detail, 'x-seen': request.headers.authorization });
  for (const byte of CODINGS[detail](`${request.headers.authorization}\n`)) {
    response.write(Buffer.of(byte));
  }
  return response.end();
}

const ca = testAuthority();
const api = await httpServer({ tls: ca.issue('api.test', 'other.test') }, answer);
const plain = await httpServer({}, answer);
const stranger = await httpServer({ tls: testAuthority({ name: 'Stranger' }).issue('api.test') });
const home = freshHome({ config: networkConfig({ ca, names: ['api.test', 'other.test'], pool: 0 }) });

let sandbox;
let placeholder;
const shell = (script, options) => home.run(['exec', sandbox, '--', 'bash', '-c', script], options);
const output = (script, options) => home.ok(['exec', sandbox, '--', 'bash', '-c', script], options);
const url = (rest) => api.url('api.test', rest);

before(async () => {
  await home.ok(['secret', 'set', 'TOKEN'], { stdin: VALUE });
  const rules = [
    ...[api, plain, stranger].map(({ port }) => `api.test:${port}`),
    `GET ${api.url('other.test', '/open/*')}`,
  ];
  const flags = rules.flatMap((rule) => ['--allow', rule]);
  sandbox = await home.create([...flags, '--secret', 'TOKEN@api.test']);
  placeholder = await output('printf %s "$TOKEN"');
});

test('an echo comes back as the placeholder, in every coding and a byte at a time', async () => {
  const urls = Object.keys(CODINGS).map((coding) => url(`/echo/${coding}`));
  const seen = await output(`curl -sSi -H "Authorization: Bearer $TOKEN" ${urls.join(' ')}`);
  assert.equal(api.requests.at(-1).headers.authorization, `Bearer ${VALUE}`);
  assert.equal(seen.split(`Bearer ${placeholder}`).length - 1, 2 * urls.length, seen);
  assert.ok(!seen.includes(VALUE));
});

test('a secret works inside Basic authentication, and does not come back in base64', async () => {
  const seen = await output(`curl -sS --compressed -u "me:$TOKEN" ${url('/echo/gzip')}`);
  assert.equal(api.requests.at(-1).headers.authorization, `Basic ${btoa(`me:${VALUE}`)}`);
  assert.equal(seen, `Basic ${btoa(`me:${placeholder}`)}\n`);
});

test('a redirect is checked again, and the secret does not follow it', async () => {
  const follow = (to) =>
    output(`curl -sSL -H "X-Key: $TOKEN" ${url(`/redirect/${btoa(api.url('other.test', to))}`)}`);
  assert.equal(await follow('/open/a'), 'served\n');
  const keys = api.requests.slice(-2).map(({ headers }) => headers['x-key']);
  assert.deepEqual(keys, [VALUE, placeholder]);

  const refusal = await follow('/closed');
  assert.match(refusal, /^toolvm: /);
  assert.ok(refusal.includes(api.url('other.test', '/closed')), refusal);
  assert.ok(!api.requests.some((request) => request.url === '/closed'));
});

test('a Host that differs from the TLS name is refused', async () => {
  const earlier = api.requests.length;
  const { stdout } = await shell(
    `curl -sSi -H "X-Key: $TOKEN" -H 'Host: other.test:${api.port}' ${url('/open/a')}`,
  );
  assert.match(stdout, /^HTTP\/1.1 421 .*the Host header is not api\.test/s);
  assert.equal(api.requests.length, earlier);
});

test('a smuggled request reaches no server, and its sound twin does', async () => {
  const send = (framing) =>
    output(`exec 3<>/dev/tcp/api.test/${plain.port}; cat >&3; cat <&3`, {
      stdin:
        `POST / HTTP/1.1\r\nHost: api.test:${plain.port}\r\nConnection: close\r\n` +
        `${framing}Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n`,
    });
  assert.match(await send('Content-Length: 3\r\n'), /^HTTP\/1.1 400 /);
  assert.equal(plain.requests.length, 0);
  assert.match(await send(''), /^HTTP\/1.1 200 .*served/s);
});

test('a server with an unknown issuer gets nothing, and the error names the issuer', async () => {
  const { stdout } = await shell(`curl -sSi ${stranger.url('api.test')}`);
  assert.match(stdout, /^HTTP\/1.1 502 .*unknown issuer \/CN=Stranger.*network\.ca_file/s);
  assert.equal(stranger.requests.length, 0);
});

test('a large body streams up and down at once, intact', async () => {
  const script = `curl -sS -X POST -T - ${url('/mirror')} | sha256sum`;
  assert.equal(await output(script, { stdin: BULK }), `${digest(BULK)}  -\n`);
});

test('events arrive as they are sent, and the server learns that the client has gone', async () => {
  const child = home.spawn(['exec', sandbox, '--', 'curl', '-sSN', url('/events')]);
  let seen = '';
  child.stdout.on('data', (piece) => (seen += piece));
  await until('the first event arrives', () => seen === 'data: one\n\n');
  assert.equal(streams.size, 1);
  child.kill('SIGTERM');
  await child.done;
  await until('the stream is closed', () => streams.size === 0);
});

test('a WebSocket passes, with the secret in its handshake and out of its messages', async () => {
  api.once('upgrade', (request, socket) => {
    const message = Buffer.from(request.headers['x-key']);
    socket.write('HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
    socket.once('data', (frame) => {
      const reply = Buffer.concat([frame.subarray(6), message, Buffer.from(` ${message.length}`)]);
      socket.end(Buffer.concat([Buffer.of(0x81, reply.length), reply]));
    });
  });
  const client = `
    const headers = { connection: 'Upgrade', upgrade: 'websocket', 'x-key': process.env.TOKEN };
    require('https').get('${url('/')}', { headers }).on('upgrade', (response, socket) => {
      socket.write(Buffer.from('\\x81\\x83\\0\\0\\0\\0hi ', 'latin1'));
      socket.on('data', (frame) => console.log(frame[1] === frame.length - 2, '' + frame.slice(2)));
    });`;
  const seen = await home.ok(['exec', sandbox, '--', 'node', '-e', client]);
  assert.equal(seen, `true hi ${placeholder} ${VALUE.length}\n`);
});

test("the proxy is jailed, with no network and none of the host's files", async () => {
  await output(`curl -sS ${url('/')}`);
  const { pid } = home.descendants().find(({ argv }) => argv[1] === 'egress-proxy');
  const read = (file) => fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
  assert.match(read('status'), /^CapEff:\s+0+$/m);
  assert.doesNotMatch(read('status'), /^Uid:\s+0\s/m);
  const filters = (status) => Number(/^Seccomp_filters:\s+(\d+)/m.exec(status)[1]);
  assert.equal(filters(read('status')), filters(fs.readFileSync('/proc/self/status', 'utf8')) + 2);
  assert.notEqual(fs.readlinkSync(`/proc/${pid}/ns/net`), fs.readlinkSync('/proc/self/ns/net'));
  assert.ok(!fs.existsSync(`/proc/${pid}/root${home.state}`));
  assert.ok(fs.existsSync(`/proc/${pid}/root/.self/toolvm`));
});
