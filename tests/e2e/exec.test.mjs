// Commands: their output, input, children, status and arguments, on the command line and over MCP.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { TOOLVM, freshHome, inLanes, refusalOf, resultOf, until } from './harness.mjs';

const MIB = 1 << 20;
const KEPT = 32 * 1024;
const home = freshHome();
let client;
let sandbox;

before(async () => {
  sandbox = await home.create();
  client = await home.connectModern();
});

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const exec = (argv, flags = []) => ['exec', ...flags, sandbox, '--', ...argv];
const sh = (script, flags) => exec(['sh', '-c', script], flags);
const tool = async (args) => resultOf(await client.call('exec', { sandbox, ...args }));
const refusal = async (args) => refusalOf(await client.call('exec', { sandbox, ...args }));
const isRunning = async (line) => (await tool({ argv: ['pgrep', '-fx', line] })).exit_code === 0;
const inHostShell = (script) => home.run(['-c', script, TOOLVM, sandbox], { program: 'bash' });

describe('output', () => {
  const blob = randomBytes(MIB);
  before(() => home.ok(sh('cat >/tmp/blob'), { stdin: blob }));

  test('all of it arrives from a command that exits at once, however slow the reader', () =>
    inLanes(200, 4, async (round) => {
      const child = home.spawn(exec(['cat', '/tmp/blob'], ['-n']), { collect: false });
      const hash = createHash('sha256');
      for await (const piece of child.stdout) {
        hash.update(piece);
        if (round % 20 === 0) await sleep(30);
      }
      assert.deepEqual([(await child.done).status, hash.digest('hex')], [0, sha256(blob)]);
    }));

  test('stdout and stderr stay apart, byte for byte', async () => {
    const ran = await home.run(sh('cat /tmp/blob >&2 & head -c 70000 /tmp/blob; wait; exit 7'), { binary: true });
    assert.equal(ran.status, 7);
    assert.ok(ran.stderr.equals(blob) && ran.stdout.equals(blob.subarray(0, 70000)));
  });

  test('a reader that stalls holds the writer back, and then gets everything', async () => {
    const script = 'echo started >&2; head -c 16M /dev/zero; touch /tmp/written';
    const child = home.spawn(sh(script, ['-n']), { collect: false });
    await once(child.stderr, 'data');
    await sleep(1500);
    assert.equal((await tool({ command: 'test -e /tmp/written' })).exit_code, 1);
    let size = 0;
    for await (const piece of child.stdout) size += piece.length;
    assert.deepEqual([size, (await child.done).status], [16 * MIB, 0]);
  });

  test('a reader that leaves ends the command', async () => {
    const ran = await inHostShell('"$0" exec "$1" -- yes endless | head -1; echo "${PIPESTATUS[0]}"');
    assert.deepEqual([ran.stdout, ran.stderr], ['endless\n141\n', '']);
    await until('yes is gone', async () => !(await isRunning('yes endless')));
  });

  test('output that cannot be written is a failure', async () => {
    const ran = await inHostShell('"$0" exec "$1" -- echo lost >/dev/full');
    assert.equal(ran.status, 125);
    assert.match(ran.stderr, /cannot write the output: No space left/);
  });

  test('the tool keeps the start and the end, and counts what it cut', async () => {
    const ran = await tool({ command: `echo first; head -c ${3 * KEPT} /dev/zero | tr '\\0' x; echo; echo last; exit 3` });
    const omitted = 2 * KEPT + 'first\n\nlast\n'.length;
    assert.deepEqual([ran.exit_code, ran.omitted_bytes], [3, omitted]);
    assert.match(ran.stdout, new RegExp(`^first\nx+\n\\[... ${omitted} bytes omitted ...\\]\nx+\nlast\n$`));
    assert.match(ran.text, new RegExp(`status 3\\. ${omitted} bytes were cut`));
    assert.equal((await tool({ command: `head -c ${KEPT} /dev/zero` })).stdout, '\0'.repeat(KEPT));
  });

  test('endless output ends at the timeout', async () => {
    const ran = await tool({ command: 'yes & yes >&2', timeout_s: 2 });
    assert.equal(ran.timed_out, true);
    assert.ok(ran.omitted_bytes > 0 && ran.stdout.length + ran.stderr.length < 2 * KEPT + 100);
  });
});

