// Runs the toolvm under test ($TOOLVM) in a home of its own, and cleans up after it.
//
//   const home = freshHome();                    // shared by the tests of a file
//   test('prints', async (t) => {
//     const own = freshHome({ t, config: 'pool: 0\n' });    // for this test alone
//     assert.equal(await own.ok(['run', '--', 'echo', 'hi']), 'hi\n');
//   });
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

assert.ok(process.env.TOOLVM, 'set TOOLVM to the path of the toolvm binary under test');
export const TOOLVM = path.resolve(process.env.TOOLVM);

// Only a hang should reach this limit: an emulated VM is slow on a busy machine.
export const PATIENCE_MS = 180_000;

// Named outright, so that a test which moves HOME still finds the default image.
const SHARED_CACHE = path.resolve(process.env.TOOLVM_CACHE ||
  path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache'), 'toolvm'));

const HAS_KVM = /^flags\s*:.* (vmx|svm)\b/m.test(fs.readFileSync('/proc/cpuinfo', 'utf8'));
const INSPECTOR = path.join(import.meta.dirname, '../../node_modules/.bin/mcp-inspector');
const CLIENT_INFO = { name: 'toolvm-tests', version: '1' };
const SANITIZER_LOG = 'sanitizer';
// With GCC, UBSan ignores log_path and reports on stderr.
const SANITIZER_REPORT = /\.[ch]:\d+:\d+: runtime error: .*|ERROR: (Address|Leak)Sanitizer.*|ThreadSanitizer: ([^]*?SUMMARY)?.*/g;

// Polls until `probe` gives something truthy, and returns that.
export async function until(what, probe, { timeout = PATIENCE_MS, interval = 50 } = {}) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const value = await probe();
    if (value) return value;
    assert.ok(performance.now() < deadline, `gave up waiting until ${what}`);
    await sleep(interval);
  }
}

function readIfPresent(file) {
  try {
    return fs.readFileSync(file, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return '';
    throw error;
  }
}

// {pid, parent, name, argv}, or undefined for a process that has ended.
function describeProcess(pid) {
  const stat = /^\d+ \((.*)\) (\S) (\d+) /s.exec(readIfPresent(`/proc/${pid}/stat`));
  if (!stat || 'ZX'.includes(stat[2])) return undefined;
  const argv = readIfPresent(`/proc/${pid}/cmdline`).split('\0').slice(0, -1);
  return { pid, parent: Number(stat[3]), name: stat[1], argv };
}

export function isAlive(pid) {
  return describeProcess(pid) !== undefined;
}

// A number in /proc/PID/status. Sizes are in KiB.
export function statusOf(pid, label) {
  return Number(new RegExp(`^${label}:\\s*(\\d+)`, 'm').exec(readIfPresent(`/proc/${pid}/status`))[1]);
}

// Every live process below `root`, as {pid, parent, name, argv}.
export function descendantsOf(root) {
  const pids = fs.readdirSync('/proc').map(Number).filter(Number.isInteger);
  const children = Map.groupBy(pids.flatMap((pid) => describeProcess(pid) ?? []), (p) => p.parent);
  const below = (pid) => (children.get(pid) ?? []).flatMap((child) => [child, ...below(child.pid)]);
  return below(root);
}

const isQemu = ({ name }) => name.startsWith('qemu');

// Whether a jail is yet to start its QEMU, or that still holds the socket that a restore uses up.
function awaitsGuest(jail) {
  const [{ name, argv }] = jail;
  if (!argv.includes('-incoming')) return name === 'spawner';
  const qemu = jail.find(isQemu);
  try {
    return !qemu || fs.readlinkSync(`/proc/${qemu.pid}/fd/${argv.at(-1).replace('fd:', '')}`).startsWith('socket:');
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) return false;
    throw error;
  }
}

// A tool's structured result, with its `text`. The call must not have failed.
export function resultOf(reply) {
  assert.ok(!reply.isError, reply.content[0].text);
  return { ...reply.structuredContent, text: reply.content[0].text };
}

// The text of a tool call that must have failed.
export function refusalOf(reply) {
  assert.equal(reply.isError, true, reply.content[0].text);
  return reply.content[0].text;
}

// Gives work(0) to work(count - 1), with `width` of them under way at a time.
export async function inLanes(count, width, work) {
  const results = [];
  let next = 0;
  const lane = async () => {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  };
  await Promise.all(Array.from({ length: width }, lane));
  return results;
}

class Home {
  #children = new Set();
  #clients = [];
  #reports = [];

