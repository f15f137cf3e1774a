// `exec -t` on a real terminal, which script(1) provides.
import assert from 'node:assert/strict';
import { before, test } from 'node:test';
import { freshHome, until } from './harness.mjs';

const home = freshHome();
let sandbox;

before(async () => {
  sandbox = (await home.ok(['create'])).trim();
});

// Runs a line of shell on a terminal of 30 by 100. In it, `guest` is `toolvm exec -t SANDBOX --`.
async function onTerminal(line) {
  const script = `guest() { "$TOOLVM" exec -t ${sandbox} -- "$@"; }
    stty rows 30 cols 100; settings=$(stty -g); tty
    ${line}
    echo "status $?"; [ "$(stty -g)" = "$settings" ] && echo restored`;
  const child = home.spawn(['-qfc', script, '/dev/null'], {
    program: 'script',
    env: { SHELL: '/bin/bash', TERM: 'one-that-the-guest-lacks' },
  });
  let unseen = '';
  child.stdout.on('data', (piece) => (unseen += piece));

  // Waits for the pattern, and skips the output up to its end.
  async function sees(pattern) {
    const match = await until(`it shows ${pattern}`, () => {
      assert.ok(child.stdout.readable || pattern.test(unseen), `no ${pattern} in ${JSON.stringify(unseen)}`);
      return pattern.exec(unseen);
    });
    unseen = unseen.slice(match.index + match[0].length);
    return match;
  }
  const [device] = await sees(/\/dev\/pts\/\d+/);
  return {
    sees,
    type: (keys) => child.stdin.write(keys),
    resize: (rows, columns) => home.ok(['-F', device, 'rows', `${rows}`, 'cols', `${columns}`], { program: 'stty' }),
    endsWith: (status) => sees(new RegExp(`status ${status}\r\nrestored`)),
  };
}

test('a shell has the size of the terminal, and follows a resize', async () => {
  const terminal = await onTerminal("guest env 'PS1=ready> ' bash --norc");
  await terminal.sees(/ready> /);
  terminal.type('stty size; echo $TERM </dev/tty >/dev/stdout\r');
  await terminal.sees(/30 100\r\nxterm-256color\r\n/);
  terminal.type("until [ \"$(stty size)\" = '41 121' ]; do sleep 0.1; done; exit 5\r");
  await terminal.resize(41, 121);
  await terminal.endsWith(5);
});

test('Ctrl-C and Ctrl-Z reach the job and spare the shell, and Ctrl-D ends it', async () => {
  const terminal = await onTerminal("guest env 'PS1=ready $?> ' bash --norc");
  for (const [key, status] of [['\x03', 130], ['\x1a', 148]]) {
    terminal.type('sh -c "echo $((6 * 7)); exec sleep 600"\r');
    await terminal.sees(/42\r\n/);
    terminal.type(key);
    await terminal.sees(new RegExp(`ready ${status}> `));
  }
  terminal.type('kill -9 %1; wait; sleep 0.1; echo $((6 * 8))\r');
  await terminal.sees(/48\r\n.*ready 0> /s);
  terminal.type('\x04');
  await terminal.endsWith(0);
});

test('Ctrl-C ends a command with 130', async () => {
  const terminal = await onTerminal("guest sh -c 'echo began; exec sleep 600'");
  await terminal.sees(/began/);
  terminal.type('\x03');
  await terminal.endsWith(130);
});

test('vim edits a file, and redraws at a new size', async () => {
  const terminal = await onTerminal('guest vim note.txt');
  await terminal.sees(/note\.txt.*New/);
  terminal.type('ihéllo\rworld\x1b');
  await terminal.sees(/world.*2,5/s);
  // stty sets rows and columns one after the other, and vim mislays keys that meet a resize.
  await terminal.resize(50, 100);
  await terminal.sees(/\[49;1H~.*2,5/s);
  terminal.type(':wq\r');
  await terminal.endsWith(0);
  assert.equal(await home.ok(['exec', sandbox, '--', 'cat', 'note.txt']), 'héllo\nworld\n');
});

test('top draws, and takes a key with no Enter', async () => {
  const terminal = await onTerminal('guest top');
  await terminal.sees(/load average.*PID +USER.* top /s);
  terminal.type('q');
  await terminal.endsWith(0);
});

test('the terminal is restored after a timeout, a refusal and a signal', async () => {
  const exec = `"$TOOLVM" exec -t`;
  await (await onTerminal(`${exec} --timeout 0.3s ${sandbox} -- sleep 600`)).endsWith(124);
  await (await onTerminal('guest no-such-program')).endsWith(127);
  const terminal = await onTerminal(`sh -c 'echo "pid $$."; exec ${exec} ${sandbox} -- sh -c "echo began; exec sleep 600"'`);
  const [, pid] = await terminal.sees(/pid (\d+)\..*began/s);
  process.kill(Number(pid), 'SIGTERM');
  await terminal.endsWith(143);
});

test('with pipes on the host, the guest still has a terminal, and all output arrives', async () => {
  const exec = (command, stdin) => home.ok(['exec', '-t', sandbox, '--', 'sh', '-c', command], { stdin });
  assert.equal(await exec('test -t 0 -a -t 1 -a -t 2 && stty size'), '24 80\r\n');
  assert.equal(await exec('seq 30000'), Array.from({ length: 30000 }, (_, i) => `${i + 1}\r\n`).join(''));
  assert.match(await exec('wc -c', 'line\nno end'), /11\r\n$/);
});