describe('text', () => {
  test('a character that is written in pieces stays whole', async () => {
    const script = String.raw`printf '\360\237'; sleep 0.3; printf '\230\200 \033[1m\r\n'`;
    assert.equal((await tool({ command: script })).stdout, '😀 \x1b[1m\r\n');
    assert.equal(await home.ok(sh(script)), '😀 \x1b[1m\r\n');
  });

  test('a cut falls between characters', async () => {
    for (const margin of ['a', 'ab', 'abc']) {
      const stdin = margin + '😀'.repeat(KEPT) + margin;
      const { stdout, omitted_bytes } = await tool({ argv: ['cat'], stdin });
      const [, head, tail] = /^([a-c😀]+)\n\[.*\]\n([a-c😀]+)$/u.exec(stdout);
      assert.equal(Buffer.byteLength(head + tail) + omitted_bytes, Buffer.byteLength(stdin));
    }
  });

  test('the tool replaces only the bytes that are not UTF-8', async () => {
    const ran = await tool({ command: String.raw`printf 'é\377\0z'; printf 'x\303' >&2` });
    assert.deepEqual([ran.stdout, ran.stderr], ['é\ufffd\0z', 'x\ufffd']);
  });
});

describe('input', () => {
  test('neither the end nor a timeout waits for input that stays open', async () => {
    assert.equal((await home.spawn(exec(['true'])).done).status, 0);
    const ran = await home.spawn(exec(['cat'], ['--timeout', '1s'])).done;
    assert.equal(ran.status, 124);
    assert.match(ran.stderr, /ran out of time/);
  });

  test('it is empty when none is given', async () => {
    const ran = await tool({ argv: ['cat'] });
    assert.deepEqual([ran.stdout, ran.exit_code, ran.timed_out], ['', 0, false]);
    assert.equal((await tool({ argv: ['cat'], stdin: '' })).exit_code, 0);
    assert.equal((await inHostShell('"$0" exec "$1" -- wc -c <&-')).stdout, '0\n');
  });

  test('-n leaves it for the next reader', async () => {
    const ran = await inHostShell('echo mine | { "$0" exec -n "$1" -- wc -c; cat; }');
    assert.equal(ran.stdout, '0\nmine\n');
  });

  test('10 MiB pass in and out at once', async () => {
    const stdin = randomBytes(10 * MIB);
    assert.equal(await home.ok(exec(['wc', '-c']), { stdin }), `${stdin.length}\n`);
    assert.equal(sha256(await home.ok(exec(['cat']), { stdin, binary: true })), sha256(stdin));
  });

  test('a command may answer line by line, or not read at all', async () => {
    const child = home.spawn(exec(['cat']));
    for (const line of ['one\n', 'two\n']) {
      child.stdin.write(line);
      assert.equal(String(await once(child.stdout, 'data')), line);
    }
    child.stdin.end();
    assert.equal((await child.done).status, 0);
    assert.equal((await inHostShell('yes | "$0" exec "$1" -- head -1')).stdout, 'y\n');
    assert.equal((await tool({ command: 'exit 4', stdin: 'x'.repeat(4 * MIB) })).exit_code, 4);
  });

  test('the tool takes 4 MiB, and refuses more', async () => {
    const stdin = 'é\0\n'.repeat(MIB);
    assert.equal((await tool({ argv: ['sha256sum'], stdin })).stdout, `${sha256(stdin)}  -\n`);
    assert.match(await refusal({ argv: ['true'], stdin: `${stdin}x` }), /"stdin" has 4194305 bytes/);
  });
});

