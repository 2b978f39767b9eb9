// Linux's ACLs, as the kernel stores them. Under one, the group's bits of a mode are only a ceiling,
// so a file that kept its mode and lost its list would be open to more users.
import { errnoName, updateCalls } from '../system';
import { updateError } from './update-error';

/** Four times what ext4 can store. */
const LARGEST_LIST = 16_384;
const NO_LIST_TO_READ = ['ENOENT', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS'];
// After a header, each entry has a 16-bit tag, 16 bits of rights and an id.
const [HEADER_BYTES, ENTRY_BYTES, RIGHTS_AT, OWNING_GROUP] = [4, 8, 2, 4];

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

/** A copy in which the owning group has no rights beyond these. */
export function withGroupLimit(list: Buffer, rights: number): Buffer {
  const limited = Buffer.from(list);
  for (let at = HEADER_BYTES; at < limited.length; at += ENTRY_BYTES) {
    if (limited.readUInt16LE(at) === OWNING_GROUP) limited[at + RIGHTS_AT]! &= rights;
  }
  return limited;
}
