// Short ways to drive sandboxes through their lives.
import assert from 'node:assert/strict';

// A background process that counts in its own memory.
export const counter = {
  start:
    'mkfifo /tmp/ask /tmp/tell; ' +
    '(while read < /tmp/ask; do echo $((++n)) > /tmp/tell; done </dev/null >/dev/null 2>&1 &)',
  next: 'echo > /tmp/ask; cat /tmp/tell',
};

// `run` takes the place of home.run, for a toolvm that is started in another way.
export function drive(home, run = (args) => home.run(args)) {
  const ok = async (args) => {
    const { status, stdout, stderr } = await run(args);
    assert.equal(status, 0, `${args.join(' ')}: ${stderr}`);
    return stdout.trim();
  };
  return {
    home,
    ok,
    lines: async (args) => (await ok(args)).split('\n'),
    create: (...flags) => ok(['create', ...flags]),
    shell: (sandbox, script) => ok(['exec', sandbox, '--', 'bash', '-c', script]),
    snapshots: async () => JSON.parse(await ok(['snapshots', 'ls', '--json'])),
    stateOf: async (sandbox) =>
      JSON.parse(await ok(['ls', '--all', '--json'])).find((one) => one.sandbox === sandbox)?.state,
    refused: async (args, reason) => {
      const { status, stderr } = await run(args);
      assert.match(stderr, reason);
      assert.equal(status, 125);
    },
  };
}