describe('children', () => {
  test('a command is done when it exits, and what it started lives on', async () => {
    assert.equal(await home.ok(sh('sleep 3001 & echo word')), 'word\n');
    assert.equal((await tool({ command: 'sleep 3002 & echo word' })).stdout, 'word\n');
    await until('both run', async () => (await isRunning('sleep 3001')) && isRunning('sleep 3002'));
  });

  test('a child that goes on printing is neither waited for nor killed', async () => {
    const script = '(until [ -e /tmp/go ]; do echo chatter; sleep 0.05; done; echo more; touch /tmp/lived) &';
    assert.equal((await tool({ command: script })).exit_code, 0);
    await tool({ command: 'sleep 0.3; touch /tmp/go' });
    await until('it ends well', async () => (await tool({ command: 'test -e /tmp/lived' })).exit_code === 0);
  });

  test('a timeout kills all that the command started, and nothing else', async () => {
    await tool({ command: 'sleep 3003 &' });
    const script = 'trap "" TERM; setsid sleep 3004 & (nohup sleep 3004 >/dev/null 2>&1 &); echo so far; sleep 3004';
    const [cli, mcp] = await Promise.all([
      home.run(sh(script, ['--timeout', '4s'])),
      tool({ argv: ['sh', '-c', script], timeout_s: 4 }),
    ]);
    assert.deepEqual([cli.status, cli.stdout], [124, 'so far\n']);
    assert.deepEqual([mcp.exit_code, mcp.timed_out, mcp.stdout], [124, true, 'so far\n']);
    await until('they are gone', async () => !(await isRunning('sleep 3004')));
    assert.ok(await isRunning('sleep 3003'));
  });

  test('so does the death of the client', async () => {
    const child = home.spawn(sh('setsid sleep 3005 & wait'));
    await until('it runs', () => isRunning('sleep 3005'));
    child.kill('SIGKILL');
    await until('it is gone', async () => !(await isRunning('sleep 3005')));
  });
});

describe('status', () => {
  const CASES = [
    [['true'], 0],
    [['false'], 1],
    [['sh', '-c', 'exit 255'], 255],
    [['sh', '-c', 'exit 124'], 124],
    [['sh', '-c', 'exit 137'], 137],
    [['sh', '-c', 'kill -KILL $$'], 137, 'SIGKILL'],
    [['sh', '-c', 'kill -TERM $$'], 143, 'SIGTERM'],
    [['no-such-program'], 127, null, /no-such-program: No such file/],
    [['/etc/passwd/below'], 127, null, /\/etc\/passwd\/below/],
    [[''], 127, null, /cannot start/],
    [['/etc/passwd'], 126, null, /\/etc\/passwd: Permission denied/],
    [['/tmp'], 126, null, /\/tmp: Permission denied/],
  ];
  for (const [argv, status, signal = null, complaint = /^$/] of CASES) {
    test(`${JSON.stringify(argv)} gives ${status}`, async () => {
      const cli = await home.run(exec(argv));
      assert.deepEqual([cli.status, cli.stdout], [status, '']);
      assert.match(cli.stderr, complaint);
      const mcp = await tool({ argv });
      assert.deepEqual([mcp.exit_code, mcp.signal, mcp.timed_out], [status, signal, false]);
      assert.match(mcp.stderr, complaint);
      assert.ok(mcp.text.includes(signal ?? `status ${status}`), mcp.text);
    });
  }

  test("toolvm's own failures give 125, or isError", async () => {
    assert.match(await home.refused(['exec', 'nothing', '--', 'true']), /no sandbox nothing/);
    assert.match(await refusal({ sandbox: 'nothing', command: 'true' }), /no sandbox nothing/);
    assert.match(await home.refused(exec(['true'], ['-w', '/nowhere'])), /\/nowhere: No such file/);
    assert.match(await refusal({ command: 'true', cwd: '/nowhere' }), /\/nowhere: No such file/);
    assert.match(await home.refused(exec(['true'], ['-u', 'stranger'])), /stranger/);
  });

  test('a command whose sandbox is destroyed does not pass for a success', async () => {
    const doomed = await home.create();
    const child = home.spawn(['exec', doomed, '--', 'sh', '-c', 'echo started; sleep 3000']);
    await once(child.stdout, 'data');
    await home.ok(['rm', doomed]);
    const ran = await child.done;
    assert.equal(ran.status, 125);
    assert.match(ran.stderr, /was destroyed/);
  });

  for (const name of ['HUP', 'INT', 'QUIT', 'TERM', 'USR1', 'USR2']) {
    test(`SIG${name} reaches the command`, async () => {
      const child = home.spawn(sh(`trap 'echo caught; exit 9' ${name}; echo ready; while :; do sleep 0.1; done`));
      await once(child.stdout, 'data');
      child.kill(`SIG${name}`);
      const ran = await child.done;
      assert.deepEqual([ran.status, ran.stdout], [9, 'ready\ncaught\n']);
    });
  }

  test('Ctrl-C ends a `run` with 130', async () => {
    const child = home.spawn(['run', '--', 'sh', '-c', 'echo ready; exec sleep 3000']);
    await once(child.stdout, 'data');
    child.kill('SIGINT');
    assert.equal((await child.done).status, 130);
  });
});

