// --workspace, diff and apply: a private copy of a project, and the way back.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { freshHome } from './harness.mjs';

const home = freshHome();
const GIT = 'git -c user.name=t -c user.email=t@example.com';
const LISTING = 'find . -mindepth 1 -printf "%P %y %m\\n" | LC_ALL=C sort';

const read = (name) => fs.readFileSync(path.join(home.scratch, name), 'utf8');
const onHost = (script) => home.ok(['-ec', script], { program: 'bash' });
const inGuest = (sandbox, script) => home.ok(['exec', sandbox, '--', 'bash', '-ec', script]);
const handleFrom = async (args) => (await home.ok(args)).trim();
const changesOf = (sandbox) => home.ok(['diff', '--name-status', sandbox]);

async function assertEnds(args, status, complaint) {
  const outcome = await home.run(args);
  assert.match(outcome.stderr, complaint);
  assert.equal(outcome.status, status);
}

test('a project goes into a sandbox, and its changes come back', async (t) => {
  await onHost(`
    mkdir -p app/{src,empty,build} outside; cd app; git init -q
    printf '.env\\r\\nbuild/\\r\\n*.log\\r\\n' >.gitignore; echo KEY=1 >.env; touch build/out
    echo one >src/a.txt; echo two >src/b.txt; echo 'echo hi' >run; chmod 755 run; ln -s src/a.txt link
    echo tracked >kept.log; git add . ; git add -f kept.log; ${GIT} commit -qm First
    echo draft >'new é.md'; chmod 600 new*; find . -perm /022 ! -type l -exec chmod go-w {} +`);
  const sandbox = await handleFrom(['create', '--workspace', 'app']);
  const sh = (script) => inGuest(sandbox, script);

  await t.test("the copy is the guest's user's, and holds what git would see", async () => {
    assert.deepEqual((await sh(`pwd; find . ! -user user; ${LISTING}`)).split('\n'), [
      '/workspace', '.gitignore f 644', 'empty d 755', 'kept.log f 644', 'link l 777', 'new é.md f 600',
      'run f 755', 'src d 755', 'src/a.txt f 644', 'src/b.txt f 644', '',
    ]);
    assert.equal(await home.ok(['diff', '--exit-code', sandbox]), '');
  });

  await t.test('diff shows the edits as a patch, and the folder is untouched', async () => {
    await sh(`echo changed >src/a.txt; rm src/b.txt; chmod -x run; mkdir lib build
      head -c 100000 /dev/urandom >lib/blob; touch build/ignored debug.log`);
    assert.equal(await changesOf(sandbox), 'A\tlib/blob\nM\trun\nM\tsrc/a.txt\nD\tsrc/b.txt\n');
    assert.match(await home.ok(['diff', sandbox, 'src/a.txt']), /^diff --git a\/src\/a.txt .*\n-one\n\+changed\n$/s);
    assert.match(await home.ok(['diff', '--stat', sandbox]), /4 files changed/);
    assert.equal((await home.run(['diff', '--exit-code', sandbox])).status, 1);
    await home.ok(['apply', '--dry-run', sandbox]);
    assert.equal(await onHost('git -C app status -suno'), '');
  });

  await t.test('apply gives what git makes of that patch, after a restart too', async () => {
    fs.writeFileSync(path.join(home.scratch, 'patch'), await home.ok(['diff', '--binary', sandbox]));
    await onHost('cp -a app patched; git -C patched apply ../patch');
    await home.stop();
    assert.equal(await home.ok(['apply', sandbox]), 'A\tlib/blob\nM\trun\nM\tsrc/a.txt\nD\tsrc/b.txt\n');
    await onHost('diff -r --no-dereference app patched; test ! -x app/run');
    assert.equal(await onHost('cd app; cksum lib/blob'), await sh('cksum lib/blob'));
    assert.equal(await changesOf(sandbox), '');
  });

  await t.test('apply --expect refuses what changed after the review', async () => {
    const review = async () => JSON.parse(await home.ok(['diff', '--json', sandbox])).fingerprint;
    await sh('echo reviewed >run');
    const reviewed = await review();
    await sh('echo swapped >run');
    await assertEnds(['apply', '--expect', reviewed, sandbox], 125, /not the changes that diff showed/);
    assert.equal(read('app/run'), 'echo hi\n');
    await home.ok(['apply', '--expect', await review(), sandbox]);
    assert.equal(read('app/run'), 'swapped\n');
  });

  await t.test('a fork has changes of its own', async () => {
    const fork = await handleFrom(['fork', sandbox]);
    await inGuest(fork, 'echo fork >from-fork');
    assert.equal(await changesOf(sandbox), '');
    assert.equal(await home.ok(['apply', fork]), 'A\tfrom-fork\n');
    assert.equal(await changesOf(sandbox), '');
    await home.ok(['rm', fork]);
  });

  await t.test('apply leaves .git alone, and stays inside the folder', async () => {
    const gitState = () => onHost('find app/.git -type f -exec cksum {} +; ls -A outside');
    const before = await gitState();
    await sh('git init -q; echo evil >.git/hooks/pre-commit; ln -s ../outside out; echo fine >fine');
    await assertEnds(['apply', sandbox], 1, /left out out: it is a link that may lead out/);
    assert.equal(read('app/fine'), 'fine\n');
    await onHost('test ! -L app/out; ln -s ../outside app/out');
    await sh('rm out; mkdir out; touch out/escaped');
    await assertEnds(['apply', sandbox], 1, /conflict: out\/escaped/);
    assert.equal(await gitState(), before);
    await sh('rm -r out');
  });

  await t.test('apply stops at a file that the user has changed meanwhile', async () => {
    await sh('echo theirs | tee fine src/a.txt');
    await onHost('echo mine >app/src/a.txt');
    await assertEnds(['apply', sandbox], 1, /conflict: src\/a.txt.*nothing was written/s);
    assert.deepEqual([read('app/fine'), read('app/src/a.txt')], ['fine\n', 'mine\n']);
    await assertEnds(['apply', '--skip-conflicts', sandbox], 1, /your version .* is kept/);
    assert.deepEqual([read('app/fine'), read('app/src/a.txt')], ['theirs\n', 'mine\n']);

    await home.ok(['cp', 'app/src/a.txt', `${sandbox}:/workspace/src/a.txt`]);
    await home.ok(['apply', sandbox]);
    assert.equal(await changesOf(sandbox), '');
  });

  await t.test("the guest's names and text cannot steer a terminal", async () => {
    await sh(`printf 'a\\033[2Kb\\n' >"$(printf 'x\\033[1A')"`);
    const shown = await home.ok(['-qec', `"$TOOLVM" diff ${sandbox}`, '/dev/null'], { program: 'script' });
    assert.match(shown, /\+a\\x1b\[2Kb/);
    assert.ok(!(shown + (await changesOf(sandbox))).includes('\x1b'));
  });

  await home.ok(['rm', sandbox]);
});

test('each sandbox of `toolvm mcp` gets its own copy, and no tool applies it', async () => {
  await onHost('mkdir plain; echo 1 >plain/version');
  const client = await home.connectModern(['--workspace', 'plain']);
  const { tools } = await client.listTools();
  assert.deepEqual(tools.filter(({ name }) => name.includes('apply')), []);

  const { sandbox } = (await client.call('sandbox_create')).structuredContent;
  await client.call('write_file', { sandbox, path: 'version', content: '2\n' });
  assert.equal((await client.call('exec', { command: 'cat version' })).structuredContent.stdout, '1\n');
  const attempt = await client.call('workspace_apply', { sandbox }).catch((error) => ({ isError: true, error }));
  assert.ok(attempt.isError);
  assert.equal(read('plain/version'), '1\n');

  await home.ok(['apply', sandbox]);
  assert.equal(read('plain/version'), '2\n');
  await home.ok(['rm', sandbox]);
});

test('a mount inside the workspace is neither filled nor compared', async () => {
  await onHost('mkdir -p site/data live; touch site/index site/data/sample live/real');
  const sandbox = await handleFrom(['create', '--workspace', 'site', '--mount', './live:/workspace/data:rw']);
  assert.equal(await inGuest(sandbox, 'touch data/new page; ls data'), 'new\nreal\n');
  assert.equal(await changesOf(sandbox), 'A\tpage\n');
  const snapshot = (await home.ok(['snapshot', sandbox])).trim();
  await home.ok(['rm', sandbox]);

  for (const origin of [['--workspace', 'site'], ['--from', snapshot]])
    await assertEnds(['create', ...origin, '--mount', './live:/workspace:rw'], 125, /both want/);
  assert.equal(await onHost('ls live'), 'new\nreal\n');
});

test('nothing is copied from a path that an earlier sandbox could have made a link', async () => {
  await onHost('mkdir -p shared/project; touch shared/project/file');
  const copies = [['--workspace', 'shared/project'], ['--copy', 'shared/project:/copy']];
  for (const copy of copies)
    await assertEnds(['run', '--mount', './shared:/shared:rw', ...copy, '--', 'true'], 125, /swap it for a link/);
  await home.ok(['run', '--mount', './shared:/shared', ...copies.flat(), '--', 'ls', 'file', '/copy/file']);
  await home.ok(['run', '--mount', './shared/project:/out:rw', '--workspace', 'shared', '--', 'ls', 'project/file']);
});

test('mistakes are explained, and leave no sandbox', async () => {
  await assertEnds(['create', '--workspace', 'typo'], 125, /typo as the workspace: No such file/);
  await assertEnds(['create', '--workspace', '/'], 125, /name a project's folder/);
  assert.deepEqual(JSON.parse(await home.ok(['ls', '--json'])), []);
  const bare = await handleFrom(['create']);
  await assertEnds(['diff', bare], 125, /has no workspace; create one with --workspace/);
  await home.ok(['rm', bare]);
});