  constructor({ config = 'pool: 1\n', env = {}, state, quarantine = true }) {
    this.root = fs.mkdtempSync(path.join(os.tmpdir(), 'toolvm-'));
    this.state = state ?? path.join(this.root, 'state');
    this.configFile = path.join(this.root, 'config.yaml');
    // For a test's own files, and where commands run.
    this.scratch = path.join(this.root, 'scratch');
    fs.mkdirSync(this.scratch);
    this.writeConfig(config);

    const logged = (...options) =>
      [...options, `log_path=${path.join(this.root, SANITIZER_LOG)}`].filter(Boolean).join(':');
    this.env = {
      // A test's requests must not leave by the proxy of the machine that runs it.
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name))),
      TOOLVM_CACHE: SHARED_CACHE,
      TOOLVM_HOME: this.state,
      TOOLVM_CONFIG: this.configFile,
      ASAN_OPTIONS: logged(process.env.ASAN_OPTIONS, !quarantine && 'quarantine_size_mb=0'),
      UBSAN_OPTIONS: logged(process.env.UBSAN_OPTIONS),
      TSAN_OPTIONS: logged(process.env.TSAN_OPTIONS),
      ...env,
    };
  }

  writeConfig(text) {
    fs.writeFileSync(this.configFile, text);
  }

  // Starts toolvm, or `program`, and leaves its stdin open. The child's `done` resolves to
  // {status, signal, stdout, stderr}: text, or Buffers with `binary`. With `collect: false` the
  // test reads the child's stdout itself. Other options go to child_process.spawn.
  spawn(args, { program = TOOLVM, env, binary = false, collect = true, ...options } = {}) {
    const child = spawn(program, args, {
      cwd: this.scratch,
      env: { ...this.env, ...env },
      timeout: PATIENCE_MS,
      killSignal: 'SIGKILL',
      ...options,
    });
    const stdout = [];
    const stderr = [];
    if (collect) child.stdout?.on('data', (piece) => stdout.push(piece));
    child.stderr?.on('data', (piece) => stderr.push(piece));
    // A command may end without reading its input.
    child.stdin?.on('error', () => {});

    const join = (pieces) => (binary ? Buffer.concat(pieces) : Buffer.concat(pieces).toString());
    this.#children.add(child);
    child.done = new Promise((resolve, reject) => {
      child.once('error', reject);
      child.once('close', (status, signal) => {
        this.#children.delete(child);
        this.#noteReports(join(stderr).toString());
        resolve({ status, signal, stdout: join(stdout), stderr: join(stderr) });
      });
    });
    return child;
  }

  // Runs to the end, with `stdin` as the whole input. The other options are those of spawn.
  run(args, { stdin, ...options } = {}) {
    const child = this.spawn(args, options);
    child.stdin?.end(stdin);
    return child.done;
  }

  // The stdout of a command that must succeed.
  async ok(args, options) {
    const { status, signal, stdout, stderr } = await this.run(args, options);
    const reports = status === 0 ? '' : this.#sanitizerLogs().join('\n');
    assert.equal(status, 0, `${args.join(' ')} ended with ${signal ?? status}: ${stderr}${reports}`);
    return stdout;
  }

  #sanitizerLogs() {
    const names = fs.readdirSync(this.root).filter((name) => name.startsWith(SANITIZER_LOG));
    return names.map((name) => readIfPresent(path.join(this.root, name)));
  }

  // The stderr of a command that toolvm must refuse, with nothing on stdout.
  async refused(args, options) {
    const { status, stdout, stderr } = await this.run(args, options);
    assert.deepEqual([status, stdout], [125, ''], `${args.join(' ')}: ${stderr}`);
    return stderr;
  }

  // The cache's folder, for a test that borrows the default image and the kernel.
  async cache() {
    const { stderr } = await this.run(['setup']);
    assert.match(stderr, /are ready in /);
    return /are ready in (.*)\n$/.exec(stderr)[1];
  }

  // The handle of a new sandbox.
  async create(flags = []) {
    return (await this.ok(['create', ...flags])).trim();
  }

  // The path of a copy of toolvm that differs in its version alone.
  async otherVersion() {
    const version = (await this.ok(['--version'])).trim().split(' ')[1];
    const program = path.join(this.scratch, 'toolvm-other');
    const changed = fs.readFileSync(TOOLVM, 'latin1').replaceAll(`${version}\0`, `${version.replace(/\d/g, '9')}\0`);
    fs.writeFileSync(program, changed, { encoding: 'latin1', mode: 0o755 });
    return program;
  }

  // The audit log's records of calls, as `audit log FLAGS` picks them.
  async audited(...flags) {
    const lines = (await this.ok(['audit', 'log', '--json', ...flags])).split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter(({ envelope }) => envelope.operation);
  }

  // Undefined when no daemon runs.
  daemonPid() {
    const pid = Number.parseInt(readIfPresent(path.join(this.state, 'daemon.pid')), 10);
    return pid > 0 && isAlive(pid) ? pid : undefined;
  }

  daemonLog() {
    return readIfPresent(path.join(this.state, 'daemon.log'));
  }

  // The processes below the daemon, as those of its one spare QEMU and all the others.
  #processes() {
    const daemon = this.daemonPid();
    const all = daemon ? descendantsOf(daemon) : [];
    const leaderOf = (one) => (one.parent === daemon ? one : leaderOf(all.find(({ pid }) => pid === one.parent)));
    const spare = [...Map.groupBy(all, leaderOf).values()].find(awaitsGuest) ?? [];
    return { spare, others: all.filter((one) => !spare.includes(one)) };
  }

  descendants() {
    return this.#processes().others;
  }

  // Waits for the QEMU that the daemon starts ahead, as it does for emulated VMs alone.
  async spare() {
    if (HAS_KVM && !/^isolation: emulated/m.test(readIfPresent(this.configFile))) return undefined;
    return until('a QEMU is started ahead', () => this.#processes().spare.find(isQemu));
  }

  vms() {
    return this.descendants().filter(isQemu);
  }

  // @modelcontextprotocol/client, pinned to 2026-07-28, on `toolvm mcp FLAGS`. A `launcher` is the
  // words that take the place of `toolvm`.
  async connectModern(flags = [], { launcher } = {}) {
    const { Client } = await import('@modelcontextprotocol/client');
    const { StdioClientTransport } = await import('@modelcontextprotocol/client/stdio');
    const versionNegotiation = { mode: { pin: '2026-07-28' } };
    const client = new Client(CLIENT_INFO, { versionNegotiation });
    client.call = (name, args = {}, options = {}) =>
      client.callTool({ name, arguments: args }, { timeout: PATIENCE_MS, ...options });
    return this.#connect(client, StdioClientTransport, flags, launcher);
  }

  // @modelcontextprotocol/sdk 1.x, which opens with `initialize`. Both kinds of client gain
  // call(name, arguments, options), since their callTool methods differ.
  async connectLegacy(flags = []) {
    const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
    const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
    const client = new Client(CLIENT_INFO);
    client.call = (name, args = {}, options = {}) =>
      client.callTool({ name, arguments: args }, undefined, { timeout: PATIENCE_MS, ...options });
    return this.#connect(client, StdioClientTransport, flags);
  }

  // One run of the Inspector's CLI: what `run` gives, and the `result` that it printed.
  async inspect(args, flags = []) {
    const variables = Object.entries(this.env)
      .filter(([name]) => /^(TOOLVM_|XDG_|HOME$|[A-Z]+SAN_OPTIONS$)/.test(name))
      .flatMap(([name, value]) => ['-e', `${name}=${value}`]);
    const outcome = await this.run(
      [INSPECTOR, '--cli', TOOLVM, 'mcp', ...flags, '--', ...variables, '--format', 'json', ...args],
      { program: process.execPath, env: { HOME: this.scratch } },
    );
    return { ...outcome, result: outcome.stdout ? JSON.parse(outcome.stdout).result : undefined };
  }

  // Ends the daemon, and waits until it is gone.
  async stop() {
    const pid = this.daemonPid();
    await this.ok(['stop']);
    if (pid) await until('the daemon is gone', () => !isAlive(pid));
  }

  async close() {
    try {
      await Promise.all(this.#clients.map((client) => client.close()));
      for (const child of this.#children) {
        child.kill('SIGKILL');
        child.stdio.forEach((stream) => stream?.destroy());
      }
      await Promise.all([...this.#children].map((child) => child.done));
      await this.stop();
      this.#noteReports(this.daemonLog());
      this.#reports.push(...this.#sanitizerLogs());
      assert.ok(this.#reports.length === 0, `sanitizers reported:\n${this.#reports.join('\n')}`);
    } finally {
      const survivor = this.daemonPid();
      if (survivor) process.kill(survivor, 'SIGKILL');
      fs.rmSync(this.root, { recursive: true, force: true });
    }
  }

  async #connect(client, Transport, flags, [command, ...words] = [TOOLVM]) {
    const transport = new Transport({
      command,
      args: [...words, 'mcp', ...flags],
      env: this.env,
      cwd: this.scratch,
      stderr: 'pipe',
    });
    transport.stderr.on('data', (piece) => {
      this.#noteReports(piece.toString());
      process.stderr.write(piece);
    });
    this.#clients.push(client);
    await client.connect(transport);
    // A client checks results against the output schemas only once it has seen them.
    await client.listTools();
    return client;
  }

  #noteReports(text) {
    this.#reports.push(...(text.match(SANITIZER_REPORT) ?? []));
  }
}

// A home that lasts until the end of the test `t`, or without one until the end of the file.
// A test that measures memory turns `quarantine` off, since with it ASan holds on to what is freed.
export function freshHome({ t, ...options } = {}) {
  const home = new Home(options);
  if (t) t.after(() => home.close());
  else after(() => home.close());
  return home;
}
