// `toolvm port`: from host loopback to servers in a guest.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { before, test } from 'node:test';
import { freshHome, until } from './harness.mjs';

const [WEB, ECHO, IPV6, NOBODY] = [80, 7001, 7002, 7003];

// The WebSocket answers each short text in capitals.
const SERVERS = `
import base64, hashlib, socket, threading

def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)
    peer.sendall(b"end")

def web(peer):
    source = peer.makefile("rb")
    path = source.readline().split()[1]
    headers = dict(line.strip().split(b": ", 1) for line in iter(source.readline, b"\\r\\n"))
    key = {name.lower(): value for name, value in headers.items()}.get(b"sec-websocket-key")
    if not key:
        return peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\npage " + path)
    accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
    peer.sendall(b"HTTP/1.1 101 Switching Protocols\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n"
                 b"Sec-WebSocket-Accept: " + accept + b"\\r\\n\\r\\n")
    while (head := source.read(6))[0] == 0x81:
        data = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(source.read(head[1] & 127)))
        peer.sendall(bytes([0x81, len(data)]) + data.upper())
    peer.sendall(b"\\x88\\x02\\x03\\xe8")

def serve(server, handle):
    while True:
        threading.Thread(target=handle, args=[server.accept()[0]]).start()

for host, port, handle in ("0.0.0.0", ${WEB}, web), ("127.0.0.1", ${ECHO}, echo), ("::1", ${IPV6}, echo):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, port), family=family, backlog=256)
    threading.Thread(target=serve, args=[server, handle]).start()
print("ready", flush=True)
`;

const home = freshHome();
let sandbox;

before(async () => {
  sandbox = (await home.ok(['create'])).trim();
  const process = (await home.ok(['exec', '-d', sandbox, '--', 'python3', '-c', SERVERS])).trim();
  const said = await until('the servers listen', () => home.ok(['process', 'read', sandbox, process]), { interval: 300 });
  assert.match(said, /^ready/);
});

const open = async (port, ...flags) => (await home.ok(['port', ...flags, sandbox, `${port}`])).trim();
const portOf = (address) => Number(address.split(':')[1]);
const connect = (address) => net.connect({ host: '127.0.0.1', port: portOf(address), allowHalfOpen: true });
const page = async (address, path) => (await fetch(`http://${address}${path}`)).text();

async function isRefused(address) {
  const socket = connect(address);
  const code = await once(socket, 'connect').then(() => '', (error) => error.code);
  socket.destroy();
  return code === 'ECONNREFUSED';
}

async function heldOpen(address) {
  const socket = connect(address);
  socket.write('x');
  await once(socket, 'data');
  return socket;
}

test('pages come through an address that is on loopback alone', async () => {
  const address = await open(WEB);
  assert.match(address, /^127\.0\.0\.1:\d+$/);
  const hex = portOf(address).toString(16).toUpperCase().padStart(4, '0');
  assert.match(fs.readFileSync('/proc/net/tcp', 'utf8'), new RegExp(` 0100007F:${hex} 00000000:0000 0A `));
  const paths = Array.from({ length: 20 }, (_, i) => `/${i}`);
  assert.deepEqual(await Promise.all(paths.map((path) => page(address, path))), paths.map((path) => `page ${path}`));
  assert.equal(await open(WEB), address);
  assert.match(await home.ok(['port', sandbox]), new RegExp(`^${WEB} +${address}`, 'm'));
  assert.match(await home.ok(['audit', 'log', '--sandbox', sandbox]), /port_connect/);
});

test('a WebSocket talks both ways, and closes cleanly', async () => {
  const socket = new WebSocket(`ws://${await open(WEB)}/`);
  await once(socket, 'open');
  for (const word of ['one', 'two', 'three']) {
    socket.send(word);
    assert.equal((await once(socket, 'message'))[0].data, word.toUpperCase());
  }
  socket.close();
  assert.equal((await once(socket, 'close'))[0].code, 1000);
});

test('much data arrives whole, and an answer may follow the end of the question', async () => {
  const bytes = randomBytes(4 << 20);
  const echoed = await buffer(connect(await open(ECHO)).end(bytes));
  assert.ok(echoed.equals(Buffer.concat([bytes, Buffer.from('end')])));
});

test('a client that does not read holds up no other', async () => {
  const address = await open(ECHO);
  const stalled = connect(address);
  stalled.write(Buffer.alloc(32 << 20));
  await once(stalled, 'readable');
  assert.equal(await text(connect(address).end('other ')), 'other end');
  stalled.destroy();
});

test('a server on ::1 is reached, and with no server the connection is reset', async () => {
  assert.equal(await text(connect(await open(IPV6)).end('six ')), 'six end');
  await assert.rejects(text(connect(await open(NOBODY))), { code: 'ECONNRESET' });
});

test('closing a port ends its connections, and frees it for --listen', async () => {
  const address = await open(ECHO);
  const reset = once(await heldOpen(address), 'error');
  await open(ECHO, '--close');
  assert.equal((await reset)[0].code, 'ECONNRESET');
  assert.ok(await isRefused(address));
  assert.equal(await open(ECHO, '--listen', `${portOf(address)}`), address);
  assert.equal(await text(connect(address).end('again ')), 'again end');
});

test('mistakes are named', async () => {
  const taken = `${portOf(await open(WEB))}`;
  for (const [args, complaint] of [
    [[sandbox, '0'], /1 to 65535/],
    [[sandbox, 'http'], /1 to 65535/],
    [['--listen', taken, sandbox, '9'], /in use/],
    [['--listen', taken, sandbox, `${ECHO}`], /already leads there/],
    [['--close', sandbox, '9'], /nothing leads to that port/],
  ]) {
    const { status, stdout, stderr } = await home.run(['port', ...args]);
    assert.deepEqual([status, stdout], [125, '']);
    assert.match(stderr, complaint);
  }
});

test('a pause resets connections, and a new one wakes the sandbox', async () => {
  const address = await open(WEB);
  const reset = once(await heldOpen(await open(ECHO)), 'error');
  await home.ok(['pause', sandbox]);
  assert.equal((await reset)[0].code, 'ECONNRESET');
  assert.equal(await page(address, '/awake'), 'page /awake');
});

test('a port ends with its sandbox', async () => {
  const address = await open(WEB);
  assert.ok(!(await isRefused(address)));
  await home.ok(['rm', sandbox]);
  await until('the port is closed', () => isRefused(address), { interval: 200 });
});
