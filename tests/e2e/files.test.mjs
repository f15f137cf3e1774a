// `toolvm cp`, and the tools that read, write, edit and list files.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { before, describe, test } from 'node:test';
import { freshHome, refusalOf, resultOf } from './harness.mjs';

const MIB = 1 << 20;
const home = freshHome({ config: 'pool: 0\n' });
let client;
let sandbox;

before(async () => {
  sandbox = await home.create();
  client = await home.connectModern();
});

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const onHost = (...names) => path.join(home.scratch, ...names);
const inGuest = (name) => `${sandbox}:${name}`;
const guestShell = (script) => home.ok(['exec', sandbox, '--', 'bash', '-ec', script]);
const hostShell = (script) => home.ok(['-ec', script], { program: 'bash' });
const cp = (from, to) => home.ok(['cp', from, to]);
const call = async (name, args) => resultOf(await client.call(name, { sandbox, ...args }));
const refusal = async (name, args) => refusalOf(await client.call(name, { sandbox, ...args }));

describe('cp', () => {
  const MAKE_TREE = String.raw`
    mkdir -p tree/empty tree/deep/er tree/sealed; cd tree
    echo 'echo ran' >script; head -c 200001 /dev/urandom >deep/er/blob; echo s >secret; : >nothing
    echo x >'a: b*'; echo x >$'new\nline'; echo x >$'latin\xe9'; echo x >./-n; echo x >.hidden; echo x >sealed/in
    ln -s deep/er/blob relative; ln -s no/where dangling; ln -s /etc absolute; ln -s .. deep/up
    touch -d '2001-02-03 04:05:06.789' secret; chmod 755 script; chmod 600 secret; chmod 1777 empty
    chmod 444 nothing; chmod 750 sealed`;
  const survey = (folder) => String.raw`cd ${folder}; export LC_ALL=C
    { find . -type l -printf '%p -> %l\n' -o -printf '%p %y %m %T@\n'; find . -type f -exec md5sum {} +; } | sort | cat -v`;

  test('a tree keeps its bytes, modes, times and links, in and out', async () => {
    await hostShell(MAKE_TREE);
    const original = await hostShell(survey('tree'));
    assert.match(original, /dangling -> no\/where/);
    await cp('tree', inGuest('/opt/made/tree'));
    assert.equal(await guestShell(survey('/opt/made/tree')), original);
    assert.equal(await guestShell("find /opt/made -printf '%u:%g\n' | sort -u; /opt/made/tree/script"), 'user:user\nran\n');
    await cp(inGuest('/opt/made/tree'), 'back');
    assert.equal(await hostShell(survey('back')), original);
    assert.equal(await hostShell("find back -printf '%U\n' | sort -u"), `${process.getuid()}\n`);
  });

  // Source, destination, and the files that this adds beside to/file and to/folder/old.
  const PLACES = [
    ['from/a', 'to/new', ['new']],
    ['from/a', 'to/folder', ['folder/a']],
    ['from/a', 'to/folder/', ['folder/a']],
    ['from', 'to/new', ['new/a']],
    ['from', 'to/new/', ['new/a']],
    ['from', 'to/folder', ['folder/from/a']],
    ['from/', 'to/folder', ['folder/from/a']],
    ['from/.', 'to/folder', ['folder/a']],
    ['from/.', 'to/new', ['new/a']],
  ];
  const prepare = (root) => `mkdir -p ${root}; cd ${root}; mkdir from; echo new >from/a
    for n in {0..${PLACES.length}}; do mkdir -p $n/to/folder; echo old >$n/to/file; echo old >$n/to/folder/old; done`;

  for (const direction of ['in', 'out']) {
    test(`the copy lands where docker's would: ${direction}`, async () => {
      await Promise.all([hostShell(prepare(direction)), guestShell(prepare(direction))]);
      const [source, target] = direction === 'in' ? [String, inGuest] : [inGuest, String];
      const look = direction === 'in' ? guestShell : hostShell;
      const sides = (from, to) => [source(`${direction}/${from}`), target(`${direction}/${to}`)];
      for (const [n, [from, to]] of PLACES.entries()) await cp(...sides(from, `${n}/${to}`));

      const last = PLACES.length;
      assert.match(await home.refused(['cp', ...sides('from', `${last}/to/file`)]), /folder over the file/);
      assert.match(await home.refused(['cp', ...sides('from/a', `${last}/to/absent/`)]), /absent/);
      assert.match(await home.refused(['cp', ...sides('absent', `${last}/to/file`)]), /absent: No such file/);
      assert.equal(await look(`cd ${direction}/${last}/to; ls -A; cat file`), 'file\nfolder\nold\n');
      await cp(...sides('from/a', `${last}/to/file`));

      const added = PLACES.map(([, , [file]], n) => `${n}/to/${file}`);
      const found = await look(`cd ${direction}; grep -rl new [0-9]*`);
      assert.deepEqual(found.trim().split('\n').sort(), [...added, `${last}/to/file`].sort());
      assert.equal(await look(`cd ${direction}; ls */to/folder/old | wc -l`), `${last + 1}\n`);
    });
  }

  test('a large file passes both ways', async () => {
    const bytes = randomBytes(24 * MIB + 1);
    fs.writeFileSync(onHost('a:large'), bytes);
    await home.ok(['cp', '-rLq', './a:large', inGuest('')]);
    await cp(inGuest('/home/user/a:large'), 'large');
    assert.equal(sha256(fs.readFileSync(onHost('large'))), sha256(bytes));
  });

  test('what cannot be kept is reported', async () => {
    const make = 'mkdir odd; mkfifo odd/pipe; echo x >odd/setuid; chmod 4755 odd/setuid';
    await Promise.all([hostShell(make), guestShell(make)]);
    const inward = await home.run(['cp', 'odd', inGuest('odd-in')]);
    assert.match(inward.stderr, /odd\/pipe: left out/);
    const outward = await home.run(['cp', inGuest('odd'), 'odd-out']);
    assert.match(outward.stderr, /pipe: left out/);
    assert.match(outward.stderr, /setuid: copied without its set-id bits/);
    assert.deepEqual([inward.status, outward.status], [0, 0]);
    assert.equal(await hostShell('stat -c "%n %a" odd-out/*'), 'odd-out/setuid 755\n');
    assert.match(await home.refused(['cp', inGuest('/dev/zero'), 'zero']), /neither a file nor a folder/);
  });

  test('a link that one copy brought does not lead the next one outside', async () => {
    await hostShell('mkdir outside; echo mine >outside/file');
    await guestShell(`mkdir first; ln -s ${onHost('outside')} first/folder; ln -s ${onHost('outside/file')} first/file
      mkdir -p second third/folder; echo theirs >second/file; echo theirs >third/folder/file`);
    await cp(inGuest('first'), 'into');
    assert.match(await home.refused(['cp', inGuest('second/file'), 'into/file']), /is a link/);
    assert.match(await home.refused(['cp', inGuest('third/.'), 'into']), /over the file or link/);
    await cp(inGuest('second/.'), 'into');
    assert.equal(await hostShell('cat into/file; ls outside; cat outside/file'), 'theirs\nfile\nmine\n');
  });

  test('a mistake is named', async () => {
    assert.match(await home.refused(['cp', 'a', 'b']), /one side, and only one/);
    assert.match(await home.refused(['cp', inGuest('a'), inGuest('b')]), /one side, and only one/);
    assert.match(await home.refused(['cp', 'nothing:/etc/passwd', '.']), /no sandbox nothing/);
    assert.match(await home.refused(['cp', inGuest('/etc/passwd'), 'no/such/folder']), /no\/such\/folder: No such file/);
    assert.match(await home.refused(['cp', inGuest('/etc'), '-']), /no tar stream/);
  });
});

