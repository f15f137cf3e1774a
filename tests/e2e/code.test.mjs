// run_code, in each of its languages.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, describe, test } from 'node:test';
import { freshHome, until } from './harness.mjs';

const home = freshHome();
let client;
let sandbox;

before(async () => {
  fs.writeFileSync(`${home.scratch}/shared.txt`, 'shared');
  client = await home.connectModern(['--mount', `${home.scratch}:/shared`]);
  sandbox = (await client.call('sandbox_create')).structuredContent.sandbox;
});

// The structured result, with the `text` and the `images` that came beside it.
async function run(language, code, more = {}, options = {}) {
  const reply = await client.call('run_code', { sandbox, language, code, ...more }, options);
  assert.ok(!reply.isError, reply.content[0].text);
  const images = reply.content.filter((part) => part.type === 'image');
  return { ...reply.structuredContent, text: reply.content[0].text, images };
}

async function valueOf(language, code) {
  const { result, error } = await run(language, code);
  assert.equal(error, null);
  return result;
}

const exists = async (file) => (await home.run(['exec', sandbox, '--', 'test', '-e', file])).status === 0;

function assertInterrupted(outcome) {
  assert.equal(outcome.timed_out, true, outcome.text);
  assert.equal(outcome.variables_lost, false, outcome.text);
  assert.match(outcome.text, /timed out.*variables are kept/);
}

