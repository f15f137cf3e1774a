// Who may grant and narrow rules, and what becomes of them over a sandbox's life.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { freshHome, refusalOf, resultOf } from './harness.mjs';
import { httpServer, networkConfig } from './servers.mjs';

const NAMES = ['a.test', 'b.test', 'c.test'];
const config = networkConfig({ names: NAMES });
const home = freshHome({ config });
const web = await httpServer();
const [A, B, C] = NAMES.map((name) => `${name}:${web.port}`);

// The letters of the hosts that answer.
async function reached(sandbox) {
  const script = `for h in a b c; do curl -fso /dev/null http://$h.test:${web.port}/ && printf $h; done; :`;
  return home.ok(['exec', sandbox, '--', 'sh', '-c', script]);
}

test('a model picks among the rules that the user granted', async () => {
  const client = await home.connectModern(['--allow', A, '--allow', B]);
  const create = (args) => client.call('sandbox_create', args);
  assert.match(refusalOf(await create({ allow: [C] })), /is not granted.*granted: a\.test:\d+, b\.test/);
  assert.match(refusalOf(await create({ allow: ['a b c'] })), /is not a rule/);
  const { sandbox, allow, text } = resultOf(await create({ allow: [A] }));
  assert.deepEqual(allow, [A]);
  assert.match(text, /may reach only: a\.test/);
  assert.equal(await reached(sandbox), 'a');

  const narrow = (rules) => client.call('sandbox_narrow', { sandbox, allow: rules });
  assert.match(refusalOf(await narrow([A, B])), /given up earlier/);
  assert.match(resultOf(await narrow([])).text, /no network/);
  assert.equal(await reached(sandbox), '');
  await home.ok(['rm', sandbox]);
});

test('a narrowing lasts through a restart, a fork and a snapshot', async () => {
  const flags = [A, B, C].flatMap((rule) => ['--allow', rule]);
  const sandbox = await home.create(flags);
  assert.equal(await reached(sandbox), 'abc');
  assert.match(await home.refused(['narrow', sandbox]), /--none/);
  await home.stop();
  await home.ok(['narrow', sandbox, A, B]);
  assert.equal(await reached(sandbox), 'ab');

  const fork = (await home.ok(['fork', sandbox])).trim();
  assert.equal(await reached(fork), 'ab');
  await home.ok(['narrow', fork, '--none']);
  assert.equal(await reached(sandbox), 'ab');

  const snapshot = (await home.ok(['snapshot', sandbox])).trim();
  const restored = await home.create(['--from', snapshot, '--allow', B, '--allow', C]);
  assert.equal(await reached(restored), 'b');

  fs.rmSync(path.join(home.state, 'snapshots', snapshot, 'files', 'access.json'));
  assert.match(await home.refused(['create', '--from', snapshot, ...flags]), /damaged.*access\.json/);
  fs.writeFileSync(path.join(home.state, 'sandboxes', fork, 'access.json'), '{');
  assert.match(await home.refused(['narrow', fork, A]), /access\.json.* damaged/);
  await home.ok(['rm', sandbox, fork, restored]);
});

test('suggested rules work as a config, and an edit reaches a sandbox that runs', async () => {
  const sandbox = await home.create();
  await home.run(['exec', sandbox, '--', 'curl', '-s', web.url('b.test')]);
  const suggested = await home.ok(['audit', 'log', '--suggest-rules', '--sandbox', sandbox]);
  assert.ok(suggested.includes(B), suggested);
  home.writeConfig(config + suggested);
  assert.equal(await reached(sandbox), 'b');
  home.writeConfig(config);
  assert.equal(await reached(sandbox), '');
});