describe('write_file and read_file', () => {
  test('text comes back as it was written, in folders that are made for it', async () => {
    const content = '\ufeffone\r\ntwö 😀\0\x1b\n$(id)';
    const written = await call('write_file', { path: 'new/folder/a "b".txt', content });
    const full = '/home/user/new/folder/a "b".txt';
    assert.deepEqual([written.path, written.size, written.created], [full, Buffer.byteLength(content), true]);
    assert.equal(await guestShell('cat new/folder/*'), content);
    assert.equal(await guestShell('stat -c "%U %a" new new/folder/*'), 'user 755\nuser 644\n');
    const read = await call('read_file', { path: full });
    assert.deepEqual([read.content, read.text, read.next_offset, read.lossy], [content, content, null, false]);
  });

  test('a file keeps its mode and its owner, and a link stays a link', async () => {
    await call('write_file', { path: 'tool', content: 'old', mode: '750' });
    await guestShell('ln -s tool link; sudo chown root tool');
    assert.equal((await call('write_file', { path: 'link', content: '' })).created, false);
    assert.equal(await guestShell('stat -c "%U %a %s" tool; readlink link'), 'root 750 0\ntool\n');
    assert.match((await call('read_file', { path: 'link' })).text, /the file has 0 bytes/);
  });

  test('base64 carries any bytes, and text says when it could not', async () => {
    const bytes = Buffer.concat([Buffer.from([0xff]), randomBytes(100_000)]);
    const content = bytes.toString('base64');
    await call('write_file', { path: 'bytes', encoding: 'base64', content: content.replace(/.{76}/g, '$&\r\n') });
    assert.equal(await guestShell('sha256sum <bytes'), `${sha256(bytes)}  -\n`);
    assert.equal((await call('read_file', { path: 'bytes', encoding: 'base64', limit: 200_000 })).content, content);
    const asText = await call('read_file', { path: 'bytes' });
    assert.equal(asText.lossy, true);
    assert.match(asText.text, /encoding base64/);
  });

  test('a long file is read in parts that split no character', async () => {
    const content = 'aé東😀'.repeat(20_000);
    await call('write_file', { path: 'long', content });
    assert.match((await call('read_file', { path: 'long' })).text, /to 200000 bytes. Read it again with offset 65536/);
    let joined = '';
    for (let offset = 0; offset !== null; ) {
      const part = await call('read_file', { path: 'long', offset, limit: 20_002 });
      joined += part.content;
      offset = part.next_offset;
    }
    assert.equal(joined, content);
    assert.equal((await call('read_file', { path: 'long', offset: MIB })).content, '');
    assert.match((await call('read_file', { path: '/proc/version', limit: 5 })).text, /^Linux\n.*goes on\. .*offset 5/);
  });

  test('what cannot be done is named, and changes nothing', async () => {
    await guestShell('echo kept >kept; mkfifo pipe');
    for (const [name, args, complaint] of [
      ['read_file', { path: 'absent' }, /\/home\/user\/absent: No such file/],
      ['read_file', { path: '/etc' }, /is a folder/],
      ['read_file', { path: 'pipe' }, /not a regular file/],
      ['read_file', { path: '/dev/zero' }, /not a regular file/],
      ['write_file', { path: '/etc', content: '' }, /is a folder/],
      ['write_file', { path: 'pipe', content: '' }, /not a regular file/],
      ['write_file', { path: 'kept/below', content: '' }, /Not a directory/],
      ['write_file', { path: 'kept' }, /"content" is missing/],
      ['write_file', { path: 'kept', content: '', mode: 'rwx' }, /octal/],
      ['write_file', { path: 'kept', content: 'a b!', encoding: 'base64' }, /not padded base64/],
      ['write_file', { path: 'kept', content: 'Q===', encoding: 'base64' }, /not padded base64/],
      ['write_file', { path: 'kept', content: 'x'.repeat(6 * MIB + 1) }, /send at most 6291456/],
    ])
      assert.match(await refusal(name, args), complaint);
    assert.equal(await guestShell('cat kept'), 'kept\n');
    assert.equal((await call('write_file', { path: 'kept', content: 'x'.repeat(6 * MIB) })).size, 6 * MIB);
  });

  test("a path that starts with ~/ is in the user's home", async () => {
    assert.equal((await call('write_file', { path: '~/tilde', content: 'home' })).path, '/home/user/tilde');
    assert.equal((await call('exec', { command: 'cat tilde', cwd: '~' })).stdout, 'home');
  });
});

