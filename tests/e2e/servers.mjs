// Servers on loopback for sandboxes to reach, and a CA that vouches for them.
//
//   const ca = testAuthority();
//   const api = await httpServer({ tls: ca.issue('api.test') }, (request, response) => ...);
//   const home = freshHome({ config: networkConfig({ ca, names: ['api.test'] }) });
//   await home.ok(['run', '--allow', `api.test:${api.port}`, '--', 'curl', api.url('api.test')]);
//
// Each lasts until the end of the test `t`, or without one until the end of the file.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { after } from 'node:test';

const NEW_CERTIFICATE = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';

const atEnd = (t, work) => (t ? t.after(work) : after(work));

// {file, issue(...names)}. `file` is the CA's certificate; `issue` gives {key, cert} for names or
// addresses.
export function testAuthority({ t, name = 'Test CA' } = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'toolvm-ca-'));
  atEnd(t, () => fs.rmSync(folder, { recursive: true, force: true }));
  const make = (stem, subject, ...more) => {
    const outputs = ['-keyout', `${stem}.key`, '-out', `${stem}.pem`];
    const words = [...NEW_CERTIFICATE.split(' '), '-subj', `/CN=${subject}`, ...outputs, ...more];
    execFileSync('openssl', words, { cwd: folder, stdio: 'pipe' });
    const read = (ending) => fs.readFileSync(path.join(folder, `${stem}.${ending}`), 'utf8');
    return { key: read('key'), cert: read('pem') };
  };
  make('ca', name, '-addext', 'keyUsage=critical,keyCertSign');
  const issue = (...names) => {
    const list = names.map((each) => `${net.isIP(each) ? 'IP' : 'DNS'}:${each}`);
    const extensions = [`subjectAltName=${list}`, 'basicConstraints=CA:FALSE'];
    const signer = ['-CA', 'ca.pem', '-CAkey', 'ca.key'];
    return make('leaf', 'server', ...signer, ...extensions.flatMap((each) => ['-addext', each]));
  };
  return { file: path.join(folder, 'ca.pem'), issue };
}

// A config under which `names` lead to loopback, and `ca` is trusted.
export function networkConfig({ ca, names = [], pool = 1 } = {}) {
  const hosts = Object.fromEntries(names.map((name) => [name, '127.0.0.1']));
  return `pool: ${pool}\nnetwork: ${JSON.stringify({ ca_file: ca?.file, hosts })}\n`;
}

// Adds `port`, `sockets` (those that are open) and `accepted` (how many there have been).
async function listen(server, { t, host = '127.0.0.1', port = 0 }) {
  Object.assign(server, { sockets: new Set(), accepted: 0 });
  server.on('connection', (socket) => {
    server.accepted++;
    server.sockets.add(socket);
    socket.on('error', () => {}).on('close', () => server.sockets.delete(socket));
  });
  atEnd(t, () => {
    server.close();
    server.sockets.forEach((socket) => socket.destroy());
  });
  await once(server.listen(port, host), 'listening');
  return Object.assign(server, { port: server.address().port });
}

// Echoes, unless given what to do with each socket. Options: t, host, port.
export function tcpServer(options = {}, serve = (socket) => socket.pipe(socket)) {
  return listen(net.createServer({ allowHalfOpen: true }, serve), options);
}

const describe = (request, response) => response.end(`${request.method} ${request.url}\n`);

// Answers "METHOD PATH", unless given a handler. With the option `tls` it speaks HTTPS. It also has
// `requests`, a list of {method, url, headers}, and url(name, path).
export async function httpServer(options = {}, handle = describe) {
  const server = options.tls ? https.createServer(options.tls) : http.createServer();
  server.requests = [];
  server.on('request', (request, response) => {
    server.requests.push({ method: request.method, url: request.url, headers: request.headers });
    handle(request, response);
  });
  server.url = (name = 'localhost', rest = '/') =>
    `${options.tls ? 'https' : 'http'}://${name}:${server.port}${rest}`;
  return listen(server, options);
}

// An HTTP proxy that leads every CONNECT, and every whole URL, to that port of loopback. With the
// option `login` ("user:password") it demands that. `asked` lists the targets.
export async function upstreamProxy(options = {}) {
  const admits = (request) => {
    server.asked.push(request.url);
    const given = request.headers['proxy-authorization'];
    return !options.login || given === `Basic ${btoa(options.login)}`;
  };
  const server = await httpServer(options, (request, response) => {
    if (!admits(request)) return response.writeHead(407).end();
    const { port, pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const onward = http.request({ host: '127.0.0.1', port, path: pathname + search, method, headers });
    onward.on('response', (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.asked = [];
  return server.on('connect', (request, socket) => {
    if (!admits(request)) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const onward = net.connect(Number(request.url.split(':').at(-1)), '127.0.0.1', () => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    });
    onward.on('error', () => socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'));
    socket.on('close', () => onward.destroy());
  });
}