describe('Python', () => {
  const python = (code, more, options) => run('python', code, more, options);
  const value = (code) => valueOf('python', code);

  test('variables last, and the last expression is the result', async () => {
    const first = await python('import sys\nx = 20\nprint("out")\nprint("err", file=sys.stderr, end="")');
    assert.deepEqual([first.stdout, first.stderr, first.result], ['out\n', 'err', null]);
    assert.equal(await value('def twice(n):\n    return 2 * n\ntwice(x + 1)'), '42');
    assert.equal(await value('"é😀"'), "'é😀'");
    assert.equal(await value('\ufeff# saved elsewhere\r\nif x:\r\n    y = 1\r\n\r\ny + 1\r\n'), '2');
    assert.equal(await value(''), null);
  });

  test('an error shows the lines of the code, and none of the driver', async () => {
    await python('def divide(n):\n    return n / 0');
    const { error, stdout, text } = await python('kept = 7\nprint("before")\ndivide(kept)');
    assert.deepEqual([error.name, error.message, stdout], ['ZeroDivisionError', 'division by zero', 'before\n']);
    assert.match(error.traceback, /line 3, in <module>\n +divide\(kept\).*line 2, in divide\n +return n \/ 0/s);
    assert.doesNotMatch(error.traceback, /toolvm/);
    assert.ok(text.includes(error.traceback));
    assert.match((await python('1 +\n')).error.traceback, /line 1\n +1 \+\n.*SyntaxError/s);
    assert.equal((await python('input()')).error.name, 'EOFError');
    assert.equal((await python('raise SystemExit(3)')).error.name, 'SystemExit');
    assert.equal((await python('raise SystemExit(0)')).error, null);
    assert.equal(await value('kept'), '7');
  });

  test('a timeout interrupts a loop, a sleep, a child and an await', async () => {
    await python('import asyncio, subprocess, time\nkept = 8');
    for (const code of ['while True: pass', 'time.sleep(600)', 'subprocess.run(["sleep", "600"])', 'await asyncio.sleep(600)'])
      assertInterrupted(await python(code, { timeout_s: 0.3 }));
    assert.equal(await value('await asyncio.sleep(0, kept)'), '8');
  });

  test('a cancelled call is interrupted, and another waits for its turn', async () => {
    const cancel = new AbortController();
    const slow = python('kept = 9\nopen("began", "w")\nwhile True: __import__("time").sleep(1)', {}, { signal: cancel.signal });
    await until('the code runs', () => exists('began'));
    const refused = await client.call('run_code', { sandbox, language: 'python', code: 'kept = 0', timeout_s: 0.1 });
    assert.equal(refused.isError, true);
    assert.match(refused.content[0].text, /still busy/);
    const next = value('kept');
    cancel.abort();
    await assert.rejects(slow);
    assert.equal(await next, '9');
  });

  test('long and binary output stay within bounds, and say what is cut', async () => {
    const printed = await python('print("first" + "é" * 200_000 + "last")');
    assert.match(printed.stdout, /^firsté+\n\[\.\.\. \d+ bytes omitted \.\.\.\]\né+last\n$/);
    const shown = await python('"x" * 1_000_000');
    assert.equal(shown.result.replace(/\n.*\n/, '').length + shown.omitted_bytes, 1_000_002);
    assert.equal((await python('import os\n_ = os.write(1, b"a\\xffb")')).stdout, 'a\ufffdb');
  });

  test('it imports from its folder, and works with other processes', async () => {
    await client.call('write_file', { sandbox, path: 'helper.py', content: 'ANSWER = 42\n' });
    assert.equal(await value('import helper\nhelper.ANSWER'), '42');
    const pooled = 'import multiprocessing\ndef square(n): return n * n\n' +
      'with multiprocessing.Pool(1) as pool: squares = pool.map(square, [2, 3])\nsquares';
    assert.equal(await value(pooled), '[4, 9]');
  });

  test('figures come back as images, once each', async () => {
    const widths = ({ images }) => images.map(({ data }) => Buffer.from(data, 'base64').readUInt32BE(16));
    const drawn = await python(
      'import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1)).text(0, 0, "a")\nplt.show()\n' +
        'figure = plt.figure(figsize=(4, 1))\nplt.plot([1, 3, 2])',
      { timeout_s: 170 },
    );
    assert.deepEqual([drawn.error, drawn.stderr, drawn.image_count], [null, '', 2]);
    assert.deepEqual(drawn.images.map((image) => image.mimeType), ['image/png', 'image/png']);
    assert.ok(widths(drawn)[0] < 100 && widths(drawn)[1] > 300, `${widths(drawn)}`);
    assert.deepEqual((await python('1')).images, []);
    assert.deepEqual(widths(await python('figure')), [widths(drawn)[1]]);

    const failed = await python('plt.figure(figsize=(1, 1)).text(0, 0, "a")\n1 / 0');
    assert.deepEqual([failed.error.name, failed.image_count], ['ZeroDivisionError', 1]);
    const many = await python('for _ in range(9): plt.figure(figsize=(1, 1)).text(0, 0, "a")');
    assert.deepEqual([many.images.length, many.omitted_images], [8, 1]);
  });

  test('an object that draws itself is shown, if what it gives is a PNG', async () => {
    const drawing = (bytes) => python(`type("Drawing", (), {"_repr_png_": lambda self: ${bytes}})()`);
    assert.equal((await drawing('b"\\x89PNG\\r\\n\\x1a\\n\\0"')).images.length, 1);
    const other = await drawing('b"<svg/>"');
    assert.deepEqual([other.images.length, other.omitted_images], [0, 1]);
  });

  test('the loss of the interpreter is told, and the next call has a new one', async () => {
    const exited = await python('import os\nprint("last words")\nos._exit(5)');
    assert.deepEqual([exited.stdout, exited.exit_code, exited.variables_lost], ['last words\n', 5, true]);
    const deaf = await python('import signal\nsignal.signal(2, signal.SIG_IGN)\nsignal.pause()', { timeout_s: 1 });
    assert.deepEqual([deaf.timed_out, deaf.variables_lost], [true, true]);
    assert.match(deaf.error.message, /did not heed the interrupt/);

    const pid = await value('import os\nos.getpid()');
    await home.ok(['exec', sandbox, '--', 'sh', '-c', `kill -9 ${pid}; until grep -q ') Z' /proc/${pid}/stat; do :; done`]);
    const after = await python('kept = 1\nkept');
    assert.deepEqual([after.result, after.variables_lost], ['1', true]);
  });

  test('reset forgets, and a file named like a standard module spoils no report', async () => {
    await python('kept = 1\nopen("traceback.py", "w")');
    assert.match((await python('kept', { reset: true })).error.traceback, /NameError: name 'kept'/);
    await python('import os\nos.remove("traceback.py")');
  });
});