describe('arguments', () => {
  const WORDS = ['', ' ', 'a  b', '"\'\\', '$HOME', '$(id)', '`id`', '*', '~', ';', 'a\nb\r', '--', '--help', '%s', '東京😀'];

  test('each arrives as it was given', async () => {
    const argv = ['printf', '%s\\0', ...WORDS];
    const expected = WORDS.map((word) => `${word}\0`).join('');
    assert.equal(await home.ok(exec(argv)), expected);
    assert.equal(await home.ok(['exec', sandbox, ...argv]), expected);
    assert.equal((await tool({ argv })).stdout, expected);
  });

  test('so do bytes that are not UTF-8', async () => {
    const ran = await inHostShell(String.raw`"$0" exec "$1" -- printf '[%s]' $'\xff' '' a | od -An -tx1`);
    assert.equal(ran.stdout, ' 5b ff 5d 5b 5d 5b 61 5d\n');
  });

  test('only `command` gets a shell', async () => {
    assert.equal((await home.run(exec(['echo a; echo b']))).status, 127);
    assert.equal((await tool({ argv: ['echo a; echo b'] })).exit_code, 127);
    assert.equal((await tool({ command: 'echo {a,b} |\n tr a-z A-Z' })).stdout, 'A B\n');
    assert.equal((await tool({ command: '--version' })).exit_code, 127);
  });

  test('many and long ones pass, and too many are refused', async () => {
    const count = ['sh', '-c', 'echo $# ${#1}', 'sh'];
    const argv = [...count, 'x'.repeat(100_000), ...Array(9999).fill('word')];
    assert.equal(await home.ok(exec(argv)), '10000 100000\n');
    assert.equal((await tool({ argv })).stdout, '10000 100000\n');
    assert.match(await home.refused(exec([...count, ...Array(11).fill('x'.repeat(100_000))])), /in a file/);
    const tooLong = await tool({ argv: [...count, 'x'.repeat(200_000)] });
    assert.match(tooLong.stderr, /Argument list too long/);
    assert.equal(tooLong.exit_code, 126);
  });
});

