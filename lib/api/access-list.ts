// Linux's ACLs, as the kernel stores them. Under one, the group's bits of a mode are only a ceiling,
// so a file that kept its mode and lost its list would be open to more users.
import type { BigIntStats } from 'node:fs';
import { errnoName, updateCalls } from '../system';
import { updateError } from './update-error';

/** Four times what ext4 can store. */
const LARGEST_LIST = 16_384;
const NO_LIST_TO_READ = ['ENOENT', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS'];
const [HEADER_BYTES, ENTRY_BYTES] = [4, 8];
const [OWNER, NAMED_USER, OWNING_GROUP, NAMED_GROUP, OTHERS] = [1, 2, 4, 8, 32];
/** What a container sees in place of an owner that it doesn't know. */
const UNKNOWN_ID = 65_534n;

interface Entry {
  tag: number;
  rights: number;
  id: number;
}

let scratch: Buffer | undefined;

function failure(status: number, name: string): Error {
  return updateError(errnoName(status), name, "its ACL can't be kept. It is unchanged");
}

/** Empty if the file has none, and undefined if its system has none. The disk must be local. */
export function readAccessList(path: string, name: string): Buffer | undefined {
  if (process.platform !== 'linux') return undefined;
  const length = updateCalls().readAccessList(path, (scratch ??= Buffer.alloc(LARGEST_LIST)));
  if (length >= 0) return Buffer.from(scratch.subarray(0, length));
  if (NO_LIST_TO_READ.includes(errnoName(length))) return undefined;
  throw failure(length, name);
}

export function writeAccessList(fd: number, list: Buffer, name: string): void {
  const status: number = updateCalls().writeAccessList(fd, list);
  if (status < 0) throw failure(status, name);
}

function entriesOf(list: Buffer): Entry[] {
  const entries: Entry[] = [];
  for (let at = HEADER_BYTES; at < list.length; at += ENTRY_BYTES) {
    const [tag, rights] = [list.readUInt16LE(at), list.readUInt16LE(at + 2)];
    entries.push({ tag, rights, id: list.readUInt32LE(at + 4) });
  }
  return entries;
}

function bytesOf({ tag, rights, id }: Entry): Buffer {
  const bytes = Buffer.alloc(ENTRY_BYTES);
  bytes.writeUInt16LE(tag, 0);
  bytes.writeUInt16LE(rights, 2);
  bytes.writeUInt32LE(id, 4);
  return bytes;
}

/**
 * The list for a file that passes from `former` owners to `next`. Those who lose it keep their
 * rights by name, and a new group gets no more than all other users have.
 */
export function handedOver(list: Buffer, former: BigIntStats, next: BigIntStats): Buffer {
  if (list.length === 0) return list;
  const entries = entriesOf(list);
  const find = (tag: number, id?: bigint): Entry | undefined =>
    entries.find((entry) => entry.tag === tag && (id === undefined || BigInt(entry.id) === id));
  const named = (tag: number, id: bigint): Entry => {
    const entry = { tag, rights: 0, id: Number(id) };
    if (id !== UNKNOWN_ID && !find(tag, id)) entries.push(entry);
    return find(tag, id) ?? entry;
  };
  if (next.uid !== former.uid) named(NAMED_USER, former.uid).rights = find(OWNER)!.rights;
  if (next.gid !== former.gid) {
    named(NAMED_GROUP, former.gid).rights |= find(OWNING_GROUP)!.rights;
    find(OWNING_GROUP)!.rights &= find(OTHERS)!.rights;
  }
  entries.sort((one, other) => one.tag - other.tag || one.id - other.id);
  return Buffer.concat([list.subarray(0, HEADER_BYTES), ...entries.map(bytesOf)]);
}