describe('edit_file', () => {
  const edit = (file, old_string, new_string, more) => ({ path: file, old_string, new_string, ...more });

  test('it changes one exact place, and no other byte', async () => {
    await guestShell(String.raw`printf '\357\273\277a.*\r\nb\r\n\377\0c' >edited; chmod 700 edited`);
    assert.equal((await call('edit_file', edit('edited', 'a.*\nb', '$&\n\\1'))).replacements, 1);
    assert.equal(await guestShell('cat -v edited; stat -c " %U %a" edited'), 'M-oM-;M-?$&^M\n\\1^M\nM-^?^@c user 700\n');
  });

  test('it refuses to guess', async () => {
    await call('write_file', { path: 'twice', content: 'x = 1\nx = 1\n' });
    assert.match(await refusal('edit_file', edit('twice', 'x = 1', 'y')), /2 times.*replace_all/);
    assert.match(await refusal('edit_file', edit('twice', 'x=1', 'y')), /not in the file/);
    assert.match(await refusal('edit_file', edit('twice', '', 'y')), /must not be empty/);
    assert.match(await refusal('edit_file', edit('absent', 'x', 'y')), /No such file/);
    assert.equal((await call('edit_file', edit('twice', ' = 1', '', { replace_all: true }))).replacements, 2);
    assert.equal(await guestShell('cat twice'), 'x\nx\n');
  });

  test('a file that is too large is left whole', async () => {
    await guestShell('echo needle >huge; truncate -s 5M huge');
    assert.match(await refusal('edit_file', edit('huge', 'needle', 'pin')), /exceeds 4 MiB/);
    assert.equal(await guestShell('stat -c %s huge'), `${5 * MIB}\n`);
  });

  test('edits that arrive together all take effect', async () => {
    const letters = [...'abcdefghijkl'];
    await call('write_file', { path: 'shared', content: letters.join('\n') });
    await Promise.all(letters.map((one, n) => call('edit_file', edit(n % 2 ? 'shared' : './shared', one, one.toUpperCase()))));
    assert.equal(await guestShell('cat shared'), letters.join('\n').toUpperCase());
  });
});

