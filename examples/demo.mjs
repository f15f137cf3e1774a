// A real MCP client runs Python in a microVM. Usage: [TOOLVM=build/toolvm] node examples/demo.mjs
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import os from 'node:os';

/** @typedef {{ sandbox: string, isolation: string }} Created */
/** @typedef {{ exit_code: number | null, stdout: string, stderr: string }} Ran */

const PROGRAM = `import os, platform, socket
primes = [n for n in range(2, 1000) if all(n % d for d in range(2, n))]
print(f"Python {platform.python_version()} found {len(primes)} primes below 1000")
print("kernel:", platform.release())
print("network cards:", [name for _, name in socket.if_nameindex() if name != "lo"])
print("home holds:", [name for name in os.listdir() if not name.startswith(".")])
`;

const client = new Client(
  { name: 'toolvm-demo', version: '1' },
  { versionNegotiation: { mode: { pin: '2026-07-28' } } },
);

/**
 * Calls a tool, and prints what for and how long it took.
 * @param {string} name
 * @param {string} purpose
 * @param {Record<string, unknown>} args
 * @returns {Promise<unknown>} the structured result
 */
async function call(name, purpose, args) {
  const start = performance.now();
  const result = await client.callTool(
    { name, arguments: args },
    { timeout: 300_000, onprogress: ({ message }) => console.log(`  ... ${message}`) },
  );
  if (result.isError) {
    throw new Error(result.content.map((part) => (part.type === 'text' ? part.text : '')).join(''));
  }
  console.log(`${name.padEnd(16)} ${purpose} (${Math.round(performance.now() - start)} ms)`);
  return result.structuredContent;
}

/** @param {string} text */
function quote(text) {
  console.log(text.trimEnd().replace(/^/gm, '    '));
}

async function tellStory() {
  const { tools } = await client.listTools();
  console.log(`Connected to toolvm over MCP 2026-07-28. It offers ${tools.length} tools.\n`);

  const { sandbox, isolation } = /** @type {Created} */ (
    await call('sandbox_create', 'start a microVM', { ttl_s: 600 })
  );
  quote(`${sandbox}, ${isolation} isolation`);
  try {
    await call('write_file', 'save primes.py in it', { sandbox, path: 'primes.py', content: PROGRAM });
    const ran = /** @type {Ran} */ (
      await call('exec', 'python3 primes.py', { sandbox, argv: ['python3', 'primes.py'] })
    );
    quote(ran.stdout + ran.stderr);
    if (ran.exit_code !== 0) throw new Error(`Python ended with status ${ran.exit_code}`);
  } finally {
    await call('sandbox_destroy', 'end the VM and delete its disk', { sandbox });
  }
  console.log(`\nThe code ran on the VM's own kernel. This host runs ${os.release()}.`);
}

try {
  await client.connect(
    new StdioClientTransport({
      command: process.env.TOOLVM ?? 'toolvm',
      args: ['mcp'],
      // The client would pass on only a few variables, and not TOOLVM_HOME.
      env: /** @type {Record<string, string>} */ (process.env),
    }),
  );
  await tellStory();
} catch (error) {
  console.error(`The demo failed: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  await client.close();
}