describe('JavaScript', () => {
  const javascript = (code, more) => run('javascript', code, more);
  const value = (code) => valueOf('javascript', code);

  test('variables last, may be declared again, and may be awaited', async () => {
    const first = await javascript('const x = 20; let y = 1; console.log("out"); console.error("err")');
    assert.deepEqual([first.stdout, first.stderr, first.result], ['out\n', 'err\n', null]);
    assert.equal(await value('const x = 21; class Box { n = x * 2 }; new Box()'), 'Box { n: 42 }');
    assert.equal(await value('const z = await Promise.resolve(y + 1); [z, 10n, "é😀", null]'), "[ 2, 10n, 'é😀', null ]");
    const long = await javascript('throw new Error("€".repeat(100_000))');
    assert.match(long.error.message, /^€+\n.* bytes omitted .*\n€+$/);
    assert.equal(await value('\ufeff// saved elsewhere\r\nz + 1\r\n'), '3');
  });

  test('require and both kinds of import work, and text is left alone', async () => {
    await client.call('write_file', { sandbox, path: 'helper.mjs', content: 'export default 1; export const two = 2;\n' });
    assert.equal(await value('require("node:path").basename("/a/b")'), "'b'");
    assert.equal(await value('import one, { two as second } from "./helper.mjs";\none + second'), '3');
    assert.equal(await value('(await import("./helper.mjs")).two'), '2');
    assert.equal(await value('process.chdir("/"); (await import("./home/user/helper.mjs")).two'), '2');
    assert.equal(await value('require.resolve("./home/user/helper.mjs")'), "'/home/user/helper.mjs'");
    assert.equal(await value('`import a from "b"`'), `'import a from "b"'`);
  });

  test('an error shows where it was thrown, and a late one ends nothing', async () => {
    const { error } = await javascript('let kept = 7;\nfunction fail() { throw new RangeError("no") }\nfail()');
    assert.deepEqual([error.name, error.message], ['RangeError', 'no']);
    assert.match(error.traceback, /at fail \(code-\d+:2:\d+\)\n +at code-\d+:3:1$/);
    assert.equal((await javascript('1 +')).error.name, 'SyntaxError');
    assert.equal((await javascript('await Promise.reject(5)')).error.message, '5');
    const late = await javascript('Promise.reject(new Error("late")); await new Promise((go) => setTimeout(go, 20))');
    assert.match(late.stderr, /Uncaught Error: late/);
    assert.equal(await value('kept'), '7');
  });

  test('a timeout interrupts a loop, an await, a loop after an await, and a child', async () => {
    await javascript('let kept = 8');
    for (const code of [
      'for (;;);',
      'await new Promise(() => {})',
      'await new Promise((go) => setTimeout(go, 1)); for (;;);',
      'require("node:child_process").execSync("sleep 600")',
    ])
      assertInterrupted(await javascript(code, { timeout_s: 0.5 }));
    assert.equal(await value('await new Promise((go) => setTimeout(go, 1, kept))'), '8');
  });

  test('a server goes on between calls', async () => {
    await javascript('await new Promise((go) => require("node:net").createServer((peer) => peer.end("up")).listen(7000, go))');
    assert.equal(await home.ok(['exec', sandbox, '--', 'bash', '-c', 'cat </dev/tcp/127.0.0.1/7000']), 'up');
  });
});