describe('flags', () => {
  test("-e sets a variable for one command, and none of the host's comes unasked", async () => {
    const value = 'a=b "c" $d\né';
    const show = 'printf "%s|" "${A-unset}" "${EMPTY-unset}" "${MINE-unset}" "${OTHER-unset}"';
    const env = { MINE: 'passed', OTHER: 'private' };
    const flags = ['-e', 'A=replaced', '-e', `A=${value}`, '--env=EMPTY=', '-e', 'MINE'];
    assert.equal(await home.ok(sh(show, flags), { env }), `${value}||passed|unset|`);
    assert.equal((await tool({ command: show, env: { A: value } })).stdout, `${value}|unset|unset|unset|`);
    assert.equal(await home.ok(sh(show), { env }), 'unset|unset|unset|unset|');
  });

  test('-w and -u choose the folder and the user', async () => {
    const show = 'echo "$(pwd) $(id -un):$(id -gn) $HOME"';
    await tool({ command: 'mkdir "a folder"' });
    assert.equal(await home.ok(sh(show)), '/home/user user:user /home/user\n');
    assert.equal(await home.ok(sh(show, ['-w', 'a folder'])), '/home/user/a folder user:user /home/user\n');
    assert.equal(await home.ok(sh(show, ['-w', '/', '-u', 'root'])), '/ root:root /root\n');
    assert.match(await home.ok(sh(show, ['-w', '/', '-u', '65534:0'])), /^\/ nobody:root /);
    assert.equal((await tool({ argv: ['pwd'], cwd: '/etc' })).stdout, '/etc\n');
  });

  test("a sandbox's flags hold for each command, unless that has its own", async () => {
    const own = await home.create(['-e', 'A=1', '-e', 'B=1', '-w', '/new/place', '--timeout', '1s']);
    const show = ['sh', '-c', 'sleep 1.2; echo $A $B $PWD; touch file'];
    assert.equal(await home.ok(['exec', '-e', 'B=2', '--timeout', '3m', own, '--', ...show]), '1 2 /new/place\n');
    assert.equal((await home.run(['exec', own, '--', ...show])).status, 124);
    await home.ok(['rm', own]);
  });

  test('`run` takes them too, and keeps nothing', async () => {
    fs.mkdirSync(path.join(home.scratch, 'app'));
    fs.writeFileSync(path.join(home.scratch, 'app/go'), '#!/bin/sh\necho $A $PWD; cat /new/note -; touch made; exit 5', { mode: 0o755 });
    fs.writeFileSync(path.join(home.scratch, 'note'), 'noted\n');
    const flags = ['--copy', 'app:/srv/app', '--copy', 'note:/new/', '-w', '/srv/app', '-e', 'A=1'];
    const ran = await home.run(['run', ...flags, '--', './go'], { stdin: 'typed\n' });
    assert.deepEqual([ran.status, ran.stdout, ran.stderr], [5, '1 /srv/app\nnoted\ntyped\n', '']);
    assert.deepEqual(fs.readdirSync(path.join(home.scratch, 'app')), ['go']);
    assert.equal((await home.run(['run', '--timeout', '500ms', 'sleep', '3000'])).status, 124);
    assert.equal(await home.ok(['ls', '-q']), `${sandbox}\n`);
  });

  test('a mistake is named', async () => {
    for (const [args, complaint] of [
      [['rn'], /unknown command rn; the nearest is r[mu]/],
      [['run'], /too few arguments; usage: toolvm run/],
      [['exec', sandbox], /too few arguments/],
      [['run', '--memroy', '1G', 'true'], /--memroy; the nearest is --memory/],
      [['run', '--timeout'], /--timeout needs a value/],
      [['run', '--timeout', 'soon', 'true'], /timeout.*soon/],
      [['run', '--memory', '512', 'true'], /memory.*unit/],
      [['run', '--memory', '33G', 'true'], /memory.*32 GiB/],
      [['run', '--cpus', '17', 'true'], /cpus.*16/],
      [['run', '--image', 'absent', 'true'], /absent/],
      [['run', '-e', 'NOT_SET_HERE', 'true'], /NOT_SET_HERE/],
      [['run', '--copy', 'absent:/x', 'true'], /absent/],
      [['run', '--copy', 'note', 'true'], /HOST:GUEST/],
    ])
      assert.match(await home.refused(args), complaint);
  });

  test('every command has --help', async () => {
    const verbs = [...(await home.ok(['--help'])).matchAll(/^ {2}(\w+) /gm)].map(([, verb]) => verb);
    assert.ok(verbs.includes('run') && verbs.includes('doctor'));
    for (const verb of verbs) assert.match(await home.ok([verb, '--help']), new RegExp(`^Usage: toolvm ${verb}`));
  });
});