describe('list_files', () => {
  test('it gives types, sizes, modes and targets, level by level', async () => {
    await guestShell(String.raw`mkdir -p listed/a/deep; cd listed; echo hi >$'b\nc'; chmod 600 b*; ln -s .. a/up; : >a/deep/z`);
    const top = await call('list_files', { path: 'listed' });
    assert.deepEqual(top.entries[1], { name: 'b\nc', type: 'file', size: 3, mode: '0600' });
    assert.equal(top.text, '/home/user/listed:\na/\nb\\x0ac (3 bytes)');
    const all = await call('list_files', { path: 'listed', depth: 32 });
    assert.deepEqual(all.entries.map(({ name }) => name), ['a', 'b\nc', 'a/deep', 'a/up', 'a/deep/z']);
    assert.deepEqual([all.entries[3].type, all.entries[3].target, all.truncated], ['symlink', '..', false]);
    assert.equal((await call('list_files')).path, '/home/user');
    assert.match(await refusal('list_files', { path: 'absent' }), /absent: No such file/);
  });

  test('a long list says that it was cut', async () => {
    await guestShell('mkdir many; cd many; touch {1..1000}');
    assert.equal((await call('list_files', { path: 'many' })).truncated, false);
    await call('write_file', { path: 'many/more', content: '' });
    const cut = await call('list_files', { path: 'many' });
    assert.deepEqual([cut.entries.length, cut.truncated], [1000, true]);
    assert.match(cut.text, /Cut at 1000 entries/);
  });
});