describe('shell', () => {
  const shell = (code, more) => run('shell', code, more);

  test('variables, functions and the folder last', async () => {
    const first = await shell('declare -a list=(a b); greet() { echo "hi $1"; }; cd /tmp; echo err >&2; (exit 3)');
    assert.deepEqual([first.stdout, first.stderr, first.exit_code], ['', 'err\n', 3]);
    const second = await shell('greet "${list[1]}"; pwd; cat; cat <<END\nhere\nEND');
    assert.deepEqual([second.stdout, second.stderr, second.exit_code], ['hi b\n/tmp\nhere\n', '', 0]);
  });

  test('mistakes cost no variables', async () => {
    await shell('kept=7');
    const broken = await shell('if then');
    assert.match(broken.stderr, /syntax error/);
    assert.equal(broken.exit_code, 2);
    assert.equal((await shell('echo "unclosed')).exit_code, 2);
    assert.equal((await shell('no-such-program')).exit_code, 127);
    await shell('unalias -a; exec >/dev/null 3>&-');
    assert.equal((await shell('\ufeffif true; then\r\n  echo $kept\r\nfi\r\n')).stdout, '7\n');
  });

  test('a timeout interrupts a loop and a child, and runs nothing after them', async () => {
    await shell('kept=8');
    for (const code of ['while :; do :; done', 'sleep 600', 'while :; do sleep 600; done']) {
      const outcome = await shell(`${code}; echo after`, { timeout_s: 0.5 });
      assertInterrupted(outcome);
      assert.equal(outcome.stdout, '');
    }
    assert.equal((await shell('echo $kept')).stdout, '8\n');
  });

  test('a job in the background holds up nothing, and exit ends the shell', async () => {
    assert.equal((await shell('sleep 600 & echo started')).stdout, 'started\n');
    const exited = await shell('exit 6');
    assert.deepEqual([exited.exit_code, exited.variables_lost], [6, true]);
    assert.equal((await shell('echo "[$kept]"')).stdout, '[]\n');
  });
});

test('an interrupt that meets the start or the end of the code confuses nothing', async () => {
  for (const [language, show] of [['python', 'print(n)'], ['shell', 'echo $n']])
    for (let n = 1; n <= 20; n++) {
      await run(language, `n=${n}`);
      await run(language, show, { timeout_s: n / 2000 + 0.001 });
      assert.match((await run(language, show)).stdout, new RegExp(`${n}\\n$`));
    }
});

test('variables, and a working folder in a mount, outlast a pause', async () => {
  await run('python', 'import os\nos.chdir("/shared")\nkept = 11');
  await run('javascript', 'process.chdir("/shared"); var again = 12');
  await run('shell', 'cd /shared; kept=13');
  await home.ok(['pause', sandbox]);
  assert.equal(await valueOf('python', 'import colorsys\nopen("shared.txt").read() + str(kept)'), "'shared11'");
  assert.equal(await valueOf('javascript', 'require("node:fs").readFileSync("shared.txt") + again'), "'shared12'");
  assert.equal((await run('shell', 'cat shared.txt; echo $kept; cd')).stdout, 'shared13\n');
});

test('process.exit ends JavaScript at once', async () => {
  const exited = await run('javascript', 'process.exit(4)');
  assert.deepEqual([exited.exit_code, exited.stderr, exited.timed_out, exited.variables_lost], [4, '', false, true]);
});

test('an older client runs code with no sandbox, and none is left', async () => {
  const legacy = await home.connectLegacy();
  const reply = await legacy.call('run_code', { language: 'shell', code: 'echo $((6 * 7))' });
  assert.equal(reply.structuredContent.stdout, '42\n');
  assert.equal(JSON.parse(await home.ok(['ls', '--json'])).length, 1);
});

test('a call that cannot run says why', async () => {
  const refusal = async (args) => {
    const reply = await client.call('run_code', { sandbox, ...args });
    assert.equal(reply.isError, true);
    return reply.content[0].text;
  };
  assert.match(await refusal({ language: 'ruby', code: '1' }), /python.*javascript.*shell/);
  assert.match(await refusal({ language: 'python', code: '#'.repeat(512 * 1024 + 1) }), /code.*(512 KiB|524288)/);
  assert.match(await refusal({ language: 'python', code: '1\u00002' }), /NUL/);
  await home.ok(['exec', sandbox, '--', 'sudo', 'rm', '/usr/bin/node']);
  assert.match(await refusal({ language: 'javascript', code: '1' }), /lacks that language/);
  assert.equal(await valueOf('python', `${'#'.repeat(512 * 1024 - 2)}\n1`), '1');
});

test('without bash, sh is the shell', async () => {
  await home.ok(['exec', '-u', 'root', sandbox, '--', 'rm', '/usr/bin/bash']);
  assert.equal((await run('shell', 'kept=13; echo "[$BASH_VERSION]"', { reset: true })).stdout, '[]\n');
  assert.equal((await run('shell', 'if then')).exit_code, 2);
  assertInterrupted(await run('shell', 'while :; do :; done', { timeout_s: 0.3 }));
  assert.equal((await run('shell', 'echo $kept')).stdout, '13\n');
});
