// A PostgreSQL server on loopback, from Debian's package, and its client packed for a guest.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { until } from './harness.mjs';
import { tcpServer } from './servers.mjs';

const NOBODY = 65534;

// The folder gets a script `psql`, which runs the host's program on the host's libraries.
function packClient(program, folder) {
  fs.mkdirSync(folder);
  const libraries = execFileSync('ldd', [program]).toString().match(/\/\S+/g);
  for (const file of libraries) fs.copyFileSync(file, path.join(folder, path.basename(file)));
  fs.copyFileSync(program, path.join(folder, 'program'));
  const script = '#!/bin/sh\nhere=${0%/*}\nexec $here/ld-* --library-path $here $here/program "$@"\n';
  fs.writeFileSync(path.join(folder, 'psql'), script, { mode: 0o755 });
  return folder;
}

// {port, clientFolder}. It admits the user `tester`, and lasts until the end of the test.
export async function startPostgres(t, home) {
  const [programs] = fs.globSync('/usr/lib/postgresql/*/bin/initdb').map(path.dirname);
  const data = fs.mkdtempSync(path.join(os.tmpdir(), 'toolvm-postgres-'));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) fs.chownSync(data, NOBODY, NOBODY);
  const options = { ...user, cwd: data, env: {} };
  const settings = ['--no-sync', '--auth=trust', '--username=tester', data];
  execFileSync(path.join(programs, 'initdb'), settings, options);

  const vacant = await tcpServer({ t });
  await once(vacant.close(), 'close');
  const place = ['-D', data, '-h', '127.0.0.1', '-p', String(vacant.port), '-k', data];
  const server = spawn(path.join(programs, 'postgres'), place, options);
  const ended = once(server, 'close');
  t.after(async () => {
    server.kill('SIGQUIT');
    await ended;
    fs.rmSync(data, { recursive: true });
  });
  let log = '';
  server.stderr.on('data', (piece) => (log += piece));
  await until('PostgreSQL is ready', () => log.includes('ready to accept connections'));
  const clientFolder = packClient(path.join(programs, 'psql'), path.join(home.scratch, 'client'));
  return { port: vacant.port, clientFolder };
}
