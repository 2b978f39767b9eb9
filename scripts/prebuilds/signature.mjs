// macOS on arm64 refuses to load a binary unless its signature has the hash of each of its pages.
import { createHash } from 'node:crypto';

const LC_CODE_SIGNATURE = 0x1d;
const CSMAGIC_EMBEDDED_SIGNATURE = 0xfade0cc0;
const CSMAGIC_CODEDIRECTORY = 0xfade0c02;
const CSSLOT_CODEDIRECTORY = 0;
const CS_ADHOC = 2;
const CS_HASHTYPE_SHA256 = 2;

function findSignature(binary) {
  let command = 32;
  for (let left = binary.readUInt32LE(16); left > 0; left--) {
    if (binary.readUInt32LE(command) === LC_CODE_SIGNATURE) {
      return { start: binary.readUInt32LE(command + 8), size: binary.readUInt32LE(command + 12) };
    }
    command += binary.readUInt32LE(command + 4);
  }
}

function findCodeDirectory(signature) {
  if (signature.readUInt32BE(0) !== CSMAGIC_EMBEDDED_SIGNATURE) return undefined;
  for (let index = 0; index < signature.readUInt32BE(8); index++) {
    if (signature.readUInt32BE(12 + index * 8) !== CSSLOT_CODEDIRECTORY) continue;
    const directory = signature.subarray(signature.readUInt32BE(16 + index * 8));
    if (directory.readUInt32BE(0) === CSMAGIC_CODEDIRECTORY) return directory;
  }
}

/** What is wrong with the ad-hoc signature of a 64-bit Mach-O file, or undefined. */
export function signatureFault(binary) {
  const { start, size } = findSignature(binary) ?? {};
  if (start === undefined) return 'has no code signature';
  if (start + size !== binary.length) return 'does not end with its code signature';
  const directory = findCodeDirectory(binary.subarray(start));
  if (!directory) return 'has no code directory in its signature';
  if (!(directory.readUInt32BE(12) & CS_ADHOC)) return 'has a signature that is not ad hoc';

  const [hashes, pages, limit] = [16, 28, 32].map((offset) => directory.readUInt32BE(offset));
  const [hashSize, hashType, , pageBits] = directory.subarray(36);
  const pageSize = 2 ** pageBits;
  if (hashType !== CS_HASHTYPE_SHA256) return 'is not signed with SHA-256';
  if (limit !== start || pages !== Math.ceil(limit / pageSize)) return 'is signed only in part';
  for (let page = 0; page < pages; page++) {
    const content = binary.subarray(page * pageSize, Math.min((page + 1) * pageSize, limit));
    const signed = directory.subarray(hashes + page * hashSize, hashes + (page + 1) * hashSize);
    if (!createHash('sha256').update(content).digest().equals(signed)) {
      return `does not match its signature in page ${page}`;
    }
  }
}
