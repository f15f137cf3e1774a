// Makes OCI images for tests. The same arguments give the same bytes.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';

const MEDIA = 'application/vnd.oci.image';
const BLOCK = 512;

function record(key, value) {
  const rest = Buffer.byteLength(` ${key}=${value}\n`);
  let length = rest;
  while (length !== rest + String(length).length) length++;
  return `${length} ${key}=${value}\n`;
}

function member(type, mode, content) {
  const octal = (number, digits) => number.toString(8).padStart(digits, '0');
  const header = Buffer.alloc(BLOCK);
  header.write('entry');
  header.write(octal(mode, 7), 100);
  header.write(octal(content.length, 11), 124);
  header.write(`${' '.repeat(8)}${type}${'12'.includes(type) ? 'target' : ''}`, 148);
  header.write('ustar\u000000', 257);
  header.write(`${octal(header.reduce((sum, byte) => sum + byte, 0), 6)}\0`, 148);
  return [header, content, Buffer.alloc(-content.length & (BLOCK - 1))];
}

// A pax archive of {NAME: content}, or {NAME: {content, link, hardLink, mode, owner, size}}, in that
// order. A folder's name ends with a slash. `size` is what the header claims.
export function tar(entries) {
  const members = Object.entries(entries).flatMap(([name, entry]) => {
    const { content = '', link, hardLink, mode, owner = 0, size } =
      typeof entry === 'string' ? { content: entry } : entry;
    const fields = { path: name, linkpath: link ?? hardLink, uid: owner, gid: owner, size };
    const records = Object.entries(fields).filter(([, value]) => value !== undefined);
    const isFolder = name.endsWith('/');
    const type = (link && '2') || (hardLink && '1') || (isFolder ? '5' : '0');
    return [
      ...member('x', 0, Buffer.from(records.map((pair) => record(...pair)).join(''))),
      ...member(type, mode ?? (isFolder ? 0o755 : 0o644), Buffer.from(content)),
    ];
  });
  return Buffer.concat([...members, Buffer.alloc(2 * BLOCK)]);
}

const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

// Writes a layout with the one tag `it`, and returns it as a source for skopeo. With several
// `architectures` the tag is an index. `compress` is [a media type's suffix, its function].
export function writeImage(folder, layers, options = {}) {
  const { config = {}, architectures = ['amd64'], compress = ['gzip', gzipSync] } = options;
  const blobs = path.join(folder, 'blobs/sha256');
  fs.mkdirSync(blobs, { recursive: true });
  const store = (kind, bytes) => {
    const digest = digestOf(bytes);
    fs.writeFileSync(path.join(blobs, digest.slice('sha256:'.length)), bytes);
    return { mediaType: `${MEDIA}.${kind}`, digest, size: bytes.length };
  };
  const storeJson = (kind, value) => store(`${kind}.v1+json`, Buffer.from(JSON.stringify(value)));
  const storeList = (kind, value) =>
    storeJson(kind, { schemaVersion: 2, mediaType: `${MEDIA}.${kind}.v1+json`, ...value });

  const stored = layers.map((layer) => store(`layer.v1.tar+${compress[0]}`, compress[1](layer)));
  const rootfs = { type: 'layers', diff_ids: layers.map(digestOf) };
  const manifests = architectures.map((architecture) => {
    const platform = { os: 'linux', architecture };
    const settings = storeJson('config', { ...platform, config, rootfs });
    return { ...storeList('manifest', { config: settings, layers: stored }), platform };
  });
  const top = manifests.length > 1 ? storeList('index', { manifests }) : manifests[0];
  const tagged = { ...top, annotations: { 'org.opencontainers.image.ref.name': 'it' } };
  fs.writeFileSync(path.join(folder, 'oci-layout'), '{"imageLayoutVersion": "1.0.0"}');
  fs.writeFileSync(
    path.join(folder, 'index.json'),
    JSON.stringify({ schemaVersion: 2, manifests: [tagged] }),
  );
  return `oci:${folder}:it`;
}
